"""`dead-letters list` and `dead-letters replay`."""

import base64
import json
import time

import pytest

from stream_nb import Classifier
from tests.kafka.rig import Rig, batch_fit

HAM, SPAM = {"text": "lunch today", "label": "ham"}, {"text": "win prize", "label": "spam"}


@pytest.fixture
def letters(rig, cli):
    def run(verb, topic, *more, code=0):
        arguments = "dead-letters", verb, "--brokers", rig.brokers, "--topic", topic, *more
        done = cli.run(*arguments, *["--json"] * (verb == "replay"), code=code)
        return done.stderr if code in (1, 2) else list(map(json.loads, done.stdout.splitlines()))

    return run


def allow_all(rig):
    rig.cli.run("configure", "--allowed-labels", "any", "--store", rig.store, "--model", rig.model)


def test_letters_are_listed_by_reason_and_sent_back_once_under_their_own_keys(rig, topics, letters):
    topic = topics.create(2)
    topics.send(topic, [HAM, SPAM], key=b"own key", headers=[("trace", b"t-1")], partition=1)
    topics.send(topic, [b"\xff\x1b[2J"], partition=1)
    rig.drain("learn", topic, "--allowed-labels", "ham")
    # As a worker leaves it that dies between its dead letters and its commit.
    first = topics.read(f"{topic}.dlq")[0]
    topics.send(f"{topic}.dlq", [first.value], key=first.key, headers=first.headers)

    spam, junk = letters("list", topic)
    assert json.loads(spam.pop("value")) == SPAM
    assert (
        spam.items() >= {"reason": "label_not_allowed", "key": "own key", "partition": 1, "offset": 1}.items()
    )
    assert (junk["key"], base64.b64decode(junk["value_base64"])) == (None, b"\xff\x1b[2J")

    allow_all(rig)
    chosen = "--reason", "label_not_allowed"
    assert [letters("replay", topic, *chosen)[0]["replayed"] for _ in range(2)] == [1, 0]
    (again,) = [one for one in topics.read(topic) if "stream_nb.replayed_for" in dict(one.headers)]
    assert (again.key, dict(again.headers)["trace"]) == (b"own key", b"t-1")
    rig.drain("learn", topic)
    assert rig.counts() == batch_fit([HAM, SPAM])
    assert letters("list", topic) == [junk]
    assert len(letters("list", topic, "--all")) == 2
    assert letters("replay", topic, "--again", *chosen)[0]["replayed"] == 1


def test_a_model_that_took_the_message_the_first_time_does_not_count_it_again(rig, topics, letters):
    other = Rig(rig.cli, topics, rig.store, f"{rig.model}b")
    topics.send(topic := topics.create(), [HAM, SPAM, b"junk"])
    rig.drain("learn", topic, "--allowed-labels", "ham")
    other.drain("learn", topic)
    allow_all(rig)
    assert letters("replay", topic, "--model", rig.model)[0]["replayed"] == 2
    rig.drain("learn", topic)
    other.drain("learn", topic)
    assert rig.counts() == other.counts() == batch_fit([HAM, SPAM])
    left = [(one["model"], one["value"], one["offset"]) for one in letters("list", topic)]
    assert left == [(other.model, "junk", 2), (rig.model, "junk", 4)]


def labels_by_id(rig):
    with Classifier(rig.store, rig.model) as nb:
        return {one["id"]: one["label"] for one in nb.records()}


@pytest.mark.parametrize("batch_size", [1, 100], ids=["commit by commit", "in one commit"])
def test_a_replayed_label_beats_an_older_one_and_not_a_newer_however_often_it_fails(
    rig, topics, letters, batch_size
):
    def label(id_, name):
        return {"id": id_, "text": "hello", "label": name}

    sent = [label("late", "ham"), label("late", "spam"), label("early", "spam"), label("early", "ham")]
    topics.send(topic := topics.create(), sent)
    rig.drain("learn", topic, "--allowed-labels", "ham", "--batch-size", batch_size)
    letters("replay", topic)
    rig.drain("learn", topic)
    first, _, again = (facts["stream_nb.rejected_at"] for _, facts in rig.dead_letters(topic))
    assert again == first

    allow_all(rig)
    assert letters("replay", topic, "--again")[0]["replayed"] == 3
    rig.drain("learn", topic)
    assert labels_by_id(rig) == {"late": "spam", "early": "ham"}


def test_a_letter_without_a_time_ranks_by_its_own_timestamp(rig, topics, letters):
    topic = topics.create()
    topics.create(name=f"{topic}.dlq")
    rig.train([HAM | {"id": "late"}])
    now = time.time_ns() // 10**6 + 1
    for offset, id_ in enumerate(["late", "early"]):
        facts = [("stream_nb.topic", topic.encode()), ("stream_nb.offset", b"%d" % offset)]
        topics.send(f"{topic}.dlq", [SPAM | {"id": id_}], headers=facts, timestamp_ms=now)
    rig.train([HAM | {"id": "early"}])
    assert letters("replay", topic)[0]["replayed"] == 2
    rig.drain("learn", topic)
    assert labels_by_id(rig) == {"late": "spam", "early": "ham"}


def test_the_letters_of_release_1_0_are_replayed(rig, old_rig, topics, letters):
    topics.send(topic := topics.create(), [HAM, SPAM])
    old_rig.drain("learn", topic, "--allowed-labels", "ham")
    allow_all(rig)
    assert letters("replay", topic, "--model", rig.model)[0]["replayed"] == 1
    rig.drain("learn", topic)
    assert rig.counts() == batch_fit([HAM, SPAM])


def test_a_letter_that_was_cut_short_or_no_longer_fits_is_left_and_counted(rig, topics, letters):
    topic = topics.create(max_message_bytes=6000)
    topics.create(1, f"{topic}.dlq", max_message_bytes=4000)
    topics.send(topic, [b"x" * 5000])
    topics.send(topic, [b"small"])
    rig.drain("learn", topic)
    small = topics.read(f"{topic}.dlq")[-1]
    facts = [*small.headers, ("stream_nb.offset", b"9")]
    topics.delete(topic)
    topics.create(1, topic, max_message_bytes=1000)
    topics.send(f"{topic}.dlq", [b"y" * 3000], headers=facts)
    assert letters("replay", topic, code=3) == [{"replayed": 1, "too_large": 2}]
    assert [one.value for one in topics.read(topic)] == [b"small"]
    assert [one.get("truncated", False) for one in letters("list", topic)] == [True, False]


def test_a_wrong_topic_or_reason_is_named(letters):
    assert "no topic nowhere.dlq" in letters("list", "nowhere", code=1)
    assert "label_not_allowed" in letters("replay", "nowhere", "--reason", "label", code=2)
