import csv
import io
import json
import math

import pytest

pytestmark = pytest.mark.usefixtures("trained")


def rows(result):
    return list(csv.DictReader(io.StringIO(result.stdout, newline="")))


def test_a_text_gets_one_unrounded_prediction(nb):
    (prediction,) = nb.lines("tag", "--text", "prize offer")
    assert prediction == {
        "id": None,
        "label": "spam",
        "confidence": pytest.approx(12 / 13, abs=1e-12),
        "probabilities": pytest.approx({"spam": 12 / 13, "ham": 1 / 13}, abs=1e-12),
        "status": "ok",
        "oov_rate": 0.0,
        "label_source": "auto",
        "model": "default",
        "version": nb.json("info")["version"],
    }


def test_every_record_gets_a_line_in_order_and_rejects_keep_their_place(nb):
    file = nb.write("a.jsonl", {"id": 1, "text": "prize"}, "oops\n", {"id": 3}, {"id": 4, "text": "new"})
    result = nb("tag", file, nb.write("b.csv", "ID;Text\n5;meeting\n"), code=3)
    found = nb.lines("tag", file, "b.csv", code=3)
    statuses = [(1, "ok"), (None, "rejected"), (3, "rejected"), (4, "no_evidence"), ("5", "ok")]
    assert [(one["id"], one["status"]) for one in found] == statuses
    assert "a.jsonl, line 2: invalid_json" in result.stderr
    assert "a.jsonl, line 3: missing_content" in result.stderr
    assert "Rejected 2 records" in result.stderr


def test_top_explain_and_keep_input(nb):
    record = {"text": "prize offer", "extra": {"n": [1]}}
    (found,) = nb.lines("tag", nb.write("a.jsonl", record), "--top", 1, "--explain", "--keep-input")
    assert list(found["probabilities"]) == ["spam"]
    assert found["explanation"]["gap"] == pytest.approx(math.log(12))
    assert found["input"] == record


def test_scoring_options_hold_for_the_run_only(nb):
    assert nb.lines("tag", "--text", "prize", "--min-confidence", 0.99)[0]["status"] == "low_confidence"
    assert nb.lines("tag", "--text", "prize")[0]["status"] == "ok"


def test_a_date_or_label_that_only_learning_reads_is_no_obstacle(nb):
    file = nb.write("a.jsonl", {"text": "prize", "ts": "yesterday", "label": ["x"]})
    assert nb.lines("tag", file)[0]["label"] == "spam"


def test_csv_has_a_column_per_class_and_input_column_and_runs_no_formula(nb):
    file = nb.write("a.csv", 'id,text,=note\n@1,"=prize+offer",-2\nshort\n')
    first, second = rows(nb("tag", file, "--output-format", "csv", "--keep-input", "--explain", code=3))
    assert (first["id"], first["label"], first["input.text"]) == ("'@1", "spam", "'=prize+offer")
    assert float(first["probabilities.spam"]) == pytest.approx(12 / 13, abs=1e-12)
    assert (first["explanation"], first["input.=note"]) == ("offer +1.39, prize +1.10", "-2")
    assert (second["status"], second["input.=note"]) == ("rejected", "short")


def test_csv_has_one_header_however_many_or_few_records(nb):
    assert (
        len(rows(nb("tag", nb.write("a.csv", "text\n", "prize\n" * 5001), "--output-format", "csv"))) == 5001
    )
    assert nb("tag", nb.write("b.csv", "text\n"), "--output-format", "csv").stdout.startswith("id,label,")


def test_a_table_is_aligned_and_cannot_drive_the_terminal(nb):
    texts = "--text", "prize offer", "--text", "meeting\n\x1b[2J"
    assert nb("tag", *texts, "--output-format", "table", "--top", 2).stdout.splitlines() == [
        "LABEL  CONFIDENCE  STATUS  NEXT        TEXT",
        "spam        92.3%  ok      ham 7.7%    prize offer",
        "ham         80.0%  ok      spam 20.0%  meeting \\x1b[2J",
    ]


def test_a_message_tagged_under_await_labels_can_be_labelled_by_id(nb):
    nb("configure", "--await-labels", "1h")
    nb("tag", nb.write("inbox.csv", "id,text\n7,lunch at noon\n"))
    assert nb.json("learn", nb.write("labels.csv", "id,label\n7,ham\n"))["learned"] == 1
    assert nb.lines("tag", "--text", "lunch")[0]["label"] == "ham"


def test_mistakes_are_named(nb):
    assert "--text" in nb.error("tag", code=2)
    assert "quotes" in nb.error("tag", "--text", "free", "prize", code=2)
    assert "'other'" in nb.error("tag", "--text", "hi", "--model", "other")
    assert "--text-field" in nb.error("tag", nb.write("a.jsonl", {"id": 1, "body": "hi"}))


@pytest.mark.parametrize("top", [[], ["--top", "1"]])
def test_csv_holds_the_same_values_as_json(nb, trained, top):
    records = {"id": "=1", "text": "win a prize"}, {"id": 2, "text": 5}, {"text": "unheard"}, {"id": "a,b"}
    arguments = "tag", nb.write("a.jsonl", *records), *top
    objects = map(json.loads, nb(*arguments, code=3).stdout.splitlines())
    rows = csv.DictReader(io.StringIO(nb(*arguments, "--output-format", "csv", code=3).stdout))
    for row, obj in zip(rows, objects, strict=True):
        obj |= {f"probabilities.{label}": share for label, share in obj.pop("probabilities").items()}
        given = {name: value for name, value in obj.items() if value is not None}
        assert {name: type(given[name])(cell.lstrip("'")) for name, cell in row.items() if cell} == given
