"""Ids that come again with another record's text."""

import pytest

from stream_nb import StreamNBError
from stream_nb.core.records import Record
from stream_nb.engine.engine import Engine
from stream_nb.learning import committer
from stream_nb.lifecycle.expiry import Expiry
from tests.cli.conftest import nb as shell
from tests.models import assert_batch_fit, stored_table, tally

__all__ = ["shell"]


def numbered(label, count=12, first=1):
    return [
        {"id": n, "text": f"the {label} {label}{n} {label}{n + 1}", "label": label}
        for n in range(first, first + count)
    ]


def write(path, records):
    lines = (f"{one['id']},{one['text']},{one['label']}\n" for one in records)
    path.write_text("id,text,label\n" + "".join(lines))
    return path


@pytest.mark.parametrize("in_one_run", [True, False])
def test_two_files_that_are_each_numbered_from_1_stop_before_anything_is_replaced(
    shell, tmp_path, in_one_run
):
    ham, spam = (write(tmp_path / f"{label}.csv", numbered(label)) for label in ("ham", "spam"))
    if not in_one_run:
        shell("learn", ham)
    said = shell("learn", *[ham] * in_one_run, spam, code=1).stderr
    assert all(option in said for option in ("--no-ids", "second --id-field", "--allow-reused-ids"))
    assert shell.classes() == {"ham": 12}
    shell("learn", spam, "--no-ids")
    assert shell.classes() == {"ham": 12, "spam": 12}
    assert shell.json("learn", spam, "--allow-reused-ids")["corrected"] == 12


def test_it_stops_also_where_the_first_collision_ends_a_commit(nb, store, monkeypatch):
    monkeypatch.setattr(committer, "_MOST_RECORDS", 13)
    nb.learn("first", "ham")
    with pytest.raises(StreamNBError, match="12 ids, such as 1,"):
        nb.learn_many(numbered("ham") + numbered("spam"))
    assert "spam" not in nb.classes


def test_older_records_under_the_same_ids_are_not_passed_over_in_silence(nb):
    nb.learn_many(one | {"ts": "2024-01-01"} for one in numbered("ham"))
    with pytest.raises(StreamNBError, match="unrelated text"):
        nb.learn_many(one | {"ts": "2023-01-01"} for one in numbered("spam"))


def test_edits_and_a_few_rewritten_texts_are_corrections(nb, caplog):
    nb.learn_many(numbered("ham", 100))
    edited = [
        one | {"text": one["text"] + " and a long reply of many other words"} for one in numbered("ham", 100)
    ]
    assert nb.learn_many(edited) == tally(corrected=100)
    assert not caplog.text
    assert nb.learn_many(numbered("redacted", 6) + edited[6:]) == tally(corrected=6, duplicates=94)
    assert "came again with unrelated text, and so did 5 more" in caplog.text


def test_a_stream_warns_and_goes_on_and_revert_brings_the_records_back(nb, store):
    nb.learn_many(numbered("ham"))
    moment = store.read({}).now
    outcome = Engine(store, stream=True).learn([Record(**one) for one in numbered("spam")])
    assert (outcome.tally.corrected, len(outcome.reused)) == (12, 12)
    assert "unrelated text" in outcome.notices()[0]
    assert nb.revert(since=moment)["restored"] == 12
    assert_batch_fit(store, numbered("ham"))


def test_the_default_ledger_keeps_every_record(nb, store):
    assert nb.info()["settings"]["remember"] == "all"
    nb.learn_many(numbered("ham"))
    assert Expiry(store).expire(2**61) == 0
    assert len(stored_table(store, "ledger")) == 12


def test_an_edited_file_is_not_learned_again_once_its_records_have_left_the_ledger(shell, tmp_path):
    shell("learn", write(tmp_path / "old.csv", numbered("old", 30, 100)), "--remember", 20)
    path, records = tmp_path / "ham.csv", numbered("ham")
    shell("learn", write(path, records))
    records[3]["label"] = "spam"
    assert shell.json("learn", write(path, records)) == tally(corrected=1, duplicates=11)
    shell("learn", write(tmp_path / "more.csv", numbered("more", 10, 200)))
    records[4]["label"] = "spam"
    assert "left the ledger (--remember), so they would count twice" in shell.error(
        "learn", write(path, records)
    )
    assert shell.classes() == {"old": 30, "ham": 11, "spam": 1, "more": 10}
