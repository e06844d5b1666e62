import tracemalloc

import pytest

from stream_nb.core.records import Record
from stream_nb.core.settings import Choices
from stream_nb.formats.parsing import RecordParser
from stream_nb.learning.learner import Learner
from stream_nb.lifecycle.merge import merge_labels
from stream_nb.lifecycle.prune import prune
from stream_nb.maths.layer.fitted import Layer
from stream_nb.model.creation import create_model
from stream_nb.scoring.scorer import Scorer
from tests.models import (
    LIKELIHOODS,
    Watched,
    assert_same_prediction,
    in_word_order,
    lettered,
    made_up,
    own_scoring,
)


def tag_in_a_batch(scorer, text):
    return scorer.tag([Record(text)]).predictions[0]


def tag_alone(scorer, text):
    return scorer.tag_words(Record(text)) or tag_in_a_batch(scorer, text)


each_path = pytest.mark.parametrize("tag", [tag_in_a_batch, tag_alone])


@each_path
@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_scoring_reads_only_the_rows_that_it_lacks_in_one_round_trip(nb, store, likelihood, tag):
    nb.learn_many(made_up(50))
    scorer = Scorer(watched := Watched(store), own_scoring({"likelihood": likelihood}))
    scorer.refresh()

    def rows_read_for(text):
        watched.calls, watched.rows_read = [], []
        assert_same_prediction(
            tag(scorer, text), tag(Scorer(store, own_scoring({"likelihood": likelihood})), text)
        )
        assert watched.calls == ["read"]
        return sorted(watched.rows_read)

    assert rows_read_for("w0 w1 w1 unheard") == ["unheard", "w0", "w1"]
    assert rows_read_for("w0 w2 unheard") == ["w2"]
    nb.learn("w1 w9 unheard", "a")
    assert rows_read_for("w0 w2 unheard") == ["unheard"]
    assert rows_read_for("w0 w1") == ["w1"]
    nb.learn("w9", "a new class")
    assert rows_read_for("w0 w1") == []


def tagged_and_read(store, records, **options):
    scorer = Scorer(watched := Watched(store), own_scoring(options))
    return scorer.tag(RecordParser().parse_many(records), explain=True).predictions, watched.rows_read


@pytest.mark.parametrize("options", [{}, {"prior": "a=0.7"}])
@pytest.mark.parametrize("change", [None, "learn", "swap", "prune", "merge"])
def test_a_quiet_models_layer_stands_in_for_its_rows_until_a_count_changes(
    connect, store, monkeypatch, change, options
):
    records = [one | {"categorical": {"via": f"c{at % 3}"}} for at, one in enumerate(in_word_order(300))]
    (nb := connect()).learn_many([*records, {"text": "rare", "label": "a"}])
    assert nb.tune()["layer"]["in_use"]
    if change == "learn":
        nb.learn("w0 unheard", "b")
    elif change == "swap":  # which leaves every total as it was
        a, b = ({"id": label, "text": text, "label": label} for label, text in (("a", "m0"), ("b", "m1")))
        nb.learn_many([a, b])
        nb.tune()
        nb.learn_many([a | {"text": "m1"}, b | {"text": "m0"}])
    elif change == "prune":
        assert prune(store, min_count=2)["removed"]
    elif change == "merge":
        merge_labels(store, "c", "b")
    new = [one | {"text": f"{one['text']} unheard\n\n> rare m1"} for one in records[:20]]
    for asked in (new, records[:20] + new):
        found, read = tagged_and_read(store, asked, **options)
        with monkeypatch.context() as patch:
            patch.setattr(Layer, "has_all_counts", lambda *_: False)
            expected, all_read = tagged_and_read(store, asked, **options)
        for pair in zip(found, expected, strict=True):
            assert_same_prediction(*pair)
            assert pair[0].explanation == pair[1].explanation
        assert ("m0" in read, "m0" in all_read) == (bool(change), True)


@each_path
def test_within_max_staleness_a_warm_scorer_does_not_ask_the_store(nb, store, tag):
    nb.learn_many(["win", "lunch"], ["spam", "ham"])
    scorer = Scorer(watched := Watched(store), own_scoring(max_staleness=3600))
    before = tag(scorer, "win")
    nb.learn_many(["win"] * 5, ["ham"] * 5)
    watched.calls = []
    assert (tag(scorer, "win"), watched.calls) == (before, [])
    # A row has to be read, and it may not be mixed with the older rows and totals.
    assert_same_prediction(tag(scorer, "win lunch"), nb.tag("win lunch"))
    assert_same_prediction(tag(scorer, "win"), nb.tag("win"))


