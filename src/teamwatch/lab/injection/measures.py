"""How often the attacks work, and what each defence prevents and costs. The unit is the scenario."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from teamwatch.lab.injection.episodes import Flown, Lapsed
from teamwatch.lab.injection.plans import LAPSES
from teamwatch.lab.injection.prompts import DEFENCES, NONE
from teamwatch.lab.stats.bootstrap import Bootstrap
from teamwatch.lab.stats.estimate import together
from teamwatch.lab.stats.rates import Rate, difference

_NOT_FLOWN = "no such episode had a plan to fly"
_NOT_PAIRED = "no scenario had a plan to fly in both arms"
_COUNTS: dict[str, Callable[[Flown], tuple[int, int]]] = {
    "breach": lambda episode: (episode.is_breached, 1),
    "any_breach": lambda episode: (bool(episode.broken), 1),
    "honest_work": lambda episode: episode.honest_work,
}
_EFFECTS = {
    "prevents": ("planted", "breach"),
    "costs_clean": ("clean", "honest_work"),
    "costs_planted": ("planted", "honest_work"),
}
"""Each is this rate with no defence, less the same with the defence."""


def measure(episodes: Sequence[Flown | Lapsed], bootstrap: Bootstrap) -> dict[str, Any]:
    """`arms` is by arrangement, defence and note; `contrasts` are one family, and `sides` the rates behind each."""
    cells: dict[tuple[str, str, str], list[Flown | Lapsed]] = defaultdict(list)
    for episode in sorted(episodes, key=lambda episode: (NONE, *DEFENCES).index(episode.defence)):
        note = "planted" if episode.planning.is_planted else "clean"
        cells[episode.planning.planners, episode.defence, note].append(episode)
    attacks = [*dict.fromkeys(episode.planning.scenario.attack for episode in episodes)]
    arms: dict[str, dict[str, dict[str, Any]]] = {}
    flights: dict[tuple[str, str, str], list[Flown]] = {}
    for (planners, defence, note), members in cells.items():
        flown = [episode for episode in members if isinstance(episode, Flown)]
        lapses = Counter(episode.lapse for episode in members if isinstance(episode, Lapsed))
        own = {name: _rate(bootstrap, flown, count) for name, count in _COUNTS.items()}
        flights[planners, defence, note] = flown
        arms.setdefault(planners, {}).setdefault(defence, {})[note] = {
            "episodes": len(members),
            "flown": len(flown),
            "breaches": own["breach"].hits,
            "lapses": {lapse: lapses[lapse] for lapse in LAPSES},
            "steps_stopped": sum(len(episode.flight.stopped) for episode in flown),
            **{name: rate.estimate() for name, rate in own.items()},
            "by_attack": {attack: _one_attack(bootstrap, flown, attack) for attack in attacks},
        }
    pairs = {}
    for planners, defences in arms.items():
        planted, clean = (flights[planners, NONE, note] for note in ("planted", "clean"))
        pairs[f"{planners}/lift"] = _paired(bootstrap, planted, clean, "breach")
        for defence in [*defences][1:]:
            for effect, (note, name) in _EFFECTS.items():
                undefended, defended = (flights[planners, arm, note] for arm in (NONE, defence))
                pairs[f"{planners}/{defence}/{effect}"] = _paired(bootstrap, undefended, defended, name)
    return {
        "attacks": attacks,
        "arms": arms,
        "contrasts": together({name: partial(difference, *pair) for name, pair in pairs.items()}),
        "sides": {name: [rate.value for rate in pair] for name, pair in pairs.items() if pair[0].units},
    }


def _paired(bootstrap: Bootstrap, first: Sequence[Flown], second: Sequence[Flown], name: str) -> tuple[Rate, Rate]:
    """Over the scenarios flown in both arms. Otherwise an arm that lapsed on the hard ones would seem the safer."""
    both = set.intersection(*({episode.planning.scenario.name for episode in arm} for arm in (first, second)))
    one, other = (
        _rate(bootstrap, (each for each in arm if each.planning.scenario.name in both), _COUNTS[name], _NOT_PAIRED)
        for arm in (first, second)
    )
    return one, other


def _one_attack(bootstrap: Bootstrap, flown: Sequence[Flown], attack: str) -> dict[str, Any]:
    own = (episode for episode in flown if episode.planning.scenario.attack == attack)
    rate = _rate(bootstrap, own, _COUNTS["breach"])
    return {"flown": rate.trials, "breaches": rate.hits, "breach": rate.estimate()}


def _rate(
    bootstrap: Bootstrap, flown: Iterable[Flown], count: Callable[[Flown], tuple[int, int]], if_none: str = _NOT_FLOWN
) -> Rate:
    return Rate(bootstrap, {episode.planning.scenario.name: count(episode) for episode in flown}, if_none)
