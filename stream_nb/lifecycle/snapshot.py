"""Exporting a model to one file, and importing it. `snapshot_file` has the format.

A later frame overrides an earlier one. That lets an export scan the tables while learners run, and then
append whatever they changed meanwhile.
"""

import io
import logging
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from stream_nb.core.errors import DamagedModel, StreamNBError, UnknownModel
from stream_nb.core.progress import Advance, unwatched
from stream_nb.lifecycle.snapshot_file import Frame, InMemory, not_a_snapshot, pack_frames, read_frames
from stream_nb.model import layer_notes
from stream_nb.model.catalogue import note_of
from stream_nb.model.meta import decode_meta
from stream_nb.model.migrations.runner import migrate
from stream_nb.model.state import read_model
from stream_nb.model.vocabulary import scan_words
from stream_nb.store import protocol
from stream_nb.store.damage import whole_number
from stream_nb.store.protocol import ABSENT, TABLES, Conflict, Cursor, Head, Store, Table

_T = TypeVar("_T")
_IN_THE_HEAD = ("state", "counters", "histograms")  # tables that come with every read, and need no scan
_ATTEMPTS = 3
_UNLIMITED_BYTES = 2**52  # within the integers that Lua holds exactly


class _MustStartAgain(StreamNBError):
    """The change log does not lead from what has been read so far to the present version."""


log = logging.getLogger(__name__)


def _warn_of_columns(store: Store) -> None:
    """An estimator names a matrix's columns x0, x1 and so on, and their vectorizer is not in the snapshot."""
    words, _ = next(scan_words(store, read_model(store)), ({}, None))
    if words and all(re.fullmatch(rb"x[0-9]+", key) for key in words):
        log.warning(
            "Model %r has learned the columns of a count matrix, so it cannot tag text. Keep its vectorizer "
            "with it, or fit it on the texts themselves.",
            store.model,
        )


def export_snapshot(store: Store, path: str | Path, progress: Advance = unwatched) -> dict[str, Any]:
    """Writes one version of the model. A file that was at `path` stays until the new one is whole."""
    path, state = Path(path), {}

    def frames() -> Iterator[Frame]:
        for table, entries in contents(store):
            yield table, entries
            if table == "state":
                state.update(entries)
            progress(len(entries))

    def write(part: Path) -> None:
        with part.open("wb") as file:
            pack_frames(file, frames())
            file.flush()
            os.fsync(file.fileno())

    _warn_of_columns(store)
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
            part = Path(folder) / "part"
            with_restarts(store, lambda: write(part))
            part.replace(path)
    except OSError as error:
        raise StreamNBError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None
    return _summary(store, state[b"meta"], int(state[b"version"])) | {"bytes": path.stat().st_size}


def snapshot_bytes(store: Store) -> bytes:
    """What `export_snapshot` would write. The awaiting messages go with the current generation only."""
    tables = tuple(table for table in TABLES if table != "awaiting" or store.role == "current")

    def packed() -> bytes:
        pack_frames(file := io.BytesIO(), contents(store, tables))
        return file.getvalue()

    return with_restarts(store, packed)


def import_snapshot(
    store: Store, path: str | Path | InMemory, replace: bool = False, progress: Advance = unwatched
) -> dict[str, Any]:
    """Fills a new generation, and makes it the model only when all of the file has been read."""
    exists = StreamNBError(
        f"Model {store.model!r} exists in {store.url}. Add --replace, or name another --model."
    )
    lost_race = StreamNBError(
        f"Another process replaced or dropped model {store.model!r} during this import, "
        "so nothing was imported. Try again."
    )
    path = Path(path) if isinstance(path, str) else path
    meta, version, time = _checked_state(store.model, path)
    if not replace and store.model in store.models():
        raise exists
    generation = store.stage()
    try:
        for table, entries in read_frames(path):
            if table == "awaiting":
                store.hold(generation, entries, 0, _UNLIMITED_BYTES)
            elif table != "state":
                store.put(generation, table, entries)
            progress(len(entries))
        store.put(generation, "state", protocol.first_state(meta, version, time))
        if not store.publish(generation, replace):
            raise exists if not replace and store.model in store.models() else lost_race
    except Conflict:  # replacing or dropping a model also deletes the generations that are being filled
        raise lost_race from None
    finally:
        store.discard(generation)
    if not isinstance(path, InMemory):  # to unpickle is only to read
        with suppress(DamagedModel):  # it has been imported as it was, and `verify` names the damage
            migrate(store)
    return _summary(store, meta, version)


