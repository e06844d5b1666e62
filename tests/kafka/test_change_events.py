"""Change events in Avro, and workers on a real schema registry."""

import json

import pytest

from tests.changes import Table, event, with_schema
from tests.formats.registry.conftest import gateway, registry
from tests.kafka.rig import batch_fit, documents, records
from tests.services.registry import JSON_OBJECT, avro_record

__all__ = ["gateway", "registry"]

COLUMNS = ("--envelope", "debezium", "--text-field", "body", "--label-field", "team")
TEXT = ["null", "string"]
TICKET = avro_record("Ticket", text="string", label="string")


def envelope(**columns):
    return avro_record(
        "Envelope",
        before=["null", avro_record("Value", **columns)],
        after=["null", "Value"],
        source=avro_record("Source", table="string"),
        op="string",
        ts_ms=["null", "long"],
    )


def send(topics, topic, pairs):
    with topics.producer() as producer:
        for future in [producer.send(topic, value, key) for key, value in pairs]:
            future.get(60)


@pytest.mark.parametrize("ids", [(), ("--id-field", "id"), ("--id-field", "@key")], ids=["key", "id", "@key"])
def test_a_tables_events_in_avro_with_a_new_schema_half_way_give_the_final_tables_model(
    rig, topics, registry, ids
):
    table, topic = Table(seed=3, full="id" in ids), topics.create(3)
    table.change(600)
    key = registry.serializer(avro_record("Key", id="long"), "key")
    first = registry.serializer(envelope(id="int", body=TEXT, team=TEXT, status=TEXT, views=["null", "int"]))
    # Columns are added, dropped, widened and moved.
    second = registry.serializer(envelope(priority=TEXT, team=TEXT, id="long", body=TEXT, status=TEXT))
    half = len(table.events) // 2
    pairs = [
        (key({"id": id_}), one and (first if at < half else second)(one))
        for at, (id_, one) in enumerate(table.events)
    ]
    send(topics, topic, pairs)
    rig.drain("learn", topic, *COLUMNS, "--schema-registry", registry.url, *ids)
    assert rig.counts() == batch_fit(table.labelled())
    assert rig.dead_letters(topic) == []

    rig.drain("tag", topic, *COLUMNS, "--schema-registry", registry.url, *ids, "--keep-input")
    rows = [one["after"] for _, one in table.events if one and one["after"] and one["after"]["body"]]
    tagged = [(int(one["id"]), one["input"]["after"]["body"]) for one in topics.values(f"{topic}.out")]
    assert sorted(tagged) == sorted((row["id"], row["body"]) for row in rows)


def test_a_tombstone_alone_retracts_and_its_row_can_come_back(rig, topics):
    def row(id_, ts_ms):
        created = event("c", None, {"id": id_, "body": f"word{id_}", "team": "a"}, ts_ms=ts_ms)
        return json.dumps(with_schema(created)).encode()

    keys = {1: json.dumps(with_schema({"id": 1})).encode(), 2: b'{"id": 2}', 3: b"3", 4: b'{"id": 4}'}
    pairs = [(key, row(id_, 1_600_000_000_000)) for id_, key in keys.items()]
    pairs += [(keys[1], None), (keys[2], b'{"schema": null, "payload": null}'), (keys[3], None)]
    pairs += [
        (keys[3], row(3, 1_600_000_000_001)),
        (b'{"id": 9}', None),
        (b'{"other": 4}', None),
        (b"", None),
    ]
    send(topics, topic := topics.create(), pairs)
    log = rig.drain("learn", topic, *COLUMNS, "--id-field", "id")
    assert "5 learned, 0 corrected, 3 retracted, 0 duplicates, 0 rejected, 3 skipped" in log
    assert rig.counts() == batch_fit([{"text": "word3", "label": "a"}, {"text": "word4", "label": "a"}])


def test_publish_sends_a_file_of_events_as_they_are(rig, topics, cli, tmp_path):
    table, topic = Table(seed=5, full=False), topics.create(2)
    table.change(100)
    (tmp_path / "events.jsonl").write_text("".join(json.dumps(one) + "\n" for _, one in table.events if one))
    cli.run("publish", "events.jsonl", "--brokers", rig.brokers, "--topic", topic, *COLUMNS)
    rig.drain("learn", topic, *COLUMNS)
    assert rig.counts() == batch_fit(table.labelled())


def test_an_outage_of_the_registry_pauses_the_worker_and_only_an_unknown_schema_is_a_dead_letter(
    rig, topics, registry, gateway
):
    topic, labelled, unknown = topics.create(), records(20), b"\0\x80\0\0\0"
    topics.send(topic, [*map(registry.serializer(TICKET), labelled), unknown])
    gateway.login = "Bearer hunter2"
    gateway.stop()
    worker = rig.start("learn", topic, "--schema-registry", gateway.url.replace("//", "//:hunter2@"))
    worker.until_not_ready("schema registry")
    assert (documents(rig.store, rig.model), rig.dead_letters(topic)) == (0, [])
    gateway.start()
    rig.until_documents(20, worker)
    worker.until_ready()
    assert rig.counts() == batch_fit(labelled)
    assert [(value, h["stream_nb.reason"]) for value, h in rig.dead_letters(topic)] == [
        (unknown, b"unknown_schema")
    ]
    assert "hunter2" not in worker.process.output


def test_a_refused_login_stops_the_worker_with_nothing_set_aside(rig, topics, registry, gateway):
    topics.send(topic := topics.create(), map(registry.serializer(TICKET), records(2)))
    gateway.login = "Bearer hunter2"
    assert "refused the login" in rig.drain("learn", topic, "--schema-registry", gateway.url, code=1)
    assert rig.dead_letters(topic) == []


def test_without_a_registry_the_dead_letters_name_the_option_and_can_be_replayed(rig, topics, registry, cli):
    labelled, as_json = records(4), registry.serializer(JSON_OBJECT, kind="JSON")
    values = [*map(registry.serializer(TICKET), labelled[:2]), *map(as_json, labelled[2:])]
    topics.send(topic := topics.create(), values)
    rig.drain("learn", topic)
    assert [b"--schema-registry" in h["stream_nb.error"] for _, h in rig.dead_letters(topic)] == [True] * 4
    cli.run("dead-letters", "replay", "--brokers", rig.brokers, "--topic", topic)
    rig.drain("learn", topic, "--schema-registry", registry.url)
    assert rig.counts() == batch_fit(labelled)