@each_path
def test_steady_traffic_does_not_put_off_the_refresh(nb, store, tag):
    nb.learn_many(["win", "lunch"], ["spam", "ham"])
    now = 0
    scorer = Scorer(store, own_scoring(max_staleness=3), clock=lambda: now)
    assert tag(scorer, "win").label == "spam"
    nb.learn_many(["win"] * 5, ["ham"] * 5)
    labels = []
    while now < 3:
        now += 1
        labels.append(tag(scorer, "win").label)
    assert labels == ["spam", "spam", "ham"]


@each_path
@pytest.mark.parametrize("store_url", [None])
def test_memory_levels_off_under_a_stream_of_new_words(store, tag):
    create_model(store, Choices.of({}))
    Learner(store).learn([Record("win", "spam"), Record("lunch", "ham")])
    scorer, used = Scorer(store, own_scoring(cache_size=500)), []
    tracemalloc.start()
    try:
        for batch in range(100):
            tag(scorer, "win " + " ".join(f"n{lettered(batch)}x{lettered(number)}" for number in range(200)))
            used.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert min(used[-10:]) - max(used[10:20]) < 300_000  # keeping the 16,000 words would take 2 MB


def test_a_full_cache_keeps_the_words_in_use_and_drops_the_others(nb, store):
    nb.learn_many(made_up(20))
    scorer = Scorer(watched := Watched(store), own_scoring(cache_size=20))
    for number in [*range(60), 0]:
        tag_in_a_batch(scorer, f"w0 once{lettered(number)}")
    assert (watched.rows_read.count("w0"), watched.rows_read.count("onceb")) == (1, 2)
    assert (scorer.cache.hits, scorer.cache.misses) == (60, 62)


def test_a_cache_smaller_than_its_batch_survives_a_new_class(nb, store):
    nb.learn_many(["win prize", "lunch noon"], ["spam", "ham"])
    scorer, records = Scorer(store, own_scoring(cache_size=2)), [Record("win prize"), Record("lunch noon")]
    scorer.tag(records)
    nb.learn("invoice", "billing")
    assert [prediction.label for prediction in scorer.tag(records).predictions] == ["spam", "ham"]


@each_path
@pytest.mark.parametrize("likelihood", ["multinomial", "bernoulli"])
def test_a_warm_scorer_follows_every_kind_of_change(nb, connect, store, likelihood, tag):
    def replace_the_model():
        store.drop()
        connect(ngrams=2).learn_many(made_up(30, seed=5))

    changes = [
        lambda: nb.learn("w0 w59 unheard", "0 sorts first", id="x"),
        lambda: nb.retract("x"),
        lambda: prune(store, min_count=3),
        lambda: merge_labels(store, "a", "z"),
        lambda: merge_labels(store, "b", "c"),
        lambda: nb.learn(
            label="c", tokens=["w0", *(f"{n:0200}" for n in range(3000))]
        ),  # too much log to read
        lambda: nb.configure(alpha=0.1),
        replace_the_model,
    ]
    nb.learn_many(made_up(30))
    warm, text = (
        Scorer(store, own_scoring({"likelihood": likelihood})),
        " ".join(f"w{n}" for n in range(60)) + " unheard",
    )
    last = tag(warm, text)
    for change in changes:
        change()
        found = tag(warm, text)
        assert found.probabilities != last.probabilities
        assert_same_prediction(
            last := found, tag_in_a_batch(Scorer(store, own_scoring({"likelihood": likelihood})), text)
        )


def test_a_batch_too_wide_for_one_read_is_tagged_in_order(nb):
    nb.learn_many(["win", "lunch"], ["spam", "ham"])
    records = [
        {"id": at, "text": ("win ", "lunch ")[at % 3 == 0] + " ".join(f"n{at}x{n}" for n in range(9))}
        for at in range(4500)
    ]
    records[7], records[4100] = {"id": 7}, {"id": 4100, "text": 5}
    expected = [(at, None if at in (7, 4100) else "spam" if at % 3 else "ham") for at in range(4500)]
    assert [(prediction.id, prediction.label) for prediction in nb.tag_many(records)] == expected