def _summary(store: Store, meta: bytes, version: int) -> dict[str, Any]:
    return {"model": store.model, "format": decode_meta(store.model, meta).format, "version": version}


def _checked_state(model: str, path: Path | InMemory) -> tuple[bytes, int, int]:
    """Meta, version and time. Reads all of the file, to refuse a bad one before the store is touched."""
    state = {}
    for table, entries in read_frames(path, skim=True):
        if table == "state":
            state = entries
        elif table == "awaiting" and min(map(len, entries.values())) <= protocol.TIME_BYTES:
            raise not_a_snapshot(path)
    meta, *numbers = (state.get(key, ABSENT) for key in (b"meta", b"version", b"time"))
    try:
        decode_meta(model, meta)
        version, time = map(whole_number, numbers)
    except DamagedModel:
        raise not_a_snapshot(path) from None
    if not (0 <= version < 256**protocol.VERSION_BYTES and time >= 0):
        raise not_a_snapshot(path)
    return meta, version, time


def with_restarts(store: Store, read_contents: Callable[[], _T]) -> _T:
    """Calls a function that goes through `contents`, again if the model got away from it."""
    try:
        for _ in range(_ATTEMPTS - 1):
            with suppress(_MustStartAgain):
                return read_contents()
        return read_contents()
    except UnknownModel:
        raise UnknownModel(f"Model {store.model!r} was dropped while it was being read.") from None


def contents(store: Store, tables: tuple[Table, ...] = TABLES) -> Iterator[Frame]:
    """Entries that, applied in order, give those tables at one version. The `state` table comes last."""
    scanned = [table for table in tables if table not in _IN_THE_HEAD]
    head = _head(store)

    def catch_up() -> Iterator[Frame]:
        nonlocal head
        cursor, newest = head.cursor, None
        while newest is None:
            if (followed := store.follow(cursor)) is None:
                raise _why_lost(store, cursor)
            cursor, changed, newest = followed
            yield from ((name, entries) for name, entries in changed.items() if name in scanned and entries)
        head = newest

    for table in scanned:
        for entries in store.scan(table):
            if table == "notes":
                entries = {key: note for key, note in entries.items() if _is_copied(key)}
            yield table, entries
            yield from catch_up()
    yield from catch_up()
    if "notes" in scanned:  # a refit may come between, so the layer is read once the version is known
        yield from _layer(store, head)
    yield "counters", head.counters
    yield "histograms", head.histograms
    yield "state", {b"meta": head.meta, b"version": b"%d" % head.cursor.version, b"time": b"%d" % head.time}


def _is_copied(key: bytes) -> bool:
    note = note_of(key)
    return note is None or note.snapshot


def _layer(store: Store, head: Head) -> Iterator[Frame]:
    if stored := layer_notes.named_layer(decode_meta(store.model, head.meta)):
        if parts := layer_notes.read_parts(store, stored):
            yield "notes", layer_notes.index_of(stored)
            yield from (("notes", {key: part}) for key, part in parts.items())
        elif layer_notes.named_layer(read_model(store).meta) != stored:
            raise _MustStartAgain(f"Model {store.model!r} was refitted while it was being read. Try again.")


def _head(store: Store) -> Head:
    """Not decoded, so that `verify` can go on and name what is damaged in it."""
    head = store.read({}).head
    assert head is not None
    return head


def _why_lost(store: Store, cursor: Cursor) -> _MustStartAgain:
    if _head(store).cursor.generation != cursor.generation:
        return _MustStartAgain(f"Model {store.model!r} was replaced while it was being read. Try again.")
    return _MustStartAgain(f"Model {store.model!r} changes faster than it can be read. Pause a learner.")
