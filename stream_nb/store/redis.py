"""The Redis backend. Each step is one Lua script, with one MessagePack request and one reply."""

import functools
import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import resources
from typing import Any

import msgpack
from redis.exceptions import NoScriptError

from stream_nb.errors import StreamNBError
from stream_nb.store import protocol
from stream_nb.store.damage import decoding
from stream_nb.store.protocol import Commit, Conflict, Cursor, Entries, Head, Queue, Reading, Store, Table
from stream_nb.store.redis_acl import permission_checks
from stream_nb.store.redis_server import Meanwhile, RedisServer, overlapped

_PER_MODEL = ("current", "generations")
_PER_GENERATION = (*protocol.TABLES, "human_order", "auto_order", "awaiting_times", "log", "writers")
# Those of protocol.py that the scripts use.
_CONSTANTS = (
    "VERSION_BYTES", "TIME_BYTES", "AWAITING_OVERHEAD", "WRITER_LIFE",
    "LOG_MIN", "LOG_MAX", "LOG_MAX_BYTES", "LOG_READ_BYTES",
)  # fmt: skip
# Script flags. A full server runs the scripts that read or free, and refuses those that grow.
_READS, _FREES, _GROWS = "flags=no-writes", "flags=allow-oom", ""

# Redis's cmsgpack has no binary type, so bytes travel as strings.
_pack = functools.partial(msgpack.packb, use_bin_type=False)
_unpack = functools.partial(msgpack.unpackb, raw=True)


@functools.cache
def _script(name: str, flags: str) -> tuple[str, str]:
    """A script's digest and source."""
    keys = ", ".join(f"{key} = KEYS[{i}]" for i, key in enumerate(_PER_MODEL + _PER_GENERATION, 1))
    files = ["common", "rows", name] if name == "commit" else ["common", name]
    source = "\n".join(
        [
            f"#!lua {flags}".strip(),
            f"local KEY = {{ {keys} }}",
            *permission_checks(name),
            *(f"local {constant} = {getattr(protocol, constant)}" for constant in _CONSTANTS),
            *((resources.files("stream_nb.store") / f"lua/{file}.lua").read_text("utf-8") for file in files),
        ]
    )
    return hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest(), source


