"""A whole number is one label and one id, whether it is written 1 or 1.0."""

from stream_nb.core.records import Record
from stream_nb.learning.learner import Learner
from stream_nb.lifecycle.merge import merge_labels
from stream_nb.model.creation import update
from tests.models import Watched, class_sizes, tally


def test_labels_with_zero_decimals_join_their_class(nb):
    nb.learn_many(["a", "b", "c", "d", "e", "f"], ["1", "0.0", "1.0", 0, "1.1", "1.10"])
    nb.learn_many(["g", "h", "i"], ["1.00", "0", "01"])
    assert class_sizes(nb.info()) == {"1": 3, "0.0": 3, "1.1": 1, "1.10": 1, "01": 1}


def test_allowed_labels_and_priors_match_either_spelling(connect):
    nb = connect(allowed_labels="0,1", prior="1=0.9", likelihood="multinomial")
    nb.learn_many(["a", "b"], ["0.0", "1.0"])
    assert round(nb.tag("unheard").probabilities["1.0"], 9) == 0.9


def test_a_model_that_has_both_spellings_keeps_them_apart_until_they_are_merged(nb, store):
    nb.learn_many(["a", "b"], ["1", "renamed"])
    update(store, lambda model, now: model.commit(now, model.meta.but(classes={1: "1", 2: "1.0"})))
    nb.learn_many(["c", "d", "e"], ["1.0", "1.0", 1])
    assert class_sizes(nb.info()) == {"1": 2, "1.0": 3}
    merge_labels(store, "1.0", "1")
    nb.learn("f", "1.0")
    assert class_sizes(nb.info()) == {"1": 6}


def test_an_id_is_found_under_either_spelling(nb):
    nb.learn_many([{"id": id_, "text": "a", "label": "x"} for id_ in (101, "102.0", "007", "1.1")])
    corrections = [{"id": id_, "label": "y"} for id_ in ("101.0", 102, "007.0", "7", "1.10")]
    assert nb.learn_many(corrections, errors="skip") == tally(corrected=2, rejected=3)
    assert nb.retract("101.00") == tally(retracted=1)
    both = [{"id": id_, "text": "b", "label": label} for id_, label in (("5.0", "x"), (5, "y"), ("5.0", "y"))]
    assert nb.learn_many(both) == tally(learned=1, corrected=1, duplicates=1)


def test_a_tagged_message_is_labelled_under_either_spelling(connect):
    nb = connect(await_labels="1h")
    nb.tag("hello", id=101)
    assert nb.learn(id="101.0", label="x") == tally(learned=1)


def test_two_learners_do_not_each_learn_one_spelling(nb, store):
    watched = Watched(store)
    watched.before_commit = lambda: nb.learn("a", "x", id="101.0")
    nb.learn("first", "x")
    assert Learner(watched).learn([Record("a", "x", 101)]).tally.to_dict() == tally(duplicates=1)
