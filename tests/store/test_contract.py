"""What both backends promise. Nothing here knows of Bayes or of feedback."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from stream_nb.store import open_store, protocol
from stream_nb.store.protocol import ABSENT, Commit, Conflict
from stream_nb.store.row_format import decode_row
from stream_nb.text.keys import value_key
from tests.models import stored_table
from tests.services import RedisServer
from tests.store.commits import WHOLE, adding, cells, everything, head, rows, start

pytestmark = pytest.mark.usefixtures("either_kind")


def test_a_commit_changes_rows_totals_ledger_and_positions_in_one_version(store, apply):
    assert apply(time=77, **WHOLE)
    reading = store.read({"positions": [b"p", b"none"], "ledger": [b"id"], "rows": []}, histograms=True)
    assert reading.values == {"positions": [b"10", ABSENT], "ledger": [b"\0\0\0\0\0\1entry"], "rows": []}
    assert (reading.head.cursor.version, reading.head.time, reading.head.meta) == (1, 77, b"new")
    assert rows(store) == {b"a": [1, 1, 5, 2, 2, 1, 1], b"b": [1, 1, 1, 1]}
    assert reading.head.counters == {
        b"documents:1:": b"2",
        b"rows::": b"2",
        b"occurrences:1:": b"6",
        b"presences:1:": b"3",
        b"distinct:1:": b"2",
        b"occurrences:2:": b"1",
        b"presences:2:": b"1",
        b"distinct:2:": b"1",
    }
    assert everything(store)["histograms"] == {b"1": {0: 0, 1: 1, 2: 1}, b"2": {0: 0, 1: 1}}


@pytest.mark.parametrize(
    "assumes",
    [
        {"positions": {b"p": b"9"}},
        {"positions": {b"p": ABSENT}},
        {"positions": {b"p": b"10", b"other": b"1"}},
        {"ledger": {b"id": ABSENT}},
        {"state": {b"meta": b"meta"}},
        {"counters": {b"documents:1:": b"1"}},
        {"ledger": {**{b"%d" % n: ABSENT for n in range(2500)}, b"last": b"there"}},
    ],
)
def test_a_commit_whose_assumption_fails_changes_nothing(store, apply, assumes):
    apply(**WHOLE)
    before, cursor = everything(store), head(store).cursor
    with pytest.raises(Conflict):
        apply(**WHOLE, assumes=assumes, writer=b"w", erase=stored_table(store, "rows"))
    assert (everything(store), head(store).cursor) == (before, cursor)
    assert apply(**WHOLE, assumes={"positions": {b"p": b"10", b"other": ABSENT}}, writer=b"w")


def test_a_resent_commit_counts_once(store, apply):
    def send(writer, sequence, **parts):
        return apply(writer=writer, sequence=sequence, counters={b"n": 1}, **parts)

    moving = {"assumes": {"positions": {b"p": ABSENT}}, "writes": {"positions": {b"p": b"1"}}}
    assert [send(b"w", 1, **moving), send(b"other", 1), send(b"w", 1, **moving)] == [True, True, False]
    assert [send(b"w", 3), send(b"w", 2), send(b"w", 3)] == [True, False, False]
    for number in range(50):
        apply(writer=b"a%d" % number, time=protocol.WRITER_LIFE - 1)
    assert (send(b"w", 3), head(store).counters) == (False, {b"n": b"3"})


def test_of_rival_commits_exactly_one_gets_through(store_url, store, generation):
    def count_to_40(_):
        with open_store(store_url, store.model) as own:
            while int((old := own.read({"positions": [b"p"]}).values["positions"][0]) or 0) < 40:
                commit = Commit(generation=generation, time=1, cells=adding(b"a"))
                commit.assumes = {"positions": {b"p": old}}
                commit.writes = {"positions": {b"p": b"%d" % (int(old or 0) + 1)}}
                try:
                    own.apply(commit)
                except Conflict:
                    reading = own.read({"rows": [b"a"], "positions": [b"p"]})
                    seen = decode_row(reading.values["rows"][0])[2], int(reading.values["positions"][0])
                    assert seen == (reading.head.cursor.version,) * 2

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(count_to_40, range(3)))
    assert rows(store) == {b"a": [1, 1, 40, 40]}


def test_what_reaches_zero_is_deleted(store, apply):
    value = value_key("via", "sms")
    apply(cells=cells({b"a": [(1, 5, 2, 0)], value: [(1, 1, 1, 0)]}), counters={b"n": 2**62})
    assert (head(store).counters[b"rows::"], head(store).counters[b"n"]) == (b"1", b"%d" % 2**62)
    apply(cells=cells({b"a": [(1, -5, -2, 1)], value: [(1, -1, -1, 1)]}), counters={b"n": -(2**62)})
    assert (rows(store), head(store).counters, head(store).histograms) == ({}, {}, {})


def test_a_guarded_change_skips_a_row_that_is_newer_or_gone(store, apply):
    apply(cells=adding(b"old"))
    apply(cells=adding(b"old", b"new"))
    apply(cells=cells({key: [(1, -1, -1, 1)] for key in (b"old", b"new", b"gone")}))
    assert rows(store) == {b"old": [1, 1, 1, 1], b"new": [2, 1, 1, 1]}
    assert head(store).counters[b"occurrences:1:"] == b"2"


def test_a_row_is_erased_only_if_it_is_unchanged(store, apply):
    apply(cells=adding(b"same", b"changed"))
    seen = stored_table(store, "rows")
    apply(cells=adding(b"changed"))
    apply(erase=seen)
    assert rows(store) == {b"changed": [1, 1, 2, 2]}
    assert (head(store).counters[b"rows::"], head(store).counters[b"occurrences:1:"]) == (b"1", b"2")


def test_a_fold_moves_a_class_in_the_named_rows(store, apply):
    apply(**WHOLE)
    apply(cells=cells({b"a": []}), folds={1: 2})
    assert rows(store) == {b"a": [1, 2, 6, 3], b"b": [1, 1, 1, 1]}
    assert everything(store)["histograms"] == {b"1": {0: 0, 1: 1}, b"2": {0: 0, 3: 1}}


def test_time_never_goes_back(store, apply):
    apply(time=(future := 2**52 + 1))
    apply(time=5)
    assert head(store).time == store.read({}).now == future


def test_a_large_commit_is_read_and_scanned_whole(store, apply):
    keys = [b"k%d\0\xfe" % number for number in range(9000)]
    apply(cells=adding(*keys), learned={key: key for key in keys})
    assert [value[6:] for value in store.read({"ledger": [b"none", *keys]}).values["ledger"]] == [b"", *keys]
    steps = []
    for entries in store.scan("rows"):
        steps.append(entries)
        apply(cells=adding(b"added%d" % len(steps)))
        if len(steps) > 50:
            break
    assert len(steps) > 1
    assert set().union(*steps) >= set(keys)


def test_a_reader_is_told_which_rows_changed_since_its_version(store, apply):
    apply(cells=adding(b"a", b"b", b"c"))
    cursor = head(store).cursor
    unmoved = store.read({"rows": [b"a"]}, cursor, watched=[b"b"])
    assert (unmoved.head, unmoved.changed, unmoved.refreshed) == (None, [], {})
    apply(cells=adding(b"a", b"d"))
    apply(counters={b"n": 1})
    apply(erase={b"b": unmoved.values["rows"][0]})
    moved = store.read({}, cursor, watched=[b"a", b"b", b"c"])
    assert (moved.head.cursor.version, set(moved.changed)) == (4, {b"a", b"b", b"d"})
    assert moved.refreshed == {b"a": stored_table(store, "rows")[b"a"], b"b": ABSENT}


@pytest.mark.parametrize(
    "change", [{"stamp": b"12345678"}, {"version": 9, "stamp": b"12345678"}, {"generation": "0" * 12}]
)
def test_a_version_from_another_history_gets_every_watched_row(store, apply, change):
    apply(cells=adding(b"a"))
    cursor = head(store).cursor._replace(**change)
    for _ in range(2):
        reading = store.read({}, cursor, watched=[b"a", b"none"])
        assert (reading.changed, list(reading.refreshed)) == (None, [b"a", b"none"])
        assert store.follow(cursor) is None
        apply(cells=adding(b"b"))


def test_the_change_log_is_bounded_but_keeps_the_last_commits(store, apply):
    cursors = []
    for _ in range(protocol.LOG_MIN + 2):
        cursors.append(head(store).cursor)
        apply(writes={"notes": {b"k" * (protocol.LOG_MAX_BYTES // protocol.LOG_MIN): ABSENT}})
    assert [store.follow(cursor) is None for cursor in cursors[:4]] == [True, True, False, False]
    assert [store.read({}, cursor, watched=[]).changed for cursor in cursors[1:3]] == [None, []]


def test_following_gives_what_was_touched_in_steps_and_then_the_head(store, apply):
    apply(cells=adding(b"untouched"), writes={"auto": {b"gone": b"x"}})
    cursor, long = head(store).cursor, b"k" * protocol.LOG_READ_BYTES
    assert store.follow(cursor)[::2] == (cursor, head(store))
    apply(**WHOLE)
    apply(cells=adding(long))
    apply(writes={"auto": {b"gone": ABSENT}, "positions": {b"p": b"11"}})

    cursor, touched, last = store.follow(cursor)
    assert (cursor.version, last, touched["rows"].keys()) == (3, None, {b"a", b"b", long})
    assert (touched["positions"], list(touched["ledger"])) == ({b"p": b"11"}, [b"id"])
    cursor, touched, last = store.follow(cursor)
    assert (cursor, last, touched["auto"]) == (head(store).cursor, head(store), {b"gone": ABSENT})


def test_a_queue_is_read_in_key_order_from_the_front(store, generation, apply):
    keys = [bytes([number, 0]) for number in range(0, 250, 25)]
    assert store.queue("human", 5) == {}
    apply(writes={"human": dict.fromkeys(keys[5:], b"v"), "auto": {b"other": b"v"}})
    store.put(generation, "human", dict.fromkeys(reversed(keys[:5]), b"v"))
    assert list(store.queue("human", 5)) == keys[:5]
    assert list(store.queue("human", 99)) == keys
    apply(writes={"human": {keys[0]: ABSENT, keys[1]: b"new"}})
    assert list(store.queue("human", 2).items()) == [(keys[1], b"new"), (keys[2], b"v")]


def test_held_entries_leave_oldest_first_by_age_or_size(store, generation):
    def hold(times, oldest=0, room=99):
        entries = {key: time.to_bytes(8) + b"x" for key, time in times.items()}
        store.hold(generation, entries, oldest, room * (10 + protocol.AWAITING_OVERHEAD))
        return b"".join(sorted(stored_table(store, "awaiting")))

    assert hold({b"a": 30, b"b": 20, b"c": 10}, room=3) == b"abc"
    assert hold({b"c": 40}, room=3) == b"abc"
    assert hold({b"d": 50}, room=3) == b"acd"
    assert hold({}, oldest=40) == b"cd"
    assert hold({b"e": 60}, room=0) == b""
    assert head(store).cursor.version == 0


def test_a_note_is_swapped_only_from_its_present_value(store, generation):
    swaps = [(None, b"1"), (None, b"2"), (b"2", b"3"), (b"1", b"4")]
    assert [store.swap_note("n", *swap) for swap in swaps] == [True, False, False, True]
    assert (store.note("n"), store.swap_note("n", b"4", None), store.note("n")) == (b"4", True, None)
    assert head(store).cursor.version == 0


def test_after_redis_rolls_back_a_repeated_version_number_is_not_trusted():
    with RedisServer() as server, open_store(server.url) as store:
        generation = start(store)
        server.client.save()
        store.apply(Commit(generation=generation, time=1, cells=adding(b"lost")))
        cursor = head(store).cursor
        server.restart()
        for version in range(3):
            reading = store.read({}, cursor, watched=[b"lost"])
            assert (reading.head.cursor.version, reading.changed) == (version, None)
            assert reading.refreshed == {b"lost": ABSENT}
            store.apply(Commit(generation=generation, time=1, cells=adding(b"other")))


def test_a_row_can_hold_thousands_of_classes(store, apply):
    odd, even = ([(c, c, 1, 0) for c in range(first, 3001, 2)] for first in (1, 2))
    apply(cells=cells({b"a": odd}))
    apply(cells=cells({b"a": even}))
    assert rows(store)[b"a"] == [1, *(number for c in range(1, 3001) for number in (c, c, 1))]
    apply(cells=cells({b"a": [(2999, -2999, -1, 1)]}), folds={1: 3000})
    assert rows(store)[b"a"] == [1, *(number for c in range(2, 2999) for number in (c, c, 1)), 3000, 3001, 2]
    apply(erase=stored_table(store, "rows"))
    assert (rows(store), head(store).counters, head(store).histograms) == ({}, {}, {})


def test_the_room_that_is_used_follows_what_is_stored(store, generation):
    store.put(generation, "notes", {b"large": bytes(2**20)})
    used, limit = store.room()
    assert 2**20 < used < (limit or 2**62)
    assert (limit is None) == store.url.startswith("redis")
