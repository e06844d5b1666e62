import json
from pathlib import Path

import pytest

from tests import datasets


def test_learning_creates_the_model_and_counts_each_outcome(nb, each_store):
    file = nb.write(
        "feedback.jsonl",
        {"id": 1, "text": "win a prize", "label": "spam"},
        {"id": 2, "text": "see you", "label": "spam"},
        {"id": 3, "text": "oops", "label": "spam"},
        {"id": 1, "text": "win a prize", "label": "spam"},
        {"id": 2, "label": "ham"},
        {"id": 3, "retract": True},
        {"id": 9, "retract": True},
    )
    counts = nb.json("learn", file, code=3)
    assert counts == {"learned": 3, "corrected": 1, "retracted": 1, "duplicates": 1, "rejected": 1}
    assert nb.classes() == {"ham": 1, "spam": 1}


def test_labels_that_differ_by_a_full_stop_are_pointed_out(nb):
    notices = nb("learn", "-", input="label,text\nham,see you\nHam.,hello\nspam!,win\n").stderr
    assert "'Ham.' and 'ham' are two classes" in notices
    assert "spam" not in notices


def test_the_summary_says_what_happened_and_what_is_still_needed(nb):
    assert nb("learn", "-", input="label,text\nham,see you\n").stdout == (
        "Learned 1 record.\n"
        "Model 'default' has 1 record in 1 class, and 2 tokens. It needs two classes before it can tag.\n"
    )


def test_bad_rows_are_reported_by_line_and_kept_while_the_rest_is_learned(nb):
    file = nb.write("a.csv", "text,label\none,ham\n\nno label,\ntoo, many,ham\ntwo,spam\n")
    result = nb("learn", file, "--rejects", "bad.jsonl", code=3)
    assert "a.csv, line 4: missing_label" in result.stderr
    assert "a.csv, line 5: invalid_record" in result.stderr
    assert nb.classes() == {"ham": 1, "spam": 1}

    nb("learn", nb.write(file, "later,\n", mode="a"), "--rejects", "bad.jsonl", code=3)
    kept = [json.loads(line) for line in Path("bad.jsonl").read_text().splitlines()]
    assert [(one["line"], one["input"]) for one in kept] == [
        (4, "no label,"),
        (5, "too, many,ham"),
        (7, "later,"),
    ]


def test_every_reject_is_shown_unless_a_file_keeps_them(nb):
    file = nb.write("a.csv", "text,label\nfine,ham\n", "no label,\n" * 50)
    assert nb("learn", file, code=3).stderr.count("missing_label") == 50
    assert nb("learn", file, "--again", "--rejects", "bad", code=3).stderr.count("missing_label") == 20
    assert len(Path("bad").read_text().splitlines()) == 50


def test_rejects_never_go_into_an_input(nb):
    file = nb.write("a.csv", "text,label\nno label,\n")
    assert "--rejects" in nb.error("learn", file, "--rejects", "./a.csv", code=2)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        ("label,text\nham,café\n".encode("cp1252"), "--encoding"),
        (b"label,body\nham,hello\n", "--text-field"),
        (b"label,text,ts\nham,hello,01/02/2026\n", "--date-order"),
    ],
)
def test_one_bad_file_stops_everything_and_leaves_no_store(nb, content, cause):
    if content:
        Path("second.csv").write_bytes(content)
    assert cause in nb.error("learn", nb.write("first.csv", "label,text\nham,fine\n"), "second.csv")
    assert not Path("stream-nb.db").exists()


@pytest.mark.parametrize(
    ("content", "code"),
    [("", 0), ("label,text\n", 0), ("label,text\n,hello\n", 3), ('{"id": 1, "label": "a", "body": "hi"}', 1)],
)
def test_a_file_with_nothing_to_learn_leaves_no_empty_model(nb, content, code):
    nb("learn", nb.write("data", content), code=code)
    assert nb.json("models") == []


def test_a_feature_option_that_contradicts_the_model_changes_nothing(nb, trained):
    assert "--ngrams" in nb.error("learn", "train.csv", "--again", "--ngrams", 2)
    assert nb.classes() == {"ham": 2, "spam": 2}


def test_limits_are_settings(nb):
    file = nb.write("a.csv", "label,text\na,x\nb,y\nc,z\n")
    assert "line 4: max_classes" in nb("learn", file, "--max-classes", 2, code=3).stderr


def test_learning_ends_by_tuning_and_info_says_why(nb):
    nb("learn", datasets.path("raw/SMSSpamCollection.tsv"), "--columns", "label,text")
    info = nb.json("info")
    assert info["documents"] == 5574
    assert info["tuning"]["accuracy"] > 0.97
    assert info["tuning"]["reason"] in " ".join(nb("info").stdout.split())
