import gzip
from pathlib import Path

import pytest
import redis

from stream_nb.core.errors import InvalidRecord, NothingSelected
from stream_nb.core.settings import Choices
from stream_nb.lifecycle import erase as erasing
from stream_nb.lifecycle.expiry import Expiry
from stream_nb.lifecycle.rebuild import rebuild
from stream_nb.lifecycle.selection import Selection
from stream_nb.lifecycle.snapshot import export_snapshot
from stream_nb.lifecycle.switch import promote, rollback
from stream_nb.maths.layer import hashes
from tests.models import assert_batch_fit, in_word_order, made_up
from tests.monitoring.rig import Rig

WORD = "zqxsecret"
SECRET = {"id": "p", "text": f"{WORD} {WORD} w1", "label": "a", "customer": "c9"}


def erased(store, dry_run=False, **selectors):
    return erasing.erase(store, Selection.of(selectors), dry_run)["erased"]


def everything_stored(store, folder):
    """Every byte that the store has for the model, and a new snapshot."""
    export_snapshot(store, folder / "snapshot")
    parts = [gzip.decompress((folder / "snapshot").read_bytes())]
    if store.url.startswith("sqlite"):
        file = Path(store.url.removeprefix("sqlite:///"))
        return b"".join([*parts, *(one.read_bytes() for one in file.parent.glob(f"{file.name}*"))])
    with redis.Redis.from_url(store.url) as client:
        readers = {b"hash": client.hgetall, b"zset": lambda key: client.zrange(key, 0, -1)}
        for key in client.scan_iter(f"stream_nb:{{{store.model}}}:*"):
            found = readers.get(client.type(key), lambda key: ())(key)
            parts += [*found, *(found.values() if isinstance(found, dict) else ())]
    return b"".join(parts)


@pytest.mark.parametrize("keep_text", [False, True])
@pytest.mark.parametrize("selectors", [{"id": "p"}, {"where": "customer=c9"}, {"contains": WORD}])
def test_nothing_of_an_erased_record_is_left_anywhere(connect, store, tmp_path, keep_text, selectors):
    nb, others = connect(meta_field="customer", await_labels="1h", keep_text=keep_text), in_word_order(200)
    nb.learn_many(others)
    rig = Rig(store)
    rig.tag([SECRET["text"]])
    rig.monitor.sync()
    rig.tag([SECRET["text"]])  # which the monitor has not sent yet
    nb.tag(SECRET)
    nb.learn(SECRET | {"label": "b"})
    nb.tune()
    rebuild(store, Choices.of({"ngrams": 2}))
    promote(store)
    rig.tag([SECRET["text"] + f" {WORD}x"])
    rebuild(store, Choices.of({"ngrams": 1}))
    nb.learn("reworded", "a", id="p")
    traces = WORD.encode(), hashes.of_keys([WORD.encode()]).tobytes()
    assert all(trace in everything_stored(store, tmp_path) for trace in traces)

    assert (erased(store, dry_run=True, **selectors), erased(store, **selectors)) == (1, 1)
    assert WORD not in str(rig.monitor.report())
    assert not any(trace in everything_stored(store, tmp_path) for trace in traces)
    rollback(store)
    assert_batch_fit(store, others)


def test_a_replay_cannot_bring_it_back_even_after_its_time_in_the_ledger(nb, store, listed, caplog):
    nb.configure(forget_after=20)
    nb.learn(SECRET)
    erased(store, id="p")
    nb.learn_many(records := made_up(60))
    nb.tag(SECRET)
    assert (
        nb.learn_many([SECRET, SECRET | {"ts": "2100-01-01"}, {"id": "p", "label": "b"}])["duplicates"] == 3
    )
    assert "was erased" in caplog.text
    assert listed(awaiting=True) == []
    assert_batch_fit(store, records[-20:])


def test_a_message_that_only_awaits_a_label_is_erased_too(nb, store, listed):
    nb.learn_many(records := made_up(10))
    nb.tag_many([SECRET, {"id": "other", "text": "w1"}])
    assert erased(store, where="customer=c9") == 1
    assert [message["id"] for message in listed(awaiting=True)] == ["other"]
    assert_batch_fit(store, records)


def test_a_retraction_takes_the_awaiting_copy_along(nb, store, tmp_path):
    nb.configure(keep_text=True)
    nb.learn_many(records := made_up(10))
    nb.tag(SECRET)
    nb.learn_many([{"id": "p", "label": "a"}, {"id": "p", "label": "b"}])
    nb.retract("p")
    export_snapshot(store, tmp_path / "snapshot")
    assert WORD.encode() not in gzip.decompress((tmp_path / "snapshot").read_bytes())
    with pytest.raises(InvalidRecord, match="unknown_id"):
        nb.learn(id="p", label="a")
    assert_batch_fit(store, records)


def test_a_run_that_is_killed_before_the_traces_are_gone_is_finished_by_the_next(
    nb, store, tmp_path, monkeypatch
):
    nb.learn_many([*made_up(10), SECRET])
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(erasing, "_remove_traces", lambda *_: 1 / 0)
        erased(store, id="p")
    assert WORD.encode() in everything_stored(store, tmp_path)
    assert erased(store, id="p") == 0
    assert WORD.encode() not in everything_stored(store, tmp_path)
    with pytest.raises(NothingSelected):
        erased(store, id="p")


def test_it_says_what_it_cannot_reach(nb, store):
    nb.configure(remember=5)
    nb.learn_many([*made_up(10), {"text": WORD, "label": "a"}])
    Expiry(store).expire()
    limits = " ".join(erasing.erase(store, Selection.of({"contains": WORD}))["out_of_reach"])
    assert all(words in limits for words in ("topics", "backups", "6 records have left", "had no id"))
