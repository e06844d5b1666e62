"""Fixtures that the whole suite shares. Servers start on first use and last for the session."""

import uuid
import warnings
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.services import Certificates, Cli, kafka_service, redis_service

with warnings.catch_warnings():
    # kafka-python draws two of these on Python 3.11 and 3.12 for each protocol file that it loads.
    warnings.filterwarnings("ignore", "(read|open)_text is deprecated", DeprecationWarning)
    import kafka  # noqa: F401


@pytest.fixture(scope="session")
def redis_url() -> Iterator[str]:
    """A Redis that tests share. One that kills or reconfigures its server starts a RedisServer of its own."""
    with redis_service() as url:
        yield url


@pytest.fixture(scope="session")
def brokers() -> Iterator[str]:
    with kafka_service() as address:
        yield address


@pytest.fixture(scope="session")
def certificates(tmp_path_factory: pytest.TempPathFactory) -> Certificates:
    return Certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(params=["sqlite", "redis"])
def store_url(request: pytest.FixtureRequest, tmp_path: Path) -> str:
    """Each backend in turn."""
    return (
        request.getfixturevalue("redis_url") if request.param == "redis" else f"sqlite:///{tmp_path}/store.db"
    )


@pytest.fixture
def model_name() -> str:
    return f"m{uuid.uuid4().hex[:12]}"


@pytest.fixture
def cli(tmp_path: Path) -> Iterator[Cli]:
    """`stream-nb` as a process, in the test's own directory."""
    with Cli(tmp_path) as runner:
        yield runner
