"""A file or standard input, gzipped or not, as blocks or lines of text. A robot's log is told by its first bytes."""

import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple, cast

from teamwatch import progress
from teamwatch.errors import LogError
from teamwatch.evidence.lines import LONGEST_LINE, Broken
from teamwatch.wording import printable

FLIGHT_FORMATS = ("dataflash", "tlog", "ulog", "bag", "gpx")
FLIGHT_EXTENSIONS = {".tlog": "tlog", ".ulg": "ulog", ".mcap": "bag", ".db3": "bag", ".gpx": "gpx"}
"""Other programs write `.bin` too, so that alone says nothing."""
_STARTS = {
    "dataflash": rb"\xa3\x95\x80",
    "ulog": rb"ULog\x01\x12\x35",
    "bag": rb"\x89MCAP0\r\n",
    "tlog": rb"(?s)\x00[\x03-\x0f].{6}[\xfd\xfe]",
    "gpx": rb"(\xef\xbb\xbf)?\s*+(<[?!][^<]*+)*+<gpx\b",
}
STDIN = "-"
BLOCK = 2**20
TOO_LONG = f"longer than the limit of {LONGEST_LINE // 2**20} MB"

_ROTATION_AND_GZIP = re.compile(r"([.-]\d[\d_-]*)?(\.gz)?$")
_GZIP_MAGIC = b"\x1f\x8b"
_ZIP_MAGIC = b"PK\x03\x04"
# An OTLP request opens with nested fields 1 and 2, perhaps after its length. No text has the control byte.
_START_OF_PROTOBUF = re.compile(rb"(?s)(?=.*\x12)(\0...)?\n[\x80-\xff]{0,4}[\x01-\x7f][\n\x12]")
_REFUSALS = {
    rb"\xff\xfe|\xfe\xff|\0\0\xfe\xff|([^\0]\0){2}|(\0[^\0]){2}": "UTF-16 or UTF-32 text. Save it as UTF-8.",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "a workbook or a zip archive. Save it as CSV, or unpack it.",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": "compressed, but not with gzip. Unpack it, or pipe it to standard input.",
    rb"(?s).{257}ustar[\0 ]": "a tar archive. Unpack it, and name the folder.",
    rb"#ROSBAG V": "a ROS 1 bag. Convert it with rosbags-convert.",
    rb"PAR1\x15|SQLite format 3\0": "a database file. Export it as JSON lines or CSV.",
}


def extension(path: str) -> str:
    """The extension that tells the format: `.csv` for `Radio.CSV.2.gz`."""
    return os.path.splitext(_ROTATION_AND_GZIP.sub("", os.path.basename(path).lower()))[1]


class Lines(NamedTuple):
    """Consecutive whole lines, without their line ends."""

    first: int
    texts: list[str]


class _UpToDamage(io.RawIOBase):
    """Ends the stream where it fails. An exception would take with it the text already buffered above."""

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._stream = stream
        self.damage: str | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return 0 if self.damage else self._stream.readinto1(buffer)
        except EOFError:
            self.damage = "the gzip data is cut short"
        except (zlib.error, gzip.BadGzipFile) as error:
            self.damage = f"the gzip data is corrupt ({printable(str(error))})"
        except OSError as error:
            self.damage = f"the rest cannot be read ({error.strerror or error})"
        return 0


