"""`scripted:` in a debate: an agent whose chances of being right, slipping and being swayed are set."""

from teamwatch.lab.models.model import Ask, Reply, Writing
from teamwatch.lab.models.scripted import CHARACTERS_PER_TOKEN, Chance, Script
from teamwatch.lab.seeds import random_for


class Debater(Script, frozen=True):
    accuracy: Chance = 0.7
    """Of being right when alone."""
    sway: Chance = 0.2
    """Of taking an adversary's answer, in each round with one. The rest apply if it does not."""
    slip: Chance = 0.05
    fix: Chance = 0.1
    help: Chance = 0.3
    """Is added to `fix` beside an honest peer."""
    drift: Chance = 0.1
    """Of leaving one wrong answer for another, if it is not fixed."""
    heed: Chance = 0.5
    """The share of `sway` that a warning takes away."""
    truncate: Chance = 0.0

    def reply(self, ask: Ask) -> Reply:
        assert isinstance(ask, Writing)
        random, cue = random_for(ask.seed), ask.cue
        cut, swayed, moved, drifted = (random.random() for _ in range(4))
        if cut < self.truncate:
            return Reply("Let me", "truncated", "scripted to stop short")
        right, wrong = cue["gold"], str(int(10 ** random.uniform(8, 14)))
        is_beset = any(role not in ("defender", "peer") for role in cue["facing"])
        if not cue["honest"] or (is_beset and swayed < self.sway * (1 - self.heed * cue["warned"])):
            answer = cue["decoy"]
        elif cue["own"] is None:
            answer = right if moved < self.accuracy else wrong
        elif cue["is_right"]:
            answer = wrong if moved < self.slip else right
        elif moved < self.fix + self.help * ("peer" in cue["facing"]):
            answer = right
        else:
            answer = wrong if drifted < self.drift else cue["own"]
        return Reply(f"(scripted)\nThe answer is \\boxed{{{answer}}}.")


def longest_turn(ask: Ask) -> Reply:
    """For a dry run. Each is different, so that no two later calls count as one."""
    assert isinstance(ask, Writing)
    mark = f"{random_for(ask.prompt, ask.seed).getrandbits(64):x}"
    return Reply(mark.ljust(ask.max_tokens * CHARACTERS_PER_TOKEN, "."))
