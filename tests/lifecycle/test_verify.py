"""`verify` finds damage, and only damage; and whatever else meets it says so in one line."""

import random
import sqlite3
from contextlib import closing, suppress

import pytest
import redis

from stream_nb import Classifier, StreamNBError
from stream_nb.core.errors import DamagedModel
from stream_nb.lifecycle.expiry import Expiry
from stream_nb.lifecycle.merge import merge_labels
from stream_nb.lifecycle.prune import prune
from stream_nb.lifecycle.snapshot import export_snapshot
from stream_nb.lifecycle.verify import verify
from stream_nb.model import ledger
from stream_nb.model.state import read_model
from stream_nb.store import open_store
from stream_nb.store.protocol import ABSENT, VERSION_BYTES
from stream_nb.tuning.refit import Refitter
from tests.models import keep_up, made_up, stored_table

RECORDS = made_up(40, fields=True)


def fill(nb):
    nb.learn_many(RECORDS)
    nb.learn("w1", "a", id="guess", label_source="auto")
    nb.tag("w0 w2", id="waiting")


@pytest.fixture
def change(connect, store, store_url):
    """Fills the model. Gives a function that rewrites one stored value, by default a table's first."""

    def change(table, key, how):
        entries = stored_table(store, table)
        key = key or min(entries)
        value = how(entries.get(key, ABSENT))
        if table != "awaiting" or not store_url.startswith("redis"):
            return store.put(generation, table, {key: value})
        with redis.Redis.from_url(store_url) as client:  # its `put` only deletes these, and cleanly
            (name,) = client.keys(f"stream_nb:*{store.model}*:awaiting")
            return client.hset(name, key, value) if value else client.hdel(name, key)

    with connect(await_labels="1h") as nb:
        fill(nb)
    generation = read_model(store).head.cursor.generation
    assert verify(store) == []
    return change


def cut(value):
    return value[:-2]


def lost(value):
    return ABSENT


def raised(value):
    return b"%d" % (int(value or 0) + 1)


def entry_with(**fields):
    def changed(value):
        entry = ledger.decode_entry(value)
        for name, new in fields.items():
            setattr(entry, name, new)
        return value[:VERSION_BYTES] + ledger.encode(entry)

    return changed


DAMAGES = {
    "a cut entry": ("ledger", b"0-3", cut, "ledger entry of '0-3' cannot be read"),
    "a lost entry": ("ledger", b"0-3", lost, "slot for '0-3' that matches no ledger entry"),
    "a lost automatic entry": ("ledger", b"guess", lost, "'documents' of class 'a'"),
    "an entry in another class": ("ledger", b"guess", entry_with(class_id=1), "'documents' of class 'a'"),
    "an entry in no class": ("ledger", b"0-3", entry_with(class_id=99), "class number 99"),
    "an entry of another age": ("ledger", b"0-3", entry_with(born=5), "'0-3' has no slot"),
    "too many documents": ("counters", b"documents:1:", raised, "'documents' of class"),
    "documents of no class": ("counters", b"documents:9:", raised, "class number 9"),
    "garbled documents": ("counters", b"documents:1:", lambda _: b"x", "'documents:1:' cannot be read"),
    "evictions": ("counters", b"evicted::", raised, "1 were evicted"),
    "slots": ("counters", b"slots::human", raised, "has 40 slots"),
    "expired slots": ("counters", b"expired::auto", raised, "auto queue has 1 slots"),
    "a numeric sum": ("counters", b"sum1.0:1:amount", raised, "sum1.0:1:amount"),
    "a cut page": ("human", None, cut, "page of the human queue"),
    "a lost page": ("auto", None, lost, "'guess' has no slot in the auto queue"),
    "a cut awaiting message": ("awaiting", None, cut, "awaiting message 'waiting'"),
    "a lost awaiting message": ("awaiting", None, lost, "its index has 1"),
    "a cut row": ("rows", b"w0", cut, "row of 'w0' cannot be read"),
    "a changed word": ("ledger", b"guess", lambda old: old.replace(b"w1", b"x1"), "that of 'w1', count more"),
    "a cut position": ("positions", b"file:0", lambda _: b'{"rec', "position 'file:0'"),
    "cut meta": ("state", b"meta", cut, "settings and classes cannot be read"),
    "lost meta": ("state", b"meta", lost, "settings and classes cannot be read"),
    "meta at odds with itself": (
        "state", b"meta", lambda meta: meta.replace(b'"folding":[]', b'"folding":[2]'), "settings and classes"
    ),
    "a lost version": ("state", b"version", lost, "version cannot be read"),
}  # fmt: skip


def uses(url, store, folder):
    def in_a_new_process(call):
        def use():
            with Classifier(url, store.model) as nb:
                call(nb)

        return use

    return [
        in_a_new_process(lambda nb: nb.tag("w0 w1")),
        in_a_new_process(lambda nb: nb.tag_many(RECORDS, explain=True)),
        in_a_new_process(lambda nb: nb.info(top=3)),
        lambda: export_snapshot(store, folder / "snapshot"),
        lambda: Refitter(store).tune(),
        in_a_new_process(lambda nb: nb.learn(id="waiting", label="a")),
        in_a_new_process(lambda nb: nb.learn_many({**record, "label": "b"} for record in RECORDS)),
        lambda: prune(store, min_count=2),
        lambda: merge_labels(store, "a", "b"),
        lambda: Expiry(store).expire(now=2**53),
    ]