class LogFile:
    """An open log. `head` is its first block, to look ahead in; `blocks` or `lines` gives all of it, once."""

    def __init__(
        self,
        name: str,
        stream: io.BufferedIOBase,
        format: str | None = None,
        on_block: Callable[[], None] = lambda: None,
    ) -> None:
        self.name, self._on_block = name, on_block
        self._source = _UpToDamage(stream)
        buffered = io.BufferedReader(self._source)
        start = buffered.peek()
        self.flight_format = format if format in FLIGHT_FORMATS else flight_format(start, extension(name))
        """If it is a robot's log. Its text is then empty, and `on_disk` gives it."""
        self._bytes, self._is_plain = buffered, not isinstance(stream, gzip.GzipFile) and os.path.isfile(name)
        if self.flight_format:
            if format not in (None, self.flight_format):
                raise self.error(1, f"this is a robot's log, of the format {self.flight_format}.")
            buffered, start = io.BufferedReader(_UpToDamage(io.BytesIO())), b""
        self.is_archive = start.startswith(_ZIP_MAGIC) and (extension(name) == ".eval" or format == "chat")
        """If it is a transcript in a zip archive. Its text is then empty, and `on_disk` gives it."""
        if self.is_archive:
            buffered, start = io.BufferedReader(_UpToDamage(io.BytesIO())), b""
        self.protobuf = buffered.read() if _START_OF_PROTOBUF.match(start) else None
        """All of a file that holds protobuf. Its text is then empty."""
        for magic, what in _REFUSALS.items():
            if self.protobuf is None and re.match(magic, start):
                raise self.error(1, f"this is {what}")
        self._text = io.TextIOWrapper(buffered, encoding="utf-8-sig", errors="surrogateescape")
        self.head = self._text.read(BLOCK)

    @property
    def damage(self) -> str | None:
        """Why the text stopped before its end, if it did."""
        return self._source.damage

    @contextmanager
    def on_disk(self) -> Iterator[str]:
        """A path to a robot's log or an archive, for libraries that take nothing else. Some go by its extension."""
        start = self._bytes.peek()
        suffix = ".db3" if start.startswith(b"SQLite") else ".mcap"
        if self._is_plain and (self.flight_format != "bag" or self.name.endswith(suffix)):
            yield self.name
            return
        from shutil import copyfileobj
        from tempfile import NamedTemporaryFile

        with NamedTemporaryFile(suffix=suffix) as copy:
            copyfileobj(self._bytes, copy)
            copy.flush()
            yield copy.name

    def error(self, line: int, cause: str) -> LogError:
        return LogError(f"{printable(self.name)}:{line}: {cause}")

    def blocks(self) -> Iterator[str]:
        block = self.head
        while block:
            self._on_block()
            yield block
            # Small enough that its events are still in the processor's cache when they are filed.
            block = self._text.read(BLOCK // 4)

    def lines(self) -> Iterator[Lines | Broken]:
        number = 1
        pieces: list[str] = []  # of the line that the last block left unfinished
        length = 0
        for block in self.blocks():
            texts = block.split("\n")
            length += len(texts[0])
            if length <= LONGEST_LINE:
                pieces.append(texts[0])
            if len(texts) == 1:
                continue
            unfinished = texts.pop()
            if length <= LONGEST_LINE:
                texts[0] = "".join(pieces)
            else:
                yield Broken(self.name, number, f"the line is {TOO_LONG}", events=None)
                del texts[0]
                number += 1
            if texts:
                yield Lines(number, texts)
            number += len(texts)
            pieces, length = [unfinished], len(unfinished)
        if self.damage:  # The unfinished line is dropped: cut short, 1200 would read as 12.
            yield Broken(self.name, number, self.damage, events=None)
        elif length > LONGEST_LINE:
            yield Broken(self.name, number, f"the line is {TOO_LONG}", events=None)
        elif length:
            yield Lines(number, ["".join(pieces)])


@contextmanager
def open_log(path: str, format: str | None = None) -> Iterator[LogFile]:
    name = "<stdin>" if path == STDIN else path
    with ExitStack() as stack:
        try:
            stream = _borrow_stdin(stack) if path == STDIN else stack.enter_context(open(path, "rb"))
            is_gzip = stream.peek().startswith(_GZIP_MAGIC)
        except OSError as error:
            raise LogError(f"{printable(name)}: cannot be read: {error.strerror or error}") from None
        step, size = f"Reading {os.path.basename(name)}", os.path.getsize(path) if os.path.isfile(name) else None
        progress.note(step)
        unpacked = stack.enter_context(gzip.GzipFile(fileobj=stream)) if is_gzip else stream
        yield LogFile(name, unpacked, format, lambda: progress.note(step, stream.tell() if size else 0, size))


def _borrow_stdin(stack: ExitStack) -> io.BufferedReader:
    if sys.stdin is None:
        raise OSError("standard input is closed")
    # Its own buffer makes sure of `peek`, which a replaced standard input may lack.
    stream: io.BufferedReader = io.BufferedReader(cast(io.RawIOBase, sys.stdin.buffer))
    stack.callback(stream.detach)
    return stream


def flight_format(start: bytes, extension: str) -> str | None:
    found = (format for format, magic in _STARTS.items() if re.match(magic, start))
    return next(found, FLIGHT_EXTENSIONS.get(extension))


def is_bag_folder(path: str) -> bool:
    try:
        with open(os.path.join(path, "metadata.yaml"), "rb") as metadata:
            return b"rosbag2_bagfile_information" in metadata.read(4096)
    except OSError:
        return False
