"""A file or a pipe as chunks of text, with every line ending as "\\n"."""

import codecs
import gzip
import io
import os
import queue
import sys
import tempfile
import threading
import time
import weakref
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from itertools import chain
from pathlib import Path
from typing import IO, Any, cast

from stream_nb.core.errors import StreamNBError
from stream_nb.formats.files.folders import messages_in

# One record, not yet interpreted: its first line, its text in the file, and its cells if it is a row.
Unit = tuple[int, str, Any]
Block = tuple[Sequence[int], Sequence[str], Sequence[Any]]  # about a chunk of them, as columns
PAUSE = ""  # in place of a chunk: the writer is slow, so deal with what has come

_CHUNK = 2**18  # bytes read at a time
_OPENING = 2**16  # bytes that are looked at before any is decoded
HEAD = 2**20  # characters from which a file's layout is worked out
_PIPE_HEAD = 2**23  # characters of a pipe that are held, to be checked before they are used
_PATIENCE = 0.2  # seconds that text from a pipe waits for more


class Text:
    """A file can be read again and again. A pipe is read once, and only its head can be seen beforehand."""

    def __init__(self, path: str, encoding: str, progress: Callable[[int], None]) -> None:
        self.name = "standard input" if path == "-" else path
        self.progress = progress  # told of each change in `bytes_read`, which falls when reading starts over
        self.bytes_read, self.ends_with_newline = 0, True
        self.size: int | None = None
        self.path, self.encoding = path, encoding
        self._copy: IO[bytes] | None = None
        self._held: list[str] = []
        self._pipe: Iterator[str] | None = None
        self.is_folder = path != "-" and Path(path).is_dir()
        if self.is_folder:  # its layout reads the files, and says how far it is
            self.previews_all, self.opening = True, b""
            self.size = sum(file.stat().st_size for file in messages_in(Path(path)))
            return
        with self._open() as stream:
            self.previews_all = stream.seekable()
            if self.previews_all:
                self._start = stream.tell()
                self.opening = stream.read(_OPENING)
                self.size = stream.seek(0, io.SEEK_END) - self._start
            else:
                # A daemon thread that is blocked on sys.stdin itself would abort the interpreter's exit.
                self._own = io.BufferedReader(io.FileIO(os.dup(stream.fileno())), _OPENING)
                self.opening = self._own.peek(1)
                self._pipe = _paced(self._decoded(self._own))
        self._is_gzip = self.opening.startswith(b"\x1f")
        if self._is_gzip:
            with suppress(zlib.error):  # reading it will say so
                self.opening = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(self.opening, _OPENING)

    def binary(self) -> AbstractContextManager[IO[bytes]]:
        """For formats that are read from their end. A pipe or a gzip file is copied to a temporary file."""
        if self.size is not None and self.path != "-" and not self._is_gzip:
            return cast(IO[bytes], self._open())
        if self._copy is None:
            try:
                self._copy = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._copy.close)
                self._copy.writelines(self._bytes(self._own if self._pipe else self._open()))
                self._copy.flush()
            except OSError as error:
                raise StreamNBError(f"Cannot copy {self.name}: {error.strerror}. Check TMPDIR.") from None
            self.previews_all = True
        self._copy.seek(0)
        return nullcontext(self._copy)

    def reach(self, share: float) -> None:
        """Report how much of a binary file has been read."""
        more = int(share * (self.size or 0)) - self.bytes_read
        self.bytes_read += more
        self.progress(more)

    def head(self) -> tuple[str, bool]:
        """The start of the text, and False if a slow pipe will give more of it next time."""
        chunks, held = (self._pipe, self._held) if self._pipe else (self.chunks(), [])
        size = sum(map(len, held))
        for chunk in chunks:
            held.append(chunk)
            if chunk == PAUSE or (size := size + len(chunk)) >= (_PIPE_HEAD if self._pipe else HEAD):
                return "".join(held), chunk != PAUSE
        self.previews_all = True
        return "".join(held) + "\n", True

    def preview(self) -> Iterator[str]:
        """As much as can be read without using it up."""
        return iter(self._held) if self._pipe else self.chunks()

    def chunks(self) -> Iterator[str]:
        if self._pipe:
            held, self._held = self._held, []
            return chain(held, [PAUSE], self._pipe)
        return self._decoded(self._open())

    def wrong_encoding(self, evidence: str) -> StreamNBError:
        return StreamNBError(
            f"{self.name} is not {self.encoding}, {evidence}. Name its encoding, such as "
            "--encoding cp1252, latin-1, utf-16 or gb18030."
        )

    def _open(self) -> Any:
        if self.path == "-" and not sys.stdin:
            raise StreamNBError("Standard input is closed. Name a file.")
        try:
            return nullcontext(sys.stdin.buffer) if self.path == "-" else Path(self.path).open("rb")
        except OSError as error:
            raise StreamNBError(f"Cannot read {self.name}: {error.strerror}. Check the path.") from None

    def _decoded(self, opened: Any) -> Iterator[str]:
        self.ends_with_newline = True
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        try:
            # Unlike a TextIOWrapper, this hands over what a pipe has sent without waiting for a line to end.
            decoded = codecs.iterdecode(self._bytes(opened), self.encoding, "surrogateescape")
            for chunk in chain(decoded, [""]):
                # Files that were joined together have a byte-order mark each.
                text = newlines.decode(chunk, final=not chunk).replace("\n\ufeff", "\n")
                if text := text.removeprefix("\ufeff") if self.ends_with_newline else text:
                    self.ends_with_newline = text.endswith("\n")
                    yield text
        except UnicodeError as error:
            raise self.wrong_encoding(f"says its decoder ({error})") from None

    def _bytes(self, opened: Any) -> Iterator[bytes]:
        with opened as stream:
            if self.size is not None:
                stream.seek(self._start)
            source = gzip.GzipFile(fileobj=stream) if self._is_gzip else stream
            try:
                while data := source.read1(_CHUNK):
                    more = len(data) if self.size is None else stream.tell() - self._start - self.bytes_read
                    self.bytes_read += more
                    self.progress(more)
                    yield data
            except (EOFError, zlib.error, gzip.BadGzipFile):
                problem = f"{self.name} is a damaged or unfinished gzip file. Get it again."
                raise StreamNBError(problem) from None


