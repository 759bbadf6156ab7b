"""What all models behind a server share: calls side by side, their pace, and when to give up."""

import threading
import time
from abc import abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice
from typing import Any

from teamwatch.errors import TeamwatchError
from teamwatch.lab.models.model import Ask, Model, Pace, Replies, Reply, Writing

MOST_FAILURES_IN_A_ROW = 25
MOST_LOGPROBS = 20
_FILTERED = ("content_filter", "content_policy_violation", "invalid_prompt")


class RemoteModel(Model):
    is_remote = True

    def __init__(self, name: str, pace: Pace) -> None:
        super().__init__(name)
        self._pace = pace
        self._was_reached = False
        self._failures_in_a_row = 0

    @abstractmethod
    def _connect(self) -> Callable[[Writing], Reply]:
        """What makes one call, from any thread."""

    def answer(self, asks: Sequence[Ask]) -> Replies:
        call_one, waiting = self._connect(), enumerate(asks)
        running: dict[Future[Reply], int] = {}
        stop: BaseException | None = None
        with ThreadPoolExecutor(self._pace.concurrency) as pool:
            # After a reason to stop, the calls under way are still waited for: they are paid for.
            while True:
                for place, ask in islice(waiting, 0 if stop else self._pace.concurrency - len(running)):
                    assert isinstance(ask, Writing)
                    running[pool.submit(call_one, ask)] = place
                if not running:
                    break
                try:
                    done = wait(running, return_when=FIRST_COMPLETED).done
                except KeyboardInterrupt as interrupt:
                    if stop:
                        raise
                    stop, done = interrupt, set()
                for call in done:
                    place = running.pop(call)
                    if error := call.exception():
                        stop = stop or error
                    else:
                        yield place, call.result()
                        stop = stop or self._given_up(call.result())
        if stop:
            raise stop

    def _given_up(self, reply: Reply) -> TeamwatchError | None:
        self._failures_in_a_row = self._failures_in_a_row + 1 if reply.missing == "failed" else 0
        if self._failures_in_a_row < MOST_FAILURES_IN_A_ROW:
            return None
        return TeamwatchError(f"{self.name}: {MOST_FAILURES_IN_A_ROW} calls in a row failed. The last: {reply.detail}")

    def _turned_away(self, ask: Writing, status: int, code: object, said: str, key: str, place: str) -> Reply:
        """An HTTP error stops the run if every call would meet it. `key` and `place` name what was tried."""
        detail = f"HTTP {status}: {said}"
        if ask.wants_chances and status < 429 and "logprob" in detail.lower():
            return Reply(missing="refused", detail=detail)
        if status in (401, 403):
            raise TeamwatchError(f"{self.name}: {key} was not accepted ({detail})")
        if status in (404, 405):
            raise TeamwatchError(f"{self.name}: no such model or route at {place} ({detail})")
        if status == 402 or code == "insufficient_quota":
            raise TeamwatchError(f"{self.name}: the account is out of credit ({detail})")
        return Reply(missing="refused" if code in _FILTERED else "failed", detail=detail)


_LONGEST_PAUSE = 120.0
_USUAL_PAUSE = 0.5


class Throttle:
    """Holds back every thread's requests, where the HTTP client alone would hold back only the one that was refused.

    Its two methods are the client's hooks, and so see each retry too.
    """

    def __init__(self, per_minute: int | None) -> None:
        self._gap = 60 / per_minute if per_minute else 0.0
        self._next_start = 0.0
        self._lock = threading.Lock()

    def before(self, _request: Any) -> None:
        while True:
            with self._lock:
                now = time.monotonic()
                if (wait := self._next_start - now) <= 0:
                    self._next_start = now + self._gap
                    return
            time.sleep(wait)

    def after(self, response: Any) -> None:
        if response.status_code == 429:
            told = response.headers.get("retry-after", "")
            pause = min(float(told), _LONGEST_PAUSE) if told.replace(".", "", 1).isdecimal() else _USUAL_PAUSE
            with self._lock:
                self._next_start = max(self._next_start, time.monotonic() + pause)
