"""Redis as child processes: alone, behind one address, under Sentinel and as a Cluster."""

import shutil
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Self
from urllib.parse import quote, urlencode

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.services.certificates import Certificates
from tests.services.process import Process, free_port, wait_until
from tests.services.programs import program
from tests.services.relay import Relay


def _login(password: str | None) -> str:
    return f":{quote(password, safe='')}@" if password else ""


class RedisServer:
    """One server, started on entering. Keywords are redis.conf directives, with _ for -.

    With `tls`, `url` leads to a second port that speaks TLS. `client` always uses the plain one.
    """

    def __init__(
        self,
        *,
        password: str | None = None,
        tls: Certificates | None = None,
        sentinel: Sequence[str] = (),
        **config: object,
    ) -> None:
        self._command = [program("redis-server"), "redis.conf", *(["--sentinel"] if sentinel else [])]
        self.port = free_port()
        self.directory = Path(tempfile.mkdtemp(prefix="redis-"))
        self.socket = self.directory / "redis.sock"
        self.url = f"redis://{_login(password)}127.0.0.1:{self.port}"
        self.client = redis.Redis(
            "127.0.0.1", self.port, password=password, decode_responses=True, retry=Retry(NoBackoff(), 1)
        )
        config = {"bind": "127.0.0.1", "port": self.port, "unixsocket": self.socket, **config}
        if not sentinel:
            config = {"save": '""', "repl_diskless_sync_delay": 0, **config}
        if password:
            config |= {"requirepass": f'"{password}"', "masterauth": f'"{password}"'}
        if tls:
            self.tls_port = free_port()
            files = {"tls_cert_file": tls.cert, "tls_key_file": tls.key, "tls_ca_cert_file": tls.ca}
            config = {"tls_port": self.tls_port, "tls_auth_clients": "no", **files, **config}
            query = urlencode({"ssl_ca_certs": tls.ca})
            self.url = f"rediss://{_login(password)}127.0.0.1:{self.tls_port}?{query}"
        lines = [f"{name.replace('_', '-')} {value}" for name, value in config.items()]
        lines += [f"sentinel {line}" for line in sentinel]
        self.configure(*lines)

    def configure(self, *lines: str) -> None:
        """Add to redis.conf, for the next start."""
        with (self.directory / "redis.conf").open("a") as file:
            file.writelines(f"{line}\n" for line in lines)

    def start(self) -> None:
        """Start, or start again on the same port with what it had on disk."""
        self.process = Process(self._command, cwd=self.directory)
        self.process.wait_for(self.client.ping, "Redis to answer", ignoring=redis.RedisError)

    def kill(self) -> None:
        self.process.kill()

    def restart(self) -> None:
        self.kill()
        self.start()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.client.close()
        self.kill()
        shutil.rmtree(self.directory, ignore_errors=True)


class RedisPair:
    """A primary and a replica behind one address, as a managed Redis has them. `link` carries the copying."""

    def __init__(self, **config: object) -> None:
        self.primary, self.replica = (RedisServer(**config) for _ in range(2))
        self.address, self.link = Relay(self.primary.port), Relay(self.primary.port)
        self.url = f"redis://127.0.0.1:{self.address.port}"

    def promote_the_replica(self) -> None:
        """The address still leads to the old primary, until `move_the_address`."""
        self.primary, self.replica = self.replica, self.primary
        self.primary.client.replicaof("NO", "ONE")
        self.link.target = self.primary.port

    def move_the_address(self) -> None:
        """Connections that are open stay where they are."""
        self.address.target = self.primary.port

    def link_up(self) -> None:
        self.replica.client.replicaof("127.0.0.1", self.link.port)
        # Until the replica has acknowledged once, the primary may not have begun to stream to it.
        self.primary.client.set("linked", 1)
        wait_until(lambda: self.primary.client.wait(1, 100), "a replica")
        wait_until(lambda: self.replica.client.get("linked"), "the replica's data")
        self.primary.client.delete("linked")

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            for part in (self.primary, self.replica, self.address, self.link):
                stack.enter_context(part)
            self.link_up()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()


