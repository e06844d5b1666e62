"""`worker tag` against a real broker and a real store."""

import json
from collections import Counter

import pytest
from kafka import OffsetAndMetadata, TopicPartition

from stream_nb.core.errors import InvalidSetting
from stream_nb.core.services import TagSettings
from tests.kafka.rig import TRAINING, batch_fit
from tests.services.topics import send

MODES = pytest.mark.parametrize("mode", [(), ("--exactly-once",)], ids=["at-least-once", "exactly-once"])


def messages(count, start=0):
    return [{"id": n, "text": "win a prize"} for n in range(start, start + count)]


def test_waits_for_a_model_then_keeps_keys_and_headers_and_sets_rejects_aside(rig):
    topic = rig.topics.create()
    odd = {"text": "meeting", "label": {"not": "a label"}, "ts": "yesterday"}
    rig.topics.send(
        topic, [{"text": "win a prize"}, b"{", None, odd], key=b"user-1", headers=[("trace", b"t")]
    )
    worker = rig.start("tag", topic, "--top", 1, "--explain", "--keep-input")
    worker.until_not_ready("does not exist yet")
    rig.train(TRAINING[:1])
    worker.until_not_ready("two classes")
    assert rig.topics.read(f"{topic}.out") == []

    rig.train(TRAINING[1:])
    spam, rejected, ham = rig.until_output(topic, 3, worker)
    assert (spam["id"], spam["label"], list(spam["probabilities"])) == (None, "spam", ["spam"])
    assert spam["explanation"]["runner_up"] == "ham"
    assert (ham["label"], ham["input"]) == ("ham", odd)
    assert (rejected["status"], rejected["label"]) == ("rejected", None)
    assert {(m.key, *m.headers) for m in rig.topics.read(f"{topic}.out")} == {(b"user-1", ("trace", b"t"))}
    assert [(value, h["stream_nb.reason"]) for value, h in rig.dead_letters(topic)] == [
        (b"{", b"invalid_json")
    ]
    worker.until_metric(1, "records_total", outcome="skipped")


def test_keys_land_in_the_partitions_that_other_clients_choose(rig):
    rig.train()
    topic = rig.topics.create(5)
    rig.topics.create(5, name=f"{topic}.out")
    rig.topics.send(topic, [{"id": "k" * n + "é", "text": "x"} for n in range(40)])
    rig.drain("tag", topic)
    placed = [[(m.partition, m.key) for m in rig.topics.read(name)] for name in (topic, f"{topic}.out")]
    assert placed[0] == placed[1]


@MODES
def test_no_offset_moves_past_output_that_was_refused(rig, mode):
    rig.train()
    topic = rig.topics.create()
    rig.topics.create(name=f"{topic}.out", cleanup_policy="compact")
    rig.topics.send(topic, [{"text": "no key"}])
    assert "compacted" in rig.drain("tag", topic, "--group", topic, *mode, code=1)
    assert rig.topics.group_offsets(topic) == {TopicPartition(topic, 0): 0}


@MODES
def test_a_prediction_too_large_for_its_topic_comes_out_short(rig, mode):
    rig.train()
    topic = rig.topics.create()
    rig.topics.create(name=f"{topic}.out", max_message_bytes=5_000)
    rig.topics.send(topic, [*messages(2), {"id": "long", "text": "prize " * 2_000}, *messages(2, start=2)])
    rig.drain("tag", topic, "--keep-input", *mode)
    tagged = rig.topics.values(f"{topic}.out")
    assert sorted(str(prediction["id"]) for prediction in tagged) == ["0", "1", "2", "3", "long"]
    (short,) = [prediction for prediction in tagged if "input" not in prediction]
    assert (short["id"], short["label"]) == ("long", "spam")
    assert [headers["stream_nb.reason"] for _, headers in rig.dead_letters(topic)] == [b"output_too_large"]