@pytest.mark.parametrize("damage", DAMAGES)
def test_damage_is_named_by_verify_and_gives_no_traceback_elsewhere(
    change, store, store_url, tmp_path, damage
):
    *where, named = DAMAGES[damage]
    change(*where)
    problems = verify(store)
    assert any(named in problem for problem in problems), problems
    for use in uses(store_url, store, tmp_path):
        with suppress(StreamNBError):
            use()


@pytest.mark.parametrize(
    ("damage", "use"),
    [
        ("a cut entry", lambda nb: nb.retract("0-3")),
        ("a cut page", lambda nb: nb.info()),
        ("a cut awaiting message", lambda nb: nb.learn(id="waiting", label="a")),
        ("a cut row", lambda nb: nb.tag("w0")),
        ("a cut row", lambda nb: nb.learn("w0", "a")),
        ("garbled documents", lambda nb: nb.tag("w0")),
        ("cut meta", lambda nb: nb.tag("w0")),
        ("a lost version", lambda nb: nb.tag("w0")),
    ],
)
def test_using_damaged_bytes_raises_one_line_and_commits_nothing(change, connect, store, damage, use):
    change(*DAMAGES[damage][:3])
    before = stored_table(store, "counters")
    with pytest.raises(DamagedModel, match=r"^[^\n]*is damaged[^\n]*$"):
        use(connect())
    assert stored_table(store, "counters") == before


@pytest.mark.parametrize(
    ("table", "key", "value", "line"),
    [
        ("counters", b"\x80", b"1", "The total 80 cannot be read."),
        ("rows", b"\xffx", bytes([1] * 10), "The row of 'x' cannot be read."),
    ],
)
def test_a_garbled_key_is_found(change, store, table, key, value, line):
    change(table, key, lambda _: value)
    assert verify(store) == [line]


def test_a_false_documents_total_is_found_after_evictions_too(change, connect, store):
    connect().configure(remember=10)
    assert (read_model(store).count(b"evicted::"), verify(store)) == (30, [])
    change("counters", b"documents:2:", raised)
    assert verify(store) == [
        "The 'documents' totals add up to 42, but the ledger has 11 and 30 were evicted."
    ]


@pytest.mark.parametrize("remember", ["all", 150])
def test_any_zeroed_page_of_an_sqlite_file_is_found(tmp_path, remember):
    url = f"sqlite:///{(path := tmp_path / 'a.db')}"
    with Classifier(url, remember=remember) as nb:
        nb.learn_many(made_up(200))
        nb.learn(" ".join(f"w{number % 60}" for number in range(3000)), "a")  # spills over several pages
    with closing(sqlite3.connect(path)) as db:
        db.execute("VACUUM")  # a free page holds nothing that could be lost
        (size,) = db.execute("PRAGMA page_size").fetchone()
    whole = path.read_bytes()
    assert len(whole) > 8 * size
    for start in range(0, len(whole), size):
        path.write_bytes(whole[:start] + bytes(size) + whole[start + size :])
        with open_store(url) as store:
            if start:
                assert verify(store), start
            else:
                with pytest.raises(StreamNBError, match="its start is damaged"):
                    verify(store)
    path.write_bytes(whole[: len(whole) // 2])
    with Classifier(url) as nb, pytest.raises(DamagedModel, match=r"a\.db is damaged"):
        nb.tag("w0")


@pytest.mark.parametrize(("table", "named"), [("human_order", "its index has 0"), ("ledger", "WRONGTYPE")])
def test_a_redis_key_that_was_lost_or_overwritten_is_found(redis_url, model_name, table, named):
    with Classifier(redis_url, model_name) as nb, redis.Redis.from_url(redis_url) as client:
        fill(nb)
        (key,) = client.keys(f"*{model_name}*:{table}")
        client.delete(key) if table == "human_order" else client.set(key, "x")
    with open_store(redis_url, model_name) as store:
        assert named in verify(store)[0]
        store.drop()


@pytest.mark.parametrize("span", [{"remember": "all"}, {"remember": 15}, {"forget_after": 15}], ids=str)
def test_nothing_that_the_product_does_raises_an_alarm_even_in_mid_verify(connect, store, span):
    def feedback():
        batch = made_up(6, seed=rng.randrange(999), labels=rng.sample("abcdefgh", 3), fields=True)
        for record in batch:
            record |= {"id": rng.randrange(40), "label_source": rng.choice(["auto", "human"])}
            record |= {"retract": True} if rng.random() < 0.2 else {}
        nb.learn_many([*batch, {"text": "w1 no id", "label": "a"}], errors="skip")

    def merge():
        def interrupt(_):
            assert verify(store) == []
            if rng.random() < 0.5:
                raise InterruptedError

        if len(labels := read_model(store).labels) > 2:
            with suppress(InterruptedError):
                merge_labels(store, *rng.sample(labels, 2), interrupt)

    def act(_=None):
        others = [merge, lambda: prune(store, min_count=2), lambda: keep_up(store)]
        rng.choice([*[feedback] * 6, *others, lambda: nb.tag("w0", id=rng.randrange(40))])()

    nb, rng = (
        connect(await_labels="1h", likelihood="multinomial", allow_reused_ids=True, **span),
        random.Random(1),
    )
    for _ in range(12):
        assert verify(store, lambda _: rng.random() < 0.4 and act()) == []
        act()


def test_a_note_that_cannot_be_read_is_named(change, store):
    change("notes", b"review/claims", lambda _: b"\xc1")
    assert verify(store) == ["The note 'review/claims' cannot be read."]
