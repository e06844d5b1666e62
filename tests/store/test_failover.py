"""A Redis that fails over behind one address, with a replica that lags."""

import threading

import pytest

from stream_nb import Classifier, StoreUnavailable
from stream_nb.store import open_store
from stream_nb.store.redis import server as redis_server
from tests.kafka.rig import batch_fit, records, stored_counts
from tests.services import free_port, wait_until
from tests.services.jobs import Job
from tests.services.redis_servers import RedisPair
from tests.services.topics import Topics
from tests.store.acl import LOGIN, REPLICA_RULES, RULES, add_user

pytestmark = pytest.mark.slow


@pytest.fixture
def redis():
    with RedisPair() as pair:
        yield pair


@pytest.fixture
def patient(monkeypatch):
    """So that a busy machine cannot outlast the wait."""
    monkeypatch.setattr(redis_server, "_REPLICA_SECONDS", 60)
    monkeypatch.setattr(redis_server, "_LOOK_SECONDS", 0)


def waits(server):
    return server.client.info("commandstats").get("cmdstat_wait", {}).get("calls", 0)


def fail_over(redis):
    """The old primary turns read-only, and never hears of the new one's writes."""
    redis.promote_the_replica()
    redis.replica.client.replicaof("127.0.0.1", free_port())


@pytest.mark.parametrize("size", [1, 3000], ids=["incrementing", "merged"])
def test_a_label_that_was_answered_is_on_the_replica(redis, patient, size):
    add_user(redis.primary, *RULES, *REPLICA_RULES)
    with Classifier(redis.url.replace("//", f"//{LOGIN}@") + "?socket_timeout=120") as nb:
        nb.learn_many(records(2))
        redis.link.delay = 0.2
        nb.learn_many(records(size, start=2))
        redis.promote_the_replica()
    assert stored_counts(redis.primary.url, "default") == batch_fit(records(2 + size))


def test_a_commit_that_a_failover_takes_back_during_the_wait_is_made_again(redis, patient):
    def strike():
        wait_until(lambda: redis.primary.client.info("clients")["blocked_clients"], "the wait")
        redis.promote_the_replica()
        redis.move_the_address()
        redis.replica.kill()

    with Classifier(redis.url + "?socket_timeout=120") as nb:
        nb.learn_many(records(2))
        redis.link.delay = 600
        (striker := threading.Thread(target=strike)).start()
        nb.learn_many(records(1, start=2))
        striker.join()
    assert stored_counts(redis.primary.url, "default") == batch_fit(records(3))


def test_a_replica_that_hangs_only_delays_the_answer_and_none_is_not_waited_for(redis):
    with Classifier(redis.url + "?socket_timeout=1") as nb:
        nb.learn_many(records(2))
        redis.link.delay = 600
        nb.learn_many(records(2, start=2))
    redis.replica.kill()
    wait_until(lambda: not redis.primary.client.info("replication")["connected_slaves"], "no replica")
    before = waits(redis.primary)
    with Classifier(redis.url) as nb:
        nb.learn_many(records(2, start=4))
    assert waits(redis.primary) == before
    assert stored_counts(redis.url, "default") == batch_fit(records(6))


def test_a_user_who_may_not_wait_learns_and_is_told_once(redis, caplog):
    add_user(redis.primary, *RULES)
    with Classifier(redis.url.replace("//", f"//{LOGIN}@")) as nb:
        for record in records(3):
            nb.learn_many([record])
    assert caplog.text.count("denies WAIT") == 1
    assert stored_counts(redis.url, "default") == batch_fit(records(3))


def test_python_reconnects_whether_it_learns_keeps_messages_or_only_reads(redis):
    with (
        Classifier(redis.url, await_labels="1h") as learner,
        Classifier(redis.url) as keeper,
        Classifier(redis.url, max_staleness=0) as reader,
    ):
        learner.learn_many(records(10))
        assert keeper.tag("word3", id="early").label == reader.tag("word3").label == "b"
        fail_over(redis)
        with pytest.raises(StoreUnavailable, match="read-only replica"):
            keeper.tag("a novel word", id="late")
        assert reader.tag("word3").label == "b"

        redis.move_the_address()
        keeper.tag("a novel word", id="late")
        learner.learn_many(records(1, start=10))
        assert learner.learn(id="late", label="c")["learned"] == 1
        wait_until(lambda: "c" in reader.tag("novel").probabilities, "the reader to follow")


def test_serve_and_the_workers_reconnect_and_are_not_ready_meanwhile(redis, cli, brokers):
    def until_all_answer(status):
        wait_until(lambda: all(job.request("/readyz").status_code == status for job in jobs), f"{status}s")

    with Classifier(redis.url, await_labels="1h") as nb:
        nb.learn_many(records(10))
    with Topics(brokers) as topics, open_store(redis.url) as store:
        feedback, messages, tagged = (topics.create() for _ in range(3))
        where = "--store", redis.url, "--brokers", brokers, "--topic"
        jobs = server, *_ = (
            Job(cli, "serve", "--store", redis.url),
            Job(cli, "worker learn", *where, feedback, "--group", feedback),
            Job(cli, "worker tag", *where, messages, "--group", messages, "--output-topic", tagged),
        )
        until_all_answer(200)
        fail_over(redis)
        until_all_answer(503)
        with pytest.raises(StoreUnavailable, match="read-only replica"):
            store.ping()

        redis.move_the_address()
        until_all_answer(200)
        server.request("/v1/models/default/learn", records(2, start=10)).raise_for_status()
        topics.send(messages, [{"id": "late", "text": "word3"}])
        wait_until(lambda: topics.values(tagged), "the answer")
        topics.send(feedback, [{"id": "late", "label": "c"}])
        expected = batch_fit([*records(12), {"text": "word3", "label": "c"}])
        wait_until(lambda: stored_counts(redis.primary.url, "default") == expected, "the label")