def _paced(chunks: Iterator[str]) -> Iterator[str]:
    """The chunks, with a PAUSE whenever one has waited a moment and no other is ready."""
    arrived: queue.Queue[str | Exception | None] = queue.Queue(maxsize=16)

    def pump() -> None:
        try:
            for chunk in chain(chunks, [None]):
                arrived.put(chunk)
        except Exception as error:
            arrived.put(error)

    threading.Thread(target=pump, daemon=True).start()
    due = None
    while True:
        try:
            chunk = arrived.get(timeout=due and max(due - time.monotonic(), 0))
        except queue.Empty:
            chunk = PAUSE
        if chunk is None:
            return
        if isinstance(chunk, Exception):
            raise chunk
        due = None if chunk == PAUSE else due or time.monotonic() + _PATIENCE
        yield chunk


def lines(chunks: Iterable[str], longest: int) -> Iterator[tuple[int, list[str]] | None]:
    r"""Each chunk's whole lines, cut short past `longest`, after the number of the first. None for a PAUSE.

    >>> list(lines(["a\nb", PAUSE, "c\nd"], 80))
    [(1, ['a']), None, (2, ['bc']), (3, ['d'])]
    """
    number, rest = 1, ""
    for chunk in chunks:
        whole = (text := rest + chunk).split("\n")
        if len(text) > longest:
            whole = [line[: longest + 1] for line in whole]
        rest = whole.pop()
        if whole or chunk == PAUSE:
            yield (number, whole) if whole else None
        number += len(whole)
    if rest:
        yield number, [rest]


def filled_lines(chunks: Iterable[str], longest: int) -> Iterator[Block | None]:
    for block in lines(chunks, longest):
        numbered = enumerate(block[1], block[0]) if block else ()
        kept = {at: line for at, line in numbered if line.strip().strip("\x1a\0")}
        yield block and (list(kept), list(kept.values()), [None] * len(kept))


def in_blocks(units: Iterable[Unit | None]) -> Iterator[Block | None]:
    numbers, raws, cells, size = [], [], [], 0
    for unit in units:
        if unit:
            numbers.append(unit[0])
            raws.append(unit[1])
            cells.append(unit[2])
        if not unit or (size := size + len(unit[1])) >= _CHUNK:
            yield from [(numbers, raws, cells)] if unit else [(numbers, raws, cells), None]
            numbers, raws, cells, size = [], [], [], 0
    yield numbers, raws, cells


def records(blocks: Iterable[Block | None]) -> Iterator[Unit]:
    return chain.from_iterable(zip(*block, strict=True) for block in blocks if block)
