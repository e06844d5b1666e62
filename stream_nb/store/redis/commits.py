"""The two ways to apply a commit to Redis, which leave the same bytes.

A small commit sends its changes, and Lua adds them to the rows. A large one would hold Redis too long, so its
rows are merged here, and written on the condition that no other commit came in between. That condition alone
keeps it exact. Writers take turns (lua/turns.lua) only so that it seldom fails.
"""

import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from typing import Any, NamedTuple, cast

import hiredis
import redis

from stream_nb.core.bounds import INCREMENT_MICROSECONDS, PATIENCE_SECONDS, STEP_KEYS
from stream_nb.store import costs, protocol
from stream_nb.store.kept_counters import note_made
from stream_nb.store.mirror import Mirror, Mirrors
from stream_nb.store.protocol import Commit, Cursor
from stream_nb.store.redis.scripts import FREES, GROWS, Scripts, columns, runs, unpack
from stream_nb.store.redis.server import Meanwhile, RedisServer, borrowed, is_denial
from stream_nb.store.rows import RowTotals

# How a commit ended: b"done", b"repeated", b"conflict", or b"overtaken" by another. None is a conflict too.
Reply = bytes | None
_Command = tuple[Any, ...]

_POLL_SECONDS = 0.002  # between two requests for a turn
_SMALL_LOG_BYTES = 4000  # a commit that logs less than this touched up to about 500 rows
_RACES = 3  # lost this often, a merge takes longer than small commits will wait


class _Call(NamedTuple):
    command: str
    table: str
    arguments: list[bytes]


class _Turn(NamedTuple):
    rows: list[bytes]  # as they are at the mirror's cursor
    began: float
    has_small_rivals: bool  # others have been making small commits, and so will be waiting


