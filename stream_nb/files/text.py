"""A file or a pipe as chunks of text, with every line ending as "\\n"."""

import codecs
import gzip
import io
import queue
import sys
import threading
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from stream_nb.errors import InvalidSetting, StreamNBError

# Stands for bytes that are not in the encoding. No decoded text holds a lone surrogate.
UNDECODABLE = "\udcff"
# In place of a chunk: the writer is slow, so deal with what has come.
PAUSE = ""

# Told of each change in the bytes read, which falls when a file is read again from its start.
Progress = Callable[[int], None]

_CHUNK = 2**18
_HEAD = 2**20
_PIPE_HEAD = 2**23
_PATIENCE = 0.2

codecs.register_error("stream_nb.mark", lambda error: (UNDECODABLE, error.end))


class Text:
    """A file can be read again and again. A pipe is read once, and only its head can be seen beforehand."""

    def __init__(self, path: str, encoding: str | None, progress: Progress | None = None) -> None:
        self.name = "standard input" if path == "-" else path
        self.encoding = encoding or "utf-8"
        self.bytes_read = 0
        self.progress = progress
        self.ends_with_newline = True
        self._path = path
        self._held: list[str] = []
        self._pipe: Iterator[str] | None = None
        try:
            "".encode(self.encoding)
        except LookupError:
            raise InvalidSetting(
                f"--encoding takes a name such as cp1252, latin-1 or utf-16, not {encoding!r}."
            ) from None
        stream = self._open()
        self.size: int | None = None
        self.previews_all: bool = stream.seekable()
        if stream.seekable():
            self._start = stream.tell()
            self.size = stream.seek(0, io.SEEK_END) - self._start
            self._close(stream)
        else:
            # A daemon thread that is blocked on sys.stdin itself would abort the interpreter's exit.
            stream = open(stream.fileno(), "rb", closefd=False) if path == "-" else stream  # noqa: SIM115
            self._pipe = _paced(self._decoded(stream, stream.close))

    def head(self) -> tuple[str, bool]:
        """The start of the text, and False if a slow pipe will give more of it next time."""
        chunks, held = (self._pipe, self._held) if self._pipe else (self.chunks(), [])
        size = sum(map(len, held))
        for chunk in chunks:
            if chunk == PAUSE:
                return "".join(held), False
            held.append(chunk)
            if (size := size + len(chunk)) >= (_PIPE_HEAD if self._pipe else _HEAD):
                return "".join(held), True
        self.previews_all = True
        return "".join(held) + "\n", True

    def preview(self) -> Iterable[str]:
        """As much as can be read without using it up."""
        return self._held if self._pipe else self.chunks()

    def chunks(self) -> Iterator[str]:
        if self._pipe:
            held, self._held = self._held, []
            return chain(held, [PAUSE], self._pipe)
        stream = self._open()
        stream.seek(self._start)
        return self._decoded(stream, lambda: self._close(stream))

    def count(self, more: int) -> None:
        self.bytes_read += more
        if progress := self.progress:
            progress(more)

    def _open(self) -> Any:
        if self._path == "-" and not sys.stdin:
            raise StreamNBError("Standard input is closed. Name a file.")
        try:
            return sys.stdin.buffer if self._path == "-" else Path(self._path).open("rb")
        except IsADirectoryError:
            raise StreamNBError(f"{self.name} is a folder. Name the files in it.") from None
        except OSError as error:
            raise StreamNBError(f"Cannot read {self.name}: {error.strerror}. Check the path.") from None

    def _close(self, stream: Any) -> None:
        if self._path != "-":
            stream.close()

    def _decoded(self, stream: Any, close: Callable[[], None]) -> Iterator[str]:
        decoder = io.IncrementalNewlineDecoder(
            codecs.getincrementaldecoder(self.encoding)("stream_nb.mark"), translate=True
        )
        self.count(-self.bytes_read)
        try:
            counted = io.BufferedReader(_Counted(stream, self), _CHUNK)
            source = gzip.GzipFile(fileobj=counted) if counted.peek(1)[:1] == b"\x1f" else counted
            while True:
                data = source.read1(_CHUNK)
                # Files that were joined together have a byte-order mark each.
                if text := decoder.decode(data, final=not data).replace("\n\ufeff", "\n"):
                    text = text.removeprefix("\ufeff") if self.ends_with_newline else text
                    self.ends_with_newline = not text or text.endswith("\n")
                    yield from filter(None, [text])
                if not data:
                    return
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise StreamNBError(f"{self.name} is a damaged or unfinished gzip file. Get it again.") from None
        except UnicodeError as error:
            raise StreamNBError(f"{self.name} is not {self.encoding}: {error}. Check --encoding.") from None
        finally:
            close()


