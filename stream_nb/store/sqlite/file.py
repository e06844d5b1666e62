"""An SQLite file as transactions over tables of bytes, and its failures as this project's errors."""

import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from stream_nb.core.errors import DamagedModel, StoreFull, StoreUnavailable, StreamNBError
from stream_nb.store.forking import ForkAware

_Fingerprint = list[tuple[int, int, int]]

_MEMORY = ":memory:"
_FULL = ("SQLITE_FULL", "SQLITE_IOERR_SHMOPEN", "SQLITE_IOERR_SHMSIZE")  # the last two: no room for -shm
_LOCK_TIMEOUT = 30  # seconds to wait for another process's write
# The entries have row ids. Without, a large value such as a change log entry can land in an inner page of the
# tree, and is then read whole by every search that passes it.
_SCHEMA = """
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS stream_nb_generations (
    id INTEGER PRIMARY KEY, model TEXT NOT NULL, generation TEXT NOT NULL UNIQUE, current INTEGER NOT NULL
);
CREATE INDEX IF NOT EXISTS stream_nb_models ON stream_nb_generations (model);
CREATE TABLE IF NOT EXISTS stream_nb_entries (
    generation INTEGER NOT NULL, name TEXT NOT NULL, key BLOB NOT NULL, value BLOB NOT NULL,
    PRIMARY KEY (generation, name, key)
);
COMMIT;
"""


class SQLiteFile(ForkAware):
    def __init__(self, path: str) -> None:
        self.url = f"sqlite:///{path}"
        self._path = None if path == _MEMORY else Path(path).expanduser().absolute()
        self._db: sqlite3.Connection | None = None
        self._lock = threading.RLock()
        self._opened_unlocked: _Fingerprint | None = None  # see `_connect_unlocked`
        self.watch_forks()

    @contextmanager
    def transaction(self, write: bool = False, create: bool = False) -> Iterator[sqlite3.Connection]:
        """A file that is not there reads as empty, and is only made with `create`."""
        with self._lock:
            absent = self._db is None and self._path is not None and not create and not self._path.exists()
            db = None
            try:
                db = _connect(_MEMORY) if absent else self._connection(write)
                db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield db
                db.execute("COMMIT")
                self._refuse_a_torn_read()
            except sqlite3.DatabaseError as error:
                self._refuse_a_torn_read()
                raise self._translated(error) from None
            finally:
                if db is not None and db.in_transaction:
                    db.execute("ROLLBACK")
                if db is not None and absent:
                    db.close()

    def check_pages(self) -> None:
        """Raises `DamagedModel` unless the whole file has the structure that SQLite gave it."""
        with self.transaction() as db:
            (verdict,) = db.execute("PRAGMA integrity_check(1)").fetchone()
        if verdict != "ok":
            raise self._damaged(verdict.splitlines()[-1])

    def room(self) -> tuple[int, int | None]:
        """The bytes of its pages that are in use, and how far they can grow on this disk."""
        with self.transaction() as db:
            query = "SELECT * FROM pragma_page_size, pragma_page_count, pragma_freelist_count"
            size, pages, spare = db.execute(query).fetchone()
        path = self._path
        limit = size * pages + shutil.disk_usage(path).free if path and path.exists() else None
        return size * (pages - spare), limit

    def rewrite(self) -> None:
        """Writes the file anew and empties its write-ahead log, so that neither holds what was deleted."""
        with self._lock:
            try:
                db = self._connection(write=True)
                db.execute("VACUUM")
                is_busy, *_ = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            except sqlite3.DatabaseError as error:
                raise self._translated(error) from None
        if is_busy:
            raise StoreUnavailable(f"Another process keeps reading {self.url}. Try again when that is done.")

    def close(self) -> None:
        with self._lock:
            if self._db is not None:
                self._db.close()
                self._db = self._opened_unlocked = None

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

    def _connection(self, write: bool) -> sqlite3.Connection:
        if self._has_changed_unseen() or (write and self._opened_unlocked):
            self.close()
        if self._db is None:
            try:
                self._db = _connect(self._path or _MEMORY)
            except sqlite3.OperationalError as error:
                if write or not (self._path and self._path.is_file() and _cannot_share(error)):
                    raise
                fingerprint = _fingerprint(self._path)
                self._db, self._opened_unlocked = _connect_unlocked(self._path), fingerprint
        return self._db

    def _has_changed_unseen(self) -> bool:
        return bool(
            self._path and self._opened_unlocked and self._opened_unlocked != _fingerprint(self._path)
        )

    def _refuse_a_torn_read(self) -> None:
        if self._has_changed_unseen():
            raise StoreUnavailable(f"Another user wrote to {self.url} while it was being read. Try again.")

    def _damaged(self, detail: object) -> DamagedModel:
        return DamagedModel(
            f"The file {self.url} is damaged ({detail}). Restore it, or import a snapshot into a new file."
        )

    def _translated(self, error: sqlite3.DatabaseError) -> StreamNBError:
        if _is_busy(error):
            return StoreUnavailable(f"{self.url} is locked by another process. Try again when that is done.")
        if _code(error).startswith("SQLITE_CORRUPT"):
            return self._damaged(error)
        if _code(error) == "SQLITE_NOTADB":
            return StreamNBError(f"{self.url} is not an SQLite file, or its start is damaged. Check --store.")
        if _code(error) in _FULL:
            return StoreFull(f"The disk that holds {self.url} is full. Free some space.")
        is_locked_folder = self._path and self._path.is_file() and not os.access(self._path.parent, os.W_OK)
        if _code(error).startswith("SQLITE_READONLY") or (is_locked_folder and _cannot_share(error)):
            return StreamNBError(f"Cannot write to {self.url}: the file or its folder is read-only.")
        if _code(error).startswith("SQLITE_IOERR"):
            return StreamNBError(f"Cannot use {self.url} ({error}). Check the disk that holds it.")
        return StreamNBError(
            f"Cannot use {self.url} ({error}). Check that --store names an SQLite file in a writable folder."
        )


