"""`rebuild`, `compare`, `promote` and `rollback`, and the names NAME@candidate and NAME@previous."""

import pytest

# Only the order of the words tells these classes apart.
ROWS = [("dog bites man", "usual"), ("man bites dog", "news")]


def table(numbers):
    return "id,text,label\n" + "".join(f"{n},{','.join(ROWS[n % 2])}\n" for n in numbers)


@pytest.fixture
def learned(nb, each_store):
    nb.write("test.csv", table(range(100, 140)))
    nb("learn", nb.write("train.csv", table(range(60))), "--likelihood", "multinomial")


def test_a_model_goes_to_bigrams_and_back_with_the_feedback_in_between(nb, learned, model_name):
    assert f"Built '{model_name}@candidate' with ngrams 2: 60 records" in nb("rebuild", "--ngrams", 2).stdout
    assert f"Candidate {model_name}@candidate, with ngrams 2" in " ".join(nb("info").stdout.split())
    assert "It now has ngrams 2" in nb("promote").stdout
    assert nb.lines("tag", "--text", "man bites dog")[0]["confidence"] > 0.9
    assert "kB until it is dropped" in " ".join(nb("info").stdout.split())
    nb("learn", nb.write("more.csv", table([60])))

    version = nb.json("rollback")["version"]
    info = nb.json("info")
    assert (info["version"], info["records"], info["settings"]["ngrams"]) == (version, 61, 1)
    assert (info["previous"], info["candidate"]["features"]["ngrams"]) == (None, 2)
    assert "Skipped" in nb("learn", "train.csv").stderr


def test_compare_finds_the_better_model_on_a_file_and_on_the_ledger(nb, learned, model_name):
    nb("rebuild", "--ngrams", 2)
    for arguments, documents in ((["test.csv"], 40), ([], 60)):
        result = nb.json("compare", *arguments, env={"STREAM_NB_META_FIELD": "agent"})
        assert (result["documents"], result["accuracy"][1]) == (documents, 1)
        assert 0 < result["interval"][0] <= result["difference"] == 1 - result["accuracy"][0]
    said = nb("compare", "test.csv").stdout
    assert f"{model_name}@candidate is better on 40 records of test.csv" in said and "Recall of" in said
    turned = "--model", f"{model_name}@candidate", "--with", model_name
    assert f"{model_name} is worse" in nb("compare", "test.csv", *turned).stdout
    bad = nb("compare", nb.write("bad.csv", table(range(200, 204)), "9,no label,\n"), code=3)
    assert "bad.csv, line 6: missing_label" in bad.stderr and "on 4 records" in bad.stdout


def test_rebuild_turns_features_off_and_leaves_the_others(nb, each_store):
    on = "--html", "--field-pairs", "--stem", "english", "--stop-words", "en", "--ngrams", 2
    nb("learn", nb.write("train.csv", table(range(4))), *on, "--keep-text")
    assert "keep-text on" in " ".join(nb("info").stdout.split())
    nb("rebuild", "--no-html", "--no-field-pairs", "--stem", "off", "--stop-words", "off")
    features = nb.json("info")["candidate"]["features"]
    names = "html", "field_pairs", "stem", "stop_words", "ngrams"
    assert [features[name] for name in names] == [False, False, None, None, 2]


def test_what_a_rebuild_cannot_do_takes_partial_as_a_flag(nb, learned):
    env = {"STREAM_NB_PARTIAL": "true"}
    assert "Changing --html takes each record's text" in nb.error("rebuild", "--html", env=env, code=2)
    assert "60 records have no text" in nb("rebuild", "--html", "--partial").stderr
    nb("configure", "--remember", 5)
    nb("learn", "test.csv")
    assert "Add --partial" in nb.error("promote", env=env)
    nb("promote", "--partial")
    assert nb.json("info")["settings"]["html"] is True


def test_balance_evens_out_the_classes(nb, each_store):
    nb("learn", nb.write("train.csv", table([0, 2, 4, 1])))
    assert "4 records that weigh 6" in nb("rebuild", "--balance", "over").stdout
    assert nb.json("rebuild", "--balance", "under")["documents"] == 2


def test_a_missing_candidate_or_previous_model_gets_one_line(nb, learned, model_name):
    for arguments in (["promote"], ["compare"], ["drop", "--yes", "--model", f"{model_name}@candidate"]):
        assert "has no candidate" in nb.error(*arguments)
    assert "has no previous model" in nb.error("rollback")
    assert "@candidate or @previous" in nb.error("info", "--model", f"{model_name}@old", code=2)


@pytest.mark.parametrize("role", ["candidate", "previous"])
def test_a_role_can_be_read_and_dropped_and_not_changed(nb, learned, model_name, role):
    nb("rebuild", "--ngrams", 2)
    if role == "previous":
        nb("promote")
    name = f"{model_name}@{role}"
    other, ngrams = ("--model", name), 2 if role == "candidate" else 1
    before = nb.json("info", *other)
    assert before["settings"]["ngrams"] == ngrams
    assert nb.lines("tag", "test.csv", *other)[0]["model"] == name
    assert nb.json("evaluate", "test.csv", *other)["accuracy"] == ngrams / 2
    assert (
        nb.json("drift", "test.csv", "--reference", "train.csv", "--drift-window", 40, *other)["start"] == 0
    )
    assert nb.json("verify", *other)["ok"]
    assert len(nb.lines("records", *other)) == 60
    nb("export", "other.snapshot", *other)
    nb("import", "other.snapshot", "--store", "sqlite:///copy.db")
    assert nb.json("info", "--store", "sqlite:///copy.db")["settings"]["ngrams"] == ngrams

    for command in (
        *("create", "tune", "reset-baseline", "rebuild", "promote", "rollback", "learn train.csv"),
        *(
            "configure --alpha 2",
            "merge-labels news usual",
            "prune --keep 1",
            "revert --id 1",
            "erase --id 1",
        ),
        "import other.snapshot --replace",
    ):
        assert "can only be read or dropped" in nb.error(*command.split(), *other, code=2), command
    assert nb.json("info", *other)["version"] == before["version"]

    assert "was kept" in nb("drop", *other, code=1).stderr
    assert nb.json("drop", *other, "--yes") == {"model": name, "dropped": True}
    info = nb.json("info")
    assert (info[role], info["records"]) == (None, 60)
