"""`only`, `skip_unlabelled` and `envelope`, and the paths and values that other systems send."""

import base64
import pickle

import pytest

from stream_nb import Classifier, InvalidRecord, InvalidSetting
from stream_nb.core.settings import InputFields
from stream_nb.formats.parsing import RecordParser
from tests.changes import Table, event, with_schema
from tests.kafka.rig import batch_fit, stored_counts
from tests.models import lettered

COLUMNS = {"envelope": "debezium", "text_field": "body", "label_field": "team"}
ROW = {"id": 1, "body": "charged twice", "team": "billing", "views": 0}


def outcomes(nb, *records):
    return [next(name for name, n in nb.learn(one, errors="skip").items() if n) for one in records]


def parsed(obj, **options):
    return RecordParser(InputFields.of(options)).parse(obj)


@pytest.mark.parametrize("full", [True, False])
@pytest.mark.parametrize("status", [None, "closed"])
@pytest.mark.parametrize("at_a_time", [1, 1000])
def test_a_tables_events_leave_the_model_that_its_final_rows_give(
    store_url, model_name, full, status, at_a_time
):
    table = Table(seed=at_a_time, full=full)
    table.change(150, ids=20)
    events = [with_schema(one) if full else one for _, one in table.events if one]
    only = {"status": status} if status else None
    with Classifier(store_url, model_name, likelihood="multinomial", only=only, **COLUMNS) as nb:
        for start in range(0, len(events), at_a_time):
            nb.learn_many(events[start : start + at_a_time])
    assert table.labelled(status)
    assert stored_counts(store_url, model_name) == batch_fit(table.labelled(status))


def test_each_kind_of_event_has_its_outcome():
    with Classifier(**COLUMNS) as nb:
        assert outcomes(
            nb,
            event("c", None, ROW | {"team": None}),
            event("u", None, ROW),
            event("u", ROW, ROW | {"views": 1}),
            event("u", None, ROW | {"team": "fraud"}),
            event("u", None, ROW | {"team": None}),
            event("u", None, ROW | {"team": None, "views": 2}),
            event("r", None, ROW),
            event("d", {"id": 1}),
            event("d", {"id": 2}),
            event("m"),
        ) == [
            *("skipped", "learned", "duplicates", "corrected", "retracted"),
            *("skipped", "learned", "retracted", "skipped", "skipped"),
        ]


def test_an_event_that_is_sent_again_does_not_undo_a_later_one():
    created, deleted = (
        event("c", None, ROW, ts_ms=1_700_000_000_000),
        event("d", ROW, ts_ms=1_700_000_000_001),
    )
    with Classifier(**COLUMNS) as nb:
        assert outcomes(nb, created, deleted, created) == ["learned", "retracted", "duplicates"]


def test_fields_may_be_named_from_the_top_of_the_message():
    fields = {"id_field": "payload.after.id", "text_field": "after.body", "label_field": "payload.after.team"}
    with Classifier(envelope="debezium", **fields) as nb:
        events = with_schema(event("c", None, ROW)), with_schema(event("d", ROW))
        assert outcomes(nb, *events) == ["learned", "retracted"]


def test_another_tables_events_retract_nothing():
    theirs = {"source": {"table": "users"}}
    with Classifier(only="source.table=tickets", **COLUMNS) as nb:
        events = (
            event("c", None, ROW | {"source": "email"}),
            event("u", None, ROW) | theirs,
            event("d", ROW) | theirs,
        )
        assert outcomes(nb, *events, event("t") | theirs) == ["learned", "skipped", "skipped", "skipped"]


def test_an_update_that_was_unlabelled_before_too_leaves_a_reviewers_label():
    row = ROW | {"team": None}
    with Classifier(**COLUMNS) as nb:
        assert outcomes(nb, ROW, event("u", row, row | {"views": 1})) == ["learned", "skipped"]


def test_a_text_that_postgresql_leaves_out_of_an_update_is_kept():
    update = ROW | {"body": "__debezium_unavailable_value", "team": "fraud"}
    with Classifier(keep_text=True, **COLUMNS) as nb:
        nb.learn_many([event("c", None, ROW), event("u", None, update)])
        nb.learn(event("u", ROW | {"id": 2, "body": "lost card"}, update | {"id": 2}))
        assert {(one["text"], one["label"]) for one in nb.records()} == {
            ("charged twice", "fraud"),
            ("lost card", "fraud"),
        }


