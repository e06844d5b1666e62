"""A routed learner's steps one at a time, on a Redis whose keys come back older at the worst moments."""

from functools import partial
from types import SimpleNamespace

import pytest

from stream_nb.core.errors import PositionMoved, flag
from stream_nb.core.services import Routing
from stream_nb.core.settings import ModelOptions
from stream_nb.engine.lots import Lot
from stream_nb.engine.route import Route
from stream_nb.engine.router import Router
from stream_nb.kafka import marks
from stream_nb.kafka.client.messages import Topic
from stream_nb.kafka.learn import ModelReader
from stream_nb.store import open_store
from stream_nb.store.protocol import REGISTER
from tests.kafka.rig import batch_fit, records, stored_counts
from tests.services import RedisServer

pytestmark = pytest.mark.slow

TENANTS = "aabbabab"  # of the topic's records, which are all in one partition
TOPIC = [one | {"workspace": tenant} for one, tenant in zip(records(len(TENANTS)), TENANTS, strict=True)]


class Learner:
    def __init__(self, store):
        self._router = Router.of(store, Route("ws-{workspace}", Routing()), ModelOptions(), flag)
        self._router.tenants.create()
        cluster = SimpleNamespace(first_offsets=lambda *_: {0: 0})
        self._reader = ModelReader(cluster, SimpleNamespace(topic="feedback"), store, "route/key")
        self._reader.topic = Topic("feedback", "id", range(1))
        self.marks = marks.Marks(self._router.tenants, self._reader, "key")
        self.resume()

    def resume(self):
        self._reader.done = self._reader.stored([0])
        self.marks.check_all(lambda _: {0: 0}, lambda *_: None)

    def learn_up_to(self, end, moves_the_mark=True):
        messages = [SimpleNamespace(partition=0, offset=at) for at in range(self._reader.done[0], end)]
        journal = marks.TopicJournal(self.marks, messages, pytest.fail, lambda: None)
        self._router.learn(Lot.of([TOPIC[one.offset] for one in messages], self._router.feedback), journal)
        if moves_the_mark:
            self.marks.move({0: end}, journal.notes)


@pytest.fixture
def server():
    with RedisServer() as server:
        yield server


@pytest.fixture
def start(server):
    with open_store(server.url, REGISTER) as store:
        yield partial(Learner, store)


def saved(server, models):
    """Returns what brings the keys of the models that match back to how they are now."""
    pattern = f"stream_nb:{{{models}}}:*"
    for key in (keys := server.client.keys(pattern)):
        server.client.copy(key, f"saved:{key}")

    def bring_back():
        server.client.delete(*server.client.keys(pattern))
        for key in keys:
            server.client.rename(f"saved:{key}", key)

    return bring_back


def assert_it_ends_exact(server, learner):
    learner.resume()
    learner.learn_up_to(len(TOPIC))
    for tenant in "ab":
        own = [one for one in TOPIC if one["workspace"] == tenant]
        assert stored_counts(server.url, f"ws-{tenant}") == batch_fit(own)


def test_no_record_is_skipped_when_a_model_and_the_register_come_back_older_together(server, start):
    (learner := start()).learn_up_to(1)
    bring_back = saved(server, "*")
    learner.learn_up_to(4)
    bring_back()
    with pytest.raises(PositionMoved):
        learner.learn_up_to(5)
    assert_it_ends_exact(server, learner)


def test_a_learner_that_wakes_after_another_took_the_mark_back_skips_no_record(server, start):
    (frozen := start()).learn_up_to(1)
    bring_back = saved(server, "ws-*")
    frozen.learn_up_to(4)
    bring_back()
    other = start()
    with pytest.raises(PositionMoved):
        frozen.learn_up_to(5)
    assert_it_ends_exact(server, other)


def test_passing_over_an_old_commit_does_not_hide_the_loss_of_a_new_one(server, start):
    start().learn_up_to(2, moves_the_mark=False)
    bring_back = saved(server, "ws-*")
    (learner := start()).learn_up_to(3)  # it commits to b, and then finds that a has its records
    bring_back()
    with pytest.raises(marks.ModelBehind):
        learner.marks.check_some()
    assert_it_ends_exact(server, learner)


@pytest.mark.parametrize("tenant", "ab")
def test_an_idle_learner_finds_the_loss_of_an_earlier_learners_commit(server, start, monkeypatch, tenant):
    monkeypatch.setattr(marks, "_PER_ROUND", 1)
    (first := start()).learn_up_to(4)
    bring_back = saved(server, f"ws-{tenant}")
    first.learn_up_to(6)
    learner = start()
    for _ in range(3):
        learner.marks.check_some()
    bring_back()
    with pytest.raises(marks.ModelBehind):
        for _ in range(2):
            learner.marks.check_some()
    assert_it_ends_exact(server, learner)
