"""Fixtures that the whole suite shares. Servers start on first use and last for the run."""

import os
import sys
import threading
import uuid
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest
from hypothesis import is_hypothesis_test

from stream_nb import Classifier
from stream_nb.maths.bayes.trust import Trust
from tests.services import Certificates, Cli, released_python
from tests.services.forked import ForkServer
from tests.services.shared import address_of, sharing

with warnings.catch_warnings():
    # kafka-python draws two of these on Python 3.11 and 3.12 for each protocol file that it loads.
    warnings.filterwarnings("ignore", "(read|open)_text is deprecated", DeprecationWarning)
    import kafka  # noqa: F401

# Compiling the tests and the package anew would be much of each process's time.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

# A test that uses one of these, directly or through another fixture, starts a server, a browser or a process.
SLOW_FIXTURES = {
    "brokers",
    "browser",
    "certificates",
    "fork_server",
    "redis_url",
    "registry_address",
    "released",
}
_SERVICES = pytest.StashKey[str]()


def pytest_configure(config: pytest.Config) -> None:
    if hasattr(config, "workerinput"):
        config.stash[_SERVICES] = config.workerinput["services"]
    else:
        stack = ExitStack()
        config.stash[_SERVICES] = stack.enter_context(sharing())
        config.add_cleanup(stack.close)


def pytest_configure_node(node: Any) -> None:
    node.workerinput["services"] = node.config.stash[_SERVICES]


def pytest_xdist_auto_num_workers() -> int:
    """Two for each core, since many tests wait more than they compute."""
    return 2 * (os.cpu_count() or 1)


@pytest.hookimpl(wrapper=True, tryfirst=True)  # marks before `-m` selects, and orders after all others
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> Iterator[None]:
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        on_redis = "redis" in str(parameters.get("store_url")).lower()
        is_property_test = is_hypothesis_test(getattr(item, "obj", None))
        is_long = item.get_closest_marker("long")
        if on_redis or is_property_test or is_long or SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)
    yield
    if hasattr(config, "workerinput"):
        # The longest files go first, so that no process is left with one when the others have finished.
        seconds = Counter()
        for item in items:
            seconds[item.path] += _rough_seconds(item)
        items.sort(key=lambda item: (-seconds[item.path], item.path))


def _rough_seconds(item: pytest.Item) -> float:
    if item.get_closest_marker("long"):
        return 120
    if {"brokers", "browser"}.intersection(item.fixturenames):
        return 3
    return 0.5 if item.get_closest_marker("slow") else 0.05


@pytest.fixture(scope="module", autouse=True)
def no_monitoring_is_left_running() -> Iterator[None]:
    """Its thread would go on reading the store beside every later test."""
    before = set(threading.enumerate())
    yield
    assert "monitoring" not in {thread.name for thread in set(threading.enumerate()) - before}


@pytest.fixture(scope="session", autouse=True)
def refits_wait_for_calls() -> Iterator[set[str]]:
    """A `Classifier` refits only within the calls that learn, so two answers in a row are of one version.

    A thread's refit could land between any two lines of a test. A test of that thread uses `refits_aside`.
    """
    exempt, start = set[str](), Classifier._start_engine

    def start_engine(self: Classifier, options: Any) -> None:
        start(self, options)
        engine = self._own_engine

        def keep_up(has_just_learned: bool = False) -> None:
            is_background = threading.current_thread().name == "upkeep"
            return engine._upkeep._expire() if is_background else engine.keep_up()

        if not exempt:
            engine.keep_up_aside = keep_up

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Classifier, "_start_engine", start_engine)
        yield exempt


@pytest.fixture
def refits_aside(refits_wait_for_calls: set[str], request: pytest.FixtureRequest) -> Iterator[None]:
    """A `Classifier` that the test opens refits in a thread, as it does for users."""
    refits_wait_for_calls.add(request.node.name)
    yield
    refits_wait_for_calls.clear()


@pytest.fixture(scope="session")
def redis_url(pytestconfig: pytest.Config) -> str:
    """A Redis that tests share. One that kills or reconfigures its server starts a RedisServer of its own."""
    return os.environ.get("TEST_REDIS") or address_of("redis", pytestconfig.stash[_SERVICES])


@pytest.fixture(scope="session")
def brokers(pytestconfig: pytest.Config) -> str:
    return os.environ.get("TEST_KAFKA") or address_of("kafka", pytestconfig.stash[_SERVICES])


@pytest.fixture(scope="session")
def registry_address(pytestconfig: pytest.Config) -> str:
    return os.environ.get("TEST_REGISTRY") or address_of("registry", pytestconfig.stash[_SERVICES])


@pytest.fixture(scope="session")
def fork_server() -> ForkServer:
    return ForkServer()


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
def full_trust(monkeypatch: pytest.MonkeyPatch) -> None:
    """Little evidence lowers a confidence. Without that, a stored model must answer just as it once did."""
    monkeypatch.setattr(Trust, "of", lambda self, known, unknown, tokens: known * 0 + 1)


@pytest.fixture
def model_name() -> str:
    return f"m{uuid.uuid4().hex[:12]}"


@pytest.fixture
def cli(tmp_path: Path, fork_server: ForkServer) -> Iterator[Cli]:
    """`stream-nb` as a forked process, in the test's own directory. `Cli(tmp_path)` starts Python anew."""
    with Cli(tmp_path, launch=fork_server.launch) as runner:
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
