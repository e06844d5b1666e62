"""Scoring under --multi-label, and what it meets."""

import random

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import BernoulliNB, GaussianNB, MultinomialNB
from sklearn.preprocessing import MultiLabelBinarizer

from benchmarks import labels as benchmark
from stream_nb import Classifier, InvalidSetting
from stream_nb.core.services import DriftOptions
from stream_nb.core.settings import ModelOptions
from stream_nb.engine.engine import Engine
from stream_nb.monitoring import Monitoring
from stream_nb.sklearn import StreamNBClassifier
from tests.messages import FOOTERS
from tests.models import with_label_sets

TRAIN, TEST = with_label_sets(500), with_label_sets(300, seed=1)
ORACLES = {"multinomial": MultinomialNB, "bernoulli": BernoulliNB}


def texts(records):
    return [one["text"] for one in records]


def indicator(sets):
    return MultiLabelBinarizer(classes=list("abcd")).fit_transform(sets)


def noisy(records, share):
    draw = random.Random(len(records))
    return [
        one | {"label": [x for x in "abcd" if (x in one["label"]) != (draw.random() < share)]}
        for one in records
    ]


@pytest.fixture(scope="module")
def trained():
    with Classifier(multi_label=True) as nb:
        nb.learn_many(TRAIN)
        yield nb


@pytest.mark.parametrize("likelihood", ORACLES)
def test_a_named_likelihood_equals_one_against_the_rest_after_corrections(connect, likelihood):
    nb = connect(multi_label=True, likelihood=likelihood, alpha=0.4)
    nb.learn_many(one | {"label": ["d", "other"]} for one in TRAIN[:120])
    nb.tag("w1")
    nb.learn_many({"id": one["id"], "label": one["label"]} for one in TRAIN[:100])
    nb.learn_many({"id": one["id"], "retract": True} for one in TRAIN[100:120])
    words = CountVectorizer().fit(texts(TRAIN[:100]))
    oracle = OneVsRestClassifier(ORACLES[likelihood](alpha=0.4))
    oracle.fit(words.transform(texts(TRAIN[:100])), indicator(one["label"] for one in TRAIN[:100]))
    asked = [text for text in texts(TEST) if words.transform([text]).nnz]
    assert nb.predict_proba(asked) == pytest.approx(oracle.predict_proba(words.transform(asked)), abs=1e-9)
    assert (
        indicator(one.labels for one in nb.tag_many(asked)) == oracle.predict(words.transform(asked))
    ).all()


def test_numbers_equal_gaussians_against_the_rest():
    rng, truth = np.random.default_rng(0), indicator(one["label"] for one in TRAIN)
    values = truth[:, :2] * 2 + rng.normal(size=(len(truth), 2))
    records = [{"numeric": {"x": x, "y": y}} for x, y in values.tolist()]
    with Classifier(multi_label=True, likelihood="multinomial") as nb:
        nb.learn_many(records, [one["label"] for one in TRAIN])
        expected = OneVsRestClassifier(GaussianNB()).fit(values, truth).predict_proba(values)
        assert nb.predict_proba(records) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("likelihood", ORACLES)
def test_the_estimator_takes_and_gives_indicator_matrices(likelihood):
    counts, truth = CountVectorizer().fit_transform(texts(TRAIN)), indicator(one["label"] for one in TRAIN)
    ours = StreamNBClassifier(likelihood=likelihood).fit(counts[:20], truth[:20])
    ours.partial_fit(counts[20:40], truth[20:40])
    oracle = OneVsRestClassifier(ORACLES[likelihood]()).fit(counts[:40], truth[:40])
    assert ours.predict_proba(counts) == pytest.approx(oracle.predict_proba(counts), abs=1e-9)
    assert (ours.predict(counts) == oracle.predict(counts)).all()
    with pytest.raises(InvalidSetting, match="matrix of 0 and 1"):
        ours.partial_fit(counts[:2], [0, 1])


