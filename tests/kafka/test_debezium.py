"""Real Debezium on real PostgreSQL. One run of the connectors fills the topics that every test here reads."""

import json
import random
import re
import uuid
from pathlib import Path
from typing import NamedTuple

import pytest

from stream_nb import Classifier
from tests.kafka.rig import batch_fit, stored_counts
from tests.services.debezium import debezium_service, until_all_is_sent
from tests.services.postgres import postgres_service

pytestmark = pytest.mark.long

PAGE = (Path(__file__).parents[2] / "docs/kafka.md").read_text("utf-8")
(IDENTITY,) = re.findall(r"```sql\n(.*?)```", PAGE, re.DOTALL)
SETTINGS, FLATTENING = (
    dict(line.split("=", 1) for line in block.splitlines())
    for block in re.findall(r"```properties\n(.*?)```", PAGE, re.DOTALL)
)


def only(settings, *names):
    return {name: settings[name] for name in names}


DEFAULTS = only(SETTINGS, "connector.class", "plugin.name")
CONNECTORS = {
    "whole": SETTINGS,
    "flat": SETTINGS | FLATTENING,
    "default_whole": DEFAULTS,  # with schemas
    "default_flat": DEFAULTS
    | only(SETTINGS, "key.converter", "key.converter.schemas.enable")
    | only(SETTINGS, "value.converter", "value.converter.schemas.enable")
    | only(FLATTENING, "transforms", "transforms.flatten.type"),
}
documented = pytest.mark.parametrize("form", ["whole", "flat"])
each_form = pytest.mark.parametrize("form", CONNECTORS)

DICE = random.Random(17)
WORDS = ["".join(DICE.choices("bcdfghklmnprstvwzaeiou", k=9)) for _ in range(1500)]
LONG = " ".join(WORDS[:900])  # so varied that PostgreSQL cannot compress it into the row
# The last five have the names of a standard record's fields, and are none of the model's business.
COLUMNS = """no int PRIMARY KEY, subject text, body text, tags text[], doc jsonb, team text {}, status text,
    id int DEFAULT 1, tokens int DEFAULT 7, counts text DEFAULT 'x', retract text DEFAULT 'yes',
    label_source text DEFAULT 'import'"""
TEXTS = ["subject", "body", "tags", "doc.note"]
READ = {"text_field": TEXTS, "label_field": "team", "only": "status=closed"}
# Each of these tables has PostgreSQL's default replica identity, and a story of its own.
STORIES = {
    "relabelled": f"""INSERT INTO relabelled (no, subject, body, tags, doc, team, status)
            SELECT n, 'card', '{LONG}', ARRAY['{LONG}'], '{{"note": "{LONG}"}}', 'old', 'closed'
            FROM generate_series(1, 3) n;
        UPDATE relabelled SET team = 'new' WHERE no = 1;
        UPDATE relabelled SET team = NULL WHERE no = 2;
        UPDATE relabelled SET status = 'open' WHERE no = 3;""",
    "edited": f"""INSERT INTO edited (no, subject, body, team) VALUES
            (1, 'card lost', '{LONG}', 'a'), (2, 'moved', '{LONG}', 'a'), (3, 'late', '{LONG}', NULL);
        UPDATE edited SET subject = 'card' WHERE no = 1;
        UPDATE edited SET no = 20 WHERE no = 2;
        UPDATE edited SET team = 'a' WHERE no = 3;""",
    "emptied": "INSERT INTO emptied (no, body, team) VALUES (1, 'hello', 'a'); TRUNCATE emptied;",
}
PRICES = [("1", "12.50", "0.125", "a"), ("200", "-3.00", "7", "b"), ("300", "99.99", "1.5", "a")]
KINDS = f"""CREATE EXTENSION hstore;
    CREATE TABLE prices (no numeric(10) PRIMARY KEY, amount numeric(8, 2), rate numeric, team text);
    INSERT INTO prices VALUES {", ".join(map(str, [*PRICES, ("4", "1", "1", "b")]))};
    DELETE FROM prices WHERE no = 4;
    CREATE TABLE kinds (no int PRIMARY KEY, team text, data bytea, pairs hstore, numbers int[], ids uuid[]);
    INSERT INTO kinds SELECT 1, 'old', '{LONG}', hstore('note', '{LONG}'),
        array_agg(hashint4(n)), array_agg(md5(n::text)::uuid) FROM generate_series(1, 900) n;
    UPDATE kinds SET team = 'new';"""


