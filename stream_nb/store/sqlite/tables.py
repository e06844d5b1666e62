"""A model's generations in the embedded backend: their roles, and the tables of each."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from functools import cache
from itertools import compress, repeat

from stream_nb.store.damage import whole_number
from stream_nb.store.protocol import ABSENT, AWAITING_OVERHEAD, TIME_BYTES, Entries, Role

_AWAITING_BYTES = b"awaiting_bytes"  # in the state table
_PARAMETERS = 500  # per statement; even, and under the 999 that any build of SQLite allows
# The cast is for a value that another program has stored as text or as a number.
_ENTRY = "key, CAST(value AS BLOB)"
_IN_TABLE = "FROM stream_nb_entries WHERE generation = ? AND name = ?"
_REPLACING = "ON CONFLICT (generation, name, key) DO UPDATE SET value = excluded.value"
_UPSERT = (
    f"INSERT INTO stream_nb_entries SELECT ?, ?, column1, column2 FROM (VALUES {{}}) WHERE TRUE {_REPLACING}"
)
_UPSERT_ONE = f"INSERT INTO stream_nb_entries VALUES (?, ?, ?, ?) {_REPLACING}"
_FEW = 200  # values; a statement of their own would take longer to prepare than it saves


class Tables:
    """One generation, inside a transaction."""

    def __init__(self, db: sqlite3.Connection, number: int, generation: str) -> None:
        self._db = db
        self.number = number
        self.generation = generation
        self._state: Entries | None = None

    @property
    def state(self) -> Entries:
        """That table is small, and each step needs it several times."""
        if self._state is None:
            self._state = self.ordered("state")
        return self._state

    def get(self, name: str, keys: Sequence[bytes]) -> list[bytes]:
        found = self.state if name == "state" else {}
        for some in _batches(keys) if keys and name != "state" else ():
            found.update(self._db.execute(_select(len(some)), (self.number, name, *some)))
        return list(map(found.get, keys, repeat(ABSENT)))

    def entries(self, name: str, keys: Sequence[bytes]) -> Entries:
        return dict(zip(keys, self.get(name, keys), strict=True))

    def ordered(self, name: str, limit: int = -1, start: bytes = b"") -> Entries:
        query = f"SELECT {_ENTRY} {_IN_TABLE} AND key >= ? ORDER BY key LIMIT ?"
        return dict(self._db.execute(query, (self.number, name, start, limit)))

    def before(self, name: str, key: bytes, limit: int) -> Entries:
        query = f"SELECT {_ENTRY} {_IN_TABLE} AND key < ? ORDER BY key DESC LIMIT ?"
        return dict(self._db.execute(query, (self.number, name, key, limit)))

    def clear(self, name: str) -> None:
        self._db.execute(f"DELETE {_IN_TABLE}", (self.number, name))

    def count(self, name: str) -> int:
        return int(self._db.execute(f"SELECT COUNT(*) {_IN_TABLE}", (self.number, name)).fetchone()[0])

    def put(self, name: str, entries: Entries) -> None:
        self.put_all({name: entries})

    def put_all(self, tables: Mapping[str, Entries]) -> None:
        """Tables that get few values share one statement."""
        few: list[tuple[int, str, bytearray, bytearray]] = []
        for name, entries in tables.items():
            if len(entries) <= _FEW and all(values := entries.values()):
                few += zip(repeat(self.number), repeat(name), map(bytearray, entries), map(bytearray, values))
            else:
                self._put_many(name, list(entries), list(entries.values()))
        self._db.executemany(_UPSERT_ONE, few)
        if "state" in tables:
            self._state = None

    def _put_many(self, name: str, keys: list[bytes], values: list[bytes]) -> None:
        # In key order, SQLite visits each page once.
        order = sorted(compress(range(len(keys)), values), key=keys.__getitem__)
        if len(order) < len(keys):
            gone = sorted(key for key, value in zip(keys, values, strict=True) if not value)
            for some in _batches(gone):
                query = f"DELETE {_IN_TABLE} AND key IN ({','.join('?' * len(some))})"
                self._db.execute(query, (self.number, name, *some))
        pairs = [ABSENT] * (2 * len(order))
        pairs[::2], pairs[1::2] = map(keys.__getitem__, order), map(values.__getitem__, order)
        for some in _batches(pairs):
            self._db.execute(
                _UPSERT.format(",".join(["(?,?)"] * (len(some) // 2))), (self.number, name, *some)
            )

    def put_awaiting(self, entries: Entries) -> int:
        """Adds, replaces or deletes messages, in their index by time too. Returns the new total size."""
        old, new = _costs(self.entries("awaiting", list(entries))), _costs(entries)
        size = whole_number(self.get("state", [_AWAITING_BYTES])[0] or b"0")
        size += sum(new.values()) - sum(old.values())
        self.put("awaiting_times", dict.fromkeys(old, ABSENT) | {slot: b"%d" % n for slot, n in new.items()})
        self.put("awaiting", entries)
        self.put("state", {_AWAITING_BYTES: b"%d" % size})
        return size

    def hold(self, entries: Entries, oldest: int, max_bytes: int) -> None:
        size, gone = self.put_awaiting(entries), []
        query = f"SELECT {_ENTRY} {_IN_TABLE} ORDER BY key"
        with closing(self._db.execute(query, (self.number, "awaiting_times"))) as slots:
            for slot, cost in slots:
                if size <= max_bytes and int.from_bytes(slot[:TIME_BYTES]) >= oldest:
                    break
                size -= whole_number(cost)
                gone.append(slot)
        if gone:
            self.put("awaiting_times", dict.fromkeys(gone, ABSENT))
            self.put("awaiting", {slot[TIME_BYTES:]: ABSENT for slot in gone})
            self.put("state", {_AWAITING_BYTES: b"%d" % size})

    def hand_over_awaiting(self, taker: "Tables") -> None:
        query = "UPDATE stream_nb_entries SET generation = ? WHERE generation = ? AND name = ?"
        for name in ("awaiting", "awaiting_times"):
            taker.clear(name)
            self._db.execute(query, (taker.number, self.number, name))
        taker.put("state", self.entries("state", [_AWAITING_BYTES]))
        self.put("state", {_AWAITING_BYTES: ABSENT})


class Generations:
    """Inside a transaction. The role None is that of a staged generation, or of a replaced one."""

    def __init__(self, db: sqlite3.Connection, model: str) -> None:
        self._db, self._model = db, model

    def holder(self, role: Role) -> Tables | None:
        return next(iter(self._where("current = ?", _marked(role))), None)

    def named(self, generation: str, *roles: Role | None) -> Tables | None:
        """With `roles`, only if it has one of them."""
        has_role = f" AND current IN ({','.join('?' * len(roles))})" if roles else ""
        return next(iter(self._where(f"generation = ?{has_role}", generation, *map(_marked, roles))), None)

    def add(self, generation: str) -> None:
        self._db.execute(
            "INSERT INTO stream_nb_generations VALUES (NULL, ?, ?, 0)", (self._model, generation)
        )

    def give(self, generation: str, role: Role) -> None:
        self.end(role)
        query = "UPDATE stream_nb_generations SET current = ? WHERE generation = ?"
        self._db.execute(query, (_marked(role), generation))

    def end(self, role: Role) -> None:
        query = "UPDATE stream_nb_generations SET current = 0 WHERE model = ? AND current = ?"
        self._db.execute(query, (self._model, _marked(role)))

    def delete(self, *generations: Tables) -> None:
        for tables in generations:
            self._db.execute("DELETE FROM stream_nb_entries WHERE generation = ?", (tables.number,))
            self._db.execute("DELETE FROM stream_nb_generations WHERE id = ?", (tables.number,))

    def delete_unused(self) -> None:
        self.delete(*self._where("current = 0"))

    def delete_all(self) -> None:
        self.delete(*self._where("TRUE"))

    def _where(self, condition: str, *values: int | str) -> list[Tables]:
        query = f"SELECT id, generation FROM stream_nb_generations WHERE model = ? AND {condition}"
        return [Tables(self._db, *found) for found in self._db.execute(query, (self._model, *values))]


@cache
def _select(keys: int) -> str:
    return f"SELECT {_ENTRY} {_IN_TABLE} AND key IN ({','.join('?' * keys)})"


def _costs(messages: Entries) -> dict[bytes, int]:
    """What each counts towards the cap, by its key in the index by time."""
    return {
        value[:TIME_BYTES] + key: len(key) + len(value) + AWAITING_OVERHEAD
        for key, value in messages.items()
        if value
    }


def _marked(role: Role | None) -> int | str:
    """The column `current`, which SQL takes for true only in the current generation."""
    return 0 if role is None else 1 if role == "current" else role


def _batches(items: Sequence[bytes]) -> Iterator[list[bytearray]]:
    """Parameters, a statement at a time. sqlite3 binds a bytearray at once, but tries to adapt bytes."""
    for start in range(0, len(items), _PARAMETERS):
        yield list(map(bytearray, items[start : start + _PARAMETERS]))
