import pickle

import numpy as np
import pytest
from sklearn import metrics

from stream_nb.core.records import Prediction, Record
from stream_nb.evaluation.scoreboard import MISTAKES, Scoreboard


def answer(probabilities, status="ok"):
    label = max(probabilities, key=probabilities.get, default=None)
    return Prediction(None, label, probabilities.get(label), probabilities, status, 0.0, "auto", "m", 1)


def board_of(pairs):
    board = Scoreboard()
    for line, (actual, prediction) in enumerate(pairs, 1):
        board.add(actual, prediction, Record(text=f"record {line}"), line)
    return board


def random_run(classes, size):
    random = np.random.default_rng(classes)
    names = [f"c{i:02}" for i in range(classes)]
    probabilities = random.dirichlet(np.full(classes, 0.1), size)
    guessed = np.where(
        random.random(size) < 0.7, probabilities.argmax(1), random.integers(classes, size=size)
    )
    truth = [names[i] for i in guessed]
    answers = [answer(dict(zip(names, row.tolist(), strict=True))) for row in probabilities]
    return names, truth, probabilities, board_of(zip(truth, answers, strict=True))


@pytest.mark.parametrize("classes", [2, 5, 77])
def test_figures_equal_scikit_learns(classes):
    names, truth, probabilities, board = random_run(classes, 1500)
    predicted = [names[i] for i in probabilities.argmax(1)]
    summary = board.summary()

    assert summary["documents"] == 1500
    assert summary["accuracy"] == pytest.approx(metrics.accuracy_score(truth, predicted))
    assert summary["macro_f1"] == pytest.approx(metrics.f1_score(truth, predicted, average="macro"))
    assert summary["log_loss"] == pytest.approx(metrics.log_loss(truth, probabilities, labels=names))
    matrix = [[summary["confusion"][row][column] for column in names] for row in names]
    assert matrix == metrics.confusion_matrix(truth, predicted, labels=names).tolist()
    expected = metrics.precision_recall_fscore_support(truth, predicted, labels=names)
    for key, column in zip(("precision", "recall", "f1", "documents"), expected, strict=True):
        assert [summary["classes"][name][key] for name in names] == pytest.approx(column)


def test_calibration_error_is_the_weighted_gap_over_fifteen_bins():
    names, truth, probabilities, board = random_run(5, 1500)
    confidence, hit = probabilities.max(1), np.array(names)[probabilities.argmax(1)] == truth
    bins = np.digitize(confidence, np.linspace(0, 1, 16), right=True)
    gaps = [abs(hit[bins == b].sum() - confidence[bins == b].sum()) for b in set(bins)]
    assert board.summary()["calibration_error"] == pytest.approx(sum(gaps) / 1500)


def test_label_that_the_model_lacks_is_a_miss_with_a_finite_loss():
    board = board_of((label, answer({"a": 0.75, "b": 0.25})) for label in ("a", "New", "new"))
    summary = board.summary()
    assert summary["accuracy"] == pytest.approx(1 / 3)
    assert summary["unseen_labels"] == {"New": 2}
    assert summary["classes"]["New"] == {"precision": 0, "recall": 0, "f1": 0, "documents": 2}
    assert summary["macro_f1"] == pytest.approx(metrics.f1_score(list("ann"), list("aaa"), average="macro"))
    assert summary["log_loss"] == pytest.approx(
        metrics.log_loss(list("ann"), [[0.75, 0.25, 0]] * 3, labels=list("abn"))
    )


def test_untrained_answer_is_a_miss_without_probabilities():
    summary = board_of([("a", answer({}, "untrained")), ("a", answer({"a": 1.0, "b": 0.0}))]).summary()
    assert (summary["accuracy"], summary["log_loss"], summary["calibration_error"]) == (0.5, 0, 0)
    assert summary["statuses"]["untrained"] == {"documents": 1, "accuracy": 0}


def test_mistakes_are_the_most_confident_ones():
    names, truth, probabilities, board = random_run(5, 1500)
    wrong = np.flatnonzero(np.array(names)[probabilities.argmax(1)] != truth)
    worst = wrong[np.argsort(-probabilities.max(1)[wrong])][:MISTAKES]
    assert [mistake.line - 1 for mistake in board.mistakes()] == worst.tolist()


def test_curve_keeps_the_order_of_hits():
    board = board_of(("ab"[i < 512], answer({"a": 0.9, "b": 0.1})) for i in range(1000))
    assert board.curve.stretches() == [(16, 0)] * 32 + [(16, 16)] * 30 + [(8, 8)]


def test_memory_does_not_grow_with_the_records():
    small, large = (len(pickle.dumps(random_run(5, size)[3])) for size in (1000, 20_000))
    assert large < 1.2 * small
