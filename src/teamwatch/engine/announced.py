"""What has been announced of one rule, so that no breach is told twice. It outlives the index, which may be rebuilt."""

from collections.abc import Iterable
from dataclasses import dataclass

from teamwatch.engine.explain import Breach
from teamwatch.evidence.event import Event


def identity_of(event: Event) -> object:
    return (event.writer or event.agent, event.place) if event.place else event


@dataclass
class _Group:
    """Tied triggers, announced as one incident because one of them is a breach."""

    named: object
    """The trigger that the announcement gave."""
    stands_for: Breach | None = None
    """The first of them to prove a breach alone."""


class Announced:
    def __init__(self) -> None:
        self.alone: set[object] = set()
        """The triggers known to be breaches, by their identities."""
        self._groups: dict[object, _Group] = {}

    def __contains__(self, identity: object) -> bool:
        return identity in self.alone or identity in self._groups

    def keep_only(self, identities: set[object]) -> None:
        self.alone &= identities
        self._groups = {member: group for member, group in self._groups.items() if member in identities}

    def add_group(self, named: object, members: Iterable[object]) -> None:
        group = _Group(named)
        self._groups.update((member, group) for member in (named, *members))

    def add_alone(self, identity: object, breach: Breach) -> Breach | None:
        """The breach to announce, if any."""
        self.alone.add(identity)
        group = self._groups.get(identity)
        if group is None:
            return breach
        if group.stands_for is None:
            group.stands_for = breach
            return None
        # The announcement was right in the trigger that it named, so the one that it stood for is still untold.
        return group.stands_for if identity == group.named else breach