def random_changes(table, dice, times):
    def text():
        return dice.choice([" ".join(dice.sample(WORDS, size)) for size in (2, 3, 500)])

    def values():
        return {
            "subject": f"'{dice.choice(WORDS)}'",
            "body": dice.choice([f"'{text()}'"] * 5 + ["NULL"]),
            "tags": f"ARRAY['{text()}', 'tag']",
            "doc": f"""'{{"note": "{text()}"}}'""",
            "team": dice.choice(["'billing'", "'account'", "'delivery'", "NULL"]),
            "status": dice.choice(["'closed'"] * 4 + ["'open'"]),
        }

    for _ in range(times):
        no, other, row = dice.randrange(25), dice.randrange(25), values()
        column, where = dice.choice([*row, "team", "team"]), f"WHERE no = {no}"
        insert = f"INSERT INTO {table} (no, {', '.join(row)}) VALUES ({no}, {', '.join(row.values())})"
        yield dice.choice(
            [f"{insert} ON CONFLICT DO NOTHING;"] * 4
            + [f"UPDATE {table} SET {column} = {row[column]} {where};"] * 6
            + [f"UPDATE {table} SET no = {other} {where} AND {other} NOT IN (SELECT no FROM {table});"] * 2
            + [f"DELETE FROM {table} {where};"]
        )


class Run(NamedTuple):
    prefix: str
    tables: dict  # the final rows

    def topic(self, form, table):
        return f"{self.prefix}{form}.public.{table}"


@pytest.fixture(scope="module")
def run(brokers):
    prefix, dice, random_tables = f"d{uuid.uuid4().hex[:8]}_", random.Random(1), ("tickets", "thin")
    with postgres_service() as database:

        def change(times):
            database.run("\n".join(one for t in random_tables for one in random_changes(t, dice, times)))

        database.run(f"CREATE TABLE tickets ({COLUMNS.format('''DEFAULT 'triage' ''')}); {IDENTITY}")
        database.run("".join(f"CREATE TABLE {name} ({COLUMNS.format('')});" for name in ("thin", *STORIES)))
        change(30)  # for the snapshot
        connectors = {prefix + form: settings for form, settings in CONNECTORS.items()}
        with debezium_service(brokers, database, connectors) as connect:
            change(300)
            database.run("".join(STORIES.values()) + KINDS)
            until_all_is_sent(connect, database)
        rows = {name: database.run(f"SELECT json_agg({name}) FROM {name}") for name in random_tables}
    return Run(prefix, {name: json.loads(found) for name, found in rows.items()})


def flags(**options):
    lists = {name: value if isinstance(value, list) else [value] for name, value in options.items()}
    pairs = (f"--{name.replace('_', '-')}={one}" for name, values in lists.items() for one in values)
    return ["--envelope=debezium", *pairs]


def follow(rig, topic, *more, role="learn", **options):
    """Runs a worker over the topic, and returns the key and the error of each dead letter."""
    letters = f"{rig.model}.{role}.dlq"
    rig.drain(role, topic, *flags(**options), "--dead-letter", letters, *more)
    facts = [dict(letter.headers) for letter in rig.topics.read(letters)]
    keys = [json.loads(one.get("stream_nb.key", b'{"no": null}')) for one in facts]
    errors = [one["stream_nb.error"].decode() for one in facts]
    return [(key.get("payload", key)["no"], error) for key, error in zip(keys, errors, strict=True)]


def records_of(url, model):
    with Classifier(url, model) as nb:
        return {int(one["id"]): (one["label"], one.get("text")) for one in nb.records()}


def model_of(rig, rows, **options):
    """The name of a model that has learned these rows as plain records."""
    plain = [{name: row[name] for name in ("no", *TEXTS[:3], "doc", "team", "status")} for row in rows]
    name = f"{rig.model}-table"
    with Classifier(rig.store, name, id_field="no", skip_unlabelled=True, **READ, **options) as nb:
        assert nb.learn_many(plain)["learned"] >= 8
    return name


@documented
def test_after_random_changes_the_model_equals_one_that_learned_the_final_table(rig, run, form):
    topic = run.topic(form, "tickets")
    assert any("__debezium.oldkey" in dict(one.headers) for one in rig.topics.read(topic))
    assert follow(rig, topic, **READ) == []
    table = model_of(rig, run.tables["tickets"])
    assert rig.counts() == stored_counts(rig.store, table)
    assert records_of(rig.store, rig.model) == records_of(rig.store, table)


