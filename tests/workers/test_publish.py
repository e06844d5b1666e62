import json

from tests.workers.rig import jsonl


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


def test_rate_paces_the_records(rig):
    publish(rig, rig.model, "-", "--rate", 50, input=jsonl([{"text": "x"}] * 26))
    times = [message.timestamp for message in rig.topics.read(rig.model)]
    assert len(times) == 26
    assert times[-1] - times[1] >= 400
