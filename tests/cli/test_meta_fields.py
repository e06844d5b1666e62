"""`--meta-field` in every kind of file."""

import json

import pytest

RECORDS = [
    {"id": str(n), "text": f"word{n}", "label": "ab"[n % 2], "Agent Name": f"agent {n % 3}"}
    for n in range(12)
]


def separated(delimiter):
    return "".join(delimiter.join(row) + "\n" for row in [RECORDS[0], *(r.values() for r in RECORDS)])


FILES = {
    "a.csv": separated(","),
    "a.tsv": separated("\t"),
    "a.json": json.dumps(RECORDS, indent=1),
    "a.jsonl": "".join(json.dumps(record) + "\n" for record in RECORDS),
}


def kept(nb, *arguments):
    return {record["id"]: record["meta"] for record in nb.lines("records", *arguments)}


@pytest.mark.parametrize("name", FILES)
def test_it_is_kept_under_the_name_that_was_asked_for(nb, name):
    expected = {record["id"]: {"agent_name": record["Agent Name"]} for record in RECORDS}
    nb("create", "--await-labels", "1h")
    nb("tag", nb.write(name, FILES[name]), "--meta-field", "agent_name")
    assert kept(nb, "--awaiting") == expected
    nb("learn", name, "--meta-field", "agent_name", "--model", "other")
    assert kept(nb, "--model", "other") == expected


@pytest.mark.parametrize("name", FILES)
def test_naming_one_does_not_make_a_learned_file_count_twice(nb, name):
    nb("learn", nb.write(name, FILES[name]), "--no-ids")
    assert (
        "Skipped" in nb("learn", name, "--no-ids", "--meta-field", "agent_name", "--meta-field", "id").stderr
    )
    assert nb.classes() == {"a": 6, "b": 6}


def test_a_grown_file_resumes_with_it_and_again_adds_it_and_the_text_to_earlier_records(nb, each_store):
    nb("learn", nb.write("a.csv", "id,agent,label,text\n1,ann,a,One\n"))
    nb("configure", "--keep-text")
    nb("learn", nb.write("a.csv", "2,bob,b,Two\n", mode="a"), "--meta-field", "agent")
    assert kept(nb) == {"1": {}, "2": {"agent": "bob"}}
    nb("learn", "a.csv", "--meta-field", "agent", "--again")
    assert [(one["meta"], one["text"]) for one in nb.lines("records", "--id", 1)] == [
        ({"agent": "ann"}, "One")
    ]
    assert nb.classes() == {"a": 1, "b": 1}


def test_a_missing_column_is_named_where_it_would_be_kept(nb, trained):
    for command in ("learn", "tag"):
        for name in ("agent", "ts"):
            line = nb.error(command, "train.csv", "--meta-field", name)
            assert f"no column named '{name}'" in line and "Choose with --" in line
    nb("evaluate", "train.csv", "--progressive", env={"STREAM_NB_META_FIELD": "agent"})
    one = nb.write("a.jsonl", {"text": "hi", "label": "ham"})
    assert "none of the first records has 'agent'" in nb("learn", one, "--meta-field", "agent").stderr


def test_a_spreadsheets_marks_are_missing_and_doubtful_values_are_pointed_out(nb):
    cells = ["#N/A", "NULL", " ", "NA", "4.91E+11", "17.0", " ann "]
    rows = (f"{at},{cell},a,hi\n" for at, cell in enumerate(cells))
    said = nb("learn", nb.write("a.csv", "id,who,label,text\n", *rows), "--meta-field", "who").stderr
    found = kept(nb)
    assert [found[str(at)].get("who") for at in range(7)] == [None] * 3 + ["NA", "4.91E+11", "17.0", "ann"]
    for words in ("reading who #N/A as missing", "'NA' is read as a real meta value", "rounded meta values"):
        assert words in said
    assert list(kept(nb, "--where", "who=17")) == ["5"]


def test_it_may_be_a_path_or_a_column_that_has_another_part_too(nb):
    record = {"id": 1, "text": "hi", "label": "a", "via": "chat", "user": {"name": "ann"}}
    meta = "--meta-field", "user.name", "--meta-field", "via", "--categorical-field", "via"
    nb("learn", nb.write("a.jsonl", record), *meta)
    assert kept(nb) == {"1": {"user.name": "ann", "via": "chat"}}
    nb("learn", nb.write("a.csv", "id,text,label\n7,hi,b\n7,ho,b\n"), "--no-ids", "--meta-field", "id")
    assert [(one["id"], one["meta"]) for one in nb.lines("records", "--label", "b")] == [
        (None, {"id": "7"})
    ] * 2


def test_a_value_that_cannot_be_kept_rejects_only_its_record(nb):
    records = [{"text": "hi", "label": "a", "who": who} for who in ["ann"] * 8 + [["bob", "cy"], "x" * 600]]
    result = nb("learn", nb.write("a.jsonl", *records), "--meta-field", "who", code=3)
    assert "line 9: invalid_field: who" in result.stderr and "line 10: max_id_length" in result.stderr
    assert nb.classes() == {"a": 8}
