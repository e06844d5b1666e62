"""The shared Redis and Kafka: Compose's images where a Docker engine answers, else child processes."""

import functools
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from tests.services import compose
from tests.services.kafka_broker import READY, KafkaBroker
from tests.services.process import free_port
from tests.services.redis_servers import RedisServer


def engine_socket() -> Path | None:
    """The socket that DOCKER_HOST or the current Docker context names.

    None if the engine's loopback ports are not ours: it is remote, or the tests run in a container.
    """
    from testcontainers.core import docker_client, utils

    host = docker_client.get_docker_host() or "unix:///var/run/docker.sock"
    if not host.startswith("unix://") or utils.inside_container():
        return None
    return Path(host.removeprefix("unix://"))


@functools.cache
def docker_answers() -> bool:
    """A `docker` program proves nothing: it may be a client without an engine."""
    socket = None if os.environ.get("TEST_SERVICES") == "native" else engine_socket()
    if not socket or not socket.exists():
        return False
    import docker

    try:
        with closing(docker.DockerClient(f"unix://{socket}", timeout=5)) as client:
            return bool(client.ping())
    except (docker.errors.DockerException, OSError):
        return False


@contextmanager
def redis_service() -> Iterator[str]:
    """The URL of a running Redis."""
    if not docker_answers():
        with RedisServer() as server:
            yield server.url
        return
    port = free_port()
    with _container("redis", 6379, port, "Ready to accept connections"):
        yield f"redis://127.0.0.1:{port}"


@contextmanager
def kafka_service() -> Iterator[str]:
    """The address of a running broker."""
    if not docker_answers():
        with KafkaBroker() as broker:
            yield broker.address
        return
    port = free_port()
    # Outside Compose's network nothing is called `kafka`, and clients come in through `port`.
    advertised = {"KAFKA_ADVERTISED_LISTENERS": f"INTERNAL://localhost:19092,HOST://127.0.0.1:{port}"}
    with _container("kafka", 9092, port, READY, compose.kafka_environment() | advertised):
        yield f"127.0.0.1:{port}"


def _container(name: str, inner_port: int, port: int, ready: str, env: dict[str, str] | None = None) -> Any:
    """A Compose service on a loopback `port`. Entering starts it, and waits until it logs `ready`."""
    from testcontainers.core.config import testcontainers_config
    from testcontainers.core.container import DockerContainer
    from testcontainers.core.wait_strategies import LogMessageWaitStrategy

    # This clean-up container listens on every interface, and mounts the engine's socket by its path on the
    # host, which an engine in a virtual machine (as on macOS) lacks. Leaving `with` removes our containers.
    testcontainers_config.ryuk_disabled = True
    service = compose.service(name)
    container = DockerContainer(service["image"], command=service.get("command"), env=env)
    # `with_bind_ports` takes no address, but `ports` goes to Docker as it is.
    container.ports[str(inner_port)] = ("127.0.0.1", port)
    return container.waiting_for(LogMessageWaitStrategy(ready).with_startup_timeout(180))
