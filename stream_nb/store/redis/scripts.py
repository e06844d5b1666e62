"""Running one model's Lua scripts. Each takes one MessagePack request, and gives one reply."""

import functools
import hashlib
from collections.abc import Sequence
from importlib import resources
from typing import Any

import msgpack
from redis.exceptions import NoScriptError

from stream_nb.core import bounds
from stream_nb.core.errors import StreamNBError
from stream_nb.store import protocol
from stream_nb.store.protocol import ROLES, Entries, Role
from stream_nb.store.redis.server import Meanwhile, RedisServer, overlapped

_PER_MODEL = ("own_role", *ROLES, "generations")  # the first stands for one of the roles
_PER_GENERATION = (*protocol.TABLES, "human_order", "auto_order", "awaiting_times", "log", "writers")
# The constants that the scripts use, by the module that has them.
_CONSTANTS = {
    protocol: (
        "VERSION_BYTES", "TIME_BYTES", "AWAITING_OVERHEAD", "WRITER_LIFE",
        "LOG_MIN", "LOG_MAX", "LOG_MAX_BYTES", "LOG_READ_BYTES",
    ),
    bounds: ("STEP_BYTES", "STEP_KEYS", "TURN_MICROSECONDS"),
}  # fmt: skip
# The files that go between common.lua and a script's own.
_INCLUDES = {
    "commit": ("turns", "committing", "rows"),
    "commit_merged": ("turns", "committing"),
    "mirror": ("turns",),
    **dict.fromkeys(("read", "follow", "counters"), ("head",)),
}
# The Redis commands that each script runs. docs/operate.md gives the whole ACL.
_PUT_MANY = ("HSET", "HDEL", "ZADD", "ZREM")  # what `put_many` in common.lua runs
_COMMIT = ("GET", "TIME", "HGET", "HMGET", "HSTRLEN", "HINCRBY", "HRANDFIELD", *_PUT_MANY)
_COMMANDS = {
    "read": ("GET", "TIME", "HGET", "HMGET", "HGETALL", "HLEN"),
    "follow": ("GET", "HGET", "HMGET", "HGETALL", "HLEN"),
    "counters": ("GET", "HGET", "HMGET", "HSCAN"),
    "mirror": ("GET", "TIME", "EXISTS", "HGET", "HMGET", "HSET"),
    "queue": ("GET", "HMGET", "ZRANGE"),
    "indexes": ("GET", "HLEN", "ZCARD"),
    "commit": _COMMIT,
    "commit_merged": _COMMIT,
    "put": ("SISMEMBER", "HMGET", *_PUT_MANY),
    "switch": ("GET", "SET", "DEL", "EXISTS", "UNLINK", "RENAME", "HGET", "HMGET", "HSET", "HDEL"),
    "hold": ("GET", "SISMEMBER", "HGET", "HSTRLEN", "ZRANGE", *_PUT_MANY),
    "generation": ("GET", "SET", "DEL", "EXISTS", "UNLINK", "SADD", "SREM", "SISMEMBER", "HDEL"),
}
# The check takes a well-formed call. These commands need other than one argument.
_ARGUMENTS = {
    "TIME": 0,
    **dict.fromkeys(
        ("SET", "RENAME", "HGET", "HMGET", "HSCAN", "HSTRLEN", "HDEL", "SADD", "SREM", "SISMEMBER", "ZREM"), 2
    ),
    **dict.fromkeys(("HSET", "HINCRBY", "ZADD", "ZRANGE"), 3),
}
# Script flags. A full server runs the scripts that read or free, and refuses those that grow.
READS, FREES, GROWS = "flags=no-writes", "flags=allow-oom", ""
_RUN = 4000  # items in a run; a Lua call takes under 8,000, and an even number keeps pairs together

# Redis's cmsgpack has no binary type, so bytes travel as strings.
pack = functools.partial(msgpack.packb, use_bin_type=False)
unpack = functools.partial(msgpack.unpackb, raw=True)


def columns(entries: Entries) -> tuple[list[bytes], list[bytes]]:
    return list(entries), list(entries.values())


def runs(items: Sequence[bytes]) -> list[bytes]:
    """MessagePack strings with no array around them. Lua unpacks such a run straight into a call's arguments.

    >>> runs([b"a", b"bc"])
    [b'\\xa1a\\xa2bc']
    """
    packer = msgpack.Packer(use_bin_type=False)
    parts = (items[start : start + _RUN] for start in range(0, len(items), _RUN))
    return [packer.pack(part)[len(packer.pack_array_header(len(part))) :] for part in parts]


