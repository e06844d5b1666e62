"""Change events, `--only` and `--skip-unlabelled` give the same results through every entrance."""

from tests.changes import Table, with_schema
from tests.kafka.rig import batch_fit, stored_counts

RECORDS = [
    {"text": "charged twice", "label": ["billing"], "lang": "en"},
    {"text": "cannot log in", "label": "account", "lang": "EN"},
    {"text": "doppelt belastet", "label": "billing", "lang": "de"},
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
