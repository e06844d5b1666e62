import pytest

from tests.services import RedisServer
from tests.services.topics import Topics
from tests.workers.rig import Rig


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
