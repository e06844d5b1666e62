"""The snapshot format: gzip around a header line, frames of table entries, and a SHA-256 of both.

The reader trusts no length that the file gives. It finds what is malformed before it has unpacked much.
"""

import gzip
import hashlib
import io
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec

from stream_nb.core.errors import StreamNBError
from stream_nb.store.protocol import Entries, Table

Frame = tuple[Table, Entries]

_FRAMING = 1  # the version of the file's layout; the model inside it names its own format
_HEADER = b"stream_nb snapshot %d\n"
_FRAME_ENTRIES = 2000  # the most in one frame
_PIECE = 8 * 2**20  # bytes unpacked at a time. A longer frame is read entry by entry
_LARGEST_VALUE = 512 * 2**20  # the longest string that Redis takes
# A real entry takes several bytes even when compressed. A file with more entries is a gzip bomb.
_ENTRIES_PER_PACKED_BYTE = 4
# MessagePack's type bytes for an array of two, for maps and for binary values.
_PAIR, _SHORT_MAP, _MAP = 0x92, 0x80, 0xDE
_LENGTH_BYTES_OF_BINARY = {0xC4: 1, 0xC5: 2, 0xC6: 4}

_decode_frame = msgspec.msgpack.Decoder(Frame).decode
_decode_table = msgspec.msgpack.Decoder(Table).decode


class InMemory:
    """A snapshot's bytes, which are read like a file."""

    def __init__(self, packed: bytes) -> None:
        self._packed = packed

    def open(self, mode: str) -> BinaryIO:
        return io.BytesIO(self._packed)

    def __str__(self) -> str:
        return "The pickled model"


def pack_frames(file: BinaryIO, tables: Iterable[Frame]) -> None:
    digest = hashlib.sha256()
    # Without a time in gzip's header, the same model gives the same bytes.
    with gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as packed:

        def write(data: bytes) -> None:
            digest.update(data)
            packed.write(data)

        write(_HEADER % _FRAMING)
        for table, entries in tables:
            pairs = list(entries.items())
            for start in range(0, len(pairs), _FRAME_ENTRIES):
                frame = msgspec.msgpack.encode((table, dict(pairs[start : start + _FRAME_ENTRIES])))
                write(len(frame).to_bytes(4) + frame)
        packed.write(bytes(4) + digest.digest())


def read_frames(path: Path | InMemory, skim: bool = False) -> Iterator[Frame]:
    """The checksum is only compared at the end.

    With `skim`, keys and values longer than 8 MiB are cut short, except in `state`, so that a file can be
    checked in little memory.
    """
    try:
        with path.open("rb") as packed, gzip.open(packed) as unpacked:
            header = unpacked.readline(64)
            if not (found := re.fullmatch(_HEADER.replace(b"%d", rb"(\d+)"), header)):
                raise not_a_snapshot(path)
            if int(found[1]) > _FRAMING:
                raise StreamNBError(f"{path} has format {int(found[1])}, which is newer. Upgrade stream-nb.")
            seen = 0
            for table, entries in _Reader(unpacked, header, skim).frames():
                seen += len(entries)
                if seen > _ENTRIES_PER_PACKED_BYTE * packed.tell():
                    raise not_a_snapshot(path)
                yield table, entries
    except (gzip.BadGzipFile, EOFError, zlib.error, msgspec.DecodeError, ValueError):
        raise not_a_snapshot(path) from None
    except OSError as error:
        raise StreamNBError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def not_a_snapshot(path: Path | InMemory) -> StreamNBError:
    return StreamNBError(f"{path} is damaged or is not a snapshot. Nothing was changed; export it again.")


class _Reader:
    """What follows the header line. Raises `ValueError` where that is malformed."""

    def __init__(self, file: gzip.GzipFile, header: bytes, skim: bool) -> None:
        self._file, self._digest, self._skim = file, hashlib.sha256(header), skim
        self._left = 0  # bytes of the present frame

    def frames(self) -> Iterator[Frame]:
        while (prefix := self._file.read(4)) != bytes(4):
            self._digest.update(prefix)
            self._left = int.from_bytes(prefix)
            if self._left > _PIECE:
                yield from self._long_frame()
            else:
                table, entries = _decode_frame(self._take(self._left))
                _require(0 < len(entries) <= _FRAME_ENTRIES)
                yield table, entries
        _require(self._file.read(self._digest.digest_size + 1) == self._digest.digest())

    def _long_frame(self) -> Iterator[Frame]:
        _require(self._number(1) == _PAIR)
        name = self._take(1)  # the low five bits of a short string's first byte are its length
        table = _decode_table(name + self._take(name[0] & 31))
        kind = self._number(1)
        size = self._number(2) if kind == _MAP else kind - _SHORT_MAP
        _require(0 < size <= (_FRAME_ENTRIES if kind == _MAP else 15))
        whole = not self._skim or table == "state"
        for _ in range(size):
            key = self._binary(whole)
            yield table, {key: self._binary(whole)}
        _require(self._left == 0)

    def _binary(self, whole: bool) -> bytes:
        kind = self._number(1)
        _require(kind in _LENGTH_BYTES_OF_BINARY)
        length = self._number(_LENGTH_BYTES_OF_BINARY[kind])
        _require(length <= min(self._left, _LARGEST_VALUE))
        pieces = (self._take(min(_PIECE, length - start)) for start in range(0, length, _PIECE))
        return b"".join(piece for number, piece in enumerate(pieces) if whole or number == 0)

    def _number(self, width: int) -> int:
        return int.from_bytes(self._take(width))

    def _take(self, length: int) -> bytes:
        data = self._file.read(length)
        _require(len(data) == length <= self._left)
        self._left -= length
        self._digest.update(data)
        return data


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError("not a snapshot")
