"""Offsets that are gone are reported loudly by both workers, and passed over only on request."""

import pytest
from kafka import TopicPartition

from tests.kafka.rig import TRAINING, batch_fit, jsonl, records

pytestmark = pytest.mark.parametrize("role", ["learn", "tag"])


def assert_handled(rig, role, topic, expected):
    if role == "learn":
        assert rig.counts() == batch_fit([*TRAINING, *expected])
    else:
        tagged = rig.topics.values(f"{topic}.out")
        assert [prediction["input"] for prediction in tagged] == expected


def options(role):
    return ["--keep-input"] if role == "tag" else []


def test_messages_deleted_unread(rig, role):
    rig.train()
    topic = rig.topics.create()
    rig.topics.send(topic, records(10))
    rig.topics.admin.delete_records({TopicPartition(topic, 0): 3})
    assert "lost" not in rig.drain(role, topic, *options(role))

    rig.topics.send(topic, records(10, start=10))
    rig.topics.admin.delete_records({TopicPartition(topic, 0): 15})
    refusal = rig.drain(role, topic, code=1).splitlines()[-1]
    assert "10 to 14 of partition 0" in refusal
    assert "--on-lost-offsets continue" in refusal

    log = rig.drain(role, topic, "--on-lost-offsets", "continue", *options(role))
    assert any("ERROR" in line and "10 to 14 of partition 0" in line for line in log.splitlines())
    assert_handled(rig, role, topic, records(7, start=3) + records(5, start=15))


def test_a_topic_re_created_under_a_frozen_worker(rig, role):
    rig.train()
    topic = rig.topics.create()
    rig.topics.send(topic, records(5))
    worker = rig.start(role, topic, *options(role))
    worker.until_metric(5, "records_total", outcome={"learn": "learned", "tag": "tagged"}[role])

    # The new topic reaches past the old offset, so reading on would raise no error.
    worker.process.freeze()
    rig.topics.delete(topic)
    rig.topics.create(name=topic)
    rig.topics.send(topic, records(20, start=100))
    worker.process.resume()
    assert worker.process.wait() == 1
    assert "re-created" in worker.process.output.splitlines()[-1]

    assert "re-created" in rig.drain(role, topic, "--on-lost-offsets", "continue", *options(role))
    assert "re-created" not in rig.drain(role, topic, *options(role))
    assert_handled(rig, role, topic, records(5) + records(20, start=100))


NO_IDS = ("--kafka-option", "api_version=2.7")


@pytest.mark.parametrize("first", [NO_IDS, ()], ids=["without ids first", "with ids first"])
def test_a_topic_is_the_same_with_and_without_its_id_and_after_an_upgrade(rig, old_rig, role, first):
    old_rig.cli.run("learn", "-", "--store", rig.store, "--model", rig.model, input=jsonl(TRAINING))
    topic, other = rig.topics.create(), () if first else NO_IDS
    for number, (runner, version) in enumerate([(old_rig, first), (rig, other), (rig, first)]):
        rig.topics.send(topic, records(3, start=3 * number))
        runner.drain(role, topic, *version, *options(role))
    assert_handled(rig, role, topic, records(9))


def test_re_creation_is_noticed_once_the_id_has_been_seen(rig, role):
    rig.train()
    topic = rig.topics.create()
    rig.topics.send(topic, records(3))
    assert "could go unnoticed" in rig.drain(role, topic, *NO_IDS, *options(role))
    rig.drain(role, topic, *options(role))
    rig.topics.delete(topic)
    rig.topics.create(name=topic)
    rig.topics.send(topic, records(5, start=3))
    assert "re-created" in rig.drain(role, topic, code=1)

    rig.drain(role, topic, "--on-lost-offsets", "continue", *options(role))
    rig.drain(role, topic, *NO_IDS, *options(role))
    assert_handled(rig, role, topic, records(8))
