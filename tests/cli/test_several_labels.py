"""Files with several labels a record, as tools export them."""

import csv
import io
import json

import pandas as pd
import pyarrow.parquet as pq
import pytest

RECORDS = [
    ("charged twice", ["billing"]),
    ("parcel is late", ["delivery"]),
    ("late parcel and charged twice", ["billing", "delivery"]),
    ("late parcel, and a second charge", ["billing", "delivery"]),
    ("thank you", []),
]
SIZES = {"billing": 3, "delivery": 3}


def table(spell):
    text = io.StringIO()
    csv.writer(text).writerows([("text", "label"), *((text, spell(labels)) for text, labels in RECORDS)])
    return text.getvalue()


def task(number, text, labels):
    result = [{"from_name": "topic", "type": "choices", "value": {"choices": labels}}] * bool(labels)
    skipped = {"was_cancelled": True, "result": []}
    return {"id": number, "data": {"text": text}, "annotations": [{"result": result}, skipped]}


FILES = {
    "doccano.csv": (table(lambda labels: "#".join(labels) or "#"), []),
    "commas.csv": (table(lambda labels: ", ".join(labels) or ","), ["--label-separator", ","]),
    "pandas.csv": (table(repr), []),
    "numpy.csv": (table(lambda labels: repr(labels).replace(",", "")), []),
    "studio.csv": (
        table(lambda labels: labels[0] if len(labels) == 1 else json.dumps({"choices": labels})),
        [],
    ),
    "doccano.jsonl": (
        "".join(json.dumps({"text": text, "label": labels}) + "\n" for text, labels in RECORDS),
        [],
    ),
    "studio.json": (json.dumps([task(number, *one) for number, one in enumerate(RECORDS)]), []),
}


@pytest.mark.parametrize("name", FILES)
def test_an_export_is_read_as_it_is_and_stops_without_the_option(nb, name):
    content, options = FILES[name]
    assert "--multi-label" in nb.error("learn", nb.write(name, content))
    assert nb.json("models") == []
    assert nb.json("learn", name, "--multi-label", *options)["learned"] == len(RECORDS)
    assert nb.classes() == SIZES


def test_parquet_and_fasttext_hold_lists_too(nb):
    pd.DataFrame(RECORDS, columns=["text", "label"]).to_parquet("lists.parquet")
    assert nb.json("learn", "lists.parquet", "--multi-label")["learned"] == len(RECORDS)
    nb("learn", nb.write("more.txt", "__label__billing __label__account locked out and charged\n"))
    assert nb.classes() == SIZES | {"billing": 4, "account": 1}


def test_another_separator_must_be_named_and_none_keeps_each_cell_whole(nb):
    nb.write("bars.csv", table(lambda labels: "|".join(labels) or "other"))
    assert "give --label-separator '|'" in nb.error("learn", "bars.csv", "--multi-label")
    nb("learn", "bars.csv", "--label-separator", "none")
    assert nb.classes()["billing|delivery"] == 2


def test_a_missing_label_is_not_an_empty_set(nb):
    tasks = [task(1, "thank you", []), task(2, "not seen yet", []) | {"annotations": []}]
    tally = nb.json("learn", nb.write("tasks.json", tasks), "--multi-label", "--skip-unlabelled")
    assert (tally["learned"], tally["skipped"]) == (1, 1)
    assert nb.json("learn", nb.write("blank.csv", "text,label\nhello,\n"), code=3)["rejected"] == 1


def test_a_table_can_add_and_remove_labels_by_id(nb):
    nb("learn", nb.write("a.csv", "id,text,label\n1,a class library,C##sql\n"), "--multi-label")
    nb("learn", nb.write("b.csv", "id,add_labels,remove_labels\n1,F##orm,sql\n"))
    assert nb.lines("records")[0]["label"] == ["C#", "F#", "orm"]


def test_every_output_format_has_the_chosen_labels(nb):
    nb("learn", nb.write("in.csv", table(repr)), "--multi-label")
    asked = "tag", "--text", RECORDS[2][0], "--explain", "--output-format"
    (row,) = csv.DictReader(io.StringIO(nb(*asked, "csv").stdout))
    (typed,) = pq.read_table(io.BytesIO(nb(*asked, "parquet").stdout_bytes)).to_pylist()
    assert sorted(json.loads(row["labels"])) == sorted(typed["labels"]) == ["billing", "delivery"]
    assert sorted(dict(typed["explanation"]["labels"])) == ["billing", "delivery"]
    assert ", ".join(typed["labels"]) in nb(*asked, "table").stdout
