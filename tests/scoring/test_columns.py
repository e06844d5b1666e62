"""Arrays, JSON and `top` give what the plain predictions give, however the batch is cut into steps."""

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_nb import Classifier, InvalidRecord, InvalidSetting, UnknownModel
from stream_nb.core import bounds
from stream_nb.core.batch import Batch
from stream_nb.core.records import Record
from stream_nb.formats.parsing import RecordParser
from stream_nb.scoring.scorer import Scorer
from tests.models import LIKELIHOODS, Watched, assert_same_prediction, lettered, made_up, own_scoring, seeded

TEXTS = st.lists(st.sampled_from(["w0", "w1", "w2", "new"]), max_size=4).map(" ".join)
ASKED = st.lists(st.builds(dict, text=TEXTS | st.none() | st.just(5), id=st.none() | st.integers(0, 9)))


@pytest.mark.parametrize("labels", [["a", "b", "c"], [True, False], [1, True, "é"], ["alone"]])
def test_json_equals_each_predictions_own(nb, store, labels):
    nb.learn_many(made_up(30, labels=labels))
    scorer = Scorer(store)

    @seeded(20)
    @given(ASKED, st.sampled_from([None, 1, 2, 9]), st.booleans())
    def check(objects, top, explain):
        batch = RecordParser(feedback=False).parse_many(objects)
        whole, tagged = scorer.tag(batch, explain=explain), scorer.tag(batch, top=top, explain=explain)
        expected = [prediction.to_dict(top) for prediction in whole.predictions]
        assert tagged.json() == list(map(msgspec.json.encode, expected))
        with_inputs = [fields | {"input": obj} for fields, obj in zip(expected, objects, strict=True)]
        assert tagged.json_lines(objects) == msgspec.json.Encoder().encode_lines(with_inputs)
        assert tagged.labels == [prediction.label for prediction in whole.predictions]

    check()


@pytest.mark.parametrize("likelihood", ["auto", *LIKELIHOODS])
def test_predict_proba_equals_the_predictions_probabilities(connect, likelihood):
    nb, asked = connect(likelihood=likelihood), [*made_up(40, seed=1, fields=True), "", "unheard"]
    nb.learn_many(made_up(150, labels="cab", fields=True))
    expected = [[p.probabilities[label] for label in "abc"] for p in nb.tag_many(asked)]
    assert nb.classes == ["a", "b", "c"]
    assert nb.predict_proba(asked).tolist() == expected
    assert nb.predict_proba([]).shape == (0, 3)


def test_predict_proba_before_two_classes_and_on_a_bad_record(connect):
    nb = connect()
    assert nb.classes == []
    with pytest.raises(UnknownModel):
        nb.predict_proba(["a"])
    nb.learn("win", "spam")
    assert nb.predict_proba(["a"]).tolist() == [[1.0]]
    with pytest.raises(InvalidRecord, match="missing_content") as raised:
        nb.predict_proba(["a", None])
    assert raised.value.__notes__ == ["At index 1."]
    with pytest.raises(InvalidSetting, match="top takes a whole number above 0"):
        nb.tag_many(["a"], top=0)


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
@pytest.mark.parametrize("cells", [12, 90])
def test_tiny_steps_give_the_same_answers_and_read_little_at_a_time(
    nb, store, monkeypatch, likelihood, cells
):
    nb.learn_many(made_up(80, fields=True))
    asked = RecordParser().parse_many([*made_up(20, seed=1, length=40, words=90, fields=True), {}])
    options = own_scoring(likelihood=likelihood, unknown="token")
    whole = Scorer(store, options).tag(asked, explain=True)
    monkeypatch.setattr(bounds, "CELLS_PER_STEP", cells)
    scorer, sizes = Scorer(watched := Watched(store), options), []
    watched.after_read = lambda keys: sizes.append(len(keys.get("rows", ())))
    stepped = scorer.tag(asked, explain=True)
    assert 0 < max(sizes) <= cells // 3
    assert stepped.new_words() == whole.new_words()
    for found, expected in zip(stepped.predictions, whole.predictions, strict=True):
        assert_same_prediction(found, expected)
        weights = [
            {part["feature"]: part["weight"] for part in (p.explanation or {}).get("features", ())}
            for p in (found, expected)
        ]
        assert weights[0] == pytest.approx(weights[1])


def test_a_text_read_in_many_steps_is_scored_at_one_version(nb, store, monkeypatch):
    nb.learn_many(made_up(80))
    text, lessons = " ".join(f"w{n}" for n in range(60)), made_up(25, seed=2, labels="abcd")
    monkeypatch.setattr(bounds, "CELLS_PER_STEP", 40)
    scorer = Scorer(watched := Watched(store))
    watched.after_read = lambda keys: lessons and nb.learn(lessons.pop())
    found = scorer.tag([Record(text)]).predictions[0]
    monkeypatch.undo()
    with Classifier(likelihood="multinomial") as plain:
        seen = found.version - (nb.info()["version"] - (25 - len(lessons)))
        plain.learn_many(made_up(80) + made_up(25, seed=2, labels="abcd")[::-1][:seen])
        assert seen > 5
        assert found.probabilities == pytest.approx(plain.tag(text).probabilities, rel=1e-9)


def test_a_class_that_arrives_between_two_steps_is_in_every_row(nb, store, monkeypatch):
    nb.learn_many(made_up(30))
    monkeypatch.setattr(bounds, "CELLS_PER_STEP", 60)
    scorer, reads = Scorer(watched := Watched(store)), iter(range(999))
    watched.after_read = lambda keys: next(reads) == 2 and nb.learn("w1", "z")
    classes, shares = scorer.probabilities(RecordParser().parse_columns(["w1"] * 30))
    assert classes == ["a", "b", "c", "z"]
    assert np.array_equal(shares, nb.predict_proba(["w1"] * 30))


def test_a_record_with_far_too_many_features_is_rejected_and_never_looked_up(nb, store):
    nb.learn_many(["win", "lunch"], ["spam", "ham"])
    scorer = Scorer(watched := Watched(store), own_scoring(max_features=2))  # that is for learning
    words = ["lunch", *(f"n{lettered(at)}" for at in range(500_000))]
    overlong = Record(" ".join(words), id=7)
    tagged = scorer.tag([Record("win"), overlong, Record(" ".join(words[:40]))])
    assert (tagged.labels, tagged.statuses[1], tagged.predictions[1].id) == (
        ["spam", None, "ham"],
        "rejected",
        7,
    )
    assert (scorer.tag_words(overlong), set(watched.rows_read)) == (None, {"win", *words[:40]})
    with pytest.raises(InvalidRecord, match="over 500,000 distinct features"):
        scorer.probabilities(Batch.of([overlong]))