def test_evaluate_gives_the_f1_of_the_chosen_labels(trained, tmp_path):
    test = [one | {"text": f"{one['text']} new"} for one in noisy(TEST, 0.05)]
    found, truth = (
        indicator(one.labels for one in trained.tag_many(test)),
        indicator(one["label"] for one in test),
    )
    summary = trained.evaluate(test, report=tmp_path / "report.html")
    for how in "micro", "macro":
        assert summary[f"{how}_f1"] == pytest.approx(f1_score(truth, found, average=how))
    assert summary["micro_f1"] > 0.88
    assert summary["accuracy"] == pytest.approx((found == truth).all(axis=1).mean())
    assert "Micro F1" in (page := (tmp_path / "report.html").read_text())
    assert "Confusion" not in page


@pytest.mark.parametrize("options", [{}, {"layer": "off"}, {"likelihood": "multinomial"}], ids=str)
def test_each_chosen_label_has_an_explanation_that_adds_up(options):
    with Classifier(multi_label=True, categorical_field="via", numeric_field="size", **options) as nb:
        nb.learn_many(
            one | {"via": "mail", "size": len(one["label"]) + at % 3} for at, one in enumerate(TRAIN[:90])
        )
        found = nb.explain({"text": "ab ac ad bb bd", "via": "mail", "size": 3})
    assert sorted(found.labels) == sorted(found.explanation["labels"]) == ["a", "b"]
    for label, own in found.explanation["labels"].items():
        share = found.probabilities[label]
        assert own["gap"] == pytest.approx(np.log(share / (1 - share)), abs=1e-6)
        assert own["remainder"] == pytest.approx(0, abs=1e-6)
        assert next(one for one in own["features"] if one["kind"] == "word")["feature"].startswith(label)


def test_promises_hold_for_each_label_and_a_label_in_doubt_is_not_ok():
    train, test = noisy(with_label_sets(2500), 0.02), with_label_sets(3000, seed=1)
    train, test = ([one | {"text": one["text"][3:]} for one in some] for some in (train, test))
    truth = indicator(one["label"] for one in test).astype(bool)
    with Classifier(multi_label=True) as nb:
        nb.learn_many(train)
        plain = nb.tag_many(test)
        nb.configure(target_precision=0.96)
        strict = nb.tag_many(test)
        nb.configure(target_precision="off", max_false_positives={"a": 0.005})
        few, many = (
            indicator(one.labels for one in some)[~truth[:, 0], 0].mean()
            for some in (nb.tag_many(test), plain)
        )
        nb.tune(validation=[one | {"text": f"{one['text']} new"} for one in test[:600]])
        assert nb.info()["false_positives"]["a"]["source"] == "validation"
    assert truth[indicator(one.labels for one in strict) > 0].mean() >= 0.95
    assert few <= 0.005 < many
    for before, after in zip(plain, strict, strict=True):
        assert (after.status == "low_confidence") == (before.status == "ok" and after.labels != before.labels)


def test_what_was_just_taught_holds_until_it_is_retracted(connect):
    nb = connect(multi_label=True)
    nb.learn_many(TRAIN[:150])
    nb.tune(freeze=True)
    before = nb.tag("ab ac w1")
    nb.learn("ab ac w1", ["c", "new"], id="odd")
    assert sorted(nb.tag("ab ac w1").labels) == ["c", "new"]
    nb.retract("odd")
    assert nb.tag("ab ac w1").probabilities == pytest.approx(before.probabilities, abs=1e-12)


def test_a_new_label_is_found_from_five_records():
    with Classifier(multi_label=True) as nb:
        nb.learn_many(TRAIN)
        nb.learn_many(
            {"text": f"{one['text']} strike union", "label": [*one["label"], "new"]} for one in TEST[:5]
        )
        assert (
            np.mean(["new" in one.labels for one in nb.tag_many(f"{x} strike" for x in texts(TEST[5:]))])
            > 0.7
        )
        assert np.mean(["new" in one.labels for one in nb.tag_many(texts(TEST[5:]))]) < 0.05


