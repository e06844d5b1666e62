"""Kafka deletes the offsets of a group that stays empty. Deleting the group does the same, at once."""

import pytest
from kafka import OffsetAndMetadata, TopicPartition

from tests.kafka.rig import TRAINING, jsonl
from tests.kafka.test_tag import MODES, messages

ONCE = "--exactly-once"


@pytest.fixture
def topic(rig):
    rig.train()
    return rig.topics.create(2)


@pytest.fixture
def old_topic(old_rig):
    """For a model that the first release has made, whose taggers kept no copy of their offsets."""
    old_rig.cli.run("learn", "-", "--store", old_rig.store, "--model", old_rig.model, input=jsonl(TRAINING))
    return old_rig.topics.create(2)


def tag(rig, topic, *options, **how):
    return rig.drain("tag", topic, "--group", topic, *options, **how)


def tagged(rig, topic):
    return sorted(prediction["id"] for prediction in rig.topics.values(f"{topic}.out"))


@MODES
def test_a_tagger_goes_on_where_it_stopped_and_a_reset_still_beats_the_copy(rig, topic, mode):
    rig.topics.send(topic, messages(5), partition=0)
    tag(rig, topic, *mode)
    rig.lose_offsets(topic)
    rig.topics.send(topic, messages(5, start=5))
    assert "Going on from the store's copy" in tag(rig, topic, *mode)
    assert tagged(rig, topic) == list(range(10))

    ends = rig.topics.ends(topic)
    rig.topics.admin.alter_group_offsets(topic, {TopicPartition(topic, 0): OffsetAndMetadata(0)})
    assert "copy" not in tag(rig, topic, *mode)
    assert len(tagged(rig, topic)) == 10 + ends[TopicPartition(topic, 0)]


def test_a_tagger_that_was_killed_while_idle_repeats_nothing(rig, topic):
    rig.topics.send(topic, messages(5))
    worker = rig.start("tag", topic, "--group", topic, ONCE)
    rig.until_output(topic, 5, worker)
    worker.process.wait_for(lambda: rig.exactly_copied(topic, topic) == 5, "an exact copy")
    worker.process.kill()
    rig.lose_offsets(topic)
    rig.topics.send(topic, messages(5, start=5))
    tag(rig, topic, ONCE)
    assert tagged(rig, topic) == list(range(10))


def test_after_a_kill_in_mid_stream_only_at_least_once_goes_on(rig, topic):
    rig.topics.send(topic, messages(600))
    worker = rig.start("tag", topic, "--group", topic, "--batch-size", 1)
    worker.process.wait_for(lambda: worker.metric("records_total", outcome="tagged"), "some output")
    worker.process.kill()
    rig.lose_offsets(topic)
    before = tagged(rig, topic)

    refusal = tag(rig, topic, ONCE, code=1).splitlines()[-1]
    assert f"expired or deleted the offsets of group {topic}" in refusal
    assert "--on-lost-offsets continue" in refusal
    assert tagged(rig, topic) == before
    assert "may come out twice" in tag(rig, topic)
    assert set(tagged(rig, topic)) == set(range(600))


def test_a_copy_that_came_back_with_a_snapshot_is_not_trusted(rig, topic):
    where = ("--store", rig.store, "--model", rig.model)
    rig.topics.send(topic, messages(3))
    tag(rig, topic, ONCE)
    rig.cli.run("export", "backup", *where)
    rig.topics.send(topic, messages(3, start=3))
    tag(rig, topic, ONCE)
    rig.cli.run("import", "backup", "--replace", *where)
    rig.lose_offsets(topic)
    assert "may be behind" in tag(rig, topic, ONCE, code=1)

    tag(rig, topic, ONCE, "--on-lost-offsets", "continue")
    assert tagged(rig, topic) == [0, 1, 2, 3, 3, 4, 4, 5, 5]


def test_a_full_redis_stops_no_tagging_and_leaves_no_false_copy(rig, own_redis):
    rig.train()
    topic = rig.topics.create()
    tag(rig, topic, ONCE)
    own_redis.client.config_set("maxmemory", 1)
    rig.topics.send(topic, messages(3))
    tag(rig, topic, ONCE)
    rig.lose_offsets(topic)
    tag(rig, topic, ONCE)
    assert tagged(rig, topic) == [0, 1, 2]


@MODES
def test_a_group_that_the_release_left_without_a_copy_stops_until_it_is_reset(rig, old_rig, old_topic, mode):
    rig.topics.send(topic := old_topic, messages(5))
    tag(old_rig, topic, *mode)
    offsets = rig.topics.ends(topic)
    rig.lose_offsets(topic)
    rig.topics.send(topic, messages(5, start=5))
    assert "kept no copy" in tag(rig, topic, *mode, code=1)

    rig.topics.admin.alter_group_offsets(topic, {p: OffsetAndMetadata(at) for p, at in offsets.items()})
    tag(rig, topic, *mode)
    rig.lose_offsets(topic)
    tag(rig, topic, *mode)
    assert tagged(rig, topic) == list(range(10))


def test_a_group_in_which_the_release_tagged_nothing_has_lost_nothing(rig, old_rig, old_topic):
    tag(old_rig, topic := old_topic)
    rig.topics.send(topic, messages(5))
    tag(rig, topic)
    assert tagged(rig, topic) == list(range(5))
