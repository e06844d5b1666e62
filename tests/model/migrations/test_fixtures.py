"""Later versions must open what formats 2 and 3 wrote. If a test fails, mend the code, never the files."""

import json
import shutil
from pathlib import Path

import pytest

from stream_nb import Classifier
from stream_nb.lifecycle.snapshot import import_snapshot
from stream_nb.lifecycle.verify import verify
from stream_nb.model.migrations.documents import FORMAT
from stream_nb.store import open_store
from tests.fixtures.make import SENTENCE_MODEL, seen
from tests.models import stored_counts, tally
from tests.sentence_models import write_model

FIXTURES = Path(__file__).parents[2] / "fixtures"
EXPECTED = {number: json.loads((FIXTURES / f"format-{number}.json").read_text("utf-8")) for number in (2, 3)}
for _model in EXPECTED[2].values():
    _model["info"]["settings"]["remember"] = "all"  # in place of the default of that time

each_format = pytest.mark.parametrize("number", EXPECTED)


@pytest.fixture
def database(number, tmp_path, monkeypatch, request):
    if number == 2:
        request.getfixturevalue("full_trust")
    monkeypatch.chdir(tmp_path)
    write_model(tmp_path / SENTENCE_MODEL)
    return f"sqlite:///{shutil.copy(FIXTURES / f'format-{number}.db', tmp_path)}"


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


@pytest.mark.parametrize(("number", "model"), [(n, model) for n in EXPECTED for model in EXPECTED[n]])
def test_each_model_holds_and_answers_what_it_did(database, number, model):
    with Classifier(database, model) as nb, open_store(database, model) as store:
        assert_holds(seen(nb, model), EXPECTED[number][model])
        assert verify(store) == []


@each_format
@pytest.mark.usefixtures("database")
def test_the_snapshot_opens_in_either_store_and_its_history_still_acts(store, store_url, number):
    import_snapshot(store, FIXTURES / f"format-{number}.snapshot")
    with Classifier(store_url, store.model) as nb:
        found, expected = seen(nb, "tickets"), EXPECTED[number]["tickets"]
        was_migrated = found["info"]["version"] > expected["info"]["version"]
        assert (found["info"]["format"], was_migrated) == (FORMAT, number < FORMAT)
        found["info"] |= {"format": number, "version": expected["info"]["version"]}
        assert_holds(found, expected)
        assert nb.learn("a secret", "a", id="erased") == tally(duplicates=1)
        assert nb.learn(id="waiting", label="a") == tally(learned=1)
        assert nb.revert(where={"agent": "bob"})["restored"] == 1
        assert [one["label"] for one in nb.records(id="0-0")] == ["a"]
        assert next(iter(nb.records(id="waiting")))["meta"] == {"agent": "cy"}
    assert verify(store) == []


@each_format
@pytest.mark.parametrize("switch", ["promote", "rollback"])
def test_the_other_generations_catch_up_and_take_over(database, switch):
    with Classifier(database, "tickets") as nb:
        nb.learn("something new", "e", id="new")
        getattr(nb, switch)()
        assert (nb.info()["settings"]["ngrams"], "e" in nb.classes) == (2 if switch == "promote" else 1, True)


@pytest.mark.parametrize(("number", "model"), [(n, m) for n in EXPECTED for m in EXPECTED[n] if "@" not in m])
def test_every_record_can_be_retracted(database, model):
    with Classifier(database, model) as nb, open_store(database, model) as store:
        nb.learn_many({"id": one["id"], "retract": True, "ts": "2999-01-01"} for one in list(nb.records()))
        assert (nb.info()["documents"], stored_counts(store), verify(store)) == (0, {}, [])


@pytest.mark.parametrize("number", [3])
def test_the_register_keeps_tokens_logs_and_the_tenants_that_have_left(database):
    with Classifier(database, "mail") as nb, Classifier(database, "ws-{workspace}", target="team") as routed:
        assert [(one["name"], one["role"]) for one in nb.token.list()] == [("lea", "admin")]
        assert [one["action"] for one in nb.log()] == ["configure"]
        tallies = [routed.learn("w0", workspace=name, team="a") for name in ("acme", "gone")]
        assert [(one["learned"], one["skipped"]) for one in tallies] == [(1, 0), (0, 1)]
