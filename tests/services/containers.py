"""The shared Redis and Kafka: in containers where a Docker engine answers, else as child processes."""

import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.services.kafka_broker import KafkaBroker
from tests.services.process import free_port
from tests.services.redis_servers import RedisServer


@functools.cache
def docker_answers() -> bool:
    """A `docker` program proves nothing: it may be a client without an engine."""
    if os.environ.get("TEST_SERVICES") == "native":
        return False
    if not os.environ.get("DOCKER_HOST") and not Path("/var/run/docker.sock").exists():
        return False
    import docker

    try:
        return bool(docker.from_env(timeout=2).ping())
    except (docker.errors.DockerException, OSError):
        return False


@contextmanager
def redis_service() -> Iterator[str]:
    """The URL of a running Redis."""
    if not docker_answers():
        with RedisServer() as server:
            yield server.url
        return
    from testcontainers.community.redis import RedisContainer

    with _on_loopback(RedisContainer("redis:7.4")) as container:
        yield f"redis://{container.get_container_host_ip()}:{container.get_exposed_port(container.port)}"


@contextmanager
def kafka_service() -> Iterator[str]:
    """The address of a running broker."""
    if not docker_answers():
        with KafkaBroker() as broker:
            yield broker.address
        return
    from testcontainers.community.kafka import KafkaContainer

    container = KafkaContainer("confluentinc/cp-kafka:7.9.0").with_kraft()
    container.with_env("KAFKA_GROUP_MIN_SESSION_TIMEOUT_MS", "1000")
    container.with_env("KAFKA_LOG_CLEANER_BACKOFF_MS", "500")
    container.with_env("KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR", "1")
    container.with_env("KAFKA_TRANSACTION_STATE_LOG_MIN_ISR", "1")
    container.with_env("KAFKA_TRANSACTION_ABORT_TIMED_OUT_TRANSACTION_CLEANUP_INTERVAL_MS", "1000")
    with _on_loopback(container):
        yield container.get_bootstrap_server()


def _on_loopback(container):
    # `with_bind_ports` takes no address, but `ports` goes to Docker as it is.
    container.ports[str(container.port)] = ("127.0.0.1", free_port())
    return container
