"""Fixtures that the whole suite shares. Servers start on first use and last for the session."""

import os
import uuid
import warnings
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import pytest
from hypothesis import is_hypothesis_test

from tests.services import Certificates, Cli, kafka_service, redis_service, released_python

with warnings.catch_warnings():
    # kafka-python draws two of these on Python 3.11 and 3.12 for each protocol file that it loads.
    warnings.filterwarnings("ignore", "(read|open)_text is deprecated", DeprecationWarning)
    import kafka  # noqa: F401

# A test that uses one of these, directly or through another fixture, starts a server, a browser or a process.
SLOW_FIXTURES = {"brokers", "browser", "certificates", "cli", "redis_url", "released"}


@pytest.hookimpl(tryfirst=True)  # before `-m` selects by the marks
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        on_redis = "redis" in str(parameters.get("store_url")).lower()
        is_property_test = is_hypothesis_test(getattr(item, "obj", None))
        if on_redis or is_property_test or SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def redis_url() -> Iterator[str]:
    """A Redis that tests share. One that kills or reconfigures its server starts a RedisServer of its own."""
    with nullcontext(given) if (given := os.environ.get("TEST_REDIS")) else redis_service() as url:
        yield url


@pytest.fixture(scope="session")
def brokers() -> Iterator[str]:
    with nullcontext(given) if (given := os.environ.get("TEST_KAFKA")) else kafka_service() as address:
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


@pytest.fixture
def released(tmp_path: Path) -> Iterator[Cli]:
    """Like `cli`, and in the same directory, but the released version."""
    with Cli(tmp_path, released_python()) as runner:
        yield runner


@pytest.fixture(scope="module")  # Playwright runs an event loop in this thread for as long as it lasts
def browser() -> Iterator[Any]:
    from tests.browser import chromium

    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser: Any) -> Iterator[Any]:
    from tests.browser import watched_page

    with watched_page(browser) as opened:
        yield opened
