"""The paths that users give, and the files that hold their evidence."""

import os
from pathlib import Path

FilePath = str | os.PathLike[str]


def resolved(path: FilePath) -> Path:
    """With `~` and links written out, so that it means the same after the process has changed directory."""
    return Path(os.path.realpath(os.path.expanduser(path)))


def absolute(path: FilePath) -> Path:
    """As `resolved`, but links stay: `/dev/stdin` is still the pipe, and a mounted certificate can still be renewed."""
    return Path(os.path.expanduser(path)).absolute()


def open_private(path: FilePath, flags: int) -> int:
    """An `opener` for `open`. The file is then its owner's alone, whatever its folder's mode and its own before."""
    descriptor = os.open(path, flags, 0o600)
    try:
        if os.fstat(descriptor).st_mode & 0o077 and os.path.isfile(path):
            os.fchmod(descriptor, 0o600)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor
