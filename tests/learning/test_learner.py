"""Commits among rivals and failures. A hook puts the rival between a learner's reading and its commit."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from stream_nb import StoreUnavailable, UnknownModel
from stream_nb.core.batch import Batch
from stream_nb.core.errors import PositionMoved
from stream_nb.core.records import Record
from stream_nb.core.settings import Choices, Limits
from stream_nb.formats.parsing import RecordParser
from stream_nb.learning.ids import RecordIds
from stream_nb.learning.learner import Learner
from stream_nb.learning.plan import Plan
from stream_nb.lifecycle.merge import merge_labels
from stream_nb.lifecycle.prune import prune
from stream_nb.model.creation import create_model
from stream_nb.store import open_store
from tests.models import Watched, assert_batch_fit, made_up, seeded, tally


def parsed(records):
    return list(map(RecordParser().parse, records))


def texts(**by_label):
    return [{"text": text, "label": label} for label, some in by_label.items() for text in some]


def lose_the_connection():
    raise StoreUnavailable("The connection was lost.")


class Log:
    """A source whose position is the number of records read."""

    def __init__(self):
        self.events = []

    def set_aside(self, rejects):
        self.events.append(("set aside", [index for index, _ in rejects]))

    def moves(self, start, stop):
        return {"log": (b"%d" % start if start else None, b"%d" % stop)}

    def committed(self, start, stop, outcome):
        self.events.append(("committed", start, stop))


@pytest.fixture
def watched(nb, store):
    return Watched(store)


RACES = {
    "learns the same id": (lambda nb, _: nb.learn("q", "b", id="new"), texts(a=["p"], b=["q"], c=["r"])),
    "adds another class": (lambda nb, _: nb.learn("s", "d"), texts(a=["p"], b=["q"], c=["r"], d=["s"])),
    "adds the same class": (lambda nb, _: nb.learn("s", "c"), texts(a=["p"], b=["q"], c=["r", "s"])),
    "empties a class": (lambda nb, _: nb.retract("a"), texts(b=["q"], c=["r"])),
    "prunes": (lambda _, store: prune(store, min_count=9), texts(a=[""], b=[""], c=["r"])),
    "merges into that label": (lambda _, store: merge_labels(store, "a", "c"), texts(b=["q"], c=["p", "r"])),
}


@pytest.mark.parametrize("race", RACES)
def test_a_commit_is_right_when_a_rival_gets_in_first(nb, store, watched, race):
    rival, expected = RACES[race]
    nb.learn_many([{"id": "a", "text": "p", "label": "a"}, {"id": "b", "text": "q", "label": "b"}])
    watched.before_commit = lambda: rival(nb, store)
    Learner(watched).learn([Record("r", "c", "new")])
    assert watched.before_commit is None
    assert_batch_fit(store, expected)


def test_two_retractions_of_one_id_at_once_unlearn_it_once(nb, store, watched):
    nb.learn_many({"id": n, "text": "p", "label": "a"} for n in range(2))
    watched.before_commit = lambda: nb.retract(0)
    assert Learner(watched).learn([Record(id=0, retract=True)]).tally.to_dict() == tally(duplicates=1)
    assert_batch_fit(store, texts(a=["p"]))


def test_a_class_that_fills_again_is_not_cleared_away(nb, store, watched):
    nb.learn("p", "a", id=1)
    delayed, rival = [], Watched(store)
    watched.apply = lambda commit, *_: delayed.append(commit)
    Learner(watched).learn([Record("q", "a")])
    nb.retract(1)
    rival.before_commit = lambda: store.apply(*delayed)
    Learner(rival).learn([Record("r", "b")])  # a new class, which clears empty ones away
    assert_batch_fit(store, texts(a=["q"], b=["r"]))


def test_an_automatic_label_loses_to_a_human_one_that_lands_meanwhile(nb, store, watched):
    watched.before_commit = lambda: nb.learn("p", "ham", id=7)
    Learner(watched).learn([Record("p", "spam", 7, auto=True)])
    assert_batch_fit(store, texts(ham=["p"]))


def test_a_batch_is_tokenized_again_if_the_model_was_made_anew(connect, store, watched):
    def make_anew():
        store.drop()
        connect(stem="english")

    watched.before_commit = make_anew
    Learner(watched).learn([Record("cards", "a")])
    assert_batch_fit(store, texts(a=["card"]))


def test_a_learner_does_not_bring_a_dropped_model_back(store, watched):
    watched.before_commit = store.drop
    with pytest.raises(UnknownModel):
        Learner(watched).learn([Record("p", "a")])
    assert store.model not in store.models()


@pytest.mark.parametrize("lost", ["before_commit", "after_commit"])
@pytest.mark.parametrize("count", [1, 2100])
def test_a_lost_request_or_reply_counts_once_even_without_ids(store, watched, lost, count):
    setattr(watched, lost, lose_the_connection)
    waits = []
    outcome = Learner(watched, wait=lambda _, attempt: waits.append(attempt)).learn(
        [Record("p", "a")] * count
    )
    assert (outcome.tally.to_dict(), waits) == (tally(learned=count), [1])
    assert_batch_fit(store, texts(a=["p"] * count))


def test_a_learner_whose_position_has_moved_is_fenced_off(store, watched):
    watched.before_commit = lambda: Learner(store).learn([Record("p", "a")], Log())
    with pytest.raises(PositionMoved):
        Learner(watched).learn([Record("p", "a"), Record("q", "a")], Log())
    assert_batch_fit(store, texts(a=["p"]))
    assert Learner(store).positions(["log", "other"]) == {"log": b"1", "other": None}


def test_rejects_are_set_aside_before_the_commit_that_moves_past_them(store, watched):
    items, log = parsed([*made_up(2005), {"text": 5}, {"text": "no label"}]), Log()

    def refuse(rejects):
        raise OSError

    broken = Log()
    broken.set_aside = refuse
    with pytest.raises(OSError):
        Learner(store).learn(items, broken)
    ((_, _, stop),) = broken.events
    assert Learner(store).positions(["log"]) == {"log": b"%d" % stop}
    assert_batch_fit(store, made_up(stop))

    log.moves = lambda start, end: Log().moves(stop + start, stop + end)
    Learner(store).learn(items[stop:], log)
    assert log.events == [("set aside", [2005 - stop, 2006 - stop]), ("committed", 0, 2007 - stop)]
    assert_batch_fit(store, made_up(2005))


def test_a_batch_with_nothing_to_learn_still_moves_the_position(store, watched):
    Learner(store).learn(parsed([{"text": "no label"}, {"text": 5}]), Log())
    assert Learner(store).positions(["log"]) == {"log": b"2"}


def test_learners_that_fight_over_the_same_ids_leave_the_latest_labels(nb, connect, store):
    def send(number):
        own = connect()
        for turn in range(12):
            ts = 1 + 4 * turn + number
            own.learn_many(
                {"id": n, "text": f"w{ts} w{n}", "label": f"c{ts % 5}", "ts": ts} for n in range(3)
            )

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(send, range(4)))
    assert_batch_fit(store, texts(c3=[f"w48 w{n}" for n in range(3)]))


@seeded(60)
@given(
    st.lists(
        st.builds(
            Record,
            st.sampled_from(["", "a b a", "b 好用"]),
            st.sampled_from(["x", "X", "y", 1, "1.0", True]),
            st.none() | st.integers(0, 40) | st.sampled_from(["3.0", "t"]),
            st.none() | st.integers(0, 9),
        ),
        min_size=1,
        max_size=6,
    )
)
def test_planning_by_column_equals_planning_each(records):
    with open_store(None) as store:
        model = create_model(store, Choices())
    batch, ids = Batch.of(records), RecordIds([record.id for record in records])
    stored = dict.fromkeys(ids.spellings, b"")
    quick, plain = Plan(model, 100, Limits(), stored, {}), Plan(model, 100, Limits(), stored, {})
    keys = ids.keys(stored, {})
    commit = quick.take_new(batch, model.featurizer.bags(batch), keys)
    assume(commit)
    plain.take_each(batch, model.featurizer.bags(batch), keys, 0, notes_reuse=False)
    expected = plain.commit()
    assert quick.outcome == plain.outcome
    assert list(commit.learned.values()) == list(expected.learned.values())
    assert (commit.time, commit.counters) == (expected.time, expected.counters)
    assert commit.writes["state"] == expected.writes["state"]
    assert list(map(repr, commit.cells)) == list(map(repr, expected.cells))


def test_a_large_batch_whose_ids_are_not_all_new_is_exact(nb, store):
    nb.learn_many(first := made_up(300))
    second = [*made_up(300, seed=1), {**first[7], "label": "z"}, first[8]]
    assert nb.learn_many(second) == tally(learned=300, corrected=1, duplicates=1)
    third = made_up(300, seed=2)
    assert nb.learn_many(third) == tally(learned=300)
    assert_batch_fit(store, [*first[:7], *first[9:], *second, *third])


def test_a_text_sent_again_is_a_duplicate_however_its_keys_are_spaced(nb):
    nb.learn_many([{"id": n, "text": "Café,  s'il vous plaît!", "label": "a"} for n in range(300)])
    assert nb.learn("café s il vous plaît", "a", id=1) == tally(duplicates=1)