class Commits:
    def __init__(self, server: RedisServer, scripts: Scripts, mirrors: Mirrors) -> None:
        self._server, self._scripts, self._mirrors = server, scripts, mirrors
        self._may_transact = True

    def apply(self, commit: Commit, meanwhile: Meanwhile) -> Reply:
        meanwhile = meanwhile and _once(meanwhile)
        if _is_small(commit):
            return self.increment(commit, meanwhile)
        for _ in range(_RACES):
            if (reply := self.merge(commit, meanwhile)) != b"overtaken":
                return reply
        return b"conflict" if commit.sizing.can_shrink else self.increment(commit, meanwhile)

    def increment(self, commit: Commit, meanwhile: Meanwhile = None) -> Reply:
        request: dict[str, Any] = _request(commit) | {
            "assumes": {table: columns(entries) for table, entries in commit.assumes.items()},
            "writes": {table: columns(entries) for table, entries in commit.writes.items()},
            "learned": columns(commit.learned),
            "counters": {name: str(amount) for name, amount in commit.counters.items()},
            "rows": commit.cells.keys,
            "spaced": b" ".join(commit.cells.keys),
            "widths": commit.cells.widths.tolist(),
            "numbers": commit.cells.numbers.ravel().tolist(),
            "folds": commit.folds,
            "erase": columns(commit.erase),
            "planned_on": commit.planned_on is not None and commit.planned_on.cursor.stamp,
        }
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            request["waits"] = time.monotonic() < deadline
            reply = self._scripts.run(
                "commit", _flags(commit), commit.generation, request, meanwhile=meanwhile
            )
            if reply and reply.startswith(b"done") and (made := reply[4:]):
                version, at, *counters = unpack(made)
                cursor = Cursor(commit.generation, version, request["stamp"])
                note_made(commit, request["planned_on"], cursor, at, dict(zip(*counters, strict=True)))
                return b"done"
            if reply != b"wait":
                return reply
            # Redis unpacks the request each time that it is asked, so a longer one asks less often.
            time.sleep(_POLL_SECONDS + len(commit.cells.numbers) / 1e6)

    def merge(self, commit: Commit, meanwhile: Meanwhile = None) -> Reply:
        request, keys = _request(commit), [*commit.cells.keys, *commit.erase]
        # Assumed to be absent: mostly the ids of new records, which are too many for a Lua table each.
        absent = {table: entries for table, entries in commit.assumes.items() if not any(entries.values())}
        request["assumes"] = {t: columns(entries) for t, entries in commit.assumes.items() if t not in absent}
        request["writes"] = {t: columns(entries) for t, entries in commit.writes.items() if t != "ledger"}
        lookups = [_Call("HMGET", table, list(entries)) for table, entries in absent.items() if entries]

        with self._mirrors.borrow(commit.generation) as mirror:
            turn = self._take_turn(commit, mirror, keys)
            if not isinstance(turn, _Turn):
                return turn
            version, totals = mirror.cursor.version + 1, RowTotals()
            keys, rows = totals.apply(commit, turn.rows, version)
            totals.counters.update(commit.counters)
            request |= {
                "parent": mirror.cursor.stamp,
                "counters": {name: str(amount) for name, amount in totals.counters.items() if amount},
                "moves": totals.moves(),
            }
            writes = [
                *_writes("rows", keys, rows),
                *_writes("ledger", list(commit.learned), commit.ledger_entries(version)),
                *_writes("ledger", *columns(commit.writes.get("ledger", {}))),
            ]
            spaced = b" ".join(keys)
            if turn.has_small_rivals:
                commit.sizing.merge_seconds = time.monotonic() - turn.began
            reply = self._as_transaction(commit, request, spaced, lookups, writes, meanwhile)
            if by_script := reply is None:
                reply = self._as_script(commit, request, spaced, lookups + writes, meanwhile)
            if reply == b"done":
                mirror.put(Cursor(commit.generation, version, request["stamp"]), keys, rows)
                commit.sizing.by_script = by_script
            return reply

    def _as_transaction(
        self,
        commit: Commit,
        request: dict[str, Any],
        spaced: bytes,
        lookups: list[_Call],
        writes: list[_Call],
        meanwhile: Meanwhile,
    ) -> Reply:
        """WATCH, MULTI and EXEC hold Redis a third as long as the same writes from Lua.

        They are only a shortcut. None means that the commit must be sent as a script, which finds out why it
        did not go through: the user may lack these commands, or the commit may have been applied.
        """

        def plain(calls: list[_Call]) -> list[_Command]:
            return [(command, key(table), *arguments) for command, table, arguments in calls]

        key = partial(self._scripts.key, commit.generation)
        script = partial(self._scripts.command, "commit_merged", commit.generation)
        checked = {
            name: request[name] for name in ("writer", "sequence", "frees", "parent", "assumes", "moves")
        }
        check = script(checked | {"part": "check", "calls": []})
        finish = script(request | {"part": "write", "calls": [], "assumes": {}}, spaced)
        # Every commit writes to the log. The state table also changes when others ask for a turn.
        watched = [key(name) for name in ("own_role", "log", *commit.assumes) if name != "state"]
        with self._server.client() as client:
            if not (self._may_transact and isinstance(client, redis.Redis)):  # a Cluster picks connections
                return None
            verdict, replies = None, None
            try:
                with borrowed(client) as connection:
                    # The writes wait for the answer to MULTI. If that were refused, each would run by itself.
                    opening = [("WATCH", *watched), *plain(lookups), check, ("MULTI",)]
                    _, *found, verdict, _ = _exchange(connection, opening)
                    if verdict == b"ready" and all(values.count(None) == len(values) for values in found):
                        replies = _exchange(connection, [*plain(writes), finish, ("EXEC",)], meanwhile)[-1]
                    else:
                        connection.disconnect()  # which also ends the watch and the transaction
            except (redis.ResponseError, redis.ConnectionError) as error:
                self._may_transact = not is_denial(error)
            for reply in replies or ():  # only on a damaged model can a write fail after the check
                if isinstance(reply, redis.ResponseError):
                    raise reply
        return b"done" if replies else b"overtaken" if verdict == b"overtaken" else None

    def _as_script(
        self, commit: Commit, request: dict[str, Any], spaced: bytes, calls: list[_Call], meanwhile: Meanwhile
    ) -> Reply:
        parts = [((command, table), run) for command, table, arguments in calls for run in runs(arguments)]
        request = request | {"calls": [call for call, _ in parts]}
        more = (spaced, *(run for _, run in parts))
        return self._scripts.run(
            "commit_merged", _flags(commit), commit.generation, request, *more, meanwhile=meanwhile
        )

    def _take_turn(self, commit: Commit, mirror: Mirror, keys: Sequence[bytes]) -> _Turn | Reply:
        """Waits for a turn, and reads the rows that the mirror lacks. A `Reply` says how the commit ended."""
        rows = mirror.get(keys)
        unknown = mirror.unknown(keys) if None in rows else []
        is_stale, has_turn, setbacks = bool(unknown), False, 0
        began, has_small_rivals = 0.0, False
        is_early = True  # rows are read ahead of the turn, once, to keep the turn short
        while unknown or not has_turn:
            is_early = is_early and len(unknown) > STEP_KEYS
            since = mirror.cursor
            request = {"version": since.version, "stamp": since.stamp, "wants_turn": not is_early}
            request |= {"writer": commit.writer, "sequence": commit.sequence, "rows": unknown[:STEP_KEYS]}
            reply = self._scripts.run("mirror", FREES, commit.generation, request)
            if reply is None or reply == b"repeated":
                return reply
            had_turn = has_turn
            has_turn, version, stamp, has_rows, log, values = unpack(reply)
            began = began if had_turn else time.monotonic()
            has_small_rivals |= any(len(entry) < _SMALL_LOG_BYTES for entry in log or ())
            changed = None if log is False else b" ".join(log).split()
            mirror.catch_up(Cursor(commit.generation, version, stamp), changed, has_rows)
            mirror.put(mirror.cursor, unknown, values)
            unknown = unknown[len(values) :] if has_rows else []
            if stamp != since.stamp:
                is_stale, setbacks = True, setbacks + had_turn
                if setbacks == _RACES:
                    return b"overtaken"
            # Only in its turn is it worth looking for rows that others have changed, as they may again.
            if has_turn and (stamp != since.stamp or not had_turn) and is_stale:
                unknown = mirror.unknown(keys)
            if not (has_turn or unknown):
                time.sleep(_POLL_SECONDS)
        return _Turn(cast(list[bytes], mirror.get(keys) if is_stale else rows), began, has_small_rivals)


