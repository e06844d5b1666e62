"""`records`, `revert` and `erase`."""

import json

import pytest

LABELS = """id,Agent,customer,text,label,ts
1,ann,c-17,card charged twice zwicky,billing,2026-03-01
2,ann,c-42,parcel never came,delivery,2026-03-02
2,bob,c-42,parcel never came,spam,2026-03-03
3,bob,#N/A,wrong invoice,spam,2026-03-04
"""
BEFORE = {"billing": 1, "spam": 2}


@pytest.fixture
def labelled(nb, each_store):
    meta = "--meta-field", "agent", "--meta-field", "customer"
    nb("learn", nb.write("labels.csv", LABELS), *meta, "--keep-text", "--await-labels", "1h")


def ids(nb, *arguments, **keywords):
    return [record["id"] for record in nb.lines("records", *arguments, **keywords)]


def test_records_come_newest_first_with_their_provenance_and_each_selector_narrows_them(nb, labelled):
    third, second, _ = nb.lines("records")
    assert (third["id"], third["meta"], third["text"]) == ("3", {"agent": "bob"}, "wrong invoice")
    assert [(one["label"], one["meta"]["agent"]) for one in second["history"]] == [("delivery", "ann")]
    for arguments, expected in {
        "--limit 1 --json": "3",
        "--id 1 --id 3": "13",
        "--label SPAM": "32",
        "--where agent=bob --where customer=c-42": "2",
        "--since 2026-03-02 --until 2026-03-04": "2",
        "--contains Invoice": "3",
    }.items():
        assert ids(nb, *arguments.split()) == list(expected), arguments
    nothing = nb("records", "--label", "other")
    assert (nothing.stdout, "Found no such record" in nothing.stderr) == ("", True)


def test_a_tagged_message_keeps_its_meta_fields_and_passes_them_to_its_label(nb, labelled):
    nb("tag", nb.write("new.csv", "id,customer,text\n9,c-9,parcel lost\n"), "--meta-field", "customer")
    assert [(one["id"], one["meta"]) for one in nb.lines("records", "--awaiting")] == [
        ("9", {"customer": "c-9"})
    ]
    nb("learn", nb.write("by-id.csv", "id,agent,label\n9,cy,delivery\n"), "--meta-field", "agent")
    assert ids(nb, "--awaiting") == []
    assert ids(nb, "--where", "agent=cy", "--where", "customer=c-9") == ["9"]


@pytest.mark.parametrize("form", ["--json", "--table"])
def test_users_text_cannot_drive_the_terminal(nb, form):
    evil = "a\x1b[2J\x9b2J\u202e\nb"
    record = {"id": evil, "text": evil, "label": evil, "agent": evil, "categorical": {evil: evil}}
    nb("learn", nb.write("evil.jsonl", record), "--meta-field", "agent", "--keep-text")
    *header, line = nb("records", form, color=True).stdout.removesuffix("\n").split("\n")
    assert line.isprintable() and len(header) == (form == "--table")
    assert json.loads(line)["text"] == evil if form == "--json" else line.count(r"a\x1b[2J") >= 4


def test_revert_counts_first_asks_and_is_not_undone_by_the_same_file(nb, labelled):
    bob = "revert", "--where", "agent=bob"
    assert nb.json(*bob, "--dry-run", "--yes") == {"restored": 1, "retracted": 1, "superseded": 0}
    assert "Would restore 1 record" in nb(*bob, "--dry-run").stdout
    for answer in ("n\n", ""):
        assert "labels of 2 records" in nb(*bob, input=answer, code=1).stderr
    assert nb.classes() == BEFORE
    assert nb(*bob, input="y\n").stdout == "Restored 1 record to an earlier label, and retracted 1.\n"
    nb("learn", "labels.csv", "--meta-field", "agent", "--meta-field", "customer", "--again")
    assert nb.classes() == {"billing": 1, "delivery": 1}
    assert "spam (reverted)" in nb("records", "--id", 2, "--table").stdout


def test_erase_counts_first_asks_and_says_what_it_cannot_reach(nb, labelled):
    jane = "erase", "--contains", "zwicky"
    assert nb.json(*jane, "--dry-run")["erased"] == 1
    assert "Erase 1 record" in nb(*jane, input="no\n", code=1).stderr
    assert nb.classes() == BEFORE
    said = nb(*jane, "-y").stdout
    assert said.startswith("Erased 1 record.\n") and "Kafka topics" in said
    nb("learn", "labels.csv", "--again")
    assert nb.classes() == {"spam": 2}


@pytest.mark.parametrize("command", ["revert", "erase"])
def test_a_bad_or_empty_selection_gets_one_line_and_changes_nothing(nb, labelled, command):
    for arguments, code, words in [
        ((), 2, "at least one selector"),
        (("--where", "bob"), 2, "--where takes NAME=VALUE"),
        (("--since", "yesterday"), 2, "--since takes a time"),
        (("--id", "", "--label", "spam"), 2, "--id takes"),
        (("--contains", "", "--label", "spam"), 2, "--contains takes"),
        (("--contains", "zwicky", "--contains", "parcel"), 2, "--contains can be given only once"),
        (("--where", "agent=nobody"), 1, "that these selectors match"),
        (("--id", "1", "--model", "absent"), 1, "There is no model 'absent'"),
    ]:
        assert words in nb.error(command, *arguments, "--yes", code=code)
    assert nb.classes() == BEFORE


@pytest.mark.parametrize("command", ["revert", "erase"])
def test_selectors_and_consent_come_from_flags_only(nb, labelled, command):
    env = {"STREAM_NB_LABEL": "spam", "STREAM_NB_ID": "1", "STREAM_NB_YES": "true"}
    assert ids(nb, env=env) == ["3", "2", "1"]
    assert "at least one selector" in nb.error(command, env=env, code=2)
    assert "[y/N]" in nb(command, "--id", 1, env=env, code=1).stderr
    assert (
        "[y/N]" in nb(command, "--id", 1, "--config", nb.write("for-drop.toml", "yes = true"), code=1).stderr
    )
    for content in ("label = 'spam'", f"[{command}]\nyes = true", "[promote]\npartial = true"):
        assert "can only be a flag" in nb.error(command, "--config", nb.write("nb.toml", content), code=2)
    assert nb.classes() == BEFORE
