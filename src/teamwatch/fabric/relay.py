"""An Agent that speaks for another: a bridge gives it each time, and tells it of gaps and silences."""

from collections.abc import Mapping
from typing import Any

from teamwatch.fabric.agent import Agent
from teamwatch.fabric.fields import encode_fields
from teamwatch.paths import FilePath
from teamwatch.policy.model import GAP_DECLARED
from teamwatch.policy.numbers import MICROSECONDS


class Relay(Agent):
    def __init__(self, name: str, url: str, outbox: FilePath, start: float, **options: Any) -> None:
        self._time = start
        super().__init__(name, url, outbox, clock=lambda: self._time, **options)
        self.resumed_from = self._outbox.resumed_from
        """Where the stream stood, if an earlier process began it."""

    @property
    def vouched_until(self) -> float:
        """No event can be stamped before this."""
        return max(self._time, self._stream.time / MICROSECONDS)

    def tell(self, time: float, kind: str, fields: Mapping[str, object]) -> None:
        # No heartbeat may fall between the two steps.
        with self._outbox.changed:
            self.vouch(time)
            self.emit(kind, **fields)

    def declare_gap(self, fields: Mapping[str, Any]) -> None:
        """It takes a number, so it is kept and resent as an event is."""
        with self._outbox.changed:
            self.vouch(fields["since"])
            self._record(GAP_DECLARED, encode_fields(fields))

    def vouch(self, time: float) -> None:
        """Says that all before this time has been told."""
        self._time = max(self._time, time)

    def mute(self, is_mute: bool) -> None:
        """Stops the heartbeats, so that the service sees the silence."""
        self._outbox.is_mute = is_mute
