"""The process that keeps a data folder's guard in memory. `client` starts it, with its socket as standard input.

It answers one hook at a time. The record is on disk before any answer, so it can be ended at any moment.
"""

import faulthandler
import marshal
import os
import socket
import sys
import time
import traceback
from contextlib import suppress

from teamwatch.errors import TeamwatchError
from teamwatch.integrations.hooks.client import LOG, READY
from teamwatch.integrations.hooks.judge import Judge
from teamwatch.wording import printable

IDLE = 3_600.0
"""Open calls are kept only here, so this is longer than most runs of tests."""
_STUCK = 600
_SILENT_CLIENT = 5
_LOOK_EVERY = 10


def serve(listener: socket.socket, judge: Judge, idle: float) -> None:
    code = _Code()
    listener.settimeout(idle)
    while True:
        try:
            link, _ = listener.accept()
        except TimeoutError:
            return
        if code.has_changed():
            # Closed first, so that the hook that was waiting starts a new resident when it tries again.
            listener.close()
            link.close()
            return
        with link, suppress(OSError):
            link.settimeout(_SILENT_CLIENT)
            link.sendall(READY)
            if request := b"".join(iter(lambda: link.recv(2**20), b"")):  # noqa: B023
                faulthandler.dump_traceback_later(_STUCK, exit=True)
                answer = _answer(judge, request)
                faulthandler.cancel_dump_traceback_later()
                link.sendall(answer + b"\0")


def _answer(judge: Judge, request: bytes) -> bytes:
    try:
        return READY + judge.answer(*marshal.loads(request)).encode()
    except TeamwatchError as error:
        cause = str(error)
    except Exception as error:
        traceback.print_exc()
        cause = f"internal error: {type(error).__name__}. Try again, and report what is in {judge.data}/hook/{LOG}."
    return b"-" + printable(cause).encode(errors="replace")


class _Code:
    """A clone that is installed as editable can change without the client's file doing so."""

    def __init__(self) -> None:
        files = (module.__file__ for name, module in sys.modules.items() if name.startswith("teamwatch."))
        self._files = list(filter(None, files))
        self._stamps, self._looked = self._look(), time.monotonic()

    def _look(self) -> list[int]:
        with suppress(OSError):
            return [os.stat(file).st_mtime_ns for file in self._files]
        return []

    def has_changed(self) -> bool:
        if time.monotonic() - self._looked < _LOOK_EVERY:
            return False
        self._looked = time.monotonic()
        return self._look() != self._stamps


if __name__ == "__main__":
    # A host may wait for a pipe that its hook inherited to close.
    os.closerange(3, 1024)
    os.chdir("/")
    serve(socket.socket(fileno=0), Judge(sys.argv[1]), float(os.environ.get("TEAMWATCH_HOOK_IDLE") or IDLE))
