"""Each command that works on a model is a method, which returns what the command prints with --json."""

import json
from keyword import iskeyword

import pytest
from click.testing import CliRunner

from stream_nb import Classifier, InvalidRecord, InvalidSetting, StreamNBError, UnknownModel
from stream_nb.cli import main
from tests.models import connect, made_up, store
from tests.services.jobs import jsonl

__all__ = ["connect", "store"]

SERVICES = {"demo", "worker", "publish", "dead-letters", "serve"}
LEARNED, TESTED = made_up(90), made_up(90, seed=1, words=90)


@pytest.fixture
def printed(store_url, model_name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "learned.jsonl").write_text(jsonl(LEARNED))
    (tmp_path / "tested.jsonl").write_text(jsonl(TESTED))

    def run(line, model=model_name):
        result = CliRunner().invoke(main, [*line.split(), "--store", store_url, "--model", model, "--json"])
        assert result.exit_code == 0, result.output
        values = list(map(json.loads, result.stdout.splitlines()))
        return values if line.startswith("drift") else values[0]

    return run


@pytest.fixture
def nb(connect):
    """It would not look at the store again for an hour, so it sees a change only because it made it."""
    classifier = connect(ngrams=1, max_staleness=3600)
    classifier.learn_many(LEARNED)
    classifier.tag("w1")
    return classifier


def test_no_command_lacks_its_method():
    commands = set(main.list_commands(None)) - SERVICES
    names = {name.replace("-", "_") + "_" * iskeyword(name) for name in commands}
    assert len(names) > 20 and names <= set(dir(Classifier))


def test_methods_that_read_return_what_their_commands_print(nb, printed, tmp_path, caplog):
    assert nb.evaluate(TESTED, alpha=9, report="r.html") == printed("evaluate tested.jsonl --alpha 9")
    assert "with alpha 9" in (tmp_path / "r.html").read_text("utf-8")
    assert nb.evaluate(TESTED) != nb.evaluate(TESTED, alpha=9)
    assert nb.evaluate(TESTED, progressive=True, label_delay=5, step=3, ngrams=2) == printed(
        "evaluate tested.jsonl --progressive --label-delay 5 --step 3 --ngrams 2"
    )
    reports = nb.drift(TESTED, reference=LEARNED, drift_window=40)
    assert "Not tested: 10 messages at the end, short of a full drift_window" in caplog.text
    assert len(reports) == 2
    assert reports == printed("drift tested.jsonl --reference learned.jsonl --drift-window 40")
    assert nb.verify() == printed("verify")
    (own,) = (one for one in nb.models() if one["model"] == nb.info()["model"])  # other tests share the Redis
    assert own["documents"] == 90 and own in printed("models")
    assert nb.export("a.snapshot") == printed("export b.snapshot")
    assert nb.info()["records"] == 90


def test_methods_that_write_return_what_their_commands_print(nb, printed, model_name):
    twin = f"{model_name}-twin"

    def same(found, line):
        anyhow = {"store": None}  # how full it is changes from one call to the next
        assert json.dumps(found | anyhow) == json.dumps(printed(line, twin) | anyhow).replace(
            twin, model_name
        )

    nb.export("a.snapshot")
    printed("import a.snapshot", twin)
    same(nb.merge_labels("a", "b"), "merge-labels a b")
    assert nb.classes == ["b", "c"]
    same(nb.prune(min_count=2, keep=5), "prune --min-count 2 --keep 5")
    assert nb.info()["vocabulary"] == 5 and nb.tag(" ".join(one["text"] for one in LEARNED)).oov_rate > 0
    same(nb.reset_baseline(), "reset-baseline")
    same(nb.import_("a.snapshot", replace=True), "import a.snapshot --replace")
    assert nb.classes == ["a", "b", "c"]
    same(nb.drop(), "drop --yes")
    assert nb.tag("w1").status == "untrained"
    same(nb.create(ngrams=2, alpha=0.5), "create --ngrams 2 --alpha 0.5")
    same(nb.configure(min_confidence=0.7), "configure --min-confidence 0.7")
    assert nb.learn_many(LEARNED)["learned"] == 90
    printed("drop --yes", twin)


def test_nothing_that_was_learned_is_replaced_unasked(nb, store_url, tmp_path):
    nb.export(tmp_path / "a.snapshot")
    with pytest.raises(StreamNBError, match="exists"):
        nb.create()
    with pytest.raises(StreamNBError, match="replace=True"):
        nb.import_(tmp_path / "a.snapshot")
    if store_url.startswith("sqlite"):
        with pytest.raises(InvalidSetting, match="the store itself"):
            nb.export(tmp_path / "store.db")
    nb.rebuild(ngrams=2)
    with Classifier(store_url, f"{nb.info()['model']}@candidate") as candidate:
        for change in (lambda: candidate.prune(keep=1), lambda: candidate.merge_labels("a", "b")):
            with pytest.raises(InvalidSetting, match="can only be read or dropped"):
                change()
        candidate.drop()
        with pytest.raises(UnknownModel):
            candidate.drop()
    assert nb.info()["records"] == 90


def test_the_empty_model_that_a_classifier_starts_with_is_not_in_the_way(tmp_path):
    with Classifier() as nb, Classifier(ngrams=3) as copy:
        assert nb.create(ngrams=2)["settings"]["ngrams"] == 2
        nb.learn_many(LEARNED)
        nb.export(tmp_path / "a.snapshot")
        copy.import_(tmp_path / "a.snapshot")
        assert copy.tag("w1 w2") == nb.tag("w1 w2") and copy.learn("w1", "a")["learned"] == 1
        with pytest.raises(StreamNBError, match="exists"):
            copy.import_(tmp_path / "a.snapshot")
    with Classifier(f"sqlite:///{tmp_path}/a.db", ngrams=2) as nb:
        assert nb.create()["settings"]["ngrams"] == 2


def test_bad_records_and_arguments_are_named():
    with Classifier() as nb:
        nb.learn_many(LEARNED)
        spoiled = [*TESTED, {"text": 5}]
        for call in (nb.evaluate, lambda some, **more: nb.drift(some, reference=TESTED, **more)):
            with pytest.raises(InvalidRecord, match="At index 90"):
                call(spoiled)
        assert nb.evaluate(spoiled, errors="skip")["rejected"] == 1
        assert len(nb.drift(spoiled, reference=TESTED, drift_window=45, errors="skip")) == 2
        for call, message in [
            (lambda: nb.evaluate(TESTED, step=5), "step needs progressive=True"),
            (lambda: nb.evaluate(TESTED, progressive=True, label_delay=-1), "label_delay takes"),
            (lambda: nb.evaluate(TESTED, report="data.csv"), "report takes"),
            (lambda: nb.evaluate([]), "No record has content"),
            (lambda: nb.drift(TESTED, reference=TESTED, drift_effect=9), "drift_effect takes"),
            (nb.prune, "min_count, keep or both"),
            (lambda: nb.prune(keep=0.5), "keep takes"),
        ]:
            with pytest.raises(StreamNBError, match=message):
                call()
