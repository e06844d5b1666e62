"""Making, replacing and dropping a model, on both backends."""

import sqlite3
from contextlib import closing

import pytest
import redis

from stream_nb import InvalidSetting, StreamNBError, UnknownModel
from stream_nb.store import open_store
from stream_nb.store.protocol import TABLES, Commit, Conflict, first_state
from tests.models import stored_table
from tests.store.commits import WHOLE, adding, head, start


def test_a_staged_generation_is_unseen_until_it_is_published(store):
    first, second = store.stage(), store.stage()
    for generation in (first, second):
        store.put(generation, "state", first_state(generation.encode(), 5, 0))
    for call in (lambda: store.read({}), lambda: store.queue("human", 1), lambda: list(store.scan("rows"))):
        with pytest.raises(UnknownModel, match=store.model):
            call()
    with pytest.raises(Conflict):
        store.apply(Commit(generation=first, time=1, cells=adding(b"a")))
    assert store.model not in store.models()

    assert (store.publish(first, replace=False), store.publish(second, replace=False)) == (True, False)
    store.discard(first)
    store.discard(second)
    assert not store.publish(second, replace=True)
    assert (head(store).meta, head(store).cursor.version) == (first.encode(), 5)
    assert store.model in store.models()


@pytest.mark.parametrize("dropped", [False, True], ids=["replaced", "dropped and made again"])
def test_nothing_can_be_written_to_a_generation_that_is_gone(store_url, store, generation, apply, dropped):
    apply(**WHOLE)
    with open_store(store_url, store.model) as other:
        cursor = head(store).cursor
        if dropped:
            assert (other.drop(), other.drop()) == (True, False)
        start(other, replace=True)
    for write in (
        lambda: apply(**WHOLE),
        lambda: store.put(generation, "notes", {b"n": b"1"}),
        lambda: store.hold(generation, {b"k": bytes(9)}, 0, 999),
    ):
        with pytest.raises(Conflict):
            write()
    assert (store.read({}, cursor).head.meta, store.follow(cursor)) == (b"meta", None)
    assert not any(stored_table(store, table) for table in TABLES if table != "state")


def fill_and_drop(store):
    for replace in (False, True):
        generation = start(store, replace)
        store.apply(Commit(generation=generation, time=1, **WHOLE))
        store.hold(generation, {b"k": bytes(9)}, 0, 999)
    store.put(store.stage(), "auto", {b"left by": b"a killed import"})
    store.drop()


def test_dropping_leaves_no_key_behind_in_redis_and_takes_no_other(redis_url, model_name):
    foreign = {f"{model_name}:rows".encode(), f"stream_nb:{model_name}".encode()}
    with redis.Redis.from_url(redis_url) as client, open_store(redis_url, model_name) as store:
        client.mset(dict.fromkeys(foreign, 1))
        fill_and_drop(store)
        assert set(client.scan_iter(f"*{model_name}*", 1000)) == foreign


def test_dropping_leaves_no_row_behind_in_sqlite_and_takes_no_other(tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db")) as db, open_store(f"sqlite:///{tmp_path}/a.db") as store:
        db.executescript("CREATE TABLE mine (x); INSERT INTO mine VALUES (1)")
        fill_and_drop(store)
        names = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        assert [name for name in names if db.execute(f"SELECT 1 FROM {name}").fetchall()] == ["mine"]


def test_looking_at_an_sqlite_file_neither_makes_nor_harms_it(tmp_path):
    with open_store(f"sqlite:///{tmp_path}/typo.db") as store:
        assert (store.models(), store.drop(), list(tmp_path.iterdir())) == ([], False, [])
    (path := tmp_path / "data.csv").write_text(text := "label,text\n" * 100)
    with open_store(f"sqlite:///{path}") as store, pytest.raises(StreamNBError, match="--store"):
        store.stage()
    assert path.read_text() == text


@pytest.mark.parametrize("name", ["", "a b", "a}b", "a:b", "*", "a\n", "x" * 129])
def test_a_model_name_that_could_reach_other_keys_is_refused(store_url, name):
    with pytest.raises(InvalidSetting, match=r"^model takes "):
        open_store(store_url, name)


def test_every_change_that_is_tried_is_counted_in_all_roles_of_the_model(store, generation, apply):
    candidate, seen = store.in_role("candidate"), [store.writes]
    apply(**WHOLE)
    seen.append(store.writes)
    with pytest.raises(Conflict):
        apply(assumes={"state": {b"meta": b"another"}})
    seen.append(store.writes)
    start(candidate)
    seen.append(store.writes)
    candidate.drop()
    seen.append(store.writes)
    head(store)
    assert len(set(seen)) == 5
    assert (store.writes, candidate.writes, store.sibling("other").writes) == (seen[-1], seen[-1], 0)
