"""merge-labels, prune and verify."""

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import chi2

from stream_nb import InvalidSetting, StreamNBError
from stream_nb.lifecycle.merge import is_merge, merge_labels
from stream_nb.lifecycle.prune import prune
from stream_nb.lifecycle.snapshot import export_snapshot, import_snapshot
from stream_nb.lifecycle.verify import verify
from stream_nb.store.protocol import ABSENT
from tests import models
from tests.ledger_oracle import Ledger
from tests.models import (
    LIKELIHOODS,
    Watched,
    assert_batch_fit,
    class_sizes,
    made_up,
    stored_counts,
    stored_table,
    tally,
)
from tests.oracles import Document, posterior

nb = models.nb


def renamed(records, **names):
    return [record | {"label": names.get(record["label"], record["label"])} for record in records]


@pytest.mark.parametrize("new", ["b", "z"], ids=["merged", "renamed"])
def test_after_a_merge_it_is_as_if_the_label_had_always_been_the_new_one(nb, connect, store, new):
    nb.learn_many(records := made_up(60, fields=True))
    merge_labels(store, " A ", new)
    assert nb.learn_many(records[:20]) == tally(duplicates=20)
    nb.learn_many({"id": record["id"], "retract": True} for record in records[:10])
    nb.learn_many(later := made_up(10, seed=1))
    assert_batch_fit(store, expected := renamed(records[10:] + later, a=new))
    assert nb.info()["aliases"] == {"a": new}
    documents = list(map(Document.of, expected))
    for likelihood in LIKELIHOODS:
        for found, query in zip(connect(likelihood=likelihood).tag_many(records[:5]), records, strict=False):
            assert found.probabilities == pytest.approx(posterior(documents, Document.of(query), likelihood))


def test_feedback_during_a_merge_is_kept(nb, store):
    def feedback(_):
        nb.learn_many(made_up(5, seed=len(steps) + 1, words=9000, length=50))
        nb.retract(records[len(steps)]["id"])
        steps.append(class_sizes(nb.info()).keys())

    nb.learn_many(records := made_up(200, words=9000, length=80, fields=True))
    steps = []
    merge_labels(store, "a", "b", feedback)
    assert steps == [{"b", "c"}] * len(steps) and len(steps) > 1
    later = [r for step in range(len(steps)) for r in made_up(5, seed=step + 1, words=9000, length=50)]
    assert_batch_fit(store, renamed(records[len(steps) :] + later, a="b"))


def test_a_rename_can_be_taken_back_or_change_only_the_case(nb, store):
    nb.learn_many(["p", "q"], ["a", "b"])
    for old, new in [("a", "x"), ("x", "y"), ("y", "a"), ("b", "B")]:
        merge_labels(store, old, new)
    nb.learn_many(["p", "p", "p", "q"], ["a", "x", "y", "b"])
    assert class_sizes(nb.info()) == {"a": 4, "B": 2}


def test_a_merge_carries_allowed_labels_and_given_priors_along(nb, store):
    nb.configure(allowed_labels="a,b,c", prior="a=0.2,b=0.3,c=0.5")
    nb.learn_many(made_up(20))
    merge_labels(store, "a", "b")
    merge_labels(store, "c", "d")
    assert nb.info()["settings"]["allowed_labels"] == ["b", "d"]
    assert nb.tag("").probabilities == pytest.approx({"b": 0.5, "d": 0.5})
    assert nb.learn_many(["p", "q"], ["a", "c"]) == tally(learned=2)


def test_a_merge_that_makes_no_sense_changes_nothing(nb, store):
    nb.learn_many(made_up(20))
    merge_labels(store, "a", "b")
    version = nb.info()["version"]
    for old, new, message in [
        ("typo", "b", "no class 'typo'"),
        ("a", "c", "has been merged"),
        ("b", " ", "128"),
    ]:
        with pytest.raises(StreamNBError, match=message):
            merge_labels(store, old, new)
    merge_labels(store, "a", "b")
    assert nb.info()["version"] == version


def test_pruning_by_count_drops_rare_words_and_keeps_totals_and_fields(nb, connect, store):
    records, ledger = made_up(150, words=9000, length=80, fields=True), Ledger()
    nb.learn_many(records)
    list(map(ledger.take, records))
    before = nb.info()["vocabulary"]
    result = prune(store, min_count=3)
    ledger.prune(3)
    assert_batch_fit(store, documents := ledger.documents())
    assert result == {"removed": before - nb.info()["vocabulary"], "vocabulary": nb.info()["vocabulary"]}
    for likelihood in LIKELIHOODS:
        expected = posterior(documents, Document.of(records[0]), likelihood)
        assert connect(likelihood=likelihood).tag(records[0]).probabilities == pytest.approx(
            expected, abs=1e-9
        )
    nb.learn_many({"id": record["id"], "retract": True} for record in records)
    assert_batch_fit(store, [])


