"""Meta fields and kept text reach the ledger through every entrance, on both stores."""

from stream_nb import Classifier
from stream_nb.lifecycle.listing import list_records
from stream_nb.lifecycle.selection import Selection
from stream_nb.store import open_store
from tests.models import tally

FEEDBACK = [
    {"id": 1, "text": "Offer, prize!", "label": "ham", "by": {"agent": "ann"}, "other": "x"},
    {"id": 2, "text": "Lunch?", "label": "ham"},
    {"id": 1, "label": "spam", "by": {"agent": 7}},
    {"id": 3, "text": "Meeting", "label": "ham", "by": {"agent": ["ann", "bob"]}},
]


def test_labels_and_awaiting_messages_keep_their_provenance(entrance, store_url, model_name):
    learned = entrance.learn(FEEDBACK, meta_field="by.agent", keep_text=True, await_labels="1h")
    assert (learned.tally, learned.reasons) == (tally(learned=2, corrected=1, rejected=1), ["invalid_field"])
    entrance.tag([{"id": 4, "text": "A prize", "customer": "c-9"}], meta_field="customer")

    with open_store(store_url, model_name) as store:
        plain, corrected = list_records(store, Selection())
        (waiting,) = list_records(store, Selection(), awaiting=True)
    assert (plain["text"], plain["meta"]) == ("Lunch?", {})
    assert (corrected["text"], corrected["meta"]) == ("Offer, prize!", {"by.agent": "7"})
    assert [(one["label"], one["meta"]) for one in corrected["history"]] == [("ham", {"by.agent": "ann"})]
    assert (waiting["text"], waiting["meta"]) == ("A prize", {"customer": "c-9"})


def test_a_process_that_was_not_told_of_the_models_fields_reads_them_too(entrance, store_url, model_name):
    with Classifier(store_url, model_name, meta_field="customer", categorical_field="plan") as nb:
        nb.learn({"id": 1, "text": "hello", "label": "sales", "plan": "free", "customer": "c-1"})
    entrance.learn([{"id": 2, "text": "hello", "label": "support", "plan": "paid", "customer": "c-2"}])
    answers = entrance.tag([{"text": "hello", "plan": plan} for plan in ("free", "paid")])
    assert [answer["label"] for answer in answers] == ["sales", "support"]
    with Classifier(store_url, model_name) as nb:
        assert nb.erase(where={"customer": "c-2"})["erased"] == 1
