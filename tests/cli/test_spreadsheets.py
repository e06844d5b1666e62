"""What spreadsheets, databases and pandas do to ids, labels and numbers never goes unremarked."""

import json
from pathlib import Path

import pytest

from tests.writers import WRITERS

HEADER = "id,label,text\n"


def table(nb, *ids):
    return nb.write("a.csv", HEADER, *(f'"{one}",{"ab"[n % 2]},word{n}\n' for n, one in enumerate(ids)))


@pytest.mark.parametrize(
    "rounded",
    ["5.70E+17", "5,70E+17", "6E+17", "1.23457e+11", "570306133677760000", "5.703061336777605e+17"],
)
def test_rounded_ids_stop_learning_until_ids_are_ignored(nb, rounded):
    file = table(nb, 1, rounded, rounded)
    error = nb.error("learn", file)
    assert rounded in error
    assert "--no-ids" in error
    assert not Path("stream-nb.db").exists()
    assert nb.json("learn", file, "--no-ids")["learned"] == 3


@pytest.mark.parametrize("command", [["evaluate", "--progressive"], ["publish", "--topic", "t"]])
def test_rounded_ids_stop_the_other_commands_that_use_them(nb, command):
    brokers = ["--brokers", "127.0.0.1:1"] if command[0] == "publish" else []
    assert "--no-ids" in nb.error(*command, *brokers, table(nb, "5.70E+17"))


def test_a_rounded_id_is_found_at_the_end_of_a_file_and_in_json(nb):
    assert "5.70E+17" in nb.error("learn", table(nb, *range(3000), "5.70E+17"))
    assert "5.70E+17" in nb.error("learn", nb.write("a.jsonl", {"id": "5.70E+17", "text": "a", "label": "a"}))


def test_tagging_goes_on_with_a_notice_of_rounded_ids(nb, trained):
    result = nb("tag", table(nb, "5.70E+17"))
    assert json.loads(result.stdout)["id"] == "5.70E+17"
    assert "--no-ids" in result.stderr
    assert nb.lines("tag", "a.csv", "--no-ids")[0]["id"] is None


@pytest.mark.parametrize(
    ("ids", "learned"),
    [
        (["12e345", "12E345", "1e10", "1e+05", "1.23456789012E+11"], 5),
        (["570306133677760000", "570306133677761000"], 2),
        (["570306133677760000", "570306133677760000", "570306133677760513"], 2),
    ],
)
def test_honest_ids_are_learned(nb, ids, learned):
    assert nb.json("learn", table(nb, *ids))["learned"] == learned


def test_a_long_id_that_ends_in_zeros_can_be_corrected(nb):
    rows = [f"570306133677760000,{label},hello\n" for label in "ab"]
    assert nb.json("learn", nb.write("a.csv", HEADER, *rows))["corrected"] == 1


def test_no_ids_changes_nothing_for_a_file_that_has_none(nb):
    nb("learn", nb.write("a.csv", "label,text\nham,one\n"), nb.write("a.jsonl", {"label": "a", "text": "b"}))
    assert nb.json("learn", "a.csv", "a.jsonl", "--no-ids")["learned"] == 0


@pytest.mark.parametrize("mark", ["\\N", "NULL", "#N/A", "NaN", "#REF!", "<NA>"])
def test_a_mark_for_no_value_is_missing(nb, mark):
    rows = f"{mark},a,one,{mark},{mark}\n{mark},b,two,{mark},\n3,{mark},three,,\n"
    file = nb.write("a.csv", "id,label,text,channel,retract\n", rows)
    result = nb("learn", file, "--categorical-field", "channel", code=3)
    assert "line 4: missing_label" in result.stderr
    assert f"reading channel {mark} as missing" in result.stderr
    assert nb.classes() == {"a": 1, "b": 1}
    assert [one["id"] for one in nb.lines("tag", file)] == [None, None, "3"]
    assert "channel" not in nb("info", "--json").stdout


@pytest.mark.parametrize("mark", ["NA", "None"])
def test_a_mark_that_may_be_meant_stays_a_label_or_category_but_merges_no_rows(nb, mark):
    file = nb.write("a.csv", "id,label,text,region\n", *(f"{mark},{mark},w{n},{mark}\n" for n in range(2)))
    notices = nb("learn", file, "--categorical-field", "region").stderr
    assert notices.count(f"{mark!r} is read as a real label") == 1
    assert f"{mark!r} is read as a real category" in notices
    assert f"reading id {mark} as missing" in notices
    assert nb.classes() == {mark: 2}