def _code(error: sqlite3.DatabaseError) -> str:
    return getattr(error, "sqlite_errorname", "")


def _is_busy(error: sqlite3.DatabaseError) -> bool:
    return _code(error).startswith(("SQLITE_BUSY", "SQLITE_LOCKED"))


def _cannot_share(error: sqlite3.DatabaseError) -> bool:
    """Whether the -wal and -shm files could not be made, as in a read-only folder or on a full disk."""
    return _code(error).startswith(("SQLITE_CANTOPEN", "SQLITE_READONLY", *_FULL))


def _wal(path: Path) -> Path:
    return Path(f"{path.resolve()}-wal")


def _fingerprint(path: Path) -> _Fingerprint:
    """Changes when anyone writes to the database."""
    marks = []
    for file in (path, _wal(path)):
        with suppress(FileNotFoundError):
            status = file.stat()
            marks.append((status.st_ino, status.st_size, status.st_mtime_ns))
    return marks


def _connect_unlocked(path: Path) -> sqlite3.Connection:
    """A read-only connection, for where SQLite cannot make the -shm file that readers lock.

    That file is there while a writer has the database open, so there is none now. One that comes later
    will not know of this reader, which therefore compares `_fingerprint` around each transaction.
    """
    # `immutable` would ignore the commits in a WAL. In exclusive mode, SQLite indexes a WAL in memory.
    options = "mode=ro&vfs=unix-none" if _wal(path).exists() else "immutable=1"
    db = sqlite3.connect(
        f"{path.as_uri()}?{options}", uri=True, isolation_level=None, check_same_thread=False
    )
    db.execute("PRAGMA locking_mode = EXCLUSIVE")
    return db


def _connect(path: Path | str) -> sqlite3.Connection:
    db = sqlite3.connect(path, timeout=_LOCK_TIMEOUT, isolation_level=None, check_same_thread=False)
    deadline = time.monotonic() + _LOCK_TIMEOUT
    while True:
        try:
            db.execute("PRAGMA synchronous = NORMAL")
            db.execute("PRAGMA cache_size = -32768")  # negative means KiB
            # In pages. At the default of 1,000, every large commit would be copied and synced at once.
            db.execute("PRAGMA wal_autocheckpoint = 8000")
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
