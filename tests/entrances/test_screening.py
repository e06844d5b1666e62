"""Change events, `--only` and `--skip-unlabelled` give the same results through every entrance."""

from stream_nb import Classifier
from tests.changes import Table, with_schema
from tests.kafka.rig import batch_fit, stored_counts

RECORDS = [
    {"text": "charged twice", "label": ["billing"], "lang": "en"},
    {"text": "cannot log in", "label": "account", "lang": "en"},
    {"text": "doppelt belastet", "label": "billing", "lang": "EN"},
    {"text": "not yet labelled", "label": None, "lang": "en"},
    {"text": "two labels", "label": ["billing", "account"], "lang": "en"},
]


def test_what_is_passed_over_is_counted_and_neither_learned_nor_rejected(entrance):
    learned = entrance.learn(RECORDS, only="lang=en", skip_unlabelled=True)
    assert {name: n for name, n in learned.tally.items() if n} == {"learned": 2, "skipped": 2, "rejected": 1}
    assert learned.reasons == ["invalid_field"]
    predictions = entrance.tag(RECORDS[:3], only="lang=en")
    assert [one["label"] for one in predictions if one["status"] != "skipped"] == ["billing", "account"]


def test_change_events_leave_the_model_of_the_final_table(entrance, store_url, model_name):
    table = Table(seed=1, full=False)
    table.change(80, ids=15)
    events = [with_schema(one) for _, one in table.events if one]
    fields = {"envelope": "debezium", "text_field": "body", "label_field": "team"}
    learned = entrance.learn(events, **fields)
    assert not learned.reasons
    assert sum(learned.tally.values()) == len(events)
    assert stored_counts(store_url, model_name) == batch_fit(table.labelled())
    rows = [one["payload"]["after"] for one in events]
    predictions = [one for one in entrance.tag(events, **fields) if one["status"] != "skipped"]
    assert [one["id"] for one in predictions] == [row["id"] for row in rows if row and row["body"]]


def test_flattened_rows_keep_a_text_that_is_left_out_and_name_an_edit_beside_it(
    entrance, store_url, model_name
):
    def row(id_, subject, body, team):
        return {"id": id_, "subject": subject, "body": body, "team": team, "tokens": 2}

    left_out = "__debezium_unavailable_value"
    rows = [row(id_, "card", "charged twice", "billing") for id_ in (1, 2)]
    rows += [
        row(1, "card", left_out, "fraud"),
        row(1, "parcel", left_out, "fraud"),
        row(2, "card", left_out, None),
    ]
    fields = {"text_field": "body", "categorical_field": "subject", "label_field": "team"}
    learned = entrance.learn(rows, envelope="debezium", keep_text=True, **fields)
    assert learned.reasons == ["missing_content"]
    assert "REPLICA IDENTITY FULL" in learned.said
    with Classifier(store_url, model_name) as nb:
        assert [(one["text"], one["label"]) for one in nb.records()] == [("charged twice", "fraud")]
