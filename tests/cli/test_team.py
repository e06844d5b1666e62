from stream_nb import Classifier
from stream_nb.core.batch import Batch
from stream_nb.core.records import Giver, Record


def test_tokens_are_made_listed_and_revoked(nb):
    made = nb.json("token", "create", "ann", "--role", "review", "--models", "ws-7.*")
    assert made.keys() == {"name", "token"}
    assert "named 'ANN'" in nb.error("token", "create", "ANN", "--role", "tag", code=2)
    listed = nb("token", "list").stdout
    assert "ws-7.*" in listed and made["token"] not in listed
    nb("token", "revoke", "ann")
    assert nb.json("token", "list") == nb.json("models") == []
    assert "no token named" in nb.error("token", "revoke", "ann")


def test_by_selects_one_persons_labels_and_the_log_has_the_revert(nb, each_store, monkeypatch):
    monkeypatch.setenv("LOGNAME", "lead")
    with Classifier(each_store[1], each_store[3]) as own:
        for name, labels in {"ann": "aab", "bob": "b"}.items():
            records = Batch.of([Record(f"word{at}", label, at) for at, label in enumerate(labels)])
            own._engine.learn(records.signed(Giver(name)))
    assert nb.json("people") == [
        {"name": "ann", "labels": 3, "corrected": 1},
        {"name": "bob", "labels": 1, "corrected": 0},
    ]
    assert [one["id"] for one in nb.lines("records", "--by", "bob")] == ["0"]
    assert nb.json("revert", "--by", "bob", "--yes")["restored"] == 1
    assert nb.classes() == {"a": 2, "b": 1}
    assert nb("log").stdout.splitlines()[1].split()[2:5] == ["local:lead", "revert", "by,"]
