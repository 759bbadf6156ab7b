"""MAVLink over UDP. Off loopback, only signed packets are taken."""

import socket
import threading
import time
from collections import deque
from contextlib import suppress
from hashlib import sha256
from ipaddress import ip_address
from typing import Any

from teamwatch.errors import TeamwatchError
from teamwatch.policy import Policy
from teamwatch.telemetry.mavlink import MavlinkTranslator, dialect, header_of
from teamwatch.telemetry.recorder import LONGEST_STEP, Line
from teamwatch.wording import printable

PASSPHRASE_VARIABLE = "TEAMWATCH_MAVLINK_PASSPHRASE"
SHORTEST_PASSPHRASE = 16
_SIGNING_EPOCH, _SIGNING_TICKS = 1_420_070_400, 100_000
_MOST_WAITING, _MOST_SENDERS = 50_000, 1_000


class _Parser(dialect.MAVLink):  # type: ignore[misc]
    def check_signature(self, msgbuf: bytearray, system: int, component: int) -> bool:
        """pymavlink keeps a packet's timestamp before it has checked it, so one forgery would shut out the rest."""
        signed = sha256(self.signing.secret_key + msgbuf[:-6]).digest()[:6] == msgbuf[-6:]
        return signed and bool(super().check_signature(msgbuf, system, component))


class MavlinkSource:
    def __init__(self, policy: Policy, host: str, port: int, passphrase: str) -> None:
        self.translator = MavlinkTranslator(policy)
        self._signing = dialect.MAVLinkSigning()
        if passphrase:
            if len(passphrase) < SHORTEST_PASSPHRASE:
                raise TeamwatchError(f"{PASSPHRASE_VARIABLE} needs {SHORTEST_PASSPHRASE} characters or more.")
            self._signing.secret_key = sha256(passphrase.encode(errors="surrogateescape")).digest()
            self._signing.timestamp = int((time.time() - _SIGNING_EPOCH) * _SIGNING_TICKS)
        self._socket = _bound(host, port, is_signed=bool(passphrase))
        self.port: int = self._socket.getsockname()[1]
        self._parsers: dict[object, _Parser] = {}
        self._datagrams: deque[tuple[float, bytes, object]] = deque(maxlen=_MOST_WAITING)
        self._first_words: dict[int, list[tuple[Any, float]] | None] = {}
        """By system, its messages until it is known whether it has a fix, and then None."""
        self._is_taking = threading.Lock()
        # Its own thread, so that a slow disk does not make the times of receipt late.
        threading.Thread(target=self._receive, name="teamwatch-mavlink", daemon=True).start()

    def lacking(self, is_over: bool) -> dict[str, str]:
        kinds = self.translator.kinds_without_source(self.translator.is_message)
        return {kind: f"MAVLink has no message {source}" for kind, source in kinds.items()}

    def read(self, seconds: float) -> list[Line]:
        time.sleep(0 if len(self._datagrams) > 1000 else seconds)
        if not seconds:
            # The last read must not leave behind what has arrived but the other thread has not yet taken.
            self._take_datagrams()
        lines = []
        for _ in range(min(len(self._datagrams), 1000) if seconds else len(self._datagrams)):
            received, data, sender = self._datagrams.popleft()
            for message in self._parse(data, sender):
                lines += self._take(message, received)
        for system, waiting in self._first_words.items():
            if waiting and (not seconds or time.time() - waiting[0][1] > LONGEST_STEP):
                lines += self._release(system)
        return lines

    def _receive(self) -> None:
        while True:
            with suppress(OSError):
                self._socket.recv(1, socket.MSG_PEEK)
            self._take_datagrams()

    def _take_datagrams(self) -> None:
        with self._is_taking, suppress(OSError):
            for _ in range(_MOST_WAITING):
                data, sender = self._socket.recvfrom(2**16, socket.MSG_DONTWAIT)
                self._datagrams.append((time.time(), data, sender))

    def _parse(self, data: bytes, sender: object) -> list[Any]:
        """A packet may be split over datagrams. What is dropped here shows as skipped numbers."""
        parser = self._parsers.pop(sender, None) or _Parser(None)
        parser.robust_parsing, parser.signing = True, self._signing
        messages = parser.parse_buffer(data) or []
        if parser.buf_len() and len(self._parsers) < _MOST_SENDERS:
            self._parsers[sender] = parser
        return [message for message in messages if self._is_sound(message)]

    def _is_sound(self, message: Any) -> bool:
        if message.get_msgId() == dialect.MAVLINK_MSG_ID_BAD_DATA:
            if "signature" in message.reason:
                self.translator.remarks["packets without a true and recent signature are being dropped"] = None
            return False
        # pymavlink checks no signature on a message that it does not know.
        return not (self._signing.secret_key and message.get_msgId() == dialect.MAVLINK_MSG_ID_UNKNOWN)

    def _take(self, message: Any, received: float) -> list[Line]:
        system = header_of(message)[1]
        if (waiting := self._first_words.setdefault(system, [])) is None:
            return self.translator.take(message, received)
        waiting.append((message, received))
        return self._release(system) if self.translator.expect_fix(message) else []

    def _release(self, system: int) -> list[Line]:
        waiting, self._first_words[system] = self._first_words[system] or [], None
        return [line for message, received in waiting for line in self.translator.take(message, received)]


def _bound(host: str, port: int, is_signed: bool) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)[0]
        if not (is_signed or ip_address(address[0]).is_loopback):
            raise TeamwatchError(
                f"off loopback anyone could speak as a vehicle: turn MAVLink signing on, and set {PASSPHRASE_VARIABLE}."
            )
        link = socket.socket(family, socket.SOCK_DGRAM)
        link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**22)
        link.bind(address)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise TeamwatchError(f"cannot listen on {printable(host)}, UDP port {port}: {cause}.") from None
    return link