class RedisStore(Store):
    def __init__(self, server: RedisServer, model: str) -> None:
        super().__init__(server.url, model)
        self._server = server
        self._prefix = f"stream_nb:{{{model}}}:"
        self._generation: str | None = None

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

        generation, (now, tables, *moved) = self._read_current("read", request)
        values = {name.decode(): found for name, found in tables}
        if not moved:
            return Reading(now, None, values, [], {})
        head, changed, stale, rows = moved
        touched = None if changed is False else changed.split()
        return Reading(now, _head(generation, head), values, touched, dict(zip(stale, rows, strict=True)))

    def apply(self, commit: Commit, meanwhile: Meanwhile = None) -> bool:
        request = {
            "writer": commit.writer,
            "sequence": commit.sequence,
            "stamp": protocol.new_stamp(),
            "time": commit.time,
            "frees": commit.frees,
            "assumes": {table: _columns(entries) for table, entries in commit.assumes.items()},
            "writes": {table: _columns(entries) for table, entries in commit.writes.items()},
            "learned": _columns(commit.learned),
            "counters": {name: str(amount) for name, amount in commit.counters.items()},
            "rows": commit.cells.keys,
            "spaced": b" ".join(commit.cells.keys),
            "widths": commit.cells.widths.tolist(),
            "numbers": commit.cells.numbers.ravel().tolist(),
            "folds": commit.folds,
            "erase": _columns(commit.erase),
            "touched": commit.touched(),
        }
        return self._write(
            "commit", _FREES if commit.frees else _GROWS, commit.generation, request, meanwhile
        )

    def queue(self, table: Queue, limit: int, spread: bool = False) -> Entries:
        _, columns = self._read_current("queue", lambda _: {"table": table, "limit": limit, "spread": spread})
        return dict(zip(*columns, strict=True))

    def scan(self, table: Table) -> Iterator[Entries]:
        key, cursor = f"{self._prefix}{self._current()}:{table}", None
        while cursor != 0:
            with self._server.client() as client:
                cursor, entries = client.hscan(key, cursor or 0, count=2000)
            yield entries

    def follow(self, since: Cursor) -> tuple[Cursor, dict[Table, Entries], Head | None] | None:
        reply = self._run(
            "follow", _READS, since.generation, {"version": since.version, "stamp": since.stamp}
        )
        if reply is None:
            return None
        version, stamp, tables, head = _unpack(reply)
        entries = {name.decode(): dict(zip(keys, values, strict=True)) for name, keys, values in tables}
        return (
            Cursor(since.generation, version, stamp),
            entries,
            _head(since.generation, head) if head else None,
        )

    def put(self, generation: str, table: Table, entries: Entries, assumes: Entries | None = None) -> None:
        request = {"table": table, "entries": _columns(entries), "assumes": {table: _columns(assumes or {})}}
        self._write("put", _GROWS, generation, request)

    def hold(self, generation: str, entries: Entries, oldest: int, max_bytes: int) -> None:
        request = {"entries": _columns(entries), "oldest": oldest, "max_bytes": max_bytes}
        self._write("hold", _GROWS if entries else _FREES, generation, request)

    def stage(self) -> str:
        generation = protocol.new_generation()
        self._write("generation", _GROWS, generation, {"action": "stage"})
        return generation

    def publish(self, generation: str, replace: bool) -> bool:
        try:
            self._write("generation", _FREES, generation, {"action": "publish", "replace": replace})
        except Conflict:
            return False
        if replace:
            for other in self._generations():
                self.discard(other)
        return True

    def discard(self, generation: str) -> None:
        self._run("generation", _FREES, generation, {"action": "discard"})

    def drop(self) -> bool:
        with self._server.client() as client:
            existed = bool(client.exists(self._prefix + "current"))
        for generation in self._generations():
            self._run("generation", _FREES, generation, {"action": "drop"})
        return existed

    def structural_faults(self) -> list[str]:
        _, sizes = self._read_current("indexes", lambda _: {})
        return [
            f"The table {name.decode()!r} has {entries} entries, but its index has {indexed}."
            for name, entries, indexed in sorted(sizes)
            if entries != indexed
        ]

    def models(self) -> list[str]:
        with self._server.client() as client:
            keys = set(client.scan_iter(match="stream_nb:{*}:current", count=1000))
        return sorted(key.decode().removeprefix("stream_nb:{").removesuffix("}:current") for key in keys)

    def sibling(self, model: str) -> "RedisStore":
        return RedisStore(self._server, model)

    def ping(self) -> None:
        with self._server.client() as client:
            client.exists(self._prefix + "current")  # asks the shard that holds this model

    def close(self) -> None:
        self._server.close()

    def _generations(self) -> list[str]:
        with self._server.client() as client:
            return [generation.decode() for generation in client.smembers(self._prefix + "generations")]

    def _current(self) -> str:
        with self._server.client() as client:
            found: bytes | None = client.get(self._prefix + "current")
        if found is None:
            raise self.unknown_model()
        with decoding("the name of its generation"):
            self._generation = generation = found.decode()
        return generation

    def _read_current(self, script: str, request: Callable[[str], dict[str, Any]]) -> tuple[str, Any]:
        generation = self._generation or self._current()
        while (reply := self._run(script, _READS, generation, request(generation))) is None:
            generation = self._current()
        return generation, _unpack(reply)

    def _write(
        self, script: str, flags: str, generation: str, request: dict[str, Any], meanwhile: Meanwhile = None
    ) -> bool:
        reply = self._run(script, flags, generation, request, meanwhile)
        if reply is None or reply == b"conflict":
            raise self.conflict()
        if reply.startswith(b"allkeys"):
            raise StreamNBError(
                f"Redis at {self.url} has the eviction policy {reply.decode()}, which can drop counts. "
                "Set maxmemory-policy to noeviction."
            )
        return reply == b"done"

    def _run(
        self, script: str, flags: str, generation: str, request: dict[str, Any], meanwhile: Meanwhile = None
    ) -> bytes | None:
        digest, source = _script(script, flags)
        keys = [self._prefix + name for name in _PER_MODEL]
        keys += [f"{self._prefix}{generation}:{name}" for name in _PER_GENERATION]
        arguments = (len(keys), *keys, generation, _pack(request))
        with self._server.client() as client:
            try:
                reply: bytes | None = overlapped(client, meanwhile, "EVALSHA", digest, *arguments)
            except NoScriptError:
                # Unlike SCRIPT LOAD, this needs only the one Cluster node that holds the model.
                reply = client.eval(source, *arguments)
        return reply


def _columns(entries: Entries) -> tuple[list[bytes], list[bytes]]:
    return list(entries), list(entries.values())


def _head(generation: str, reply: list[Any]) -> Head:
    version, stamp, time, meta, *flat = reply
    counters, histograms = (dict(zip(pairs[::2], pairs[1::2], strict=True)) for pairs in flat)
    return Head(Cursor(generation, version, stamp), time, meta or protocol.ABSENT, counters, histograms)
