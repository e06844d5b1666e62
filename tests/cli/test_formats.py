"""Every format keeps the promises of CSV."""

import gzip
import json
import subprocess
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stream_nb import Classifier
from stream_nb.engine import files
from stream_nb.store import open_store
from tests.models import stored_counts
from tests.writers import WRITERS, workbook

NEW = ["parquet", "xlsx", "fasttext"]
TEXTS = {"spam": "win a prize, 中奖", "ham": 'the "café" meeting'}
RECORDS = [{"text": f"{text} w{at}", "label": label} for at in range(15) for label, text in TEXTS.items()]


def saved(kind, records=RECORDS, name="data"):
    Path(name).write_bytes(WRITERS[kind](records))
    return name


def counts(model="default"):
    with open_store("sqlite:///stream-nb.db", model) as store:
        return stored_counts(store)


@pytest.mark.parametrize("kind", NEW)
def test_the_counts_are_those_of_csv_from_a_file_gzipped_or_on_standard_input(nb, kind):
    nb("learn", saved("csv"), "--model", "csv")
    content = WRITERS[kind](RECORDS)
    Path("packed").write_bytes(gzip.compress(content))
    assert nb.json("learn", saved(kind), "--format", kind)["learned"] == 30
    nb("learn", "packed", "--model", "packed")
    nb("learn", "-", "--model", "input", input=content)
    assert counts() == counts("packed") == counts("input") == counts("csv")


def test_every_kind_of_file_and_of_frame_gives_the_counts_of_the_records_themselves(nb):
    for kind in WRITERS:
        nb("learn", saved(kind, name=kind), "--model", kind)
    frames = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.Table.from_pylist, "dicts": list}
    for kind, framed in frames.items():
        with Classifier("sqlite:///stream-nb.db", kind) as classifier:
            classifier.learn_many(framed(RECORDS))
    expected = counts("dicts")
    assert (expected["中奖"], expected["w3"]) == ({"spam": (15, 15)}, {"ham": (1, 1), "spam": (1, 1)})
    assert [kind for kind in (*WRITERS, *frames) if counts(kind) != expected] == []


@pytest.mark.parametrize("kind", NEW)
def test_a_pipe_is_read(cli, tmp_path, kind):
    command, content = cli.command("learn", "-", "--json"), gzip.compress(WRITERS[kind](RECORDS))
    done = subprocess.run(command, input=content, cwd=tmp_path, capture_output=True, check=True)
    assert json.loads(done.stdout)["learned"] == 30


@pytest.mark.parametrize("kind", ["parquet", "xlsx"])
@pytest.mark.parametrize("more", [(), ("--no-ids",)])
def test_the_field_options_work_as_on_csv(nb, kind, more):
    records = [
        {
            "Key": float(at % 20),
            **one,
            "n": at / 8,
            "c": at % 3 or None,
            "w": 1 + at % 2,
            "by": "ann",
            "s": at % 5 > 0,
        }
        | ({"label": None} if at == 7 else {})
        for at, one in enumerate(RECORDS)
    ]
    options = ["--id-field", "key", "--numeric-field", "n", "--categorical-field", "c", "--weight-field", "w"]
    options += ["--meta-field", "by", "--only", "s=true", "--skip-unlabelled", *more]
    expected = nb.json("learn", saved("csv", records), *options, "--model", "csv")
    assert nb.json("learn", saved(kind, records), *options) == expected
    assert expected["skipped"] == 7
    assert counts() == counts("csv")
    assert nb.lines("records", "--where", "by=ann", "--limit", 1)[0]["meta"] == {"by": "ann"}


@pytest.mark.parametrize("kind", NEW)
def test_every_command_that_reads_files_answers_as_for_csv(nb, kind):
    earlier = [{"text": one["text"] + " earlier", "label": one["label"]} for one in RECORDS]
    nb("learn", saved("csv", earlier))
    nb("learn", "data", "--model", "other")
    saved("csv")
    commands = [
        ("tag", "data"),
        ("evaluate", "data", "--json"),
        ("drift", "data", "--reference", "data", "--json"),
    ]
    commands += [("compare", "data", "--with", "other", "--json")]

    def answers():
        # The order of equally doubtful records is random.
        suggested = nb.lines("suggest", "data", "--limit", len(RECORDS), "--random-share", 0)
        assert sorted(one["text"] for one in suggested) == sorted(one["text"] for one in RECORDS)
        return [nb(*command).stdout for command in commands], {
            one["text"]: one["suggested"] for one in suggested
        }

    expected = answers()
    saved(kind)
    assert answers() == expected
    nb("tune", "--validation", saved(kind, RECORDS * 4))


