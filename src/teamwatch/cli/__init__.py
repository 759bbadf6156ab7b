"""The command line: one thin module to a command. Results go to standard output, and all else to standard error.

This file and `teamwatch/__init__.py` run before Ctrl-C can be handled, so at their top they import nothing slow.
"""

import os
import sys

FAULT, INTERRUPTED = 2, 130


def main() -> None:
    try:
        sys.exit(_run())
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


def _run() -> int:
    import signal

    # Raised inside an import, KeyboardInterrupt may be printed and dropped, or turned into another error.
    if (usual := signal.getsignal(signal.SIGINT)) is signal.default_int_handler:
        signal.signal(signal.SIGINT, lambda *_: os._exit(INTERRUPTED))

    from teamwatch.cli.app import prepare
    from teamwatch.errors import TeamwatchError

    # A log may hold characters that the terminal's encoding lacks.
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        try:
            command = prepare(sys.argv[1:])
        finally:
            if usual is signal.default_int_handler:
                signal.signal(signal.SIGINT, usual)
        return command()
    except TeamwatchError as error:
        return _fail(str(error))
    except Exception as error:
        # Left alone, Python would exit with 1, which means a violation.
        if os.environ.get("TEAMWATCH_DEBUG"):
            sys.excepthook(type(error), error, error.__traceback__)
        return _fail(f"internal error: {error!r}. Set TEAMWATCH_DEBUG=1 for a traceback to report.")


def _fail(message: str) -> int:
    from teamwatch.wording import printable

    print(f"teamwatch: {printable(message)}", file=sys.stderr)
    return FAULT
