"""`worker learn` against a real broker and a real store."""

import pytest
from kafka.errors import KafkaError

from stream_nb import Classifier
from stream_nb.model.state import read_model
from stream_nb.store import open_store
from tests.kafka.rig import batch_fit, documents, records, stored_counts
from tests.services import wait_until
from tests.services.relay import Relay
from tests.services.topics import send


def test_a_second_run_goes_on_where_the_store_says(rig, store_url):
    rig.store, topic = store_url, rig.topics.create(3)
    rig.topics.send(topic, records(500))
    assert "backlog of 500" in rig.drain("learn", topic)
    assert rig.topics.group_offsets(f"stream-nb.learn.{rig.model}.{topic}") == rig.topics.ends(topic)

    rig.topics.send(topic, records(200, start=500))
    assert "backlog of 200" in rig.drain("learn", topic, "--group", "another")
    assert rig.counts() == batch_fit(records(700))
    with open_store(rig.store, rig.model) as store:
        assert read_model(store).meta.tuning.documents == 700


def test_rejects_keep_their_bytes_reason_and_origin_and_the_worker_carries_on(rig):
    topic = rig.topics.create()
    first, last = records(2)
    malformed, unlabelled = b'\xff{"text": ', b'{"text": "no label"}'
    rig.topics.send(topic, [first, malformed, None, unlabelled, last], key=b"k", headers=[("trace", b"t1")])
    worker = rig.start("learn", topic)
    worker.until_metric(2, "records_total", outcome="learned")

    letters = rig.topics.read(f"{topic}.dlq")
    assert [(letter.key.decode(), letter.value) for letter in letters] == [
        (f"{topic}/0/1", malformed),
        (f"{topic}/0/3", unlabelled),
    ]
    expected = {"reason": "invalid_json", "topic": topic, "partition": "0", "offset": "1", "key": "k"}
    headers = {name: value.decode() for name, value in letters[0].headers}
    assert {name: headers[f"stream_nb.{name}"] for name in expected} == expected
    assert headers["trace"] == "t1"
    assert worker.metric("rejected_total", reason="invalid_json") == 1
    worker.until_metric(1, "records_total", outcome="skipped")
    assert rig.counts() == batch_fit([first, last])


