"""The embedded backend. Each step is one transaction."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from stream_nb.store.kept_counters import KeptCounters, latest
from stream_nb.store.mirror import Mirrors
from stream_nb.store.protocol import (
    REGISTER,
    ROLES,
    Commit,
    Cursor,
    Entries,
    Head,
    Queue,
    Reading,
    Role,
    Store,
    Switch,
    Table,
    new_generation,
)
from stream_nb.store.sqlite import commits, log
from stream_nb.store.sqlite.file import SQLiteFile
from stream_nb.store.sqlite.tables import Generations, Tables

_NEAR = 4  # versions, whose log is quicker to read than a few counters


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
            cursor, committed = log.state(tables)
            now = max(time.time_ns() // 1000, committed)
            values = {name: tables.get(name, wanted) for name, wanted in keys.items()}
            if cursor == since:
                return Reading(now, None, values, [], {})
            changed = log.changed_rows(tables, since, cursor) if watched is not None else None
            stale = list(watched or () if changed is None else set(changed).intersection(watched or ()))
            head = self._head(tables, histograms, is_following=since is not None)
            return Reading(now, head, values, changed, tables.entries("rows", stale))

    def apply(self, commit: Commit, meanwhile: Callable[[], object] | None = None) -> bool:
        self.check_writable()
        commit.made = None  # by an earlier try, whose transaction has failed
        with self._writes.counting(), self._writing(commit.generation, self.role) as tables:
            if (last := commits.last_sequence(tables, commit.writer)) >= commit.sequence:
                return False
            for name, assumed in commit.assumes.items():
                self._check(tables, name, assumed)
            commits.apply(tables, commit, self._mirrors, is_first=last < 0)
        self._kept = latest(self._kept, commit)
        return True

    def queue(self, table: Queue, limit: int) -> Entries:
        with self._current() as tables:
            return tables.ordered(table, limit)

    def queue_before(self, table: Queue, key: bytes, limit: int) -> Entries:
        with self._current() as tables:
            return tables.before(table, key, limit)

    def scan(self, table: Table, step: int = 2000) -> Iterator[Entries]:
        start = b""
        while True:
            with self._current("current" if table == "awaiting" else None) as tables:
                entries = tables.ordered(table, step, start)
            if not entries:
                return
            start = next(reversed(entries)) + b"\0"
            yield entries

    def follow(self, since: Cursor) -> tuple[Cursor, dict[Table, Entries], Head | None] | None:
        with self._current() as tables:
            cursor, _ = log.state(tables)
            if cursor != since and not log.reaches(tables, since):
                return None
            reached, touched = log.touched_keys(tables, since, cursor)
            entries = {name: tables.entries(name, list(keys)) for name, keys in touched.items()}
            if reached != cursor:
                return reached, entries, None
            return cursor, entries, self._head(tables, histograms=True)

    def put(self, generation: str, table: Table, entries: Entries, assumes: Entries | None = None) -> None:
        with self._writing(generation) as tables:
            self._check(tables, table, assumes or {})
            tables.put(table, entries)

    def hold(self, generation: str, entries: Entries, oldest: int, max_bytes: int) -> None:
        with self._writing(generation, "current", None) as tables:
            tables.hold(entries, oldest, max_bytes)

    def stage(self) -> str:
        self.check_writable()
        with self._generations(write=True, create=True) as generations:
            generations.add(generation := new_generation())
        return generation

    def publish(self, generation: str, replace: bool) -> bool:
        with self._writes.counting(), self._generations(write=True) as generations:
            if not generations.named(generation) or (not replace and generations.holder(self.role)):
                return False
            for role in ROLES if self.role == "current" else ():
                generations.end(role)
            generations.give(generation, self.role)
            if replace:
                generations.delete_unused()
        return True

    def switch(self, switch: Switch) -> None:
        with self._writes.counting(), self._generations(write=True) as generations:
            current, other = generations.holder("current"), generations.holder(switch.role)
            if current is None or other is None:
                raise self.conflict()
            cursors, times = zip(*map(log.state, (current, other)), strict=True)
            if cursors != (switch.current, switch.other):
                raise self.conflict()
            current.hand_over_awaiting(other)
            log.clear(other)
            other.put("state", log.new_state(switch.becomes, max(times)))
            generations.give(other.generation, "current")
            generations.give(current.generation, switch.leaves_as)
        with self._generations(write=True) as generations:
            generations.delete_unused()

    def scrub(self) -> None:
        with self._generations(write=True) as generations:
            generations.delete_unused()
            for tables in filter(None, map(generations.holder, ROLES)):
                log.clear(tables)
        self._file.rewrite()

    def discard(self, generation: str) -> None:
        with self._generations(write=True) as generations:
            if tables := generations.named(generation, None):
                generations.delete(tables)

    def drop(self) -> bool:
        with self._writes.counting(), self._generations(write=True) as generations:
            own = generations.holder(self.role)
            if self.role == "current":
                generations.delete_all()
            elif own:
                generations.delete(own)
        return own is not None

    def structural_faults(self) -> list[str]:
        self._file.check_pages()
        with self._current() as tables:
            log.check(tables)
            awaiting, indexed = tables.count("awaiting"), tables.count("awaiting_times")
        if awaiting != indexed:
            return [f"The table 'awaiting' has {awaiting} entries, but its index has {indexed}."]
        return []

    def models(self) -> list[str]:
        with self._file.transaction() as db:
            found = db.execute("SELECT model FROM stream_nb_generations WHERE current")
            return sorted(name for (name,) in found if name != REGISTER)

    def sibling(self, model: str) -> "SQLiteStore":
        return SQLiteStore(self._file, model, self._mirrors)

    def ping(self) -> None:
        self.models()

    def room(self) -> tuple[int, int | None]:
        return self._file.room()

    def close(self) -> None:
        self._mirrors.clear()
        self._file.close()

    @contextmanager
    def _generations(self, write: bool = False, create: bool = False) -> Iterator[Generations]:
        with self._file.transaction(write, create) as db:
            yield Generations(db, self.name)

    @contextmanager
    def _current(self, role: Role | None = None) -> Iterator[Tables]:
        """The generation that has this store's role, or else `role`."""
        with self._file.transaction() as db:
            if (tables := Generations(db, self.name).holder(role or self.role)) is None:
                raise self.unknown_model()
            yield tables

    @contextmanager
    def _writing(self, generation: str, *roles: Role | None) -> Iterator[Tables]:
        with self._file.transaction(write=True) as db:
            if (tables := Generations(db, self.name).named(generation, *roles)) is None:
                raise self.conflict()
            yield tables

    def _check(self, tables: Tables, name: Table, assumed: Entries) -> None:
        if tables.get(name, list(assumed)) != list(assumed.values()):
            raise self.conflict()

    def _head(self, tables: Tables, histograms: bool, is_following: bool = False) -> Head:
        (cursor, committed), kept, names = log.state(tables), self._kept, None
        if kept and (kept.are_many or (is_following and cursor.version - kept.cursor.version <= _NEAR)):
            names = log.changed_counters(tables, kept.cursor, cursor)
        if kept and names is not None:
            self._kept = counters = kept.at(cursor, tables.entries("counters", names))
        else:
            self._kept = counters = KeptCounters(cursor, tables.ordered("counters"))
        meta = tables.state.get(b"meta", b"")
        return Head(cursor, committed, meta, counters, tables.ordered("histograms") if histograms else {})