def _permission_checks(script: str) -> list[str]:
    """Lua lines that end the script with Redis's own kind of error if one of its commands is denied.

    Redis keeps a failed script's earlier writes, so a commit must not meet a denied command halfway.
    Redis 7.0 also does not say which command it denied.
    """
    lines = []
    for command in _COMMANDS[script]:
        second = "KEY.current" if command == "RENAME" else "'0'"  # a key must fit the user's pattern too
        call = ", ".join([f"'{command}'", "KEY.current", second, "'0'"][: 1 + _ARGUMENTS.get(command, 1)])
        refusal = f"NOPERM this user has no permissions to run the '{command.lower()}' command"
        lines.append(f'if not redis.acl_check_cmd({call}) then return redis.error_reply("{refusal}") end')
    return lines


@functools.cache
def _script(name: str, flags: str) -> tuple[str, str]:
    """A script's digest and source."""
    own = _PER_MODEL + _PER_GENERATION
    keys = ", ".join(f"{key} = KEYS[{i}]" for i, key in enumerate(own, 1))
    others = ", ".join(f"{key} = KEYS[{i}]" for i, key in enumerate(_PER_GENERATION, 1 + len(own)))
    roles = ", ".join(f"KEY.{role}" for role in ROLES)
    files = ["common", *_INCLUDES.get(name, ()), name]
    source = "\n".join(
        [
            f"#!lua {flags}".strip(),
            f"local KEY = {{ {keys} }}",
            f"local ROLE_KEYS, FIRST_TABLE = {{ {roles} }}, {1 + len(_PER_MODEL)}",
            f"local OTHER = {{ {others} }}" if name == "switch" else "",
            *_permission_checks(name),
            *(f"local {n} = {getattr(module, n)}" for module, names in _CONSTANTS.items() for n in names),
            *((resources.files(__package__) / f"lua/{file}.lua").read_text("utf-8") for file in files),
        ]
    )
    return hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest(), source


class Scripts:
    def __init__(self, server: RedisServer, prefix: str, role: Role) -> None:
        self._server, self._prefix, self._role = server, prefix, role
        self._keys: tuple[str, list[bytes]] = "", []  # those of the generation that was last used

    def key(self, generation: str, name: str) -> str:
        name = self._role if name == "own_role" else name
        return self._prefix + (name if name in _PER_MODEL else f"{generation}:{name}")

    def command(self, script: str, generation: str, request: dict[str, Any], *more: bytes) -> tuple[Any, ...]:
        """For a transaction, where a script must not fail for being unknown or for want of memory."""
        return ("EVAL", _script(script, FREES)[1], *self._arguments(generation, request, more))

    def run(
        self,
        script: str,
        flags: str,
        generation: str,
        request: dict[str, Any],
        *more: bytes,
        other: str | None = None,
        meanwhile: Meanwhile = None,
    ) -> bytes | None:
        """`more` become ARGV[3] and on. The reply is None if the generation is not in force.

        The script finds the keys of an `other` generation in the table OTHER.
        """
        arguments = self._arguments(generation, request, more, other)
        digest, source = _script(script, flags)

        def send(client: Any) -> Any:
            try:
                return overlapped(client, meanwhile, "EVALSHA", digest, *arguments)
            except NoScriptError:
                # Unlike SCRIPT LOAD, this needs only the one Cluster node that holds the model.
                return client.eval(source, *arguments)

        reply: bytes | None = self._server.on_the_primary(send)
        if reply and reply.startswith(b"allkeys"):
            raise StreamNBError(
                f"Redis at {self._server.url} has the eviction policy {reply.decode()}, which can drop "
                "counts. Set maxmemory-policy to noeviction."
            )
        return reply

    def _arguments(
        self, generation: str, request: dict[str, Any], more: Sequence[bytes], other: str | None = None
    ) -> tuple[Any, ...]:
        last, keys = self._keys
        if last != generation:
            keys = [self.key(generation, name).encode() for name in _PER_MODEL + _PER_GENERATION]
            self._keys = generation, keys
        if other:
            keys = keys + [self.key(other, name).encode() for name in _PER_GENERATION]
        return (len(keys), *keys, generation, pack(request), *more)
