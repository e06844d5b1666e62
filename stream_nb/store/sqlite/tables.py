"""A model's generations in the embedded backend: their roles, and the tables of each."""

import sqlite3
from collections.abc import Iterator, Sequence
from itertools import compress, repeat

from stream_nb.store.protocol import ABSENT, Entries
from stream_nb.store.roles import Role

_PARAMETERS = 500  # per statement; even, and under the 999 that any build of SQLite allows
# The cast is for a value that another program has stored as text or as a number.
_ENTRY = "key, CAST(value AS BLOB)"
_IN_TABLE = "FROM stream_nb_entries WHERE generation = ? AND name = ?"
_UPSERT = """
INSERT INTO stream_nb_entries SELECT ?, ?, column1, column2 FROM (VALUES {}) WHERE TRUE
ON CONFLICT (generation, name, key) DO UPDATE SET value = excluded.value
"""


class Tables:
    """One generation, inside a transaction."""

    def __init__(self, db: sqlite3.Connection, number: int, generation: str) -> None:
        self._db = db
        self.number = number
        self.generation = generation

    def get(self, name: str, keys: Sequence[bytes]) -> list[bytes]:
        found: Entries = {}
        for some in _batches(keys):
            query = f"SELECT {_ENTRY} {_IN_TABLE} AND key IN ({','.join('?' * len(some))})"
            found.update(self._db.execute(query, (self.number, name, *some)))
        return list(map(found.get, keys, repeat(ABSENT))) if found else [ABSENT] * len(keys)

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

    def hand_over(self, name: str, taker: "Tables") -> None:
        taker.clear(name)
        query = "UPDATE stream_nb_entries SET generation = ? WHERE generation = ? AND name = ?"
        self._db.execute(query, (taker.number, self.number, name))

    def keys(self, name: str) -> list[bytes]:
        return [
            key for (key,) in self._db.execute(f"SELECT key {_IN_TABLE} ORDER BY key", (self.number, name))
        ]

    def put(self, name: str, entries: Entries) -> None:
        self.put_columns(name, list(entries), list(entries.values()))

    def put_columns(self, name: str, keys: list[bytes], values: list[bytes]) -> None:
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


def _marked(role: Role | None) -> int | str:
    """The column `current`, which SQL takes for true only in the current generation."""
    return 0 if role is None else 1 if role == "current" else role


def _batches(items: Sequence[bytes]) -> Iterator[list[bytearray]]:
    """Parameters, a statement at a time. sqlite3 binds a bytearray at once, but tries to adapt bytes."""
    for start in range(0, len(items), _PARAMETERS):
        yield list(map(bytearray, items[start : start + _PARAMETERS]))
