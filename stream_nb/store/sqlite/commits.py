"""What a commit does to the embedded backend's tables, inside a transaction."""

from typing import cast

import msgpack

from stream_nb.store import protocol
from stream_nb.store.damage import decoder, whole_number
from stream_nb.store.mirror import Mirror, Mirrors
from stream_nb.store.protocol import ABSENT, Commit, Cursor
from stream_nb.store.rows import RowTotals, changed_histogram
from stream_nb.store.sqlite import log
from stream_nb.store.sqlite.tables import Tables

_MIRRORED_ROWS = 1000  # a commit with fewer reads them sooner than a mirror could catch up
_decode_writer = decoder(tuple[int, int], "a writer's last commit")  # its sequence number and time


def is_repeated(tables: Tables, commit: Commit) -> bool:
    (last,) = tables.get("writers", [commit.writer])
    return bool(last) and _decode_writer(last)[0] >= commit.sequence


def apply(tables: Tables, commit: Commit, mirrors: Mirrors) -> None:
    parent, committed = log.state(tables)
    cursor = Cursor(parent.generation, parent.version + 1, protocol.new_stamp())
    keys, totals, now = [*commit.cells.keys, *commit.erase], RowTotals(), max(committed, commit.time)
    if len(keys) < _MIRRORED_ROWS:
        keys, rows = totals.apply(commit, tables.get("rows", keys), cursor.version)
    else:
        with mirrors.borrow(commit.generation) as mirror:
            keys, rows = totals.apply(commit, _mirrored(tables, mirror, parent, keys), cursor.version)
            # If the transaction fails, no version ever has this stamp, and the mirror starts over.
            mirror.put(cursor, keys, rows)
    tables.put_columns("rows", keys, rows)
    tables.put_columns("ledger", list(commit.learned), commit.ledger_entries(cursor.version))
    for name, entries in commit.writes.items():
        if name == "awaiting":
            tables.put_awaiting(entries)
        else:
            tables.put(name, entries)
    counters = _change_totals(tables, totals, commit)
    log.append(tables, cursor.version, parent.stamp + b" ".join(keys), commit.touched(counters))
    log.set_state(tables, cursor, now)
    _note_writer(tables, commit, now)
    commit.sizing.by_script = False


def _mirrored(tables: Tables, mirror: Mirror, cursor: Cursor, keys: list[bytes]) -> list[bytes]:
    if mirror.cursor != cursor:
        changed = log.changed_rows(tables, mirror.cursor, cursor, protocol.LOG_MAX_BYTES)
        mirror.catch_up(cursor, changed, has_rows=bool(tables.ordered("rows", 1)))
    if None in (rows := mirror.get(keys)):
        unknown = mirror.unknown(keys)
        mirror.put(cursor, unknown, tables.get("rows", unknown))
        rows = mirror.get(keys)
    return cast(list[bytes], rows)


def _change_totals(tables: Tables, totals: RowTotals, commit: Commit) -> list[bytes]:
    """Writes counters and histograms, and returns the names of the counters."""
    totals.counters.update(commit.counters)
    names = [name for name, amount in totals.counters.items() if amount]
    stored = tables.entries("counters", names)
    sums = {name: whole_number(value or b"0") + totals.counters[name] for name, value in stored.items()}
    tables.put("counters", {name: b"%d" % total if total else ABSENT for name, total in sums.items()})
    changes = {b"%d" % class_id: change for class_id, change in totals.histograms.items()}
    stored = tables.entries("histograms", list(changes))
    tables.put("histograms", {key: changed_histogram(stored[key], change) for key, change in changes.items()})
    return names


def _note_writer(tables: Tables, commit: Commit, now: int) -> None:
    """Each new writer clears a few old ones away."""
    if tables.get("writers", [commit.writer]) == [ABSENT]:
        sample, cutoff = tables.ordered("writers", 4, commit.writer), now - protocol.WRITER_LIFE
        tables.put(
            "writers", {key: ABSENT for key, seen in sample.items() if _decode_writer(seen)[1] < cutoff}
        )
    tables.put("writers", {commit.writer: msgpack.packb([commit.sequence, now])})
