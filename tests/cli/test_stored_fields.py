"""Field names that a model stores, and ids of several fields, through files, frames and Python."""

import json

import pandas as pd
import pytest

from stream_nb import Classifier
from tests.services import free_port
from tests.services.topics import Topics

# Only the plan and the seats tell the classes apart.
RECORDS = [
    {"id": n, "text": "hello", "plan": plan, "seats": seats + n % 3, "customer": f"c{n % 3}", "label": label}
    for n, (plan, seats, label) in enumerate([("pro", 50, "sales"), ("free", 1, "help")] * 20)
]
LABELS = [record["label"] for record in RECORDS]
WRITERS = {
    "a.csv": lambda frame, name: frame.to_csv(name, index=False),
    "a.jsonl": lambda frame, name: frame.to_json(name, orient="records", lines=True),
    "a.parquet": lambda frame, name: frame.to_parquet(name),
}


def saved(name, records):
    WRITERS[name](pd.DataFrame(records), name)
    return name


@pytest.mark.parametrize("option", [("--categorical-field", "plan"), ("--numeric-field", "seats")])
@pytest.mark.parametrize("name", WRITERS)
def test_an_imported_model_reads_its_fields_without_being_told(nb, name, option):
    nb("learn", saved(name, RECORDS), *option, "--store", "sqlite:///first.db")
    nb("export", "model.snapshot", "--store", "sqlite:///first.db")
    nb("import", "model.snapshot")
    assert [one["label"] for one in nb.lines("tag", name)] == LABELS
    with Classifier("sqlite:///stream-nb.db") as model:
        assert model.tag_frame(pd.DataFrame(RECORDS))["label"].tolist() == LABELS
        assert [model.tag(record).label for record in RECORDS] == LABELS

    unseen = [record | {"id": f"new {record['id']}", "text": "hi"} for record in RECORDS]
    assert nb.json("evaluate", saved(name, unseen))["accuracy"] == 1
    assert len(nb.lines("tag", saved(name, [{"text": "hello"}]))) == len(nb.lines("tag", "--text", "hi")) == 1


def test_a_comparison_reads_the_fields_of_both_models(nb):
    nb("learn", saved("a.csv", RECORDS), "--categorical-field", "plan")
    nb("learn", "a.csv", "--numeric-field", "seats", "--model", "other")
    unseen = saved("a.jsonl", [record | {"id": None, "text": "hi"} for record in RECORDS])
    assert nb.json("compare", unseen, "--with", "other")["accuracy"] == [1, 1]


@pytest.mark.parametrize("name", WRITERS)
def test_erase_reaches_what_was_learned_without_the_meta_field(nb, each_store, store_url, model_name, name):
    nb("learn", saved(name, RECORDS[:6]), "--meta-field", "customer")
    nb("learn", saved(name, RECORDS[6:12]))
    nb("learn", saved(name, [{"text": "no customer here", "label": "help"}]))
    with Classifier(store_url, model_name) as model:
        model.learn_many(pd.DataFrame(RECORDS[12:18]))
        model.learn_many(RECORDS[18:24])
        model.learn("hello", "help", customer="c1")
    assert nb.json("erase", "--where", "customer=c1", "--yes")["erased"] == 9
    assert sum(nb.classes().values()) == 17


@pytest.mark.parametrize("name", WRITERS)
def test_a_label_by_id_keeps_its_text_beside_a_column_that_the_model_names(nb, name):
    nb("learn", saved(name, RECORDS[:2]), "--categorical-field", "plan", "--keep-text")
    nb("learn", saved(name, [{"id": 0, "label": "help", "plan": "pro"}]))
    (record,) = nb.lines("records", "--id", 0)
    assert (record["label"], record["text"]) == ("help", "hello")


def test_a_model_without_text_learns_more_records_from_its_fields_alone(nb):
    nb("learn", "-", "--categorical-field", "plan", input="id,plan,label\n1,pro,sales\n")
    nb("learn", "-", input="id,plan,label\n2,free,help\n")
    assert nb.classes() == {"help": 1, "sales": 1}


@pytest.mark.parametrize("name", WRITERS)
def test_an_id_of_several_fields_is_the_same_from_files_frames_and_python(nb, name):
    tickets = [{"desk": desk, "no": no, "text": "hi", "label": "a"} for desk in ("x", "y:z") for no in (1, 2)]
    ids = "--id-field", "desk", "--id-field", "no"
    assert nb.json("learn", saved(name, tickets), *ids)["learned"] == 4
    with Classifier("sqlite:///stream-nb.db", id_field=["desk", "no"]) as model:
        assert model.learn_many(pd.DataFrame(tickets))["duplicates"] == 4
        assert model.learn(id="y\\:z:2", label="b")["corrected"] == 1
        assert model.retract("x:1")["retracted"] == 1
        in_python = model.tag_frame(pd.DataFrame(tickets))["id"].tolist()
    assert (
        [one["id"] for one in nb.lines("tag", name, *ids)]
        == in_python
        == ["x:1", "x:2", "y\\:z:1", "y\\:z:2"]
    )
    assert nb.json("learn", "-", input=json.dumps({"id": "x:2", "label": "b"}))["corrected"] == 1


def test_publish_sends_the_fields_that_the_model_names(nb, brokers, model_name):
    nb("learn", saved("a.csv", RECORDS[:2]), "--meta-field", "customer", "--categorical-field", "plan")
    kafka = "--brokers", brokers, "--topic", model_name
    nb("publish", saved("a.csv", RECORDS[2:3]), *kafka)
    down = nb("publish", "a.csv", *kafka, "--store", f"redis://127.0.0.1:{free_port()}")
    assert "Only the fields that options name go out" in down.stderr
    with Topics(brokers) as topics:
        named, plain = topics.values(model_name)
    assert (named["customer"], named["categorical"]) == ("c2", {"plan": "pro"})
    assert "customer" not in plain
