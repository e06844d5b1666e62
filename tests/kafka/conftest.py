import shutil
import subprocess
from pathlib import Path

import pytest

from tests.kafka.rig import Rig
from tests.services import RedisServer
from tests.services.topics import Topics

RELEASE = "017f94e"


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """An environment in which `stream-nb` is the released version."""
    folder = tmp_path_factory.mktemp("release")
    command = ["git", "archive", "--output", folder / "release.tar", RELEASE, "stream_nb"]
    if not shutil.which("git") or subprocess.run(command, cwd=Path(__file__).parents[2]).returncode:
        pytest.skip("This copy has no git history to take the release from.")
    subprocess.run(["tar", "-xf", "release.tar"], cwd=folder, check=True)
    return {"PYTHONPATH": str(folder)}


@pytest.fixture(scope="session")
def topics(brokers):
    with Topics(brokers) as made:
        yield made


@pytest.fixture
def rig(cli, topics, redis_url, model_name):
    return Rig(cli, topics, redis_url, model_name)


@pytest.fixture
def own_redis(rig):
    """A Redis that the test may kill or fill, as the rig's store."""
    with RedisServer() as server:
        rig.store = server.url
        yield server