@pytest.mark.parametrize("kind", NEW)
def test_a_file_resumes_after_a_crash_and_after_growing_and_is_then_skipped(
    nb, each_store, kind, monkeypatch
):
    learn = files.FileLearning._learn

    def crashing(self, batch):
        if self.tally.learned:
            raise SystemExit(9)
        learn(self, batch)

    with monkeypatch.context() as patch:
        patch.setattr(files, "BATCH_SIZE", 7)
        patch.setattr(files.FileLearning, "_learn", crashing)
        nb("learn", saved(kind, RECORDS[:20]), code=9)
    place = {"parquet": "row 8", "xlsx": "row 9", "fasttext": "line 8"}[kind]
    assert f"Resuming data at {place}" in nb("learn", "data").stderr
    assert nb.json("learn", saved(kind))["learned"] == 10
    assert "Skipped copy" in nb("learn", saved(kind, name="copy")).stderr
    assert "count twice" in nb.error("learn", saved(kind, [RECORDS[0], *RECORDS[2:]]))
    assert nb.classes() == {"spam": 15, "ham": 15}


def test_half_a_fasttext_line_gives_way_to_the_whole(nb):
    nb("learn", nb.write("data", "__label__a one\n__label__b tw"))
    nb("learn", nb.write("data", "o three\n", mode="a"))
    nb("learn", nb.write("whole", "__label__a one\n__label__b two three\n"), "--model", "whole")
    assert counts() == counts("whole")


def test_each_sheet_has_a_position_of_its_own(nb):
    Path("b").write_bytes(workbook(A=[["text", "label"], ["x", "a"]], B=[["text", "label"], ["y", "b"]]))
    assert [nb.json("learn", "b", "--sheet", sheet)["learned"] for sheet in "ABAB"] == [1, 1, 0, 0]


@pytest.mark.parametrize("kind", ["parquet", "xlsx"])
def test_a_format_that_the_file_does_not_have_is_refused(nb, kind):
    assert "data is not a" in nb.error("learn", saved("csv"), "--format", kind)


def test_columns_of_one_name_are_joined(nb):
    rows = [
        ["Summary", "label", "Comment", "Comment"],
        ["s", "a", "one", "two"],
        ["t", "b", "", "three"],
        ["u", "b", "4"],
    ]
    Path("book").write_bytes(workbook(rows))
    for file in ("book", nb.write("table", *(",".join(row) + "\n" for row in rows))):
        fields = "--text-field", "summary", "--text-field", "Comment", "--model", file
        nb("learn", file, *fields, "--keep-text")
        assert {one["text"] for one in nb.lines("records", "--model", file)} == {
            "s\none\ntwo",
            "t\nthree",
            "u\n4",
        }
        assert nb.lines("tag", file, *fields, "--keep-input")[0]["input"]["Comment"] == "one\ntwo"


def partitioned(rows, *by):
    pq.write_to_dataset(pa.Table.from_pylist(rows), "set", partition_cols=by)
    Path("set/_SUCCESS").touch()
    Path("set/.part-0.crc").write_bytes(b"crc")


def test_a_folder_is_read_with_its_partition_columns_and_each_row_counts_once(nb, each_store):
    rows = [{"text": "same words", "label": label, "day": day} for label in ("a/b", "é") for day in (9, 10)]
    partitioned(rows, "label", "day")
    assert nb.json("learn", "set")["learned"] == 4
    assert nb.json("learn", "set")["learned"] == 0
    assert nb.json("learn", *Path("set").rglob("*.parquet"))["learned"] == 0
    partitioned([rows[0] | {"day": 1}, rows[0] | {"text": "other words"}], "label", "day")
    Path("set").rename("moved")
    assert nb.json("learn", "moved")["learned"] == 2
    assert nb.classes() == {"a/b": 4, "é": 2}
    tagged = nb.lines("tag", "moved/label=a%2Fb", "--keep-input")
    assert [(one["input"]["label"], one["input"]["day"]) for one in tagged] == [
        ("a/b", n) for n in (1, 9, 9, 10)
    ]


def test_a_rejected_row_keeps_its_partition_columns(nb):
    partitioned([{"text": "x", "label": label} for label in ("ham", "smap", None)], "label")
    result = nb("learn", "set", "--allowed-labels", "ham,spam", "--rejects", "bad", code=3)
    assert "missing_label" in result.stderr
    nb("learn", nb.write("bad", Path("bad").read_text().replace("smap", "spam")), code=3)
    assert nb.classes() == {"ham": 1, "spam": 1}


@pytest.mark.parametrize(
    ("stray", "words"), [("notes.csv", "is not Parquet"), ("_delta_log", "rows that were deleted")]
)
def test_a_folder_that_is_no_plain_parquet_set_is_refused(nb, stray, words):
    partitioned([{"text": "x", "label": "a"}], "label")
    nb.write(f"set/{stray}", "text,label\n")
    assert words in nb.error("learn", "set")
