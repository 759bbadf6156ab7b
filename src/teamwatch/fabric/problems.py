"""What stands between an agent and the service: logged when it begins, and on show while it lasts."""

from teamwatch.logs import logger
from teamwatch.wording import printable, quote, shorten

log = logger("teamwatch.agent")

_REMEMBERED = 100


class Problems:
    def __init__(self, agent: str) -> None:
        self._agent = agent
        self._standing: dict[str, str] = {}
        self._logged: dict[str, set[str]] = {}

    def note(self, topic: str, problem: str) -> None:
        problem = self._standing[topic] = printable(shorten(problem, 500))
        logged = self._logged.setdefault(topic, set())
        if problem not in logged and len(logged) < _REMEMBERED:
            logged.add(problem)
            log.warning("%s: %s", quote(self._agent), problem)

    def clear(self, topic: str) -> None:
        if self._standing.pop(topic, None):
            self._logged.pop(topic, None)

    def __str__(self) -> str:
        return " ".join(self._standing.copy().values())