def test_audit_finds_missing_and_surplus_labels_and_suggest_the_doubtful(connect):
    nb = connect(multi_label=True)
    wrong = [{"id": "missing", "text": "ab ac ad bb bc bd", "label": ["a"]}]
    nb.learn_many(
        [
            *TRAIN,
            *wrong,
            {"id": "surplus", "text": "bb bc bd bf bg w1 w2 w3 w4 w5 w6 w7 w8 w9", "label": ["a", "b"]},
        ]
    )
    assert {one["id"]: one["suggested"] for one in nb.audit(limit=2)} == {
        "missing": ["a", "b"],
        "surplus": ["b"],
    }
    clear, blind = nb.suggest(["ab ac ad af w1", "never seen"], limit=2, random_share=0)[::-1]
    assert (clear["suggested"], blind["suggested"]) == (["a"], [])


def test_a_frame_has_a_column_of_lists(trained):
    tagged = trained.tag_frame(pd.DataFrame({"text": ["ab ac bb bc", "w1 w2", None]}))
    assert [sorted(labels) for labels in tagged["labels"]] == [["a", "b"], [], []]


def test_ratios_drift_and_live_quality_are_for_each_label(connect, store):
    connect(multi_label=True).learn_many(TRAIN)
    engine = Engine(store, ModelOptions(), stream=True)
    monitor = Monitoring("serve", DriftOptions(window=300, baseline=600)).watch(engine.store)

    def serve(records):
        engine.report(monitor, engine.tag(engine.messages.parse_many(records)), 0.0)
        return monitor.report()["class_ratio"]

    usual = serve(with_label_sets(900, seed=2))
    assert (usual["state"], usual["predicted"]["a"]) == ("stable", pytest.approx(0.45, abs=0.08))
    moved = serve([{"text": f"{text} db dc"} for text in texts(TEST)])
    assert [one["label"] for one in moved["moved"]] == ["d"]
    outcome = engine.learn(engine.feedback.parse_many([one | {"label": ["a"]} for one in TEST]))
    monitor.learned(outcome, 0.0, engine.model)
    report = monitor.report()
    assert report["quality"]["classes"]["a"]["precision"] == report["quality"]["labelled"]["a"] == 1
    assert report["quality"]["classes"]["b"]["precision"] == 0
    assert report["trained"]["a"] == pytest.approx(0.65, abs=0.05)


@pytest.mark.parametrize(
    "option", [{"likelihood": "complement"}, {"prior": "uniform"}, {"unfamiliar": 0.05}], ids=str
)
def test_an_option_without_a_meaning_is_refused_in_one_line(option):
    with pytest.raises(InvalidSetting, match="is for choosing one class"):
        Classifier(multi_label=True, **option)
    with Classifier(multi_label=True) as nb, pytest.raises(InvalidSetting, match="is for choosing one class"):
        nb.configure(**option)


@pytest.mark.slow
def test_short_noisy_texts_beat_a_batch_svm_also_under_a_footer_or_in_paragraphs():
    train, test = (
        benchmark.joined("banking77", "train", 2000, 0.1),
        benchmark.joined("banking77", "test", 600),
    )
    with Classifier(multi_label=True) as nb:
        nb.learn_many(train)

        def micro(change):
            return benchmark.f1(benchmark.chosen(nb, [{"text": change(text)} for text in texts(test)]), test)[
                0
            ]

        plain = micro(str)
        assert plain > benchmark.f1(benchmark.by_svm(train, test), test)[0] + 0.1
        assert micro(lambda text: text + FOOTERS["en"][0]) > 0.9 * plain
        assert micro(lambda text: text.replace("? ", "?\n\n")) > 0.9 * plain