@pytest.mark.parametrize(("size", "limit"), [(2_000_000, 2**23), (50_000, 10_000)], ids=["client", "broker"])
def test_a_reject_too_large_to_send_keeps_a_prefix_and_blocks_nothing(rig, size, limit):
    topic = rig.topics.create(max_message_bytes=2**23)
    rig.topics.create(name=f"{topic}.dlq", max_message_bytes=limit)
    huge = b"0123456789" * (size // 10)
    rig.topics.send(topic, [b"before", huge, b"after", *records(2)])
    rig.drain("learn", topic)

    letters = {headers["stream_nb.offset"]: (value, headers) for value, headers in rig.dead_letters(topic)}
    assert {offset: value for offset, (value, _) in letters.items()} == {
        b"0": b"before",
        b"1": huge[:1024],
        b"2": b"after",
    }
    assert letters[b"1"][1]["stream_nb.length"] == b"%d" % size
    assert rig.counts() == batch_fit(records(2))


def test_no_offset_moves_past_a_reject_that_could_not_be_kept(rig):
    topic = rig.topics.create()
    rig.topics.create(name=f"{topic}.dlq", max_message_bytes=100)
    rig.topics.send(topic, [b"malformed", *records(2)])
    assert "max.message.bytes" in rig.drain("learn", topic, code=1)
    assert documents(rig.store, rig.model) == 0

    rig.drain("learn", topic, "--dead-letter", f"{topic}.roomy")
    assert [message.value for message in rig.topics.read(f"{topic}.roomy")] == [b"malformed"]
    assert rig.counts() == batch_fit(records(2))


def test_with_the_key_as_id_a_null_retracts_and_a_compacted_topic_reads_through(rig):
    topic = rig.topics.create(cleanup_policy="compact", segment_ms=100, min_cleanable_dirty_ratio=0)
    kept = {"text": "kept", "label": "a"}
    with rig.topics.producer() as producer:
        for value, key in [*((record, b"kept") for record in records(20)), (kept, b"kept")]:
            send(producer, topic, value, key=key).get(30)

        def compacted():
            send(producer, topic, {"text": "gone", "label": "b"}, key=b"gone").get(30)
            return len([message for message in rig.topics.read(topic) if message.key == b"kept"]) == 1

        wait_until(compacted, "compaction")
        worker = rig.start("learn", topic, "--id-field", "@key")
        rig.until_documents(2, worker)
        producer.send(topic, None, b"gone").get(30)
    rig.until_documents(1, worker)
    assert rig.counts() == batch_fit([kept])


def test_only_committed_messages_count_and_transaction_markers_leave_no_lag(rig):
    topic = rig.topics.create(2)
    with rig.topics.producer(transactional_id=topic) as producer:
        producer.init_transactions()
        for start, end in [(0, producer.commit_transaction), (10, producer.abort_transaction)] * 2:
            producer.begin_transaction()
            for record in records(10, start):
                send(producer, topic, record).get(30)
            end()
    rig.drain("learn", topic)
    assert rig.counts() == batch_fit(records(10) * 2)
    assert rig.topics.group_offsets(f"stream-nb.learn.{rig.model}.{topic}") == rig.topics.ends(topic)


def test_one_id_on_two_partitions_at_once_counts_once_with_the_later_label(rig):
    topic = rig.topics.create(2)
    workers = [rig.start("learn", topic, "--batch-size", 20) for _ in range(2)]
    for worker in workers:
        worker.until_it_has_one_partition()
    latest = records(200)
    with rig.topics.producer() as producer:
        for number, record in enumerate(latest):
            earlier = {"id": number, "text": "mistaken", "label": "c", "ts": 1_700_000_000}
            send(producer, topic, earlier, partition=number % 2)
            send(producer, topic, record | {"id": number, "ts": 1_700_000_001}, partition=1 - number % 2)
    for worker in workers:
        worker.process.wait_for(lambda w=worker: w.records() == 200, "its partition to be done")
    assert rig.counts() == batch_fit(latest)


def test_a_learner_tunes_and_forgets_on_an_idle_topic(rig):
    topic = rig.topics.create()
    rig.topics.send(topic, records(200))
    worker = rig.start("learn", topic)
    rig.until_documents(200, worker)
    with open_store(rig.store, rig.model) as store:
        assert worker.process.wait_for(lambda: read_model(store).meta.tuning, "tuning").sample == 200
    rig.cli.run("configure", "--store", rig.store, "--model", rig.model, "--forget-after", "3s")
    rig.until_documents(0, worker)


def test_start_latest_skips_the_backlog_once_only(rig):
    topic = rig.topics.create(2)
    rig.topics.send(topic, records(10))
    rig.drain("learn", topic, "--start", "latest")
    rig.topics.admin.create_partitions({topic: 3})
    wait_until(lambda: len(rig.topics.ends(topic)) == 3, ignoring=KafkaError)
    for partition in range(3):
        rig.topics.send(topic, records(5, 100 * (partition + 1)), partition=partition)
    rig.drain("learn", topic, "--start", "latest")
    assert rig.counts() == batch_fit(records(5, 100) + records(5, 200) + records(5, 300))


def test_sigterm_in_mid_stream_exits_cleanly_and_batches_are_bounded(rig):
    topic = rig.topics.create(2)
    rig.topics.send(topic, records(3_000))
    worker = rig.start("learn", topic, "--batch-size", 10)
    worker.process.wait_for(lambda: (worker.metric("learn_duration_seconds_count") or 0) > 5, "some batches")
    assert worker.metric("consumer_lag") > 0
    assert worker.process.stop() == 0
    learned = documents(rig.store, rig.model)
    assert 0 < learned < 3_000
    assert f"Stopped: {learned:,} learned" in worker.process.output
    with open_store(rig.store, rig.model) as store:
        assert read_model(store).version >= learned / 10

    rig.drain("learn", topic)
    assert rig.counts() == batch_fit(records(3_000))


def test_a_worker_frozen_with_a_batch_in_hand_is_fenced_off(rig, own_redis):
    topic = rig.topics.create()
    zombie = rig.start("learn", topic)
    zombie.until_ready()
    own_redis.client.config_set("maxmemory", 1)
    rig.topics.send(topic, records(100))
    zombie.until_not_ready("full")
    zombie.process.freeze()
    own_redis.client.config_set("maxmemory", 0)
    rig.drain("learn", topic)

    zombie.process.resume()
    zombie.process.wait_for_output("Going to the stored offsets")
    rig.topics.send(topic, records(10, start=100))
    zombie.until_metric(10, "records_total", outcome="learned")
    assert rig.counts() == batch_fit(records(110))


def test_a_reply_lost_after_the_commit_counts_once(rig, own_redis):
    topic = rig.topics.create()
    with Relay(own_redis.port) as relay:
        rig.store = f"redis://127.0.0.1:{relay.port}"
        worker = rig.start("learn", topic)
        worker.until_ready()
        relay.lose_reply_to(b"sequence")
        rig.topics.send(topic, records(100))
        worker.process.wait_for(lambda: relay.lost, "the reply to be lost")
        rig.topics.send(topic, records(1, start=100))
        worker.until_metric(101, "records_total", outcome="learned")
    assert stored_counts(own_redis.url, rig.model) == batch_fit(records(101))


def test_a_store_that_comes_back_older_or_empty_is_refilled_from_an_idle_topic(rig, own_redis):
    topic = rig.topics.create(2)
    rig.cli.run("create", "--store", rig.store, "--model", rig.model, "--tokenizer", "whitespace")
    both = [*records(100), {"text": "Kept-As-Is", "label": "a"}]
    worker = rig.start("learn", topic)
    rig.topics.send(topic, both[:50])
    rig.until_documents(50, worker)
    own_redis.client.save()
    rig.topics.send(topic, both[50:])
    rig.until_documents(101, worker)

    own_redis.kill()
    worker.until_not_ready("Cannot reach Redis")
    assert worker.get("/healthz")[0] == 200
    own_redis.start()
    rig.until_documents(101, worker)
    assert rig.counts() == batch_fit(both)

    own_redis.client.flushall()
    rig.until_documents(101, worker)
    assert rig.counts() == batch_fit(both)
    assert "has gone from the store" in worker.process.output
    worker.until_ready()


def test_a_rollback_too_quick_to_look_like_an_outage_is_noticed(rig, tmp_path):
    topic = rig.topics.create()
    worker = rig.start("learn", topic)
    rig.topics.send(topic, records(50))
    rig.until_documents(50, worker)
    where = ("--store", rig.store, "--model", rig.model)
    rig.cli.run("export", tmp_path / "backup", *where)
    rig.topics.send(topic, records(50, start=50))
    rig.until_documents(100, worker)

    rig.cli.run("import", tmp_path / "backup", "--replace", *where)
    worker.until_metric(150, "records_total", outcome="learned")
    assert rig.counts() == batch_fit(records(100))


def test_a_full_redis_pauses_the_worker_which_says_so_and_loses_nothing(rig, own_redis):
    topic = rig.topics.create()
    worker = rig.start("learn", topic)
    worker.until_ready()
    own_redis.client.config_set("maxmemory", 1)
    rig.topics.send(topic, [b"malformed", *records(20)])
    worker.until_not_ready("maxmemory")
    rig.topics.send(topic, records(9, start=20))
    worker.until_metric(30, "consumer_lag")
    assert "maxmemory" in worker.process.output

    own_redis.client.config_set("maxmemory", 0)
    worker.until_metric(0, "consumer_lag")
    worker.until_ready()
    assert rig.counts() == batch_fit(records(29))
    assert len(rig.dead_letters(topic)) == 1

    own_redis.client.config_set("maxmemory", 1)
    rig.topics.send(topic, records(1))
    worker.until_not_ready("maxmemory")
    assert worker.process.stop() == 0


def test_a_worker_reads_the_fields_that_the_model_has_stored_even_since_it_started(rig):
    topic = rig.topics.create()
    worker = rig.start("learn", topic)
    worker.until_ready()
    rig.train([{"text": "hi", "label": "a", "plan": "free"}], meta_field="customer", categorical_field="plan")
    rig.topics.send(topic, [{"id": 1, "text": "hi", "label": "b", "customer": "c17", "plan": "gold"}])
    rig.until_documents(2, worker)
    with Classifier(rig.store, rig.model) as nb:
        assert [str(one["id"]) for one in nb.records(where={"customer": "c17"})] == ["1"]

    rig.topics.send(messages := rig.topics.create(), [{"text": "hi", "plan": p} for p in ("gold", "free")])
    rig.drain("tag", messages)
    assert [one["label"] for one in rig.topics.values(f"{messages}.out")] == ["b", "a"]


def test_an_id_of_the_key_and_a_field_survives_self_training(rig):
    rig.train(likelihood="multinomial")
    topic, feedback, ids = rig.topics.create(), rig.topics.create(), ("--id-field=@key", "--id-field=no")
    for tenant in b"acme", b"zenith":
        rig.topics.send(topic, [{"no": 1, "text": "win prize now"}], key=tenant)
    rig.drain("tag", topic, *ids, "--self-train", 0.6, "--feedback-topic", feedback)
    rig.drain("learn", feedback, *ids)
    with Classifier(rig.store, rig.model) as nb:
        assert {one["id"] for one in nb.records()} == {"s", "h", "acme:1", "zenith:1"}


def test_options_that_contradict_the_model_stop_the_worker(rig):
    rig.train()
    assert "ngrams" in rig.drain("learn", rig.topics.create(), "--ngrams", 2, code=1)
