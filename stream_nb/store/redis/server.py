"""A connection to one Redis, a Sentinel group or a Cluster, and its failures as this project's errors."""

import logging
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar
from urllib.parse import unquote

import hiredis
import redis
from redis import exceptions
from redis.backoff import NoBackoff
from redis.cluster import ClusterNode
from redis.connection import parse_url
from redis.retry import Retry

from stream_nb.core.errors import DamagedModel, InvalidSetting, StoreFull, StoreUnavailable, StreamNBError
from stream_nb.store.forking import ForkAware

# Failures that end by themselves, so that the caller should wait and try again.
_TEMPORARY = (
    exceptions.ConnectionError,
    exceptions.TimeoutError,
    exceptions.ClusterError,
    exceptions.RedisClusterException,
    exceptions.TryAgainError,
    exceptions.AskError,
    exceptions.InvalidResponse,
    exceptions.NoScriptError,
    OSError,
)
_TEMPORARY_REPLIES = ("BUSY", "MISCONF", "NOREPLICAS", "UNBLOCKED")
# How replies begin when a script or a command meets bytes that it cannot work with.
_DAMAGE_REPLIES = ("user_script:", "WRONGTYPE", "hash value is not an integer")
_ADDRESS = re.compile(r"(?:\[(?P<v6>[0-9a-fA-F:.]+)\]|(?P<host>[\w.\-]+))(?::(?P<port>\d{1,5}))?")
_PARTS = re.compile(r"(?:(?P<login>[^/?#]*)@)?(?P<hosts>[^/?#@]*)(?P<path>[^?#@]*)(?:\?(?P<query>[^#]*))?")
_LOOK_SECONDS = 1  # between two looks at whether a server is a primary, or has a replica
_REPLICA_SECONDS = 0.5  # the longest wait for a replica
# WAIT only covers its own connection's writes. A replica that has this one has all earlier ones too.
_MARK = "#!lua flags=allow-oom\nredis.call('SET', KEYS[1], '') redis.call('DEL', KEYS[1])"

Meanwhile = Callable[[], object] | None
_T = TypeVar("_T")

log = logging.getLogger(__name__)

# In a forked child, the parent's clients. They are never used, nor freed: redis-py would then close them,
# under locks that a thread of the parent may have held at the fork.
_inherited_clients: list[object] = []


class _NotThePrimary(StoreUnavailable):
    """Its connections have been given up, so the next request goes wherever the address then leads."""


@contextmanager
def borrowed(client: Any) -> Iterator[Any]:
    """One connection, which never sends anything twice. It is closed if a reply may be left unread."""
    connection = client.connection_pool.get_connection()
    try:
        yield connection
    except BaseException:
        connection.disconnect()
        raise
    finally:
        client.connection_pool.release(connection)


def overlapped(client: Any, meanwhile: Meanwhile, *command: Any) -> Any:
    """Runs a command that is safe to send twice, and `meanwhile` while the server works on it."""
    if isinstance(client, redis.Redis):  # a Cluster client picks its connections itself
        # After a lost connection it is sent again below, where the client reconnects.
        with suppress(exceptions.ConnectionError), borrowed(client) as connection:
            connection.send_packed_command([hiredis.pack_command(command)])
            if meanwhile:
                meanwhile()
            return connection.read_response()
    return client.execute_command(*command)


