import pytest

from tests.kafka.rig import Rig
from tests.services import RedisServer
from tests.services.topics import Topics


@pytest.fixture(scope="session")
def topics(brokers):
    with Topics(brokers) as made:
        yield made


@pytest.fixture
def rig(cli, topics, redis_url, model_name):
    return Rig(cli, topics, redis_url, model_name)


@pytest.fixture
def old_rig(released, topics, redis_url, model_name):
    """Like `rig`, and on the same model, but it runs the first release."""
    return Rig(released, topics, redis_url, model_name)


@pytest.fixture
def own_redis(rig):
    """A Redis that the test may kill or fill, as the rig's store."""
    with RedisServer() as server:
        rig.store = server.url
        yield server