def test_exactly_once_through_a_kill_and_a_zombie(rig, own_redis):
    rig.train(await_labels="1h")
    topic = rig.topics.create(2)
    rig.topics.send(topic, messages(2_000))
    options = ("--exactly-once", "--kafka-option", "transaction_timeout_ms=4000")
    killed = rig.start("tag", topic, *options, "--batch-size", 10)
    killed.process.wait_for(lambda: killed.metric("records_total", outcome="tagged"), "some output")
    killed.process.kill()
    assert len(rig.topics.read(f"{topic}.out")) < 2_000

    # Held at the store, this one has a batch in hand and no transaction yet: only its group can fence it.
    zombie = rig.start("tag", topic, *options, "--batch-size", 10)
    zombie.process.wait_for(lambda: zombie.metric("records_total", outcome="tagged"), "some output")
    own_redis.client.client_pause(60_000, all=False)
    zombie.process.wait_for(lambda: own_redis.client.info("clients")["blocked_clients"], "a held write")
    zombie.process.freeze()
    own_redis.client.client_unpause()
    assert len(rig.topics.read(f"{topic}.out")) < 2_000
    rig.drain("tag", topic, *options)
    zombie.process.resume()
    rig.topics.send(topic, messages(10, start=2_000))
    tagged = rig.until_output(topic, 2_010, zombie)
    assert Counter(prediction["id"] for prediction in tagged) == Counter(range(2_010))


def test_sigterm_in_mid_stream_repeats_nothing_and_only_committed_messages_are_tagged(rig):
    rig.train()
    topic = rig.topics.create()
    with rig.topics.producer(transactional_id=topic) as producer:
        producer.init_transactions()
        for some, end in [
            (messages(10, start=-10), producer.abort_transaction),
            (messages(3_000), producer.commit_transaction),
            (messages(10, start=3_000), producer.abort_transaction),
        ]:
            producer.begin_transaction()
            for future in [send(producer, topic, message) for message in some]:
                future.get(30)
            end()
    worker = rig.start("tag", topic, "--group", topic, "--batch-size", 5)
    worker.process.wait_for(lambda: worker.metric("records_total", outcome="tagged"), "some output")
    assert worker.process.stop() == 0
    assert len(rig.topics.read(f"{topic}.out")) < 3_000

    rig.drain("tag", topic, "--group", topic)
    assert [prediction["id"] for prediction in rig.topics.values(f"{topic}.out")] == list(range(3_000))
    assert rig.topics.group_offsets(topic) == rig.topics.ends(topic)


def test_a_store_outage_fails_the_probe_and_delays_the_output(rig, own_redis):
    rig.train()
    own_redis.client.save()
    topic = rig.topics.create()
    worker = rig.start("tag", topic)
    worker.until_ready()
    own_redis.kill()
    rig.topics.send(topic, messages(5))
    worker.until_not_ready("Cannot reach Redis")
    worker.until_metric(5, "consumer_lag")
    own_redis.start()
    assert [prediction["id"] for prediction in rig.until_output(topic, 5, worker)] == list(range(5))
    assert worker.process.stop() == 0


def test_start_latest_and_offsets_reset_with_kafkas_tools(rig):
    rig.train()
    topic = rig.topics.create()
    rig.topics.send(topic, messages(3))
    options = ("--group", topic, "--start", "latest")
    rig.drain("tag", topic, *options)
    rig.topics.send(topic, messages(2, start=3))
    rig.drain("tag", topic, *options)
    rig.topics.admin.alter_group_offsets(topic, {TopicPartition(topic, 0): OffsetAndMetadata(2)})
    rig.drain("tag", topic, *options)
    assert [prediction["id"] for prediction in rig.topics.values(f"{topic}.out")] == [3, 4, 2, 3, 4]