def test_json_has_a_null_of_its_own_so_a_mark_in_it_only_gets_a_notice(nb):
    assert "real label" in nb("learn", nb.write("a.jsonl", {"text": "a", "label": "NULL"})).stderr
    assert nb.classes() == {"NULL": 1}


def test_a_reading_that_another_value_decides_gets_a_notice(nb):
    file = nb.write("a.csv", 'label,sum,ts\na,1.250,01/02/2026\nb,"0,5",13/02/2026\n')
    notices = nb("learn", file, "--numeric-field", "sum").stderr
    assert "sum '1.250' as 1250, to match '0,5'. If that is wrong, give --decimal" in notices
    assert "ts '01/02/2026' as 2026-02-01" in notices
    settled = "--decimal", "point", "--date-order", "dmy"
    assert nb("learn", file, "--numeric-field", "sum", "--again", *settled).stderr == ""


@pytest.mark.parametrize(
    ("labels", "noticed"),
    [
        (["spam,abuse", "abuse,spam"], True),
        (["spam; abuse", "spam"], True),
        (["['spam']"], True),
        (["Food, drink", "Sci/Tech"], False),
    ],
)
def test_labels_that_look_like_lists_get_a_notice(nb, labels, noticed):
    file = nb.write("a.csv", "label,text\n", *(f'"{label}",hello\n' for label in labels))
    assert ("look like lists" in nb("learn", file).stderr) == noticed


@pytest.mark.parametrize("order", [("", ",00"), (",00", ""), (",0", ".00")])
def test_whole_numbers_with_a_decimal_comma_are_the_same_labels_and_ids(nb, each_store, order):
    for name, zeros in zip("ab", order, strict=True):
        rows = f"7{zeros};1{zeros};offer\n8{zeros};0{zeros};meeting\n"
        tally = nb.json("learn", nb.write(name, "id;label;text\n", rows))
    assert (tally["learned"], tally["duplicates"]) == (0, 2)
    assert list(nb.classes().values()) == [1, 1]


def test_a_thousand_is_not_one(nb):
    assert nb.json("learn", nb.write("a", "id;label;text\n1;a;offer\n1,000;b;meeting\n"))["learned"] == 2


def test_labels_that_differ_only_in_their_spelling_get_one_notice_each(nb):
    rows = (
        f"{label},hello\n"
        for label in ("Orders / Late", "Orders/Late", "orders / late", "Orders > Late", "Login")
    )
    assert nb("learn", nb.write("a.csv", "label,text\n", *rows)).stderr.count("merge-labels") == 2
    assert "merge-labels" not in nb("learn", nb.write("b.csv", "label,text\nOrders/Late,again\n")).stderr


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet", "xlsx"])
def test_an_id_of_two_fields_is_read_from_every_kind_of_file_and_checked_for_rounding(nb, kind):
    rows = [{"shop": shop, "no": "1", "text": shop, "label": "a"} for shop in ("north", "south")]
    ids = "--id-field", "shop", "--id-field", "no"
    Path("good").write_bytes(WRITERS[kind](rows))
    assert nb.json("learn", "good", *ids)["learned"] == 2
    assert sorted(one["id"] for one in nb.lines("records")) == ["north:1", "south:1"]
    Path("bad").write_bytes(WRITERS[kind]([row | {"no": "5.70E+17"} for row in rows]))
    assert "has rounded" in nb.error("learn", "bad", *ids)


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet", "xlsx"])
def test_fields_that_the_model_has_come_to_store_are_neither_needed_nor_make_a_file_new(nb, kind):
    row = {"text": "hello", "label": "a", "channel": "mail", "size": 3, "shop": "north"}
    for name, rows in (
        ("first", [row]),
        ("named", [row | {"label": "b"}]),
        ("bare", [{"text": "x", "label": "c"}]),
    ):
        Path(name).write_bytes(WRITERS[kind](rows))
    nb("learn", "first")
    nb("learn", "named", "--categorical-field", "channel", "--numeric-field", "size", "--meta-field", "shop")
    assert nb("learn", "bare").stderr == ""
    assert nb.json("learn", "first", "named", "bare")["learned"] == 0