def test_an_event_without_an_id_is_rejected_unless_ids_are_off():
    created = event("c", None, {"no": 1, "body": "hi", "team": "a"})
    with Classifier(**COLUMNS) as nb, pytest.raises(InvalidRecord, match="id_field"):
        nb.learn(created)
    with Classifier(no_ids=True, **COLUMNS) as nb:
        assert outcomes(nb, created) == ["learned"]


def test_an_id_of_several_columns_is_followed_to_its_delete():
    rows = [ROW | {"tenant": tenant} for tenant in "ab"]
    with Classifier(id_field=["tenant", "id"], **COLUMNS) as nb:
        nb.learn_many([*(event("c", None, row) for row in rows), event("d", rows[0])])
        assert [one["id"] for one in nb.records()] == ["b:1"]


def test_rows_that_all_get_new_texts_are_not_taken_for_reused_ids():
    with Classifier(**COLUMNS) as nb:
        for op, word in ("c", "card"), ("u", "parcel"):
            texts = (" ".join(f"{word}{lettered(n)}x{lettered(at)}" for at in range(8)) for n in range(300))
            tally = nb.learn_many(event(op, None, ROW | {"id": n, "body": t}) for n, t in enumerate(texts))
    assert tally["corrected"] == 300


def test_flattened_rows_of_another_table_retract_nothing_and_columns_may_be_named_like_an_events():
    row = ROW | {"__table": "tickets", "__op": "u", "op": "sum", "source": "email", "ts": "'card':1"}
    with Classifier(only="__table=tickets", **COLUMNS) as nb:
        theirs = row | {"__table": "users", "__deleted": "true"}
        assert outcomes(nb, row, theirs) == ["learned", "skipped"]


def test_plain_feedback_works_beside_change_events():
    with Classifier(**COLUMNS) as nb:
        guess = ROW | {"team": "other", "label_source": "auto"}
        records = event("c", None, ROW), {"id": 1, "team": "fraud"}, guess, {"id": 1, "retract": True}
        assert outcomes(nb, *records) == ["learned", "corrected", "duplicates", "retracted"]


def test_a_column_named_tokens_can_be_a_field():
    assert parsed(event("c", None, ROW | {"tokens": 7}), numeric_field="tokens", **COLUMNS).numeric == {
        "tokens": 7
    }


def test_a_document_that_holds_the_label_too_is_skipped_when_it_is_left_out():
    fields = {"envelope": "debezium", "text_field": "doc.text", "label_field": "doc.team"}
    row = {"id": 1, "doc": "__debezium_unavailable_value"}
    assert parsed(event("u", None, row), **fields).reason == "skipped"
    assert "REPLICA IDENTITY FULL" in str(parsed(event("c", None, row), **fields))
    assert "must then be JSON" in str(parsed(event("c", None, row | {"doc": "plain"}), **fields))


@pytest.mark.parametrize(("size", "scale"), [(400_000, 2), (3, 10**9), (3, "x")])
def test_a_huge_decimal_matters_only_where_it_is_read(size, scale):
    row = ROW | {"amount": {"scale": scale, "value": base64.b64encode(b"q" * size).decode()}}
    assert parsed(event("c", None, row), **COLUMNS).text == ROW["body"]
    assert parsed(event("c", None, row), numeric_field="amount", **COLUMNS).field == "amount"


def test_a_flattened_delete_retracts():
    with Classifier(**COLUMNS) as nb:
        rows = ROW | {"__deleted": "false"}, with_schema(ROW | {"__deleted": "true"})
        assert outcomes(nb, *rows) == ["learned", "retracted"]


@pytest.mark.parametrize(
    ("obj", "says"),
    [
        (event("t"), "truncated"),
        (event("x"), "op must be"),
        (event(["c"]), "op must be"),
        (event("c", None, "{}"), "after must be an object"),
        (event("d", {"name": "x"}), "needs an id"),
        (event("c", None, {"id": 1, "body": "hi", "group": "billing"}), "no label"),
    ],
)
def test_an_event_that_cannot_be_followed_is_rejected_by_name(obj, says):
    with Classifier(**COLUMNS) as nb, pytest.raises(InvalidRecord, match=says):
        nb.learn(obj)


