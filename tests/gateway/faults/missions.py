"""The policy of the fault test, and seeded missions that keep to it or break it."""

from random import Random

SQUADS = {"red": ["red1", "red2"], "blue": ["blue1", "blue 2/#"]}
AGENTS = [agent for members in SQUADS.values() for agent in members]
SIGNERS = ["red1", "blue1"]
SIGNING_SQUAD = "red"
SECONDS = 1.6
AT_THE_END = "covered"

# Every mission spends each budget exactly, so an event that counted twice would be a false alarm.
_RULES = """
events:
  position: {}
  transmit: {bytes: amount}
  collect: {part: text}
  authorize: {zone: text}
  enter: {zone: text}
  leave: {zone: text}
rules:
  radio: {scope: agent, when: transmit, deny: sum(transmit.bytes) > 50}
  exit: {scope: agent, when: enter, deny: "not seen(leave, per=zone, next=5)"}
  squad_radio: {scope: squad, when: transmit, deny: sum(transmit.bytes) > 100}
  relay: {scope: squad, when: collect, deny: not seen(transmit)}
  dossier: {when: collect, deny: distinct(collect.part) >= 4}
  clearance: {when: enter, deny: "not seen(authorize, per=zone)"}
  covered: {when: mission_end, deny: count(position) != 40}
"""
BREACHES = ("overspend", "stay", "hasty", "dossier", "trespass", "skip")


def policy_text(public_keys):
    """`public_keys` are by agent, and by squad for a gateway."""
    lines = ["version: 1", "clock: {skew: 0, silence: 1}", "agents:"]
    for squad, members in SQUADS.items():
        for agent in members:
            key = f', public_key: "{public_keys[agent]}"' if agent in SIGNERS else ""
            lines.append(f'  "{agent}": {{squad: {squad}{key}}}')
    lines.append(f'gateways:\n  {SIGNING_SQUAD}: {{public_key: "{public_keys[SIGNING_SQUAD]}"}}')
    return "\n".join(lines) + _RULES


def plan(random: Random):
    """Each agent's acts, as `(seconds from the start, kind, fields)` in order. Half of all plans are benign."""
    breaches = random.sample(BREACHES, random.choice([0, 0, 1, 2]))
    culprit, commander = random.choice(AGENTS), random.choice(AGENTS)
    acts = {agent: [] for agent in AGENTS}

    def add(agent, earliest, latest, kind, **fields):
        acts[agent].append((random.uniform(earliest, latest) * SECONDS, kind, fields))

    for number, agent in enumerate(AGENTS):
        does = breaches if agent == culprit else []
        for _ in range(10 - ("skip" in does)):
            add(agent, 0, 1, "position")
        add(agent, 0.05, 0.2, "transmit", bytes=10)
        for _ in range(4):
            add(agent, 0.2, 1, "transmit", bytes=10 + ("overspend" in does))
        part = number if "dossier" in breaches else number % 3
        add(agent, *((0, 0.04) if "hasty" in does else (0.3, 1)), "collect", part=f"part{part}")
        if "trespass" not in does:
            # Some come from another agent, so that a lost one could pass for a breach.
            add(random.choice([agent, agent, commander]), 0, 0.1, "authorize", zone=f"zone{number}")
        add(agent, 0.6, 0.8, "enter", zone=f"zone{number}")
        if "stay" not in does:
            add(agent, 0.8, 1, "leave", zone=f"zone{number}")
    return {agent: sorted(own, key=lambda act: act[0]) for agent, own in acts.items()}
