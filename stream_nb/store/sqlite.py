"""The embedded backend. Each step is one transaction."""

import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from stream_nb.store import protocol, sqlite_commits, sqlite_log
from stream_nb.store.damage import whole_number
from stream_nb.store.kept_counters import FEW_COUNTERS, KeptCounters
from stream_nb.store.mirror import Mirrors
from stream_nb.store.protocol import (
    ABSENT,
    Commit,
    Cursor,
    Entries,
    Head,
    Queue,
    Reading,
    Store,
    Table,
)
from stream_nb.store.sqlite_file import SQLiteFile, Tables


class SQLiteStore(Store):
    def __init__(self, file: SQLiteFile, model: str, mirrors: Mirrors | None = None) -> None:
        super().__init__(file.url, model)
        self._file, self._mirrors = file, mirrors or Mirrors()
        self._kept: KeptCounters | None = None

    def read(
        self,
        keys: Mapping[Table, Sequence[bytes]],
        since: Cursor | None = None,
        *,
        watched: Sequence[bytes] | None = None,
        histograms: bool = False,
    ) -> Reading:
        with self._current() as tables:
            cursor, committed = sqlite_log.state(tables)
            now = max(time.time_ns() // 1000, committed)
            values = {name: tables.get(name, wanted) for name, wanted in keys.items()}
            if cursor == since:
                return Reading(now, None, values, [], {})
            changed = sqlite_log.changed_rows(tables, since, cursor) if watched is not None else None
            stale = list(watched or () if changed is None else set(changed).intersection(watched or ()))
            return Reading(
                now, self._head(tables, histograms), values, changed, tables.entries("rows", stale)
            )

    def apply(self, commit: Commit, meanwhile: Callable[[], object] | None = None) -> bool:
        with self._writing(commit.generation, published=True) as tables:
            if sqlite_commits.is_repeated(tables, commit):
                return False
            for name, assumed in commit.assumes.items():
                self._check(tables, name, assumed)
            sqlite_commits.apply(tables, commit, self._mirrors)
        return True

    def queue(self, table: Queue, limit: int) -> Entries:
        with self._current() as tables:
            return tables.ordered(table, limit)

    def scan(self, table: Table, step: int = 2000) -> Iterator[Entries]:
        start = b""
        while True:
            with self._current() as tables:
                entries = tables.ordered(table, step, start)
            if not entries:
                return
            start = next(reversed(entries)) + b"\0"
            yield entries

    def follow(self, since: Cursor) -> tuple[Cursor, dict[Table, Entries], Head | None] | None:
        with self._current() as tables:
            cursor, _ = sqlite_log.state(tables)
            if cursor != since and not sqlite_log.reaches(tables, since):
                return None
            reached, touched = sqlite_log.touched_keys(tables, since, cursor)
            entries = {name: tables.entries(name, list(keys)) for name, keys in touched.items()}
            if reached != cursor:
                return reached, entries, None
            return cursor, entries, self._head(tables, histograms=True)

    def put(self, generation: str, table: Table, entries: Entries, assumes: Entries | None = None) -> None:
        with self._writing(generation) as tables:
            self._check(tables, table, assumes or {})
            tables.put(table, entries)

    def hold(self, generation: str, entries: Entries, oldest: int, max_bytes: int) -> None:
        with self._writing(generation) as tables:
            size = whole_number(tables.get("state", [b"awaiting_bytes"])[0] or b"0")
            size -= _index_awaiting(tables, tables.entries("awaiting", list(entries)), keep=False)
            size += _index_awaiting(tables, entries, keep=True)
            tables.put("awaiting", entries)
            gone = []
            for slot, cost in _slots(tables):
                if size <= max_bytes and int.from_bytes(slot[: protocol.TIME_BYTES]) >= oldest:
                    break
                size -= whole_number(cost)
                gone.append(slot)
            tables.put("awaiting_times", dict.fromkeys(gone, ABSENT))
            tables.put("awaiting", {slot[protocol.TIME_BYTES :]: ABSENT for slot in gone})
            tables.put("state", {b"awaiting_bytes": b"%d" % size})

    def stage(self) -> str:
        generation = protocol.new_generation()
        with self._file.transaction(write=True, create=True) as db:
            db.execute("INSERT INTO stream_nb_generations VALUES (NULL, ?, ?, 0)", (self.model, generation))
        return generation

    def publish(self, generation: str, replace: bool) -> bool:
        with self._file.transaction(write=True) as db:
            if not self._find(db, "generation = ?", generation) or (
                not replace and self._find(db, "current")
            ):
                return False
            if replace:
                self._delete(db, "generation != ?", generation)
            db.execute("UPDATE stream_nb_generations SET current = 1 WHERE generation = ?", (generation,))
        return True

    def discard(self, generation: str) -> None:
        with self._file.transaction(write=True) as db:
            self._delete(db, "generation = ? AND NOT current", generation)

    def drop(self) -> bool:
        with self._file.transaction(write=True) as db:
            existed = self._find(db, "current") is not None
            self._delete(db, "TRUE")
        return existed

    def structural_faults(self) -> list[str]:
        self._file.check_pages()
        with self._current() as tables:
            sqlite_log.check(tables)
            awaiting, indexed = (len(tables.keys(name)) for name in ("awaiting", "awaiting_times"))
        if awaiting != indexed:
            return [f"The table 'awaiting' has {awaiting} entries, but its index has {indexed}."]
        return []

    def models(self) -> list[str]:
        with self._file.transaction() as db:
            return sorted(
                name for (name,) in db.execute("SELECT model FROM stream_nb_generations WHERE current")
            )

    def sibling(self, model: str) -> "SQLiteStore":
        return SQLiteStore(self._file, model, self._mirrors)

    def ping(self) -> None:
        self.models()

    def close(self) -> None:
        self._mirrors.clear()
        self._file.close()

    def _find(self, db: sqlite3.Connection, condition: str, *values: str) -> Tables | None:
        query = f"SELECT id, generation FROM stream_nb_generations WHERE model = ? AND {condition}"
        found = db.execute(query, (self.model, *values)).fetchone()
        return Tables(db, *found) if found else None

    def _delete(self, db: sqlite3.Connection, condition: str, *values: str) -> None:
        chosen, values = f"FROM stream_nb_generations WHERE model = ? AND {condition}", (self.model, *values)
        db.execute(f"DELETE FROM stream_nb_entries WHERE generation IN (SELECT id {chosen})", values)
        db.execute(f"DELETE {chosen}", values)

    @contextmanager
    def _current(self) -> Iterator[Tables]:
        with self._file.transaction() as db:
            if (tables := self._find(db, "current")) is None:
                raise self.unknown_model()
            yield tables

    @contextmanager
    def _writing(self, generation: str, published: bool = False) -> Iterator[Tables]:
        with self._file.transaction(write=True) as db:
            tables = self._find(db, "generation = ?" + " AND current" * published, generation)
            if tables is None:
                raise self.conflict()
            yield tables

    def _check(self, tables: Tables, name: Table, assumed: Entries) -> None:
        if tables.get(name, list(assumed)) != list(assumed.values()):
            raise self.conflict()

    def _head(self, tables: Tables, histograms: bool) -> Head:
        (meta,), (cursor, committed), kept = (
            tables.get("state", [b"meta"]),
            sqlite_log.state(tables),
            self._kept,
        )
        if (
            kept is not None
            and (names := sqlite_log.changed_counters(tables, kept.cursor, cursor)) is not None
        ):
            counters = kept.at(cursor, tables.entries("counters", names))
        else:
            counters = KeptCounters(cursor, tables.ordered("counters"))
        self._kept = counters if len(counters) > FEW_COUNTERS else None
        return Head(cursor, committed, meta, counters, tables.ordered("histograms") if histograms else {})


def _index_awaiting(tables: Tables, entries: Entries, keep: bool) -> int:
    """Adds entries to the index by time, or takes them out. Returns their size."""
    costs = {
        value[: protocol.TIME_BYTES] + key: len(key) + len(value) + protocol.AWAITING_OVERHEAD
        for key, value in entries.items()
        if value
    }
    tables.put("awaiting_times", {slot: b"%d" % cost if keep else ABSENT for slot, cost in costs.items()})
    return sum(costs.values())


def _slots(tables: Tables) -> Iterator[tuple[bytes, bytes]]:
    start = b""
    while slots := tables.ordered("awaiting_times", 64, start):
        yield from slots.items()
        start = next(reversed(slots)) + b"\0"
