"""`learn` reads a mended --rejects file."""

import json
from pathlib import Path

import pytest

from tests.writers import WRITERS

RECORDS = [
    {"Body": "fine", "text": "fine", "label": "ham"},
    {"Body": 'one, "two"', "text": "one two", "label": "smap"},
    {"Body": "three", "text": "three", "label": "smap"},
]
ONLY = "--allowed-labels", "ham,spam"


def entries(name="bad"):
    return [json.loads(line) for line in Path(name).read_text("utf-8").splitlines()]


def mend(old, new, places=None, name="bad"):
    mended = [
        one | {"input": one["input"].replace(old, new)} if places is None or at in places else one
        for at, one in enumerate(entries(name))
    ]
    Path(name).write_text("".join(json.dumps(one) + "\n" for one in mended), "utf-8")


def texts(nb):
    return sorted(one["text"] for one in nb.lines("records"))


@pytest.mark.parametrize("kind", WRITERS)
def test_records_without_ids_count_once_however_often_they_were_rejected_or_mended(nb, each_store, kind):
    Path("data").write_bytes(WRITERS[kind](RECORDS))
    options = *ONLY, "--format", kind, "--text-field", "body", "--keep-text"
    nb("learn", "data", *options, "--rejects", "bad", code=3)
    Path("bad").write_text(Path("bad").read_text() * 2)  # as after a run that was killed before its commit
    assert list(entries()[0])[:4] == ["file", "line", "reason", "error"]

    mend("smap", "spam", [0, 2])
    tally = nb.json("learn", "bad", *options, "--rejects", "still", code=3)
    assert (tally["learned"], tally["duplicates"], tally["rejected"]) == (1, 1, 2)
    assert entries("still")[0] == entries()[1]
    mend("smap", "spam")
    mend("smap", "spam", name="still")
    assert [nb.json("learn", name, *options)["learned"] for name in ("bad", "still", "bad")] == [1, 0, 0]
    assert nb.classes() == {"ham": 1, "spam": 2}
    assert texts(nb) == ["fine", "one two" if kind == "fasttext" else 'one, "two"', "three"]


def test_rejects_of_several_files_keep_their_own_columns_and_spellings(nb):
    Path("a").write_bytes("text;n;ts;label\né;0,5;13/02/2026;ham\nà;1.250;01/02/2026;smap\n".encode("cp1252"))
    nb.write("b", 'label\tn\ttext\nham\t2\t"Hi" he said\nsmap\t1.250\t"quoted"\n')
    options = *ONLY, "--encoding", "cp1252", "--numeric-field", "n", "--keep-text"
    nb("learn", "a", "b", *options, "--rejects", "bad", code=3)
    Path("bad").write_text(Path("bad").read_text("utf-8").replace("smap", "spam"), "utf-8")
    nb("learn", "bad", *options)
    found = {one["text"]: one for one in nb.lines("records", "--label", "spam")}
    assert {text: one["numeric"]["n"] for text, one in found.items()} == {"à": 1250, '"quoted"': 1.25}
    assert found["à"]["ts"].startswith("2026-02-01")


def test_equal_rows_of_one_file_are_two_records(nb):
    nb("learn", nb.write("a", "text,label\nx,ham\n", "y,\n" * 2), "--rejects", "bad", code=3)
    mend("y,", "y,spam")
    assert nb.json("learn", "bad")["learned"] == 2


def test_an_entry_may_hold_several_rows_or_an_object_and_may_be_indented(nb):
    nb("learn", nb.write("a", "text,label\nx,ham\ny,\nz,\n"), "--rejects", "bad", "--keep-text", code=3)
    first, second = entries()
    mended = [first | {"input": '"y\ny",a\nw,b'}, second | {"input": {"text": "z", "label": "a"}}]
    nb("learn", nb.write("bad", json.dumps(mended, indent=2, sort_keys=True)))
    assert texts(nb) == ["w", "x", "y\ny", "z"]


def test_a_record_that_was_cut_short_is_not_learned_until_it_is_mended(nb):
    file = nb.write("a", "label,text\nham,x\nspam," + "long " * 20 + "\n")
    nb("learn", file, "--max-record-bytes", 50, "--rejects", "bad", code=3)
    assert "Copy it from a, line 3" in nb("learn", "bad", code=3).stderr
    mend("long ", "l ")
    assert nb.json("learn", "bad")["learned"] == 1


def test_a_broken_entry_costs_only_itself(nb):
    nb("learn", nb.write("a", "text,label\nx,ham\ny,\nz,\n"), "--rejects", "bad", code=3)
    nb.write("bad", Path("bad").read_text().replace('"y,"', '""y",a"').replace('"z,"', '"z,b"'))
    assert "bad, line 1: invalid_json" in nb("learn", "bad", code=3).stderr
    assert nb.classes() == {"ham": 1, "b": 1}


def test_the_entries_own_fields_can_still_be_learned(nb):
    nb("learn", nb.write("a", "text,label\nx,ham\ny,\n"), "--rejects", "bad", code=3)
    nb("learn", "bad", "--text-field", "input", "--label-field", "reason")
    assert nb.classes() == {"ham": 1, "missing_label": 1}


def test_an_entry_with_only_the_basic_keys_is_read_and_a_table_needs_its_columns(nb):
    inputs = {"jsonl": list(map(json.dumps, RECORDS[1:])), "csv": ['"one, two",one two,a', "three,three,b"]}
    for kind, raws in inputs.items():
        fault = {"reason": "label_not_allowed", "error": "The label is not allowed."}
        nb.write(
            f"{kind}.bad", *({"file": kind, "line": at, **fault, "input": raw} for at, raw in enumerate(raws))
        )
    assert nb.json("learn", "jsonl.bad", "--model", "new")["learned"] == 2
    assert nb.json("learn", "jsonl.bad", "--model", "new", "--again")["duplicates"] == 2
    assert "--columns" in nb.error("learn", "csv.bad", "--model", "new")
    assert nb.json("learn", "csv.bad", "--model", "new", "--columns", "Body,text,label")["learned"] == 2
