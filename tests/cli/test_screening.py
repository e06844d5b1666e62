import json

import pytest

TABLE = """id,text,label,Status
1,charged twice,billing,closed
2,log in,account,closed
3,late,delivery,open
4,hm,,closed
"""


@pytest.fixture
def table(nb, tmp_path):
    (path := tmp_path / "tickets.csv").write_text(TABLE)
    return path


def tally(nb, *arguments):
    return {name: n for name, n in json.loads(nb("learn", *arguments, "--json").stdout).items() if n}


def test_a_table_is_filtered_by_a_column_and_read_again_under_another_filter(nb, table):
    closed = table, "--only", "status=closed", "--skip-unlabelled"
    assert tally(nb, *closed) == {"learned": 2, "skipped": 2}
    assert tally(nb, *closed) == {}
    assert tally(nb, table, "--only", "status=open") == {"learned": 1, "skipped": 3}


def test_tag_and_evaluate_leave_out_what_is_skipped_and_count_it(nb, table):
    nb("learn", table, "--skip-unlabelled")
    tagged = nb("tag", table, "--only", "status=open", "--keep-input")
    assert [json.loads(line)["input"]["text"] for line in tagged.stdout.splitlines()] == ["late"]
    assert "Skipped 3 records." in tagged.stderr
    unseen = nb.write("unseen.csv", "text,label\ncharged again,billing\nso late,delivery\nwell,\n")
    assert json.loads(nb("evaluate", unseen, "--skip-unlabelled", "--json").stdout)["documents"] == 2
    assert nb("tag", table, "--only", "status=none").stdout == ""


def test_a_filter_on_a_column_that_is_not_there_is_refused(nb, table):
    assert "no column named 'state'" in nb("learn", table, "--only", "state=closed", code=1).stderr
    assert "PATH=VALUE" in nb("learn", table, "--only", "closed", code=2).stderr


def test_the_first_label_may_be_far_down_but_a_wrong_key_is_named(nb):
    late = nb.write("late.jsonl", *[{"text": "hi", "n": 1}] * 1200, {"text": "hi", "label": "a"})
    assert tally(nb, late, "--skip-unlabelled") == {"learned": 1, "skipped": 1200}
    wrong = nb.write("wrong.jsonl", {"text": "hi", "team": "a"})
    assert "--label-field" in nb("learn", wrong, "--skip-unlabelled", code=1).stderr