def test_only_takes_any_value_of_one_path_and_needs_every_path():
    only = ["status=closed", "status=solved", "meta.tags=vip"]
    record = {"text": "hi", "label": "a", "status": " solved", "meta": {"tags": ["new", "vip"]}}
    with Classifier(only=only) as nb:
        others = record | {"status": "Solved"}, record | {"meta": {}}, record | {"status": {"a": 1}}
        assert outcomes(nb, record, *others) == ["learned", "skipped", "skipped", "skipped"]


@pytest.mark.parametrize(
    ("wanted", "value"), [("true", True), ("1", 1.0), ("1", "1.0"), ("", None), ("", []), ("a=b", "a=b")]
)
def test_only_matches_values_as_labels_are_matched(wanted, value):
    assert parsed({"text": "hi", "x": value}, only=f"x={wanted}").text == "hi"
    assert parsed({"text": "hi", "x": "other"}, only=f"x={wanted}").reason == "skipped"


def test_a_retraction_needs_neither_a_label_nor_the_fields_of_only():
    with Classifier(only={"status": "closed"}, skip_unlabelled=True) as nb:
        nb.learn({"id": 1, "text": "hi", "label": "a", "status": "closed"})
        assert nb.learn({"id": 1, "retract": True, "status": "open"})["skipped"] == 1
        assert nb.retract(1)["retracted"] == 1


def test_a_tally_has_skipped_only_where_an_option_can_skip():
    with Classifier() as plain, Classifier(skip_unlabelled=True) as skipping:
        assert "skipped" not in plain.learn("hi", "a")
        assert skipping.learn("hi", "a")["skipped"] == 0
        assert skipping.learn_many(["a", "b", "c", "d"], [None, " ", [], "a"])["skipped"] == 3


def test_a_skipped_message_keeps_its_place_among_predictions():
    with Classifier(only="lang=en") as nb:
        nb.learn_many({"text": text, "label": text, "lang": "en"} for text in "ab")
        predictions = nb.tag_many([{"text": "a", "lang": "de"}, {"text": "a", "lang": "en"}])
        assert [(one.status, one.label) for one in predictions] == [("skipped", None), ("ok", "a")]
        assert nb.tag({"text": "a"}).status == "skipped"


def test_a_skip_pickles():
    assert str(pickle.loads(pickle.dumps(skip := parsed({}, only="a=b")))) == str(skip)


@pytest.mark.parametrize(
    "options", [{"only": "status"}, {"only": ["=x"]}, {"only": 3}, {"envelope": "maxwell"}]
)
def test_a_wrong_option_is_refused(options):
    with pytest.raises(InvalidSetting, match=next(iter(options))):
        Classifier(**options)


@pytest.mark.parametrize("path", ["comments.body", "comments.*.body", "comments[].body", "comments[*].body"])
def test_a_path_through_a_list_joins_its_texts(path):
    ticket = {"comments": [{"body": "one"}, {"body": None}, 3, {"body": ["two", "three"]}]}
    assert parsed(ticket, text_field=path).text == "one\ntwo\nthree"
    assert parsed({"comments": []}, text_field=path).text is None
    assert [item.text for item in RecordParser(InputFields((path,))).parse_many([ticket] * 9)] == [
        "one\ntwo\nthree"
    ] * 9


def test_a_list_of_one_is_its_value_and_a_longer_one_is_named():
    export = {"data": {"text": "hi"}, "annotations": [{"result": [{"value": {"choices": ["billing"]}}]}]}
    assert parsed(export, label_field="annotations.result.value.choices").label == "billing"
    assert parsed({"text": "hi", "label": ["billing"]}).label == "billing"
    assert parsed({"text": "hi", "label": []}).label is None
    assert "label is a list of 2, ['a', 'b']" in str(parsed({"text": "hi", "label": ["a", "b"]}))


@pytest.mark.parametrize(
    "ts",
    [
        1_700_000_000.25,
        1_700_000_000_250,
        1_700_000_000_250_000,
        "1700000000250000",
        1_700_000_000_250_000_999,
    ],
)
def test_an_epoch_time_may_be_in_any_unit(ts):
    assert parsed({"text": "hi", "ts": ts}).ts == 1_700_000_000_250_000
