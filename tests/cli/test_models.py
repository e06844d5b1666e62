import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from stream_nb.store import open_store
from stream_nb.store.protocol import Commit


def test_create_stores_settings_and_refuses_to_overwrite(nb, each_store):
    settings = nb.json("create", "--ngrams", 2, "--html", "--remember", "30d", "--allowed-labels", "a,b")[
        "settings"
    ]
    assert (settings["ngrams"], settings["html"], settings["remember"]) == (2, True, "30d")
    assert nb.json("info")["settings"] == settings
    assert "exists" in nb.error("create")


def test_a_wrong_setting_creates_nothing(nb):
    assert "--alpha" in nb.error("create", "--alpha", "-1", code=2)
    assert nb.json("models") == []


def test_configure_shows_what_changed_and_refuses_feature_settings(nb, trained):
    assert nb("configure", "--min-confidence", 0.95).stdout == "--min-confidence: 0 -> 0.95\n"
    assert nb.lines("tag", "--text", "prize offer")[0]["status"] == "low_confidence"
    assert "stream-nb rebuild" in nb.error("configure", "--ngrams", 2)
    assert "Give a setting" in nb.error("configure", code=2)


def test_info_lists_classes_and_their_most_telling_words(nb, trained):
    assert nb("info", "--top", 2).stdout.splitlines()[-3:] == [
        "CLASS  RECORDS  SHARE  TOKENS  MOST TELLING",
        "ham          2  50.0%       5  meeting, project",
        "spam         2  50.0%       5  offer, prize",
    ]


def test_info_copes_with_an_empty_model_and_with_odd_labels(nb):
    nb("create", "--prior", "a=3,b=1")
    assert "prior a=0.75,b=0.25" in nb("info").stdout
    nb("learn", nb.write("a.jsonl", {"label": "two\nlines\x1b", "numeric": {"size": 1}}))
    assert "two\\nlines\\x1b" in nb("info").stdout


def test_models_lists_each_with_its_size(nb, trained):
    nb("create", "--model", "blank")
    assert [(one["model"], one["documents"]) for one in nb.json("models")] == [("blank", 0), ("default", 4)]
    assert nb("models").stdout.splitlines()[2].split()[:4] == ["default", "4", "2", "4"]


@pytest.mark.parametrize("answer", ["", "\n", "n\n"])
def test_drop_keeps_the_model_unless_told_yes(nb, trained, answer):
    assert "--yes" in nb("drop", input=answer, code=1).stderr
    assert nb.classes() == {"ham": 2, "spam": 2}


def test_drop_deletes_one_model(nb, trained):
    nb("create", "--model", "other")
    nb("drop", input="y\n")
    assert [one["model"] for one in nb.json("models")] == ["other"]


@pytest.mark.parametrize(
    "command",
    [
        "info",
        "drop -y",
        "tune",
        "verify",
        "prune --keep 1",
        "export x",
        "merge-labels a b",
        "configure --alpha 1",
    ],
)
def test_an_unknown_model_is_named_and_no_file_is_made(nb, command):
    assert "no model 'nope'" in nb.error(*command.split(), "--model", "nope")
    assert list(Path().iterdir()) == []


def test_merge_labels_moves_counts_and_later_feedback(nb, trained):
    assert nb("merge-labels", "SPAM", "junk").stdout == "'SPAM' is now 'junk', which has 2 records.\n"
    nb("learn", "-", input="label,text\nspam,win\n")
    assert nb.classes() == {"ham": 2, "junk": 3}
    assert nb.json("merge-labels", "junk", "ham")["documents"] == 5


def test_on_a_terminal_a_real_merge_asks_first(nb, trained, monkeypatch):
    monkeypatch.setattr("click.testing._NamedTextIOWrapper.isatty", lambda stream: stream.name == "<stdin>")
    assert "?" not in nb("merge-labels", "spam", "junk").stderr
    assert "Merge 'junk' into it for good?" in nb("merge-labels", "junk", "ham", input="n\n", code=1).stderr
    assert nb.classes() == {"ham": 2, "junk": 2}
    nb("merge-labels", "junk", "ham", input="y\n")
    nb("learn", "-", input="label,text\nnews,today\n")
    assert "?" not in nb("merge-labels", "news", "ham", "--yes").stderr
    assert nb.classes() == {"ham": 5}


def test_tune_freezes_and_thaws(nb):
    nb("learn", nb.write("a.csv", "label,text\n", *(f"{n % 2},w{n % 2} x{n % 7}\n" for n in range(200))))
    assert nb.json("tune", "--freeze")["frozen"] is True
    nb("learn", "a.csv", "--again")
    assert nb.json("info")["tuning"]["sample"] == 200
    assert "Frozen" not in nb("tune").stdout
    assert nb.json("info")["tuning"]["sample"] == 400


def test_prune_needs_a_rule_and_reports_what_is_left(nb, trained):
    assert "--min-count" in nb.error("prune", code=2)
    assert nb("prune", "--min-count", 3).stdout == "Removed 2 tokens, leaving 2.\n"
    assert nb.json("prune", "--keep", 1) == {"removed": 1, "vocabulary": 1}


def test_verify_fails_on_a_damaged_model(nb, trained):
    assert nb.json("verify") == {"model": "default", "ok": True, "problems": []}
    with closing(sqlite3.connect("stream-nb.db")) as db, db:
        db.execute("DELETE FROM stream_nb_entries WHERE name = 'rows'")
    assert nb.json("verify", code=1)["problems"]


def test_a_snapshot_carries_a_model_and_its_file_positions_to_another_store(nb, trained, each_store):
    source = "--store", "sqlite:///stream-nb.db", "--model", "default"
    nb("export", "model.snapshot", *source)
    nb("import", "model.snapshot")
    assert nb.lines("tag", "--text", "prize offer")[0]["confidence"] == pytest.approx(12 / 13)
    assert nb.json("learn", "train.csv")["learned"] == 0
    assert "--replace" in nb.error("import", "model.snapshot")
    nb("import", "model.snapshot", "--replace")
    assert "damaged" in nb.error("import", "train.csv", "--replace")
    assert nb.classes() == {"ham": 2, "spam": 2}


def test_export_does_not_overwrite_the_store(nb, trained):
    assert "store itself" in nb.error("export", "./stream-nb.db", code=2)


def test_a_damaged_model_is_listed_as_such_and_hides_no_other(nb, trained):
    nb("create", "--model", "broken")
    with open_store("sqlite:///stream-nb.db", "broken") as store:
        generation = store.read({}).head.cursor.generation
        store.apply(Commit(generation=generation, time=0, writes={"state": {b"meta": b"{"}}))
    assert [(one["model"], one["documents"]) for one in nb.json("models")] == [
        ("broken", None),
        ("default", 4),
    ]
    assert nb("models").stdout.splitlines()[1].split()[:2] == ["broken", "damaged"]
