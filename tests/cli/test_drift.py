import json

import pytest
from click.testing import CliRunner

from stream_nb.cli import main
from stream_nb.core.settings import Choices
from stream_nb.model.creation import create_model
from stream_nb.store import open_store
from tests.monitoring.rig import SPAM, Rig, usual

WAVE = [f"{SPAM} crypto"] * 100


@pytest.fixture
def store(tmp_path, monkeypatch):
    """The default store of an empty directory, with a model and a reference file."""
    monkeypatch.chdir(tmp_path)
    write("normal.jsonl", usual(1000))
    with open_store("sqlite:///stream-nb.db", "default") as store:
        Rig(store)
        yield store


def write(name, texts):
    with open(name, "w") as file:  # noqa: PTH123
        file.writelines(json.dumps({"text": text}) + "\n" for text in texts)


def run(*arguments, code=0):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def drift(file, *more, code=0):
    return run("drift", file, "--reference", "normal.jsonl", "--drift-window", "100", *more, code=code)


def lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_each_full_window_gives_a_line_and_nothing_is_stored(store):
    write("today.jsonl", usual(100) + WAVE * 2 + usual(130))
    result = drift("today.jsonl", "--json")
    assert [
        (w["start"], w["class_ratio"]["state"], w["oov"]["state"], w["oov"]["rate"]) for w in lines(result)
    ] == [
        (0, "stable", "stable", 0),
        (100, "drift", "drift", 0.25),
        (200, "drift", "drift", 0.25),
        (300, "stable", "stable", 0),
    ]
    assert lines(result)[2]["oov"]["since"] == 100
    assert "30 messages at the end" in result.stderr
    assert store.note("drift.traffic") is None


def test_the_table_shows_the_causes(store):
    write("today.jsonl", WAVE)
    _, row = drift("today.jsonl").stdout.splitlines()
    assert "spam 10.0% to 100.0%" in row
    assert row.endswith("new words: crypto")


def test_the_table_says_when_an_alarm_is_fading(store):
    write("today.jsonl", WAVE + usual(86) + [SPAM] * 14 + usual(100))
    rows = [row.split()[1:3] for row in drift("today.jsonl").stdout.splitlines()[1:]]
    assert [rows[0][0], rows[1], rows[2][0]] == ["drift", ["drift", "(fading)"], "stable"]


def test_a_reference_that_was_probably_learned_gets_a_warning(store):
    write("today.jsonl", WAVE)
    assert "knows every word of normal.jsonl" in drift("today.jsonl").stderr
    write("normal.jsonl", [*usual(1000), "zebra"])
    assert not drift("today.jsonl").stderr


def test_a_spreadsheet_gives_the_same_result(store, tmp_path):
    write("today.jsonl", usual(100) + WAVE)
    rows = "".join(f"{text};x\r\n" for text in usual(100) + WAVE)
    (tmp_path / "today.csv").write_text(f" Text ;Note\r\n\r\n{rows}", encoding="utf-8-sig")
    assert lines(drift("today.csv", "--json")) == lines(drift("today.jsonl", "--json"))


def test_bad_rows_are_named_and_the_rest_goes_on(store, tmp_path):
    write("today.jsonl", usual(100))
    (tmp_path / "bad.jsonl").write_text((tmp_path / "today.jsonl").read_text() + '{oops\n{"id": "7"}\n')
    result = drift("bad.jsonl", "--json", code=3)
    assert lines(result) == lines(drift("today.jsonl", "--json"))
    assert "line 101" in result.stderr
    assert "line 102" in result.stderr


@pytest.mark.parametrize(("reference", "window"), [(1000, 8), (8, 100)])
def test_eight_messages_on_either_side_are_insufficient(store, reference, window):
    write("normal.jsonl", usual(reference))
    write("today.jsonl", WAVE * 3)
    result = drift("today.jsonl", "--json", "--drift-window", str(window))
    assert {w[signal]["state"] for w in lines(result) for signal in ("class_ratio", "oov")} == {
        "insufficient_data"
    }
    assert "needs 30 messages" in result.stderr


@pytest.mark.parametrize(
    "option",
    [
        ("--drift-window", "0"),
        ("--drift-window", "9" * 30),
        ("--drift-effect", "nan"),
        ("--drift-effect", "0"),
    ],
)
def test_a_senseless_option_is_wrong_usage(store, option):
    assert option[0] in drift("normal.jsonl", *option, code=2).stderr


def test_a_missing_or_untrained_model_is_named(store):
    assert "no model 'other'" in drift("normal.jsonl", "--model", "other", code=1).stderr
    assert "no model 'other'" in run("reset-baseline", "--model", "other", code=1).stderr
    create_model(store.sibling("other"), Choices.of({}))
    assert "fewer than two classes" in drift("normal.jsonl", "--model", "other", code=1).stderr


def test_reset_baseline_ends_the_alarms(store):
    rig = Rig(store, drift_window=100)
    rig.tag(usual(1100) + WAVE)
    assert rig.monitor.report()["oov"]["state"] == "drift"
    assert "Alarms ended: class_ratio, oov." in run("reset-baseline").stdout
    assert rig.monitor.report()["oov"]["state"] == "insufficient_data"
    assert lines(run("reset-baseline", "--json")) == [{"model": "default", "ended": []}]