def test_self_training_publishes_confident_labels_that_yield_to_people(rig):
    rig.train(likelihood="multinomial")
    topic, feedback = rig.topics.create(), rig.topics.create()
    sure, nameless = {"id": "sure", "body": "win prize now lottery"}, {"body": "meeting notes today agenda"}
    rig.topics.send(
        topic, [sure, nameless, {"id": "unsure", "body": "win"}, {"id": "h", "body": "win prize now"}]
    )
    options = ("--text-field", "body", "--self-train", 0.8, "--feedback-topic", feedback)
    for group in ("first", "again"):
        rig.drain("tag", topic, *options, "--group", topic + group)

    published = rig.topics.read(feedback)
    assert json.loads(published[0].value) == sure | {"label": "spam", "label_source": "auto"}
    assert [message.key.decode() for message in published] == [json.loads(m.value)["id"] for m in published]
    assert len(published) == 6
    rig.drain("learn", feedback, "--text-field", "body")
    learned = [{"text": sure["body"], "label": "spam"}, {"text": nameless["body"], "label": "ham"}]
    assert rig.counts() == batch_fit([*TRAINING, *learned])


def test_a_message_is_kept_before_it_is_answered_and_can_be_labelled_by_its_key(rig, own_redis):
    rig.train(await_labels="1h")
    topic, feedback = rig.topics.create(), rig.topics.create()
    tagger = rig.start("tag", topic, "--id-field", "@key")
    tagger.until_ready()
    own_redis.client.config_set("maxmemory", 1)
    rig.topics.send(topic, [{"text": "win the raffle"}], key=b"m-1")
    tagger.until_not_ready("maxmemory")
    assert rig.topics.read(f"{topic}.out") == []
    own_redis.client.config_set("maxmemory", 0)
    assert [prediction["id"] for prediction in rig.until_output(topic, 1, tagger)] == ["m-1"]

    rig.topics.send(feedback, [{"id": "m-1", "label": "ham"}])
    rig.drain("learn", feedback)
    assert rig.counts() == batch_fit([*TRAINING, {"text": "win the raffle", "label": "ham"}])


@MODES
def test_whatever_is_not_ok_goes_to_the_review_topic_instead(rig, mode):
    rig.train(likelihood="multinomial")
    topic = rig.topics.create()
    rig.topics.create(name=f"{topic}.review", max_message_bytes=5_000)
    texts = {
        "sure": "win a prize " * 5,
        "torn": "prize meeting",
        "strange": "zebra",
        "long": "zebra " * 2_000,
    }
    records = [{"id": name, "text": text} for name, text in texts.items()]
    rig.topics.send(topic, [*records, {"id": "empty"}], key=b"user-1", headers=[("trace", b"t")])
    options = "--review-topic", f"{topic}.review", "--min-confidence", 0.99, "--keep-input", "--group", topic
    rig.drain("tag", topic, *options, *mode)
    assert [(p["id"], p["status"]) for p in rig.topics.values(f"{topic}.out")] == [("sure", "ok")]
    reviewed = sorted((p["id"], p["status"], "input" in p) for p in rig.topics.values(f"{topic}.review"))
    assert reviewed == [
        ("empty", "rejected", True),
        ("long", "no_evidence", False),
        ("strange", "no_evidence", True),
        ("torn", "low_confidence", True),
    ]
    first = rig.topics.read(f"{topic}.review")[0]
    assert (first.key, *first.headers) == (b"user-1", ("trace", b"t"))
    assert rig.topics.group_offsets(topic) == {TopicPartition(topic, 0): 5}


@MODES
def test_no_offset_moves_past_what_the_review_topic_refused(rig, mode):
    rig.train()
    topic = rig.topics.create()
    rig.topics.create(name=f"{topic}.review", cleanup_policy="compact")
    rig.topics.send(topic, [{"text": "win a prize"}, {"text": "zebra"}])
    options = "--review-topic", f"{topic}.review", "--group", topic
    assert "compacted" in rig.drain("tag", topic, *options, *mode, code=1)
    assert rig.topics.group_offsets(topic) == {TopicPartition(topic, 0): 0}
    assert not (mode and rig.topics.values(f"{topic}.out"))


@pytest.mark.parametrize("other", ["in", "out", "in.dlq"])
def test_the_review_topic_must_be_one_of_its_own(other):
    with pytest.raises(InvalidSetting, match="--review-topic are both"):
        TagSettings(topic="in", group="g", dead_letter="in.dlq", output_topic="out", review_topic=other)
