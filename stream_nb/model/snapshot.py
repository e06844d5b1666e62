"""A model as one file: gzip around a header line, frames of table entries, and a SHA-256 of both.

A later frame overrides an earlier one. That lets an export scan the tables while learners run, and then
append whatever they changed meanwhile.
"""

import gzip
import hashlib
import os
import re
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from stream_nb.errors import StreamNBError
from stream_nb.model.meta import decode_meta
from stream_nb.model.state import read_model
from stream_nb.store.protocol import FORMAT, TABLES, Cursor, Entries, Head, Store, Table, first_state

Progress = Callable[[int], object]

_HEADER = b"stream_nb snapshot %d\n"
_FROM_HEAD = ("state", "counters", "histograms")
_ATTEMPTS = 3
_STEP = 2000  # entries per write
_decode_frame = msgspec.msgpack.Decoder(tuple[Table, Entries]).decode


class _FellBehind(StreamNBError):
    """The change log no longer reaches back to what the export has seen."""


def export_snapshot(store: Store, path: str | Path, progress: Progress | None = None) -> dict[str, Any]:
    """Writes one version of the model. A file that was at `path` stays until the new one is whole."""
    path = Path(path)
    read_model(store)
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
            part, version = Path(folder) / "part", None
            for _ in range(_ATTEMPTS - 1):
                with suppress(_FellBehind):
                    version = _write(store, part, progress)
                    break
            if version is None:
                version = _write(store, part, progress)
            part.replace(path)
    except OSError as error:
        raise StreamNBError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None
    return {"model": store.model, "format": FORMAT, "version": version, "bytes": path.stat().st_size}


def import_snapshot(
    store: Store, path: str | Path, replace: bool = False, progress: Progress | None = None
) -> dict[str, Any]:
    """Fills a new generation, and makes it the model only when all of the file has been read."""
    exists = StreamNBError(
        f"Model {store.model!r} exists in {store.url}. Add --replace, or name another --model."
    )
    # Reading it all first finds a damaged file, or one that is too new, before the store is touched.
    *_, state = (entries for table, entries in _frames(Path(path)) if table == "state")
    decode_meta(store.model, state[b"meta"])
    if not replace and store.model in store.models():
        raise exists
    generation = store.stage()
    try:
        for table, entries in _frames(Path(path)):
            if table == "awaiting":
                store.hold(generation, entries, 0, 2**52)
            elif table != "state":
                store.put(generation, table, entries)
            if progress:
                progress(len(entries))
        version = int(state[b"version"])
        store.put(generation, "state", first_state(state[b"meta"], version, int(state[b"time"])))
        if not store.publish(generation, replace):
            raise exists
    finally:
        store.discard(generation)
    return {"model": store.model, "format": FORMAT, "version": version}


def contents(store: Store, tables: tuple[Table, ...] = TABLES) -> Iterator[tuple[Table, Entries]]:
    """Entries that, applied in order, give those tables at one version. The `state` table comes last."""
    head = store.read({}).head
    assert head is not None
    cursor = head.cursor

    def catch_up(cursor: Cursor) -> Iterator[tuple[Table, Entries]]:
        nonlocal head
        head = None
        while head is None:
            if (followed := store.follow(cursor)) is None:
                raise _FellBehind(
                    f"Model {store.model!r} changes faster than it can be read. Pause a learner."
                )
            cursor, changed, head = followed
            yield from ((name, entries) for name, entries in changed.items() if name in scanned and entries)

    scanned = [table for table in tables if table not in _FROM_HEAD]
    for table in scanned:
        for entries in store.scan(table):
            yield table, entries
            yield from catch_up(cursor)
            cursor = head.cursor
    yield from catch_up(cursor)
    yield from _head_tables(head)


def _head_tables(head: Head) -> Iterator[tuple[Table, Entries]]:
    yield "counters", head.counters
    yield "histograms", head.histograms
    yield "state", {b"meta": head.meta, b"version": b"%d" % head.cursor.version, b"time": b"%d" % head.time}


def _write(store: Store, path: Path, progress: Progress | None) -> int:
    digest = hashlib.sha256()
    with path.open("wb") as file:
        with gzip.GzipFile("", "wb", compresslevel=1, fileobj=file) as packed:

            def write(data: bytes) -> None:
                digest.update(data)
                packed.write(data)

            write(_HEADER % FORMAT)
            for table, entries in contents(store):
                pairs = list(entries.items())
                for start in range(0, len(pairs), _STEP):
                    frame = msgspec.msgpack.encode((table, dict(pairs[start : start + _STEP])))
                    write(len(frame).to_bytes(4) + frame)
                if progress:
                    progress(len(entries))
            packed.write(bytes(4) + digest.digest())
        file.flush()
        os.fsync(file.fileno())
    return int(entries[b"version"])


def _frames(path: Path) -> Iterator[tuple[Table, Entries]]:
    damaged = StreamNBError(f"{path} is damaged or is not a snapshot. Nothing was changed; export it again.")
    try:
        with gzip.open(path) as file:
            digest = hashlib.sha256(header := file.readline(64))
            if not (found := re.fullmatch(_HEADER.replace(b"%d", rb"(\d+)"), header)):
                raise damaged
            if int(found[1]) > FORMAT:
                raise StreamNBError(f"{path} has format {int(found[1])}, which is newer. Upgrade stream-nb.")
            while length := int.from_bytes(prefix := file.read(4)):
                digest.update(prefix + (frame := file.read(length)))
                yield _decode_frame(frame)
            if file.read(33) != digest.digest():
                raise damaged
    except (gzip.BadGzipFile, EOFError, zlib.error, msgspec.DecodeError, UnicodeDecodeError):
        raise damaged from None
    except OSError as error:
        raise StreamNBError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
