"""Any history of commits leaves the same tables, in both backends and with both kinds of commit."""

import uuid
from itertools import cycle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_nb.store import open_store
from stream_nb.store.protocol import ABSENT, Commit, Conflict
from stream_nb.store.redis import commits as redis_commits
from stream_nb.text.keys import value_key
from tests.models import seeded
from tests.store.commits import cells, everything, head, merge_every_commit, refuse_transactions, rows, start

KEYS = st.sampled_from(
    [b"a", b"b", b"\0", b"\xfe", value_key("f", "x"), value_key("f", "y"), value_key("", "")]
)
CLASSES = st.sampled_from([1, 2, 3, 300])
AMOUNTS = st.sampled_from([1, 2, 254, 255, 2**16 - 1, 2**24 - 1, 10**9, 2**32 - 1, 2**40 - 1, 2**48 - 1])
ENTRIES = st.dictionaries(KEYS, st.sampled_from([ABSENT, b"1", b"\xff\0"]), max_size=2)
TABLE_ENTRIES = st.dictionaries(
    st.sampled_from(["ledger", "positions", "human", "auto"]), ENTRIES, max_size=2
)
STEPS = st.fixed_dictionaries(
    {
        "add": st.dictionaries(st.tuples(KEYS, CLASSES), AMOUNTS, max_size=5),
        "undo": st.sets(st.integers(1, 8), max_size=3),
        "erase": st.lists(KEYS, max_size=2),
        "folds": st.sampled_from([{}, {}, {}, {1: 2}, {3: 1}, {1: 300, 2: 300}]),
        "rest": st.fixed_dictionaries(
            {"time": st.integers(2**51, 2**51 + 10**6), "writer": st.sampled_from([b"v", b"w"])},
            optional={
                "sequence": st.integers(1, 9),
                "assumes": TABLE_ENTRIES,
                "writes": TABLE_ENTRIES,
                "learned": st.dictionaries(KEYS, st.just(b"entry"), max_size=2),
                "counters": st.dictionaries(st.just(b"n"), st.sampled_from([0, 1, -1, 2**53 + 1])),
            },
        ),
    }
)


def history(store, steps, apply=None):
    """Commits that add counts, and take off those of earlier versions. Yields all that can be seen."""
    generation, added = start(store), {}
    for sequence, step in enumerate(steps, 1):
        cursor, folds = head(store).cursor, step["folds"]
        kept = {v: [(key, folds.get(c, c), n) for key, c, n in was] for v, was in added.items()}
        kept[cursor.version + 1] = [(key, folds.get(c, c), n) for (key, c), n in step["add"].items()]
        changes = {key: {} for key in (sorted(rows(store)) if folds else ())}
        for guard in (0, *(step["undo"] & added.keys())):
            for key, class_id, n in kept.pop(guard) if guard else kept[cursor.version + 1]:
                sums = changes.setdefault(key, {}).setdefault((class_id, guard), [0, 0])
                sums[:] = (sums[0] - n, sums[1] - 1) if guard else (sums[0] + n, sums[1] + 1)
        commit = Commit(generation=generation, folds=folds, **{"sequence": sequence, **step["rest"]})
        commit.cells = cells(
            {key: [(c, *row[c, guard], guard) for c, guard in sorted(row)] for key, row in changes.items()}
        )
        erased = [key for key in step["erase"] if key not in changes]
        commit.erase = dict(zip(erased, store.read({"rows": erased}).values["rows"], strict=True))
        try:
            added = kept if (apply or store.apply)(commit) else added
        except Conflict:
            yield "conflict"
        yield set(store.read({}, cursor, watched=[]).changed)
    yield from everything(store).items()
    if apply:
        yield head(store).histograms  # as bytes, whose order only Redis keeps to
    store.drop()


@seeded(80)
@given(st.lists(STEPS, min_size=3, max_size=10))
def test_both_backends_end_with_equal_tables(redis_url, steps):
    with open_store(redis_url, uuid.uuid4().hex) as shared, open_store(None) as embedded:
        assert list(history(shared, steps)) == list(history(embedded, steps))


@seeded(80)
@given(st.lists(STEPS, min_size=3, max_size=10), st.lists(st.sampled_from("AB+"), min_size=1, max_size=5))
def test_merged_commits_leave_the_bytes_that_incrementing_ones_do(redis_url, steps, writers):
    """A merges in a transaction and B in a script, each from its own mirror, and + increments."""

    def run(writers):
        def apply(commit):
            writer = next(turns)
            patch.setattr(redis_commits, "_is_small", lambda _: writer == "+")
            return (second if writer == "B" else first).apply(commit)

        name, turns = uuid.uuid4().hex, cycle(writers)
        with open_store(redis_url, name) as first, open_store(redis_url, name) as second:
            refuse_transactions(second)
            return list(history(first, steps, apply))

    with pytest.MonkeyPatch.context() as patch:
        assert run(writers) == run("+")


@seeded(40)
@given(st.lists(STEPS, min_size=3, max_size=10))
def test_rows_from_a_mirror_merged_a_few_at_a_time_equal_those_read_afresh(steps):
    with open_store(None) as plain, open_store(None) as mirrored, pytest.MonkeyPatch.context() as patch:
        expected = list(history(plain, steps))
        merge_every_commit(patch)
        patch.setattr("stream_nb.store.rows._STEP_BYTES", 20)
        patch.setattr("stream_nb.store.rows._MOST_MOVES", 2)
        assert list(history(mirrored, steps)) == expected
