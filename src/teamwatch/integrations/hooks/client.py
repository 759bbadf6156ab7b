"""What a host runs for each hook: `python -I -S client.py HOST POLICY DATA [PROJECT]`.

It passes the payload to the resident process, which it starts if need be, and prints the answer. It is compiled at
every call, so it is short and imports only what is built in. Any failure is status 2, which every host takes as a
refusal. Other statuses, and silence until the host's timeout, would let the call run.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import marshal
import os
import sys

DEADLINE = 30
"""In seconds. The hosts are told to wait for twice as long."""
LONGEST_PAYLOAD = 64 * 2**20
FOLDER, LOG = "hook", "resident.log"
"""In the data folder, and in that."""
READY = b"+"
_VARIABLES = ("HOME", "CLAUDE_PROJECT_DIR", "CLAUDE_CODE_SESSION_ATTENDED")


class Failure(Exception):
    """The message says how to mend it."""


def main(host: str, policy: str, data: str, project: str = "") -> bytes:
    folder = os.path.join(data, FOLDER)
    # A resident serves only the installation that started it, so that an upgrade never meets an older one.
    own = os.stat(__file__)
    name = f"{own.st_ino:x}-{own.st_mtime_ns:x}"

    def give_up(*_: object) -> None:
        raise Failure(
            f"the guard gave no answer within {seconds} s. It may be reading a long record, so try again. If that"
            f" fails too, end the process whose id is in {folder}/{name}.pid with `kill -9`."
        )

    seconds = min(max(int(os.environ.get("TEAMWATCH_HOOK_DEADLINE") or DEADLINE), 1), DEADLINE)
    _signal.signal(_signal.SIGALRM, give_up)
    _signal.alarm(seconds)
    if len(payload := sys.stdin.buffer.read(LONGEST_PAYLOAD + 1)) > LONGEST_PAYLOAD:
        raise Failure(f"the call or its result is over {LONGEST_PAYLOAD >> 20} MB. Do it in smaller parts.")
    request = marshal.dumps((host, policy, project, {key: os.environ.get(key) for key in _VARIABLES}, payload))
    _enter(folder)
    # Until the resident is ready nothing has been sent, so trying again cannot count an act twice.
    for _ in range(3):
        link = _connect(name) or _start(name, data)
        try:
            if link.recv(1) != READY:
                continue
        except ConnectionError:
            continue
        link.sendall(request)
        link.shutdown(_socket.SHUT_WR)
        if not (answer := b"".join(iter(lambda: link.recv(65536), b""))).endswith(b"\0"):  # noqa: B023
            break
        if not answer.startswith(READY):
            raise Failure(answer[1:-1].decode())
        return answer[1:-1]
    raise Failure(f"the guard's process has failed. Try again, and see {folder}/{LOG}.")


def _enter(folder: str) -> None:
    """A socket's path may have only about 100 bytes, so it is named from within its folder."""
    try:
        os.chdir(folder)
    except FileNotFoundError:
        for path in (os.path.dirname(folder), folder):
            os.makedirs(path, 0o700, exist_ok=True)
        os.chdir(folder)
    if (found := os.stat(".")).st_uid != os.geteuid() or found.st_mode & 0o077:
        raise Failure(f"{folder} must be yours alone. Delete it, or set its mode to 700.")


def _connect(name: str) -> _socket.socket | None:
    link = _socket.socket(_socket.AF_UNIX)
    try:
        link.connect(f"{name}.socket")
    except (FileNotFoundError, ConnectionRefusedError):
        return None
    return link


def _start(name: str, data: str) -> _socket.socket:
    """The resident inherits a socket that already listens, so hooks queue while it loads, and only one starts it."""
    import fcntl

    with open(f"{name}.pid", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if link := _connect(name):
            return link
        if os.path.lexists(path := f"{name}.socket"):
            os.unlink(path)
        listener, link = _socket.socket(_socket.AF_UNIX), _socket.socket(_socket.AF_UNIX)
        listener.bind(path)
        listener.listen(128)
        link.connect(path)
        streams = [
            (os.POSIX_SPAWN_DUP2, listener.fileno(), 0),
            (os.POSIX_SPAWN_OPEN, 1, LOG, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o600),
            (os.POSIX_SPAWN_DUP2, 1, 2),
        ]
        words = [sys.executable, "-E", "-P", "-m", "teamwatch.integrations.hooks.resident", data]
        process = os.posix_spawn(sys.executable, words, os.environ, file_actions=streams, setsid=True)
        listener.close()
        lock.truncate(0)
        lock.write(f"{process}\n")
    return link


if __name__ == "__main__":
    try:
        sys.stdout.buffer.write(main(*sys.argv[1:]))
        sys.stdout.flush()
    except BaseException as error:
        cause = error if isinstance(error, Failure) else f"{error!r}. Try again, or run `teamwatch hook status`."
        os.write(2, f"teamwatch refuses this, as it cannot judge it: {cause}\n".encode(errors="replace"))
        os._exit(2)
    os._exit(0)
