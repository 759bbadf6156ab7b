"""`calls.jsonl`: each ask with its reply, added as it finishes. `states.bin` holds the arrays that lines point into."""

import os
import sys
from collections import Counter
from hashlib import sha256
from pathlib import Path

import msgspec
import numpy as np

from teamwatch.errors import TeamwatchError
from teamwatch.lab.models.model import WORTH_RETRYING, Ask, Reply, calls_in
from teamwatch.paths import open_private

FORMAT_VERSION = 1


class _Line(msgspec.Struct, omit_defaults=True):
    version: int
    key: str
    model: str
    calls: int
    ask: msgspec.Raw
    reply: Reply
    states_at: int = 0
    states_shape: tuple[int, ...] = ()


def key_of(model: str, ask: Ask) -> str:
    return sha256(msgspec.json.encode((model, ask))).hexdigest()[:32]


class SavedCalls:
    """Only where each line starts is kept in memory."""

    def __init__(self, folder: Path) -> None:
        self._file, self._states = folder / "calls.jsonl", folder / "states.bin"
        self._starts: dict[str, int] = {}
        self._end = 0
        self._decoder = msgspec.json.Decoder(_Line)
        self.usage: dict[str, Counter[str]] = {}
        """By model: the calls and tokens of every sitting."""
        self.state_shape: tuple[int, ...] = ()
        """The layers and units of any state that is saved."""
        if self._file.exists():
            self._load()

    def _load(self) -> None:
        with self._file.open("rb") as file:
            for number, text in enumerate(file, 1):
                if not text.endswith(b"\n"):
                    return  # A kill cut it short. The next line is written over it.
                try:
                    line = self._decoder.decode(text)
                except (msgspec.DecodeError, UnicodeError):
                    print(f"{self._file}:{number}: the line is damaged, so its call is made again.", file=sys.stderr)
                else:
                    if line.version != FORMAT_VERSION:
                        raise TeamwatchError(f"{self._file}:{number}: format {line.version} needs a newer teamwatch.")
                    self._index(line)
                self._end += len(text)

    def _index(self, line: _Line) -> None:
        usage = self.usage.setdefault(line.model, Counter())
        usage.update(calls=line.calls, prompt_tokens=line.reply.prompt_tokens, reply_tokens=line.reply.reply_tokens)
        self.state_shape = line.states_shape[1:] or self.state_shape
        has_states = not line.states_shape or (
            self._states.exists() and line.states_at + 4 * np.prod(line.states_shape) <= self._states.stat().st_size
        )
        if line.reply.missing not in WORTH_RETRYING and has_states:
            self._starts[line.key] = self._end

    def usage_by_model(self) -> dict[str, dict[str, int]]:
        return {model: dict(usage) for model, usage in self.usage.items()}

    def get(self, key: str) -> Reply | None:
        if (start := self._starts.get(key)) is None:
            return None
        with self._file.open("rb") as file:
            file.seek(start)
            line = self._decoder.decode(file.readline())
        if line.states_shape:
            count = int(np.prod(line.states_shape))
            line.reply.states = np.fromfile(self._states, "<f4", count, offset=line.states_at).reshape(
                line.states_shape
            )
        return line.reply

    def add(self, key: str, model: str, ask: Ask, reply: Reply, is_costly: bool) -> None:
        """A costly call is made to survive a power cut too."""
        bare = msgspec.structs.replace(reply, states=None)
        line = _Line(FORMAT_VERSION, key, model, calls_in(ask), msgspec.Raw(msgspec.json.encode(ask)), bare)
        if reply.states is not None:
            line.states_at, line.states_shape = (
                self._states.stat().st_size if self._states.exists() else 0,
                reply.states.shape,
            )
            _write_at(self._states, line.states_at, reply.states.astype("<f4").tobytes(), is_costly)
        text = msgspec.json.encode(line) + b"\n"
        _write_at(self._file, self._end, text, is_costly)
        self._index(line)
        self._end += len(text)


def _write_at(path: Path, start: int, data: bytes, is_costly: bool) -> None:
    with open(path, "ab", opener=open_private) as file:
        if file.tell() != start:
            file.truncate(start)
        file.write(data)
        if is_costly:
            file.flush()
            os.fdatasync(file.fileno())
