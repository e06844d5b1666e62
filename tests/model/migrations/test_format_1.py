"""Every later version must open what format 1 wrote. If a test here fails, mend the code, never the files."""

import shutil
from pathlib import Path

import pytest

from stream_nb import Classifier
from stream_nb.learning.learner import Learner
from stream_nb.lifecycle.expiry import Expiry
from stream_nb.lifecycle.snapshot import import_snapshot
from stream_nb.lifecycle.verify import verify
from stream_nb.store import open_store
from tests.models import class_sizes, stored_counts, tally

FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.fixture(params=["SQLite file", "snapshot in SQLite", "snapshot in Redis"])
def store_url(request, tmp_path):
    if request.param == "SQLite file":
        return f"sqlite:///{shutil.copy(FIXTURES / 'format-1.db', tmp_path)}"
    url = request.getfixturevalue("redis_url") if "Redis" in request.param else f"sqlite:///{tmp_path}/new.db"
    with open_store(url, request.getfixturevalue("model_name")) as store:
        import_snapshot(store, FIXTURES / "format-1.snapshot")
    return url


@pytest.fixture
def model_name(request, model_name):
    return "tickets" if request.node.callspec.params["store_url"] == "SQLite file" else model_name


@pytest.fixture
def nb(store_url, store):
    with Classifier(store_url, store.model) as classifier:
        yield classifier


def test_it_holds_what_was_written(nb, store, store_url):
    info, counts = nb.info(), stored_counts(store)
    if store_url.endswith("format-1.db"):
        assert (info["format"], info["version"]) == (1, 13)
    else:  # an import migrates it
        assert (info["format"], info["version"] > 13) == (3, True)
    assert (info["vocabulary"], info["settings"]["tokenizer_version"]) == (36, 1)
    assert info["classes"] == {
        "account": {"documents": 44, "tokens": 70_121},
        "billing": {"documents": 69, "tokens": 326},
    }
    assert (info["fields"], info["aliases"]) == (
        {"numeric": ["amount"], "categorical": ["via"]},
        {"payments": "billing"},
    )
    assert (info["ledger"]["human"], info["ledger"]["auto"], info["tuning"]["sample"]) == (113, 1, 105)
    assert (counts["card"], counts["typo"]) == ({"billing": (27, 27)}, {"account": (70_000, 1)})
    assert counts["via=email"] == {"account": (1, 1), "billing": (2, 2)}
    assert (Learner(store).positions(["example"]), store.note("example")) == ({"example": b"42"}, b"noted")
    assert verify(store) == []


def test_it_tokenizes_and_predicts_as_it_did(nb, connect, full_trust):
    known = ["Refund the charges, €20", "我要退款", "Reset the password at http://example.com/other"]
    assert [prediction.oov_rate for prediction in nb.tag_many(known)] == [0, 0, 0]
    mixed = {"text": "The card is locked", "numeric": {"amount": 35}, "categorical": {"via": "email"}}
    assert nb.tag(mixed).probabilities["account"] == pytest.approx(0.0005667986242453, rel=1e-9)
    odds = (69 * 28 / (326 + 36)) / (44 * 1 / (70_121 + 36))
    assert connect(likelihood="multinomial").tag("cards").probabilities["account"] == pytest.approx(
        1 / (1 + odds)
    )


def test_its_records_can_be_corrected_and_retracted(nb, store):
    feedback = [
        ({"id": 0, "text": "The card was charged twice", "label": "billing"}, "duplicates"),
        ({"id": 1, "label": "account", "ts": "2024-12-31"}, "duplicates"),
        ({"id": 7, "label": "payments"}, "duplicates"),
        ({"id": "retracted", "text": "Card", "label": "billing", "ts": "2025-01-01"}, "duplicates"),
        ({"id": 15, "label": "account", "ts": "2025-01-02"}, "corrected"),
        ({"id": "guessed", "label": "billing", "label_source": "auto", "ts": "2999-01-01"}, "corrected"),
        ({"id": "waiting", "label": "refunds"}, "learned"),
        ({"id": "pruned", "retract": True, "ts": "2999-01-01"}, "retracted"),
    ]
    for record, outcome in feedback:
        assert nb.learn(record) == tally(**{outcome: 1}), record
    counts = stored_counts(store)
    assert class_sizes(nb.info()) == {"account": 44, "billing": 68, "refunds": 1}
    assert counts["card"] == {"account": (1, 1), "billing": (25, 25), "refunds": (1, 1)}
    assert counts["typo"] == {"account": (70_000, 1)}
    assert verify(store) == []


def test_its_records_can_all_be_forgotten(nb, store):
    nb.configure(forget_after="5000w")
    Expiry(store).expire(store.read({}).now + 5001 * 7 * 86400 * 10**6)
    assert (nb.info()["documents"], stored_counts(store), verify(store)) == (0, {}, [])
    assert nb.info()["fields"] == {"numeric": [], "categorical": []}