@pytest.mark.parametrize("min_count", [None, 4])
def test_pruning_by_rank_keeps_the_words_that_scikit_learn_ranks_first(nb, store, min_count):
    nb.learn_many(records := made_up(300, words=9000, length=60))
    counts = (vectorizer := CountVectorizer()).fit_transform(record["text"] for record in records)
    scores = chi2(counts, [record["label"] for record in records])[0]
    scores *= np.ravel(counts.sum(axis=0)) >= (min_count or 1)
    assert prune(store, min_count, keep=40)["vocabulary"] == 40
    kept = [scores[vectorizer.vocabulary_[word]] for word in stored_counts(store)]
    assert sorted(kept) == pytest.approx(sorted(scores)[-40:])
    assert verify(store) == []


@pytest.mark.parametrize("label", ["a", "b"])
def test_a_retraction_after_pruning_takes_only_its_own_counts(nb, store, label):
    nb.learn("rare common common", "a", id="A")
    prune(store, min_count=2)
    nb.learn("rare common", label, id="B")
    assert nb.learn("rare common common", "a", id="A") == tally(duplicates=1)
    nb.retract("A")
    assert_batch_fit(store, [{"text": "rare common", "label": label}])


@pytest.mark.parametrize("batches", [[["b"], ["a"]], [["b", "a"]]], ids=["singly", "in one batch"])
def test_a_record_corrected_and_corrected_back_is_learned_whole_again(nb, store, batches):
    nb.learn("rare common common", "a", id=1)
    prune(store, min_count=2)
    for labels in batches:
        nb.learn_many({"id": 1, "label": label} for label in labels)
    assert_batch_fit(store, [{"text": "rare common common", "label": "a"}])


@pytest.mark.parametrize("options", [{"min_count": 2}, {"keep": 1}])
def test_a_word_that_is_learned_while_it_is_being_pruned_stays(nb, store, options):
    nb.learn_many(["strong strong strong rising", "weak"], ["a", "b"])
    watched = Watched(store)
    watched.before_commit = lambda: nb.learn("rising", "b")
    assert prune(watched, **options) == {"removed": 1, "vocabulary": 2}
    assert_batch_fit(
        store,
        [{"text": "strong " * 3 + "rising", "label": "a"}, {"text": "rising", "label": "b"}, {"label": "b"}],
    )


@pytest.mark.parametrize("options", [{}, {"min_count": 0}, {"keep": 0}])
def test_pruning_needs_a_sensible_bound(nb, store, options):
    with pytest.raises(InvalidSetting, match="--keep"):
        prune(store, **options)


DAMAGES = {
    "a total": ("counters", b"occurrences:1:", b"99", "occurrences"),
    "the vocabulary size": ("counters", b"rows::", ABSENT, "rows"),
    "a total without rows": ("counters", b"distinct:9:", b"1", "distinct"),
    "a class's documents": ("counters", b"documents:1:", b"1", "'w0'"),
    "a lost row": ("rows", b"w0", ABSENT, "presences"),
    "a garbled row": ("rows", b"w0", b"junk", "'w0'"),
    "a histogram": ("histograms", b"1", ABSENT, "histogram"),
    "a garbled total": ("counters", b"occurrences:1:", b"junk", "occurrences"),
    "a garbled histogram": ("histograms", b"1", b"junk", "histogram"),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_verify_names_what_is_damaged_and_changes_nothing(nb, store, damage):
    table, key, value, named = DAMAGES[damage]
    nb.learn_many(made_up(30, fields=True))
    assert verify(store) == []
    store.put(store.read({}).head.cursor.generation, table, {key: value})
    before = stored_table(store, table)
    assert any(named in problem for problem in verify(store))
    assert stored_table(store, table) == before


def test_verify_sees_no_damage_in_live_learning(nb, store):
    def learn(_):
        if len(seeds) < 6:
            seeds.append(len(seeds) + 1)
            nb.learn_many(made_up(20, seed=seeds[-1], words=9000, length=60, labels=f"a{seeds[-1]}"))

    nb.learn_many(made_up(200, words=9000, length=80))
    seeds = []
    assert (verify(store, learn), len(seeds)) == ([], 6)


def test_verify_starts_again_or_says_why_not_if_the_model_is_replaced_under_it(nb, store, tmp_path):
    nb.learn_many(made_up(30))
    export_snapshot(store, tmp_path / "snapshot")
    once = [lambda: import_snapshot(store, tmp_path / "snapshot", replace=True)]
    try:
        assert verify(store, lambda _: once and once.pop()()) == []
    except StreamNBError as error:
        assert store.model in str(error)


def test_a_name_can_be_used_again_and_so_two_classes_can_swap(nb, store):
    nb.configure(await_labels="1h")
    nb.learn_many([{"id": 1, "text": "win", "label": "ham"}, {"id": 2, "text": "lunch", "label": "spam"}])
    nb.tag("lunch", id=3)
    nb.learn(id=2, label="other")
    nb.learn("dinner", "spam", id=4)
    nb.rebuild()
    for old, new in ("spam", "tmp"), ("ham", "spam"), ("tmp", "ham"):
        assert not is_merge(store, old, new)
        nb.merge_labels(old, new)
    assert is_merge(store, "ham", "spam")
    assert next(nb.records(awaiting=True))["label"] == "ham"
    nb.promote()
    assert nb.revert(id=2)["restored"] == 1
    nb.learn("prize", "spam")
    labelled = {"win": "spam", "lunch": "ham", "dinner": "ham", "prize": "spam"}
    assert_batch_fit(store, [{"text": text, "label": label} for text, label in labelled.items()])
