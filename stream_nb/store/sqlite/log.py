"""The embedded backend's change log: which keys each of the last commits touched."""

import msgpack

from stream_nb.core.bounds import STEP_KEYS
from stream_nb.store import protocol
from stream_nb.store.damage import damaged, decoding, whole_number
from stream_nb.store.protocol import ABSENT, Cursor, Entries, Table
from stream_nb.store.sqlite.tables import Tables

_WIPED = 4000  # zero bytes: a page of a long entry that has been wiped, which SQLite does not notice


def _log_keys(version: int) -> list[bytes]:
    """First for the stamp before that version and the rows it touched, then for its other keys."""
    return [b"%d" % version, b"%d+" % version]


def state(tables: Tables) -> tuple[Cursor, int]:
    """The present version, and its time."""
    version, stamp, time = tables.get("state", [b"version", b"stamp", b"time"])
    cursor = Cursor(tables.generation, whole_number(version, "its version"), stamp)
    return cursor, whole_number(time, "its time")


def new_state(cursor: Cursor, time: int) -> Entries:
    return {b"version": b"%d" % cursor.version, b"stamp": cursor.stamp, b"time": b"%d" % time}


def clear(tables: Tables) -> None:
    tables.clear("log")
    tables.put("state", {b"log_start": ABSENT, b"log_bytes": ABSENT})


def reaches(tables: Tables, since: Cursor) -> bool:
    parent = tables.get("log", _log_keys(since.version + 1)[:1])[0][:8]
    return since.generation == tables.generation and parent == since.stamp != ABSENT


def changed_rows(
    tables: Tables, since: Cursor | None, cursor: Cursor, room: int = protocol.LOG_READ_BYTES
) -> list[bytes] | None:
    if since is None or not reaches(tables, since):
        return None
    changed, size = [], 0
    for version in range(since.version + 1, cursor.version + 1):
        rows = tables.get("log", _log_keys(version)[:1])[0][8:]
        if (size := size + len(rows)) > room:
            return None
        changed += rows.split()
    return changed


def changed_counters(tables: Tables, since: Cursor, cursor: Cursor) -> list[bytes] | None:
    """None if the log does not reach back so far."""
    if since != cursor and not reaches(tables, since):
        return None
    names = set()
    for version in range(since.version + 1, cursor.version + 1):
        others = msgpack.Unpacker(raw=True)
        others.feed(tables.get("log", _log_keys(version)[1:])[0])
        with decoding("its change log"):
            others.read_map_header()
            others.skip()  # the first key, "counters"
            names.update(others.unpack())
    return list(names)


def appended(tables: Tables, version: int, rows: bytes, others: bytes) -> tuple[Entries, Entries]:
    """What to write to the log and to the state table, for one more entry and without the oldest ones."""
    entries = dict(zip(_log_keys(version), (rows, others), strict=True))
    first, stored = tables.get("state", [b"log_start", b"log_bytes"])
    with decoding("its change log"):
        start, size = int(first or version), int(stored or 0) + len(rows) + len(others)
    while version - start >= (protocol.LOG_MIN if size > protocol.LOG_MAX_BYTES else protocol.LOG_MAX):
        size -= sum(map(len, tables.get("log", _log_keys(start))))
        entries |= dict.fromkeys(_log_keys(start), ABSENT)
        start += 1
    return entries, {b"log_start": b"%d" % start, b"log_bytes": b"%d" % size}


def touched_keys(tables: Tables, since: Cursor, newest: Cursor) -> tuple[Cursor, dict[Table, set[bytes]]]:
    """The version that the next few commits lead to, and the keys that they touched."""
    touched: dict[Table, set[bytes]] = {"rows": set()}
    at, size = since.version, 0
    while (
        at < newest.version
        and size <= protocol.LOG_READ_BYTES
        and sum(map(len, touched.values())) <= STEP_KEYS
    ):
        at += 1
        rows, others = tables.get("log", _log_keys(at))
        size += len(rows) + len(others)
        touched["rows"].update(rows[8:].split())
        for name, keys in _other_keys(others).items():
            if name != "counters":  # those come with the head
                touched.setdefault(name, set()).update(keys)
    if at < newest.version:
        return Cursor(since.generation, at, tables.get("log", _log_keys(at + 1))[0][:8]), touched
    return newest, touched


def check(tables: Tables) -> None:
    """Raises `DamagedModel` unless the keys that each commit touched can be read."""
    for key, entry in tables.ordered("log").items():
        if key.endswith(b"+"):
            _other_keys(entry)
        elif bytes(_WIPED) in entry:
            raise damaged("its change log")


def _other_keys(entry: bytes) -> dict[Table, list[bytes]]:
    with decoding("its change log"):
        return {name.decode(): list(keys) for name, keys in dict(msgpack.unpackb(entry, raw=True)).items()}
