"""Every later version must open what format 2 wrote. If a test here fails, mend the code, never the files."""

import json
import shutil
from pathlib import Path

import pytest

from stream_nb import Classifier
from stream_nb.lifecycle.snapshot import import_snapshot
from stream_nb.lifecycle.verify import verify
from stream_nb.store import open_store
from tests.fixtures.make import SENTENCE_MODEL, seen
from tests.models import stored_counts, tally
from tests.sentence_models import write_model

FIXTURES = Path(__file__).parents[2] / "fixtures"
EXPECTED = json.loads((FIXTURES / "format-2.json").read_text("utf-8"))
for _model in EXPECTED.values():
    _model["info"]["settings"]["remember"] = "all"  # in place of the default of that time


pytestmark = pytest.mark.usefixtures("full_trust")


@pytest.fixture
def database(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_model(tmp_path / SENTENCE_MODEL)
    return f"sqlite:///{shutil.copy(FIXTURES / 'format-2.db', tmp_path)}"


def assert_holds(found, expected):
    """A later version may add keys."""
    if isinstance(expected, dict):
        for name, part in expected.items():
            assert_holds(found[name], part)
    elif isinstance(expected, list):
        for one, part in zip(found, expected, strict=True):
            assert_holds(one, part)
    else:
        assert found == (pytest.approx(expected, rel=1e-5) if isinstance(expected, float) else expected)


@pytest.mark.parametrize("model", EXPECTED)
def test_each_model_holds_and_answers_what_it_did(database, model):
    with Classifier(database, model) as nb, open_store(database, model) as store:
        assert_holds(seen(nb, model), EXPECTED[model])
        assert verify(store) == []


def test_the_snapshot_opens_in_either_store_and_its_history_still_acts(store, store_url):
    import_snapshot(store, FIXTURES / "format-2.snapshot")
    with Classifier(store_url, store.model) as nb:
        found, expected = seen(nb, "tickets"), EXPECTED["tickets"]
        assert (found["info"]["format"], found["info"]["version"] > expected["info"]["version"]) == (3, True)
        found["info"] |= {"format": 2, "version": expected["info"]["version"]}
        assert_holds(found, expected)
        assert nb.learn("a secret", "a", id="erased") == tally(duplicates=1)
        assert nb.learn(id="waiting", label="a") == tally(learned=1)
        assert nb.revert(where={"agent": "bob"})["restored"] == 1
        assert [one["label"] for one in nb.records(id="0-0")] == ["a"]
        assert next(iter(nb.records(id="waiting")))["meta"] == {"agent": "cy"}
    assert verify(store) == []


@pytest.mark.parametrize("switch", ["promote", "rollback"])
def test_the_other_generations_catch_up_and_take_over(database, switch):
    with Classifier(database, "tickets") as nb:
        nb.learn("something new", "e", id="new")
        getattr(nb, switch)()
        assert (nb.info()["settings"]["ngrams"], "e" in nb.classes) == (2 if switch == "promote" else 1, True)


@pytest.mark.parametrize("model", ["tickets", "orders", "vectors"])
def test_every_record_can_be_retracted(database, model):
    with Classifier(database, model) as nb, open_store(database, model) as store:
        nb.learn_many({"id": one["id"], "retract": True, "ts": "2999-01-01"} for one in list(nb.records()))
        assert (nb.info()["documents"], stored_counts(store), verify(store)) == (0, {}, [])