def _exchange(connection: Any, commands: Sequence[_Command], meanwhile: Meanwhile = None) -> list[Any]:
    # redis-py's own packing looks at each argument in Python first.
    connection.send_packed_command(map(hiredis.pack_command, commands))
    if meanwhile:
        meanwhile()
    return [connection.read_response() for _ in commands]


def _is_small(commit: Commit) -> bool:
    # The first test spares a large commit the second, which measures every value.
    return (
        len(commit.learned) <= INCREMENT_MICROSECONDS and costs.incrementing(commit) <= INCREMENT_MICROSECONDS
    )


def _request(commit: Commit) -> dict[str, Any]:
    """What lua/committing.lua needs of either kind."""
    return {
        "writer": commit.writer,
        "sequence": commit.sequence,
        "stamp": protocol.new_stamp(),
        "time": commit.time,
        "frees": commit.frees,
        "touched": commit.touched(),
    }


def _flags(commit: Commit) -> str:
    return FREES if commit.frees else GROWS


def _writes(table: str, keys: list[bytes], values: list[bytes]) -> list[_Call]:
    deleted = []
    if not all(values):
        deleted = [key for key, value in zip(keys, values, strict=True) if not value]
        keys, values = list(compress(keys, values)), list(filter(None, values))
    pairs = keys + values
    pairs[::2], pairs[1::2] = keys, values
    return [call for call in (_Call("HSET", table, pairs), _Call("HDEL", table, deleted)) if call.arguments]


def _once(function: Callable[[], object]) -> Callable[[], object]:
    pending = [function]
    return lambda: pending and pending.pop()()
