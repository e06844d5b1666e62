"""An SQLite file as transactions over tables of bytes, and its failures as this project's errors."""

import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from stream_nb.errors import StoreFull, StoreUnavailable, StreamNBError
from stream_nb.store.forking import ForkAware
from stream_nb.store.protocol import ABSENT, Entries

_MEMORY = ":memory:"
_STEP = 500  # keys per query
_PATIENCE = 30  # seconds to wait for another process's write
_SCHEMA = """
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS stream_nb_generations (
    id INTEGER PRIMARY KEY, model TEXT NOT NULL, generation TEXT NOT NULL UNIQUE, current INTEGER NOT NULL
);
CREATE TABLE IF NOT EXISTS stream_nb_entries (
    generation INTEGER NOT NULL, name TEXT NOT NULL, key BLOB NOT NULL, value BLOB NOT NULL,
    PRIMARY KEY (generation, name, key)
) WITHOUT ROWID;
COMMIT;
"""
_IN_TABLE = "FROM stream_nb_entries WHERE generation = ? AND name = ?"


class Tables:
    """One generation, inside a transaction."""

    def __init__(self, db: sqlite3.Connection, number: int, generation: str) -> None:
        self._db = db
        self._number = number
        self.generation = generation

    def get(self, name: str, keys: Sequence[bytes]) -> list[bytes]:
        found: Entries = {}
        for start in range(0, len(keys), _STEP):
            some = keys[start : start + _STEP]
            query = f"SELECT key, value {_IN_TABLE} AND key IN ({','.join('?' * len(some))})"
            found.update(self._db.execute(query, (self._number, name, *some)))
        return [found.get(key, ABSENT) for key in keys]

    def entries(self, name: str, keys: Sequence[bytes]) -> Entries:
        return dict(zip(keys, self.get(name, keys), strict=True))

    def ordered(self, name: str, limit: int = -1, start: bytes = b"") -> Entries:
        query = f"SELECT key, value {_IN_TABLE} AND key >= ? ORDER BY key LIMIT ?"
        return dict(self._db.execute(query, (self._number, name, start, limit)))

    def keys(self, name: str) -> list[bytes]:
        return [
            key for (key,) in self._db.execute(f"SELECT key {_IN_TABLE} ORDER BY key", (self._number, name))
        ]

    def put(self, name: str, entries: Entries) -> None:
        self._db.executemany(
            "INSERT OR REPLACE INTO stream_nb_entries VALUES (?, ?, ?, ?)",
            [(self._number, name, key, value) for key, value in entries.items() if value],
        )
        self._db.executemany(
            f"DELETE {_IN_TABLE} AND key = ?",
            [(self._number, name, key) for key, value in entries.items() if not value],
        )


class SQLiteFile(ForkAware):
    def __init__(self, path: str) -> None:
        self.url = f"sqlite:///{path}"
        self._path = None if path == _MEMORY else Path(path).expanduser().absolute()
        self._db: sqlite3.Connection | None = None
        self._lock = threading.RLock()
        self.watch_forks()

    @contextmanager
    def transaction(self, write: bool = False, create: bool = False) -> Iterator[sqlite3.Connection]:
        """A file that is not there reads as empty, and is only made with `create`."""
        with self._lock:
            absent = self._db is None and self._path is not None and not create and not self._path.exists()
            db = None
            try:
                if absent:
                    db = _connect(_MEMORY)
                else:
                    db = self._db = self._db or _connect(self._path or _MEMORY)
                db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield db
                db.execute("COMMIT")
            except sqlite3.DatabaseError as error:
                raise self._translated(error) from None
            finally:
                if db is not None and db.in_transaction:
                    db.execute("ROLLBACK")
                if db is not None and absent:
                    db.close()

    def close(self) -> None:
        with self._lock:
            if self._db is not None:
                self._db.close()
                self._db = None

    def before_fork(self) -> None:
        """Waits for a transaction under way, and closes a file. Each process opens it again when it needs to.

        A child that inherited the connection would believe that it holds the parent's POSIX locks, and lose
        its writes once the parent closes. A database in memory has no such locks, so the child keeps a copy.
        """
        self._lock.acquire()
        if self._path is not None:
            self.close()

    def after_fork(self, in_child: bool) -> None:
        self._lock.release()

    def _translated(self, error: sqlite3.DatabaseError) -> StreamNBError:
        if _is_busy(error):
            return StoreUnavailable(f"{self.url} is locked by another process. Try again when that is done.")
        if getattr(error, "sqlite_errorname", "") == "SQLITE_FULL":
            return StoreFull(f"The disk that holds {self.url} is full. Free some space.")
        return StreamNBError(
            f"Cannot use {self.url} ({error}). Check that --store names an SQLite file in a writable folder."
        )


def _is_busy(error: sqlite3.DatabaseError) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_LOCKED"))


def _connect(path: Path | str) -> sqlite3.Connection:
    db = sqlite3.connect(path, timeout=_PATIENCE, isolation_level=None, check_same_thread=False)
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            db.execute("PRAGMA synchronous = NORMAL")
            db.execute("PRAGMA cache_size = -32768")
            if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'stream_nb_entries'").fetchone():
                db.execute("PRAGMA journal_mode = WAL")
                db.executescript(_SCHEMA)
            return db
        except sqlite3.DatabaseError as error:
            # Switching to WAL fails at once, without waiting, if another process is making the file too.
            if not _is_busy(error) or time.monotonic() > deadline:
                db.close()
                raise
            time.sleep(0.01)
