"""Files under a route, and the commands that take a pattern."""

import csv
import io
from pathlib import Path

import pytest
from pyarrow import parquet

from stream_nb.engine.router import Router

ROUTE = "--model", "ws-{workspace}", "--target", "team", "--multi-target", "tags"
TICKETS = """Workspace,text,team,tags
Ab3X,my card was charged twice,billing,refund#card
Ab3X,cannot log in,account,login
aB3x,parcel is late,=delivery,late
aB3x,parcel was broken,returns,
"""


@pytest.fixture
def taught(nb):
    nb("learn", nb.write("t.csv", TICKETS), *ROUTE)
    return nb


def documents(nb, *arguments):
    return {one["model"]: one["documents"] for one in nb.json("models", *arguments)}


def test_a_file_without_ids_counts_once_when_it_is_interrupted_or_grows(nb, monkeypatch):
    learn, calls = Router._learn, []

    def dying(*arguments):
        calls.append(arguments)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return learn(*arguments)

    monkeypatch.setattr(Router, "_learn", dying)
    nb("learn", nb.write("t.csv", TICKETS), *ROUTE, code=130)
    assert len(documents(nb)) == 2
    nb("learn", "t.csv", *ROUTE)
    nb("learn", nb.write("t.csv", "aB3x,more,returns,\n", mode="a"), *ROUTE)
    assert "Skipped t.csv" in nb("learn", "t.csv", *ROUTE).stderr
    assert documents(nb) == {"ws-Ab3X.tags": 2, "ws-Ab3X.team": 2, "ws-aB3x.tags": 1, "ws-aB3x.team": 3}


def test_each_output_format_has_each_target(taught):
    tag = "tag", "t.csv", *ROUTE, "--keep-input", "--explain", "--output-format"
    rows = list(csv.DictReader(io.StringIO(taught(*tag, "csv").stdout)))
    assert [row["team.label"] for row in rows] == ["billing", "account", "'=delivery", "returns"]
    assert (rows[1]["model"], rows[1]["tags.labels"], rows[1]["input.text"]) == (
        "ws-Ab3X",
        '["login"]',
        "cannot log in",
    )
    table = parquet.read_table(io.BytesIO(taught(*tag, "parquet").stdout_bytes))
    assert table.column_names == list(rows[0])
    assert table["tags.labels"].to_pylist()[1] == ["login"]
    assert taught(*tag, "table").stdout.count("ws-Ab3X.") == 4


@pytest.mark.parametrize("route", [("--model", "ws-{org}", "--label-field", "team"), ("--target", "org")])
def test_a_missing_column_is_named_before_anything_is_learned(nb, route):
    assert "no column named 'org'" in nb.error("learn", nb.write("t.csv", TICKETS), *route)
    assert documents(nb) == {}


def test_commands_take_a_pattern(taught):
    assert list(documents(taught, "--model", "ws-*.team")) == ["ws-Ab3X.team", "ws-aB3x.team"]
    taught("configure", "--model", "ws-Ab3X.*", "--min-confidence", "0.9")
    settings = [taught.json("info", "--model", f"ws-{one}.team")["settings"] for one in ("Ab3X", "aB3x")]
    assert [one["min_confidence"] == 0.9 for one in settings] == [True, False]
    assert [one["ok"] for one in taught.json("verify", "--model", "ws-*")] == [True] * 4
    taught("export", "backup", "--model", "ws-*")
    assert len({path.name.lower() for path in Path("backup").iterdir()}) == 4
    assert "matches 'x*'" in taught.error("drop", "--model", "x*", "--yes")
    assert "stands for many" in taught.error("drop", "--model", "ws-{workspace}", "--yes", code=2)
    taught("drop", "--model", "ws-A*", "--yes")
    assert list(documents(taught)) == ["ws-aB3x.tags", "ws-aB3x.team"]


def test_one_models_fault_does_not_stop_a_pattern(taught):
    result = taught("configure", "--model", "ws-*", "--likelihood", "complement", code=1)
    assert "Configured 2 models." in result.stdout and "2 of 4 models failed" in result.stderr


def test_spaces_around_a_cell_do_not_make_another_tenant(nb):
    nb("learn", nb.write("t.csv", "text, workspace, team\nhello, acme, a\nbye,acme ,b\n"), *ROUTE[:4])
    assert documents(nb) == {"ws-acme.team": 2}
