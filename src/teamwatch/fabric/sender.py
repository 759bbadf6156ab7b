"""The thread that empties an outbox. Verdicts go first; whatever gathered while it was busy goes as one body."""

import random
import threading
import time
from collections import deque
from collections.abc import Callable
from math import inf
from typing import TYPE_CHECKING

from teamwatch.errors import TeamwatchError
from teamwatch.fabric.flow_control import Pace
from teamwatch.fabric.link import Link, LinkDown, Problems, TooLarge, log
from teamwatch.fabric.outbox import Outbox
from teamwatch.fabric.stream_sender import GATHER, Parcel, StreamSender
from teamwatch.fabric.wire import Receipt, Reply

if TYPE_CHECKING:
    from teamwatch.fabric.signing import Signer

FIRST_PAUSE, LONGEST_PAUSE, LONGEST_PAUSE_IF_REFUSED = 0.1, 2.0, 30.0
SYNC_EVERY = 1.0


class Mailbox:
    """How other threads reach the sender."""

    def __init__(self) -> None:
        self.receipts: deque[Receipt] = deque(maxlen=10_000)
        self.wakeup = threading.Event()
        self.next_wakeup = inf
        """When the sender wakes by itself."""

    def note_event(self) -> None:
        if not 0 < self.next_wakeup - time.monotonic() <= GATHER:
            self.post()

    def post(self, receipt: Receipt | None = None) -> None:
        if receipt:
            self.receipts.append(receipt)
        if not self.wakeup.is_set():
            self.wakeup.set()


class Sender:
    def __init__(
        self,
        outbox: Outbox,
        link: Link,
        mailbox: Mailbox,
        signer: "Signer | None",
        heartbeat: float,
        problems: Problems,
        on_welcome: Callable[[], None],
        on_service_time: Callable[[float, float], None],
    ) -> None:
        """`on_service_time` gets a reading of the service's clock, and a monotonic time before it was taken."""
        self._outbox, self._link, self._mailbox, self._signer = outbox, link, mailbox, signer
        self._problems, self._on_welcome, self._on_service_time = problems, on_welcome, on_service_time
        self._pace = Pace()
        self._senders = [StreamSender(outbox, stream, self._pace, heartbeat, problems) for stream in outbox.streams]
        self._failures = 0
        self._sync_due = -inf
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name="teamwatch-sender", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._mailbox.post()
        self._link.close()
        # A thread that is still dialling cannot be cut short. It finds the outbox closed, and ends.
        self._thread.join(0.5)

    def _run(self) -> None:
        while not self._stopped.is_set():
            self._mailbox.next_wakeup = inf
            self._mailbox.wakeup.clear()
            try:
                self._mailbox.next_wakeup = self._step()
                if (wait := self._mailbox.next_wakeup - time.monotonic()) > 0 and not self._stopped.is_set():
                    self._mailbox.wakeup.wait(min(wait, 60))
            except LinkDown as fault:
                self._pause(str(fault), fault.wait, fault.is_refusal)
            except TeamwatchError as error:
                self._pause(str(error))
            except Exception as error:
                if not self._failures and not self._stopped.is_set():
                    log.exception("The sender failed, and will try again.")
                self._pause(f"The sender failed with {type(error).__name__}.", is_refusal=True)

    def _step(self) -> float:
        """Sends at most one body. Returns when there may next be something to do."""
        while self._mailbox.receipts:
            self._take(self._mailbox.receipts.popleft())
        if time.monotonic() >= self._sync_due:
            self._outbox.sync()
            self._sync_due = time.monotonic() + SYNC_EVERY
        senders = [sender for sender in self._senders if not sender.is_done]
        if not senders:
            return inf
        if self._link.open():
            for sender in senders:
                sender.assume_lost(parked_too=True)
        now, queued = time.monotonic(), self._link.queued(self._pace.window)
        # Verdicts pass a full window, but do not pile up without end in a link that has stalled.
        for sender in reversed(senders) if queued < self._pace.window + 2**20 else ():
            if parcel := sender.urgent(now):
                return self._send(sender, parcel)
        if queued < self._pace.window:
            budget = self._pace.window - sum(sender.in_flight.bytes_in_flight(now) for sender in senders)
            # The running mission first: an old one's backlog can wait.
            for sender in sorted(senders, key=lambda one: one.stream is not self._outbox.current):
                if not self._awaits_earlier_boot(sender) and (parcel := sender.ordinary(now, budget)):
                    return self._send(sender, parcel)
        return min(sender.next_due(now) for sender in senders)

    def _awaits_earlier_boot(self, sender: StreamSender) -> bool:
        """Boots are given out in the order of asking."""
        stream = sender.stream
        return stream.boot is None and any(
            other.mission == stream.mission and other.id < stream.id and other.boot is None
            for other in self._outbox.streams
        )

    def _send(self, sender: StreamSender, parcel: Parcel) -> float:
        stream, lines = sender.stream, parcel.lines
        if self._signer:
            lines = [self._signer.seal(stream.agent, stream.mission, lines), *lines]
        body = b"\n".join([*lines, b""])
        started = time.monotonic()
        try:
            reply = self._link.send(body, parcel.urgent)
        except TooLarge:
            if parcel.events > 1:
                self._pace.too_large(len(body))
                sender.assume_lost()
            else:
                sender.refused(f"{self._link} takes no body of this size, and it cannot be split.", started)
            return -inf
        if reply:
            if reply.guarded and stream is self._outbox.current:
                self._link.listen(Receipt(stream.agent, stream.mission), self._mailbox.post)
            self._on_service_time(reply.now, started)
            self._take_reply(sender, parcel, reply, time.monotonic() - started)
        self._failures = 0
        self._problems.clear("link")
        return -inf

    def _take_reply(self, sender: StreamSender, parcel: Parcel, reply: Reply, round_trip: float) -> None:
        if not parcel.events:
            self._pace.answered(0, round_trip)
        for receipt in reply.receipts:
            self._take(receipt)
        if reply.errors and not any(receipt.refused for receipt in reply.receipts):
            sender.refused(reply.errors[0].cause, time.monotonic())

    def _take(self, receipt: Receipt) -> None:
        if receipt.welcome and receipt.welcome.private:
            try:
                self._outbox.encrypt()
            except TeamwatchError as error:
                # Holding the events back would only keep them on this disk for longer.
                log.warning("%s", f"The service's policy has `private`, and the outbox cannot be encrypted: {error}")
        for sender in self._senders:
            if (receipt.agent, receipt.mission) == (sender.stream.agent, sender.stream.mission):
                sender.take(receipt, time.monotonic())
        if receipt.welcome:
            # The welcome may have moved waiting stamps, and they must not move again once they have been seen.
            self._sync_due = -inf
            self._on_welcome()

    def _pause(self, problem: str, at_least: float = 0, is_refusal: bool = False) -> None:
        if self._stopped.is_set():
            return
        self._problems.note("link", problem)
        self._pace.slow_down()
        for sender in self._senders:
            sender.assume_lost()
        longest = LONGEST_PAUSE_IF_REFUSED if is_refusal else LONGEST_PAUSE
        pause = min(FIRST_PAUSE * 2.0 ** min(self._failures, 10), longest)
        self._failures += 1
        # At random, so that a fleet does not come back all at once.
        self._stopped.wait(max(at_least, pause * random.SystemRandom().uniform(0.5, 1)))
