"""What frees room works on a Redis that has none."""

import pytest

from stream_nb import Classifier, StoreUnavailable
from tests.models import in_word_order, made_up
from tests.services import RedisServer, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def server():
    with RedisServer() as running:
        yield running


def leave_room(server, room):
    server.client.config_set("maxmemory", server.client.info("memory")["used_memory"] + room)


def test_a_rebuild_that_fills_the_store_cleans_up_so_that_learning_goes_on(server):
    with Classifier(server.url, likelihood="multinomial") as nb:
        nb.learn_many(made_up(6000, words=3000, length=30))
        leave_room(server, 1_000_000)
        with pytest.raises(StoreUnavailable, match="maxmemory"):
            nb.rebuild(ngrams=3)
        assert nb.info()["unfinished"] is None
        wait_until(lambda: nb.learn("hello", "a", id="new"), "room", ignoring=StoreUnavailable)
        assert nb.verify()["ok"]


def test_erase_revert_and_retractions_work_on_a_full_store(server):
    with Classifier(server.url, await_labels="1h") as nb:
        nb.learn_many(in_word_order(300))
        nb.tag_many({"id": f"m{n}", "text": "w1 m0"} for n in range(5))
        nb.suggest(reviewer="ann", random_share=1)
        assert nb.info()["tuning"]["layer"]["in_use"]
        server.client.config_set("maxmemory", 1)
        with pytest.raises(StoreUnavailable):
            nb.learn("no room", "a")
        assert nb.revert(id=[f"0-{n}" for n in range(10)])["retracted"] == 10
        assert nb.erase(id=["0-20", "m1"])["erased"] == 2
        assert nb.retract("0-21")["retracted"] == 1
        assert (nb.info()["records"], nb.verify()["problems"]) == (288, [])
        assert not nb.info()["tuning"]["layer"]["in_use"]  # it could not be fitted without the erased words
