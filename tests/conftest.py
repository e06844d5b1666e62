"""Fixtures that the whole suite shares. Servers start on first use and last for the session."""

import uuid
import warnings
from collections.abc import Iterator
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
# These use none of them, but take several seconds each.
SLOW_TESTS = {
    "test_a_big_batch_equals_its_records_one_at_a_time",
    "test_a_model_always_equals_a_batch_fit_on_the_records_in_force",
    "test_awkward_data_is_tuned_to_sound_probabilities",
    "test_default_step_grows_with_the_model_and_loses_no_record",
    "test_leaving_a_record_out_equals_retracting_it",
    "test_memory_is_flat_on_a_file_ten_times_larger",
    "test_progressive_equals_refitting_before_each_record",
    "test_the_readme_learns_and_tags_a_users_file",
    "test_the_snownlp_likelihood_matches_snownlp",
}
# About half of the suite's time. `.ci/run` leaves them for last.
LONG_TESTS = (
    "tests/chaos/",
    "tests/cli/test_packaging.py",
    "tests/cli/test_process.py",
    "tests/cli/test_resume.py",
    "tests/config/test_minimums.py",
    "tests/curation/test_compare.py",
    "tests/kafka/test_acls.py",
    "tests/kafka/test_cluster.py",
    "tests/learning/test_batch_sizes.py",
    "tests/model/test_tuning.py::test_learn_then_evaluate_with_no_options_is_accurate_and_calibrated",
    "tests/release/test_learners.py",
    "tests/store/test_wide_models.py",
    "tests/test_manual.py",
    "tests/web/test_limits.py::test_a_record_at_the_size_limit_is_learned_tagged_or_rejected",
    "tests/web/test_page_monitoring.py",
    "tests/web/test_wide_models.py",
    "tests/workers/test_lost_group_offsets.py",
    "tests/workers/test_offsets.py",
    "tests/workers/test_replay.py",
    "tests/workers/test_stores.py",
    "tests/workers/test_wide_models.py",
)


@pytest.hookimpl(tryfirst=True)  # before `-m` selects by the marks
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        on_redis = "redis" in str(parameters.get("store_url")).lower()
        is_property_test = is_hypothesis_test(getattr(item, "obj", None))
        is_named = item.name.partition("[")[0] in SLOW_TESTS
        if on_redis or is_property_test or is_named or SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)
        if item.nodeid.startswith(LONG_TESTS):
            item.add_marker(pytest.mark.long)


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