class RedisSentinel:
    """A primary, a replica and one sentinel. Keywords go to the two data servers.

    Each data server is known to the sentinel, and so to clients, by the port of its entry in `relays`.
    """

    service = "main"

    def __init__(self, *, password: str | None = None, **config: object) -> None:
        self.servers = [RedisServer(password=password, **config) for _ in range(2)]
        self.relays = {server: Relay(server.port) for server in self.servers}
        for server, relay in self.relays.items():
            server.configure(f"replica-announce-port {relay.port}")
        first = self.relays[self.servers[0]].port
        self.servers[1].configure(f"replicaof 127.0.0.1 {first}")
        watch = [
            f"monitor {self.service} 127.0.0.1 {first} 1",
            f"down-after-milliseconds {self.service} 2000",
            f"failover-timeout {self.service} 3000",
            *([f'auth-pass {self.service} "{password}"'] if password else []),
        ]
        self.sentinel = RedisServer(sentinel=watch)
        self.url = f"redis+sentinel://{_login(password)}127.0.0.1:{self.sentinel.port}/{self.service}"

    @property
    def primary(self) -> RedisServer:
        port = int(self.sentinel.client.sentinel_master(self.service)["port"])
        return next(server for server, relay in self.relays.items() if relay.port == port)

    @property
    def replica(self) -> RedisServer:
        primary = self.primary
        return next(server for server in self.servers if server is not primary)

    def fail_over(self) -> None:
        """Kill the primary, wait for the sentinel to promote the replica, and bring the old one back."""
        old, new = self.primary, self.replica
        old.kill()
        wait_until(lambda: self.primary is new, "the replica's promotion")
        old.configure(f"replicaof 127.0.0.1 {self.relays[new].port}")
        old.start()
        self.settle()

    def demote(self) -> None:
        """Have the replica promoted, and make the primary its replica while it goes on running."""
        old, new = self.primary, self.replica
        fail_over = partial(self.sentinel.client.execute_command, "SENTINEL", "FAILOVER", self.service)
        wait_until(lambda: fail_over() or True, "the sentinel to begin", ignoring=redis.ResponseError)
        wait_until(lambda: self.primary is new, "the replica's promotion")
        old.client.replicaof("127.0.0.1", self.relays[new].port)
        old.client.config_rewrite()  # so that it is the same after a restart
        self.settle()

    def settle(self) -> None:
        """Wait until there is a replica in step, which the sentinel could promote."""

        def in_step() -> bool:
            seen = self.sentinel.client.sentinel_slaves(self.service)
            linked = self.replica.client.info("replication").get("master_link_status") == "up"
            return linked and [replica["flags"] for replica in seen] == ["slave"]

        wait_until(in_step, "a replica", ignoring=redis.ConnectionError)

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            for part in (*self.relays.values(), *self.servers):
                stack.enter_context(part)
            wait_until(lambda: self.servers[0].client.info("replication")["connected_slaves"], "a replica")
            stack.enter_context(self.sentinel)
            self.settle()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()


class RedisCluster:
    """Three primaries that share the slots evenly."""

    def __init__(self, *, password: str | None = None, **config: object) -> None:
        self._bus_ports = [free_port() for _ in range(3)]
        self.servers = [
            RedisServer(password=password, cluster_enabled="yes", cluster_port=port, **config)
            for port in self._bus_ports
        ]
        self.url = f"redis+cluster://{_login(password)}127.0.0.1:{self.servers[0].port}"

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            for index, server in enumerate(self.servers):
                run = stack.enter_context(server).client.execute_command
                run("CLUSTER", "ADDSLOTSRANGE", 16384 * index // 3, 16384 * (index + 1) // 3 - 1)
                run("CLUSTER", "MEET", "127.0.0.1", self.servers[0].port, self._bus_ports[0])
            wait_until(
                lambda: all(
                    server.client.cluster("INFO")["cluster_state"] == "ok" for server in self.servers
                ),
                "the cluster to form",
            )
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()