@documented
def test_the_same_events_in_a_file_give_the_same_model_once_the_key_is_named(rig, run, form, tmp_path):
    events = [message.value for message in rig.topics.read(run.topic(form, "tickets")) if message.value]
    (tmp_path / "events.jsonl").write_bytes(b"\n".join(events))
    rig.store = f"sqlite:///{tmp_path}/store.db"
    where = "--store", rig.store, "--model", rig.model
    rig.cli.run("learn", "events.jsonl", *where, *flags(id_field="no", **READ))
    assert rig.counts() == stored_counts(rig.store, model_of(rig, run.tables["tickets"]))


@each_form
def test_with_the_default_replica_identity_each_row_is_right_or_named(rig, run, form):
    letters = follow(rig, run.topic(form, "thin"), "--keep-text", **READ)
    assert letters
    assert all("REPLICA IDENTITY FULL" in error for _, error in letters)
    learned = records_of(rig.store, rig.model)
    table = records_of(rig.store, model_of(rig, run.tables["thin"], keep_text=True))
    wrong = {no for no in learned | table if learned.get(no) != table.get(no)}
    assert wrong <= dict(letters).keys()
    assert learned.keys() - wrong


@each_form
def test_a_long_text_stays_through_a_new_label_and_goes_with_a_null_or_with_only(rig, run, form):
    topic = run.topic(form, "relabelled")
    assert b'["__debezium_unavailable_value"]' in b"".join(one.value for one in rig.topics.read(topic))
    assert follow(rig, topic, **READ) == []
    assert rig.counts() == batch_fit([{"text": f"card {LONG} {LONG} {LONG}", "label": "new"}])


@pytest.mark.parametrize("path", ["data", "pairs.note", "ids"])
def test_the_placeholder_is_known_in_each_type_of_column(rig, run, path):
    assert follow(rig, run.topic("whole", "kinds"), "--keep-text", text_field=path, label_field="team") == []
    ((label, text),) = records_of(rig.store, rig.model).values()
    assert (label, len(text) >= len(LONG)) == ("new", True)


def test_a_long_column_of_only_that_is_left_out_retracts_nothing(rig, run):
    topic = run.topic("whole", "kinds")
    number = rig.topics.values(topic)[0]["after"]["numbers"][0]
    assert follow(rig, topic, text_field="pairs.note", label_field="team", only=f"numbers={number}") == []
    assert rig.counts() == batch_fit([{"text": LONG, "label": "new"}])


@each_form
def test_an_edit_a_new_key_a_first_label_and_tagging_beside_a_long_text_name_the_remedy(rig, run, form):
    topic, read = run.topic(form, "edited"), {"text_field": ["subject", "body"], "label_field": "team"}
    rejected = follow(rig, topic, **read)
    rig.train()
    untagged = follow(rig, topic, "--output-topic", f"{rig.model}.out", role="tag", **read)
    for letters in rejected, untagged:
        assert sorted(no for no, error in letters if "REPLICA IDENTITY FULL" in error) == [1, 3, 20]
    tagged = [one["id"] for one in rig.topics.values(f"{rig.model}.out") if one["status"] != "rejected"]
    assert sorted(tagged) == [1, 2, 3]


@pytest.mark.parametrize("form", ["whole", "default_whole"])
def test_numeric_columns_are_read_as_fields_and_as_the_key(rig, run, form):
    read = {"numeric_field": ["amount", "rate"], "label_field": "team"}
    assert follow(rig, run.topic(form, "prices"), **read) == []
    assert sorted(records_of(rig.store, rig.model)) == [1, 200, 300]
    with Classifier(rig.store, rig.model, **read) as followed, Classifier(**read) as plain:
        plain.learn_many([dict(zip(("id", "amount", "rate", "team"), row, strict=True)) for row in PRICES])
        for asked in {"amount": 3}, {"rate": 6.9}:
            assert followed.tag(asked).probabilities == pytest.approx(plain.tag(asked).probabilities)


@pytest.mark.parametrize("ids", [(), ("--no-ids",)], ids=["key", "field"])
def test_a_decimal_without_a_schema_names_the_connectors_setting(rig, run, ids):
    read = {"numeric_field": "rate" if not ids else "amount", "label_field": "team"}
    letters = follow(rig, run.topic("default_flat", "prices"), *ids, **read)
    assert len(letters) >= 4
    assert all("decimal.handling.mode=string" in error for _, error in letters)


def test_a_truncate_is_reported(rig, run):
    ((_, error),) = follow(rig, run.topic("whole", "emptied"), text_field="body", label_field="team")
    assert "truncated" in error
