"""The Redis backend. Each step is one Lua script, with one MessagePack request and one reply."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from stream_nb.core.bounds import STEP_KEYS
from stream_nb.store.damage import decoding
from stream_nb.store.kept_counters import KeptCounters, latest, patch
from stream_nb.store.mirror import Mirrors
from stream_nb.store.protocol import (
    ABSENT,
    REGISTER,
    Commit,
    Conflict,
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
from stream_nb.store.redis.commits import Commits
from stream_nb.store.redis.scripts import FREES, GROWS, READS, Scripts, columns, unpack
from stream_nb.store.redis.server import Meanwhile, RedisServer

_MOST_LOGGED = 3 * STEP_KEYS  # names of counters that one read goes through; room for the largest commit
_LEFT_OVER_STEP = 1000  # values read at a time, of those that were too many bytes for follow.lua


class RedisStore(Store):
    def __init__(self, server: RedisServer, model: str, mirrors: Mirrors | None = None) -> None:
        super().__init__(server.url, model)
        self._server, self._mirrors = server, mirrors or Mirrors()
        self._prefix = f"stream_nb:{{{self.name}}}:"
        self._generation: str | None = None
        self._scripts = Scripts(server, self._prefix, self.role)
        self._commits = Commits(server, self._scripts, self._mirrors)
        self._kept: KeptCounters | None = None

    def read(
        self,
        keys: Mapping[Table, Sequence[bytes]],
        since: Cursor | None = None,
        *,
        watched: Sequence[bytes] | None = None,
        histograms: bool = False,
    ) -> Reading:
        def request(generation: str) -> dict[str, Any]:
            known = since if since and since.generation == generation else Cursor(generation, -1, b"")
            return {
                "keys": dict(keys),
                "version": known.version,
                "stamp": known.stamp,
                "watched": watched is not None and b" ".join(watched),
                "histograms": histograms,
            }

        generation = self._generation or self._current()
        while (reply := self._with_head("read", generation, request(generation))) is None:
            generation = self._current()
        (now, tables, *moved), head = reply
        values = {name.decode(): found for name, found in tables}
        if head is None:
            return Reading(now, None, values, [], {})
        changed, stale, rows = moved
        touched = None if changed is False else changed.split()
        return Reading(now, head, values, touched, dict(zip(stale, rows, strict=True)))

    def fixed_note(self, key: bytes) -> bytes:
        """A script would copy it three times over, and it can have a megabyte."""
        table = self._scripts.key(self._generation or self._current(), "notes")
        return self._server.on_the_primary(lambda client: client.hget(table, key)) or super().fixed_note(key)

    def apply(self, commit: Commit, meanwhile: Meanwhile = None) -> bool:
        self.check_writable()
        with self._changing():
            is_new = self._is_done(self._commits.apply(commit, meanwhile))
        self._kept = latest(self._kept, commit)
        return is_new

    def queue(self, table: Queue, limit: int) -> Entries:
        found = self._read_current("queue", {"table": table, "limit": limit})
        return dict(zip(*found, strict=True))

    def queue_before(self, table: Queue, key: bytes, limit: int) -> Entries:
        found = self._read_current("queue", {"table": table, "limit": limit, "before": key})
        return dict(zip(*found, strict=True))

    def scan(self, table: Table, step: int = 2000) -> Iterator[Entries]:
        generation = self._holder("current") if table == "awaiting" else None
        key, cursor = self._scripts.key(generation or self._current(), table), None
        while cursor != 0:
            with self._server.client() as client:
                cursor, entries = client.hscan(key, cursor or 0, count=step)
            yield entries

    def follow(self, since: Cursor) -> tuple[Cursor, dict[Table, Entries], Head | None] | None:
        reply = self._with_head("follow", since.generation, {"version": since.version, "stamp": since.stamp})
        if reply is None:
            return None
        (version, stamp, tables), head = reply
        cursor, entries = Cursor(since.generation, version, stamp), {}
        for name, keys, values in tables:
            table = name.decode()
            for start in range(len(values), len(keys), _LEFT_OVER_STEP):
                values += self.read({table: keys[start : start + _LEFT_OVER_STEP]}, cursor).values[table]
            entries[table] = dict(zip(keys, values, strict=True))
        return cursor, entries, head

    def put(self, generation: str, table: Table, entries: Entries, assumes: Entries | None = None) -> None:
        request = {"table": table, "entries": columns(entries), "assumes": {table: columns(assumes or {})}}
        grows = any(len(value) > len((assumes or {}).get(key, b"")) for key, value in entries.items())
        self._write("put", GROWS if grows else FREES, generation, request)

    def hold(self, generation: str, entries: Entries, oldest: int, max_bytes: int) -> None:
        request = {"entries": columns(entries), "oldest": oldest, "max_bytes": max_bytes}
        self._write("hold", GROWS if entries else FREES, generation, request)

    def stage(self) -> str:
        self.check_writable()
        generation = new_generation()
        self._write("generation", GROWS, generation, {"action": "stage"})
        return generation

    def publish(self, generation: str, replace: bool) -> bool:
        try:
            with self._changing():
                self._write("generation", FREES, generation, {"action": "publish", "replace": replace})
        except Conflict:
            return False
        if replace:
            self._discard_unused()
        return True

    def switch(self, switch: Switch) -> None:
        request = switch._asdict() | {"stamp": switch.current.stamp}
        with self._changing():
            own, other = switch.current.generation, switch.other.generation
            self._is_done(self._scripts.run("switch", FREES, own, request, other=other))
        self._discard_unused()

    def scrub(self) -> None:
        self._discard_unused()
        for generation in self._generations():
            self._scripts.run("generation", FREES, generation, {"action": "clear_log"})

    def discard(self, generation: str) -> None:
        self._scripts.run("generation", FREES, generation, {"action": "discard"})

    def drop(self) -> bool:
        own = self._holder(self.role)
        for generation in self._generations():
            if self.role == "current" or generation == own:
                with self._changing():
                    self._scripts.run("generation", FREES, generation, {"action": "drop"})
        return own is not None

    def structural_faults(self) -> list[str]:
        sizes = self._read_current("indexes", {})
        return [
            f"The table {name.decode()!r} has {entries} entries, but its index has {indexed}."
            for name, entries, indexed in sorted(sizes)
            if entries != indexed
        ]

    def models(self) -> list[str]:
        with self._server.client() as client:
            keys = set(client.scan_iter(match="stream_nb:{*}:current", count=1000))
        names = {key.decode().removeprefix("stream_nb:{").removesuffix("}:current") for key in keys}
        return sorted(names - {REGISTER})

    def sibling(self, model: str) -> "RedisStore":
        return RedisStore(self._server, model, self._mirrors)

    def ping(self) -> None:
        self._server.ping(self._prefix + "current")

    def shard(self) -> str:
        return self._server.node_name(self._prefix + "current")

    def room(self) -> tuple[int, int | None]:
        memory = self._server.memory(self._prefix + "current")
        return memory.get("used_memory", 0), memory.get("maxmemory") or None

    def close(self) -> None:
        self._mirrors.clear()
        self._server.close()

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """So that a failover does not take back a change that has been answered."""
        with self._writes.counting():
            yield
            self._server.wait_for_a_replica(self._prefix + "mark")

    def _generations(self) -> list[str]:
        with self._server.client() as client:
            return [generation.decode() for generation in client.smembers(self._prefix + "generations")]

    def _discard_unused(self) -> None:
        for generation in self._generations():
            self.discard(generation)

    def _holder(self, role: Role) -> str | None:
        with self._server.client() as client:
            found: bytes | None = client.get(self._prefix + role)
            # A role counts only while its generation exists.
            if found is None or (
                role != "current" and not client.sismember(self._prefix + "generations", found)
            ):
                return None
        with decoding("the name of its generation"):
            return found.decode()

    def _current(self) -> str:
        """The generation that has this store's role."""
        if (generation := self._holder(self.role)) is None:
            raise self.unknown_model()
        self._generation = generation
        return generation

    def _read_current(self, script: str, request: dict[str, Any]) -> Any:
        generation = self._generation or self._current()
        while (reply := self._scripts.run(script, READS, generation, request)) is None:
            generation = self._current()
        return unpack(reply)

    def _with_head(
        self, script: str, generation: str, request: dict[str, Any]
    ) -> tuple[list[Any], Head | None] | None:
        """Runs a script whose reply ends with a head, or with false. Gives the rest of it, and that head.

        It never holds Redis for long, however many counters the model has. See lua/head.lua.
        """
        kept = self._kept
        if kept is not None and not (kept.are_many or request["stamp"]):  # a reader that starts afresh
            kept = None
        while True:
            if kept is not None and kept.cursor.generation != generation:
                kept = None
            known = {
                "kept": kept is not None and _named(kept.cursor, _MOST_LOGGED if kept.are_many else len(kept))
            }
            if (reply := self._scripts.run(script, READS, generation, request | known)) is None:
                return None
            *rest, head = unpack(reply)
            if not head:
                return rest, None
            version, stamp, time, meta, histograms, changes, whole = head
            cursor = Cursor(generation, version, stamp)
            if changes and kept is not None:
                counters = kept.at(cursor, dict(zip(*changes, strict=True)))
            elif whole is not False:
                counters = KeptCounters(cursor, _paired(whole))
            else:
                kept = self._scan_counters(generation)
                continue
            self._kept = counters
            return rest, Head(cursor, time, meta or ABSENT, counters, _paired(histograms))

    def _scan_counters(self, generation: str) -> KeptCounters | None:
        """None if the log did not lead from each step to the next."""
        counters: Entries = {}
        request: dict[str, Any] = {"kept": False, "cursor": b"0"}
        while (reply := self._scripts.run("counters", READS, generation, request)) is not None:
            version, stamp, changes, position, page = unpack(reply)
            patch(counters, dict(zip(*changes, strict=True)))
            counters |= _paired(page)
            cursor = Cursor(generation, version, stamp)
            if position == b"0":
                return KeptCounters(cursor, counters)
            request = {"kept": _named(cursor, _MOST_LOGGED), "cursor": position}
        return None

    def _write(self, script: str, flags: str, generation: str, request: dict[str, Any]) -> bool:
        return self._is_done(self._scripts.run(script, flags, generation, request))

    def _is_done(self, reply: bytes | None) -> bool:
        if reply is None or reply == b"conflict":
            raise self.conflict()
        return reply == b"done"


def _named(cursor: Cursor, most: int) -> dict[str, Any]:
    return {"version": cursor.version, "stamp": cursor.stamp, "most": most}


def _paired(flat: list[bytes]) -> Entries:
    return dict(zip(flat[::2], flat[1::2], strict=True))