class RedisServer(ForkAware):
    def __init__(self, scheme: str, rest: str) -> None:
        transport, _, self._topology = scheme.partition("+")
        parts = _PARTS.fullmatch(rest)
        addresses = (
            [_ADDRESS.fullmatch(host or "localhost") for host in parts["hosts"].split(",")] if parts else []
        )
        if not parts or not all(addresses) or (len(addresses) > 1 and not self._topology):
            raise InvalidSetting(
                "--store is not a valid Redis URL. Write redis://USER:PASSWORD@HOST:PORT/DB, and "
                "percent-encode any of / ? # in the password."
            )
        self.url = f"{scheme}://{parts['hosts']}{parts['path']}"
        default_port = 26379 if self._topology == "sentinel" else 6379
        self._addresses = [(a["v6"] or a["host"], int(a["port"] or default_port)) for a in addresses if a]
        path = parts["path"]
        if self._topology == "sentinel":
            service, _, path = path[1:].partition("/")
            self._service, path = unquote(service), "/" + path
            if not service:
                raise InvalidSetting("--store lacks the service name: redis+sentinel://HOST:PORT/SERVICE.")
        if transport != "unix" and not re.fullmatch(r"/?\d*/?", path):
            raise InvalidSetting("--store takes a database number after the port, such as /0.")
        login = f"{parts['login']}@" if parts["login"] else ""
        try:
            self._options: dict[str, Any] = parse_url(f"{transport}://{login}{path}?{parts['query'] or ''}")  # type: ignore[no-untyped-call]
        except ValueError:
            raise InvalidSetting("--store has a login or a connection option that cannot be read.") from None
        self._options.pop("connection_class", None)
        if transport == "rediss":
            self._options["ssl"] = True
        if transport == "unix":
            self._options["unix_socket_path"] = self._options.pop("path", "")
        self._client: Any = None
        self._sentinel: Any = None
        self._next_look = time.monotonic() + _LOOK_SECONDS
        self._replicas: dict[str, tuple[float, bool]] = {}  # by node: when it was asked, and if it had one
        self._may_wait = True
        self._lock = threading.Lock()
        self.watch_forks()

    @contextmanager
    def client(self) -> Iterator[Any]:
        client = None
        try:
            client = self._connected()
            # A node that has been demoted still answers reads, however stale it becomes.
            if time.monotonic() >= self._next_look:
                self._next_look = time.monotonic() + _LOOK_SECONDS
                if self._is_replica(client):
                    self._leave(client)
                    client = self._connected()
            yield client
        except (exceptions.RedisError, exceptions.RedisClusterException, OSError) as error:
            if isinstance(error, exceptions.ReadOnlyError) and not self._topology:
                self._leave(client)
            raise self._translated(error) from None

    def on_the_primary(self, call: Callable[[Any], _T]) -> _T:
        """Calls it with a client, and once more on new connections if the old ones led to a replica."""
        with suppress(_NotThePrimary), self.client() as client:
            return call(client)
        with self.client() as client:
            return call(client)

    def ping(self, key: str) -> None:
        """Asks the node that holds this key, which must be a primary."""

        def ask(client: Any) -> None:
            client.exists(key)
            if self._is_replica(client):
                raise exceptions.ReadOnlyError

        self.on_the_primary(ask)

    def memory(self, key: str) -> dict[str, Any]:
        """What `INFO` says of the memory of the node that holds this key."""
        with self.client() as client:
            return _info(self._node(client, key)[1], "memory")

    def node_name(self, key: str) -> str:
        with self.client() as client:
            return str(self._node(client, key)[0])

    def wait_for_a_replica(self, key: str) -> None:
        """Briefly, until one has all that was written so far to the node of this unused key."""
        with self.client() as client:
            name, client = self._node(client, key)
            if not (self._may_wait and self._has_replica(name, client)):
                return
            try:
                with borrowed(client) as connection:
                    seconds = min(_REPLICA_SECONDS, (connection.socket_timeout or 1) / 2)
                    commands = ("EVAL", _MARK, 1, key), ("WAIT", 1, max(1, round(1000 * seconds)))
                    connection.send_packed_command(connection.pack_commands(commands))
                    for _ in commands:
                        connection.read_response()
            except exceptions.ResponseError as error:
                if not is_denial(error):
                    raise
                self._may_wait = False
                log.warning("Redis at %s denies WAIT, so a failover can lose the latest labels.", self.url)

    def close(self) -> None:
        with self._lock:
            for connection in filter(None, (self._client, self._sentinel)):
                connection.close()
            self._client = self._sentinel = None

    def after_fork(self, in_child: bool) -> None:
        if in_child:
            _inherited_clients.extend((self._client, self._sentinel))
            self._client = self._sentinel = None
            self._lock = threading.Lock()

    def _connected(self) -> Any:
        with self._lock:
            self._client = self._client or self._connect()
            return self._client

    def _node(self, client: Any, key: str) -> tuple[str, Any]:
        """The name of the node that holds this key, and a client of that node alone."""
        if self._topology != "cluster":
            return "", client
        node = client.get_node_from_key(key)
        return node.name, client.get_redis_connection(node)

    def _leave(self, client: Any) -> None:
        """Other threads finish their requests on it, and it closes when the last has let go."""
        with self._lock:
            if self._client is client:
                self._client, self._replicas = None, {}
        client.connection_pool.disconnect(inuse_connections=False)

    def _is_replica(self, client: Any) -> bool:
        """The clients for Sentinel and for a Cluster find the primary by themselves."""
        return not self._topology and _info(client, "replication").get("role") == "slave"

    def _has_replica(self, name: str, client: Any) -> bool:
        asked, has_one = self._replicas.get(name, (None, False))
        if asked is None or time.monotonic() >= asked + _LOOK_SECONDS:
            links = [link for link in _info(client, "replication").values() if isinstance(link, dict)]
            has_one = any(link.get("state") == "online" for link in links)
            self._replicas[name] = time.monotonic(), has_one
        return has_one

    def _connect(self) -> Any:
        # One immediate retry gets past a connection that went stale. Every script is safe to send twice.
        options = {"retry": Retry(NoBackoff(), 1, (exceptions.ConnectionError,)), **self._options}
        try:
            if self._topology == "cluster":
                nodes = [ClusterNode(host, port) for host, port in self._addresses]  # type: ignore[no-untyped-call]
                options.pop("db", None)
                return redis.RedisCluster(startup_nodes=nodes, require_full_coverage=False, **options)
            if self._topology == "sentinel":
                own = {name: value for name, value in options.items() if name.startswith(("ssl", "socket_"))}
                own |= {name: options.pop(f"sentinel_{name}", None) for name in ("username", "password")}
                self._sentinel = redis.Sentinel(self._addresses, sentinel_kwargs=own, **options)
                return self._sentinel.master_for(self._service)
            host, port = self._addresses[0]
            return redis.Redis(host, port, **options)
        except TypeError as error:
            raise InvalidSetting(f"--store has an option that redis-py does not know: {error}") from None

    def _translated(self, error: Exception) -> StreamNBError:
        text = " ".join(str(error).split()).rstrip(".")
        for name, secret in self._options.items():
            if "password" in name and secret:
                text = text.replace(secret, "***")
        # A Cluster client wraps the server's refusal in one or two errors of its own.
        causes = (error, error.__cause__, error.__cause__ and error.__cause__.__context__)
        if any(isinstance(cause, exceptions.AuthenticationError) for cause in causes):
            return StreamNBError(
                f"Redis at {self.url} refused the login. Check the user and password in --store."
            )
        for cause in causes:
            if isinstance(cause, exceptions.NoPermissionError):
                return StreamNBError(
                    f"Redis at {self.url} denied a request ({cause}). "
                    "Grant it with ACL SETUSER; docs/operate.md lists all that is needed."
                )
        if mismatch := self._wrong_scheme(error, text):
            return InvalidSetting(f"Redis at {self.url} {mismatch}")
        if text.startswith(_DAMAGE_REPLIES):
            return DamagedModel(
                f"The model in {self.url} is damaged ({text.partition(' script: ')[0]}). "
                "See 'stream-nb verify', and import a snapshot or learn it afresh."
            )
        if isinstance(error, exceptions.TryAgainError) or "TTL exhausted" in text:
            return StoreUnavailable(
                f"The Redis Cluster at {self.url} is moving the model to another node. "
                "Try again when its slot has been moved."
            )
        if isinstance(error, exceptions.OutOfMemoryError):
            return StoreFull(
                f"Redis at {self.url} is full (maxmemory). Give it more memory, or free some with "
                "'stream-nb prune', 'drop' or a smaller --remember."
            )
        if isinstance(error, exceptions.ReadOnlyError):
            return _NotThePrimary(
                f"Redis at {self.url} is a read-only replica. Wait for its failover to end, or give the "
                "primary's address in --store."
            )
        if isinstance(error, _TEMPORARY) or text.startswith(_TEMPORARY_REPLIES):
            return StoreUnavailable(
                f"Cannot reach Redis at {self.url} ({text}). Check that it is running, and --store."
            )
        return StreamNBError(f"Redis at {self.url} refused a request ({text}). Redis 7.0 or later is needed.")

    def _wrong_scheme(self, error: Exception, text: str) -> str | None:
        """Advice, if the error shows that the URL names another kind of deployment than the server is in."""
        if self._topology == "cluster":
            is_alone = "Cluster mode is not enabled" in text
            return "is not a Cluster. Leave +cluster out of --store." if is_alone else None
        # ASK, MOVED, or SELECT refused.
        if isinstance(error, exceptions.AskError) or "in cluster mode" in text:
            return "is a node of a Cluster. Write redis+cluster://HOST:PORT in --store."
        return None


def is_denial(error: Exception) -> bool:
    """Whether an ACL or a provider has taken the command away."""
    return isinstance(error, exceptions.NoPermissionError) or "unknown command" in str(error)


def _info(client: Any, section: str) -> dict[str, Any]:
    """Nothing for a user who may not ask."""
    try:
        return dict(client.info(section))
    except exceptions.ResponseError as error:
        if not is_denial(error):
            raise
        return {}
