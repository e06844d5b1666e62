"""What only the workers have under a route: headers, dead letters and their replay, and leaving."""

from types import SimpleNamespace

import pytest

from stream_nb import Classifier
from stream_nb.core.records import Record
from stream_nb.kafka.client.messages import Fetched
from stream_nb.kafka.routed import _gathered
from stream_nb.learning.learner import Learner
from stream_nb.model.state import read_model
from stream_nb.store import open_store
from tests.kafka.rig import documents, records


@pytest.fixture
def prefix(rig):
    name, rig.model = rig.model, rig.model + "-{workspace}"
    return name


def of(workspace, some):
    return [one | {"workspace": workspace} for one in some]


def test_a_header_names_the_tenant_of_a_record_that_does_not(rig, topics, prefix):
    topics.send(topic := topics.create(), [*records(3), *of("b", records(2))], headers=[("workspace", b"a")])
    rig.drain("learn", topic)
    assert [documents(rig.store, f"{prefix}-{name}") for name in "ab"] == [3, 2]


def test_a_replayed_dead_letter_reaches_only_the_target_that_refused_it(rig, topics, prefix):
    targets = "--target", "team", "--target", "queue"
    with Classifier(rig.store, f"{prefix}-a.team", allowed_labels=["billing"]) as team:
        feedback = [
            {"workspace": "a", "text": "hello", "team": one, "queue": "q"} for one in ("billing", "new")
        ]
        topics.send(topic := topics.create(), feedback)
        rig.drain("learn", topic, *targets)
        ((_, headers),) = rig.dead_letters(topic)
        assert headers["stream_nb.model"] == f"{prefix}-a.team".encode()
        team.configure(allowed_labels=["billing", "new"])
    rig.cli.run("dead-letters", "replay", "--brokers", rig.brokers, "--topic", topic, "--model", rig.model)
    rig.drain("learn", topic, *targets)
    assert [documents(rig.store, f"{prefix}-a.{name}") for name in ("team", "queue")] == [2, 2]


def test_a_tenant_leaves_under_its_running_learner(rig, topics, prefix):
    topics.send(topic := topics.create(), of("a", records(4)) + of("b", records(4)))
    learner, leaving = rig.start("learn", topic), f'model="{prefix}-a"'
    learner.process.wait_for(lambda: leaving in learner.get("/metrics")[1], "its series")
    rig.cli.run("drop", "--store", rig.store, "--model", f"{prefix}-a", "--forever", "--yes")
    learner.process.wait_for(lambda: leaving not in learner.get("/metrics")[1], "its series to go")
    topics.send(topic, of("a", records(2)) + of("b", records(2)))
    learner.until_metric(2, "fleet_records_total", outcome="skipped")
    learner.process.wait_for(lambda: documents(rig.store, f"{prefix}-b") == 6, "the other tenant")
    assert documents(rig.store, f"{prefix}-a") is None


def test_a_learner_takes_over_the_refits_that_the_last_one_owed(rig, topics, prefix):
    topics.send(topic := topics.create(), of("a", records(4)))
    rig.drain("learn", topic)
    with open_store(rig.store, f"{prefix}-a") as store:
        Learner(store).learn([Record(f"word{at % 2} more{at}", f"class{at % 2}") for at in range(20)])
        assert read_model(store).meta.tuning is None
        rig.drain("learn", topic)
        assert read_model(store).meta.tuning.documents == 24


class Backlog:
    """A reader whose fetches bring so many messages each."""

    positioned = True

    def __init__(self, total, *fetches):
        self._total, self._fetches, self._read = total, iter(fetches), 0

    def poll(self, with_gaps=False, most=None):
        count = min(next(self._fetches, 0), most or self._total)
        self._read += count
        return Fetched([SimpleNamespace(value=b"{}")] * count, {0: self._read} if count else {})

    def waiting_after(self, batch):
        return self._total - batch.ends[0]


@pytest.mark.parametrize(
    ("reader", "size"),
    [
        (Backlog(9000, 3000, 10, 0, 5990), 9000),  # a short or empty fetch does not end a backlog
        (Backlog(50_000, 6000, 6000), 10_000),
        (Backlog(600, 500, 100), 500),  # live traffic does not wait
        (Backlog(9000, 100), 100),  # nor does it wait for what never comes
    ],
)
def test_a_backlog_is_gathered_up_to_the_batch_size(reader, size):
    messages, ends = _gathered(reader, False, 10_000)
    assert (len(messages), ends) == (size, {0: size})