class _Counted(io.RawIOBase):
    """Hands over what has arrived without waiting for more, and counts it for a progress bar."""

    def __init__(self, stream: io.BufferedIOBase, text: Text) -> None:
        self._stream, self._text = stream, text
        text.ends_with_newline = True

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read1(len(buffer))
        buffer[: len(data)] = data
        self._text.count(len(data))
        return len(data)


def _paced(chunks: Iterator[str]) -> Iterator[str]:
    """The chunks, with a PAUSE whenever one has waited a moment and no other is ready."""
    arrived: queue.Queue[str | Exception | None] = queue.Queue(maxsize=16)

    def pump() -> None:
        try:
            for chunk in chunks:
                arrived.put(chunk)
            arrived.put(None)
        except Exception as error:
            arrived.put(error)

    threading.Thread(target=pump, daemon=True).start()
    due = None
    while True:
        try:
            chunk = arrived.get(timeout=due and max(due - time.monotonic(), 0))
        except queue.Empty:
            due = None
            yield PAUSE
            continue
        if chunk is None:
            return
        if isinstance(chunk, Exception):
            raise chunk
        due = due or time.monotonic() + _PATIENCE
        yield chunk


def lines(chunks: Iterable[str], longest: int) -> Iterator[tuple[int, str] | None]:
    r"""Numbered lines, and None for a PAUSE. A line is cut short once it is known to exceed `longest`.

    >>> list(lines(["a\nb", PAUSE, "c\nd"], 80))
    [(1, 'a'), None, (2, 'bc'), (3, 'd')]
    """
    number, rest = 1, ""
    for chunk in chunks:
        if chunk == PAUSE:
            yield None
            continue
        parts = chunk.split("\n")
        parts[0] = rest if len(rest) > longest else (rest + parts[0])[: longest + 1]
        rest = parts.pop()
        if parts and max(map(len, parts)) > longest:
            parts = [part[: longest + 1] for part in parts]
        yield from enumerate(parts, number)
        number += len(parts)
    if rest:
        yield number, rest[: longest + 1]


def checked(chunks: Iterable[str], text: Text) -> Iterator[str]:
    """The chunks, up to the first sign that they are not text in the given encoding."""
    line = 1
    for chunk in chunks:
        if line == 1 and chunk.startswith("PK\x03\x04"):
            raise StreamNBError(f"{text.name} is a workbook or a zip archive. Save the table as CSV.")
        # UTF-16 in a Latin script passes for UTF-8, but for a NUL beside each letter.
        if line == 1 and chunk.count("\0", 0, 400) * 4 > len(chunk[:400]):
            raise StreamNBError(
                f"{text.name} is not {text.encoding} text. Name its encoding, such as --encoding utf-16."
            )
        if (at := chunk.find(UNDECODABLE)) >= 0:
            line += chunk.count("\n", 0, at)
            raise StreamNBError(
                f"{text.name} is not {text.encoding}, at line {line}. Name its encoding, such as "
                "--encoding cp1252, latin-1, utf-16 or gb18030."
            )
        line += chunk.count("\n")
        yield chunk
