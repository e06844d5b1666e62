import json
from contextlib import closing

import pytest

from stream_nb.core.records import Record
from stream_nb.kafka.client.cluster import Cluster
from stream_nb.kafka.publish import Publisher
from tests.kafka.rig import jsonl
from tests.writers import WRITERS


def publish(rig, topic, *arguments, **how):
    return rig.cli.run("publish", *arguments, "--brokers", rig.brokers, "--topic", topic, **how)


def test_a_saved_table_goes_out_in_standard_form_keyed_by_id(rig, tmp_path):
    table = '\ufeffTicket;Body;Label;Amount;ts\r\n7;"two\nlines";ham;12,5;24/12/2026\r\n;no id;spam;;\r\n'
    (tmp_path / "saved.csv").write_text(table, newline="")
    fields = ("--id-field", "Ticket", "--text-field", "Body", "--numeric-field", "Amount")
    assert "Published 2 records" in publish(rig, rig.model, "saved.csv", *fields).stdout

    first, second = rig.topics.read(rig.model)
    assert (first.key, second.key) == (b"7", None)
    assert json.loads(first.value) == {
        "id": "7",
        "text": "two\nlines",
        "label": "ham",
        "numeric": {"Amount": 12.5},
        "ts": "2026-12-24T00:00:00+00:00",
    }


def test_json_keeps_its_other_fields_and_bad_records_are_reported(rig):
    topic = rig.topics.create(max_message_bytes=5_000)
    good = [{"id": 1, "text": "hi", "user": {"name": "x"}}, {"id": 1, "retract": True}]
    lines = jsonl(good[:1]) + "{broken\n" + jsonl([{"text": "long " * 2_000}, good[1]])
    done = publish(rig, topic, "-", "--json", input=lines, code=3)
    assert json.loads(done.stdout) == {"published": 2, "rejected": 2}
    assert "message_too_large" in done.stderr
    assert rig.topics.values(topic) == good


def test_the_spellings_of_a_whole_number_share_a_key(rig):
    ids = [101, "101.0", "101", "1.10", "v1.0"]
    publish(rig, rig.model, "-", "--rate", 1000, input=jsonl({"id": id_, "text": "x"} for id_ in ids))
    assert [message.key for message in rig.topics.read(rig.model)] == [b"101"] * 3 + [b"1.10", b"v1.0"]


def test_a_rate_makes_up_for_a_short_delay_but_not_for_a_long_one(rig):
    topic, now, sent_at = rig.topics.create(), 0.0, []

    def sleep(seconds):
        nonlocal now
        now += seconds
        sent_at.append(now)

    with (
        closing(Cluster(rig.brokers)) as cluster,
        closing(Publisher(cluster, topic, 10, clock=lambda: now, sleep=sleep)) as publisher,
    ):
        for delay in (0, 0.25, 60):
            now += delay
            publisher.publish([Record("x")] * 3)
    assert sent_at == pytest.approx([0, 0.1, 0.2, 0.45, 0.45, 0.5, 60.5, 60.6, 60.7])
    assert len(rig.topics.read(topic)) == 9


def test_a_weight_goes_out_under_its_own_name(rig, tmp_path):
    (tmp_path / "saved.csv").write_text("text,label,Times\nhi,ham,3.0\nho,ham,\n")
    publish(rig, rig.model, "saved.csv", "--weight-field", "times")
    assert rig.topics.values(rig.model) == [
        {"text": "hi", "label": "ham", "times": 3},
        {"text": "ho", "label": "ham"},
    ]


def test_meta_fields_go_out_under_their_own_names(rig, tmp_path):
    (tmp_path / "saved.csv").write_text("text,label,Agent,other\nhi,ham,bob,x\nho,ham,,x\n")
    publish(rig, rig.model, "saved.csv", "--meta-field", "agent")
    nested = {"text": "hu", "user": {"name": 7}}
    publish(rig, rig.model, "-", "--meta-field", "user.name", input=jsonl([nested]))
    assert rig.topics.values(rig.model) == [
        {"text": "hi", "label": "ham", "agent": "bob"},
        {"text": "ho", "label": "ham"},
        nested,
    ]
    refused = publish(rig, rig.model, "saved.csv", "--label-field", "other", "--meta-field", "label", code=2)
    assert "cannot be published" in refused.stderr


def test_parquet_workbooks_and_fasttext_go_out_in_standard_form(rig, tmp_path):
    kinds, record = ("parquet", "xlsx", "fasttext"), {"text": "hi there", "label": "ham"}
    for kind in kinds:
        (tmp_path / kind).write_bytes(WRITERS[kind]([record]))
    publish(rig, rig.model, *kinds)
    assert rig.topics.values(rig.model) == [record] * 3
