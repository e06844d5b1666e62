"""The main job on real servers and real data, against scikit-learn."""

import re
from collections import Counter

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB

from stream_nb.model.state import read_model
from stream_nb.store import open_store
from tests import datasets
from tests.kafka.rig import documents


@pytest.mark.long
def test_learn_through_a_kill_then_tag_follow_and_measure(rig):
    train, test = datasets.load("ag_news", "train"), datasets.load("ag_news", "test")
    feedback, messages = f"{rig.model}.feedback", rig.topics.create(4)

    # 1. Two learners, one of which is killed in mid-stream and another that takes their place.
    file = datasets.path("ag_news.train.jsonl.gz")
    rig.cli.run("publish", file, "--brokers", rig.brokers, "--topic", feedback, "--partitions", 4)
    assert len([end for end in rig.topics.ends(feedback).values() if end]) == 4
    options = ("--likelihood", "multinomial", "--batch-size", 20)
    survivor, victim = (rig.start("learn", feedback, *options) for _ in range(2))
    for worker in (survivor, victim):
        worker.process.wait_for(lambda w=worker: w.metric("records_total", outcome="learned"), "a commit")
    seen = len(survivor.process.output)
    victim.process.kill()
    assert documents(rig.store, rig.model) < len(train)
    survivor.process.wait_for(lambda: "[0, 1, 2, 3]" in survivor.process.output[seen:], "all partitions")
    # The ledger would also absorb a record that was read twice, so check that it never had to.
    assert survivor.metric("records_total", outcome="duplicates") == 0
    assert survivor.process.stop() == 0  # its small batches would take minutes
    restarted = rig.start("learn", feedback, "--likelihood", "multinomial")
    rig.until_documents(len(train), restarted)
    restarted.until_ready()
    assert restarted.metric("records_total", outcome="duplicates") == 0

    with open_store(rig.store, rig.model) as store:
        tokens = read_model(store).featurizer.tokens
    vectorizer = CountVectorizer(analyzer=tokens)
    matrix = vectorizer.fit_transform(record["text"] for record in train)
    oracle = MultinomialNB(alpha=1).fit(matrix, [record["label"] for record in train])
    labels, words = oracle.classes_.tolist(), vectorizer.get_feature_names_out()
    per_class, occurrences, _ = rig.counts()
    assert per_class == dict(zip(labels, oracle.class_count_, strict=True))
    assert occurrences == {
        (labels[row], words[column]): oracle.feature_count_[row, column]
        for row, column in zip(*oracle.feature_count_.nonzero(), strict=True)
    }

    # 2. Every test message comes out once, with scikit-learn's probabilities.
    tagger = rig.start("tag", messages, "--drift-window", 10_000)
    rig.topics.send(messages, [{"id": record["id"], "text": record["text"]} for record in test])
    predictions = rig.until_output(messages, len(test), tagger)
    assert Counter(p["id"] for p in predictions) == Counter(record["id"] for record in test)
    by_id = {prediction["id"]: prediction for prediction in predictions}
    asked = vectorizer.transform(record["text"] for record in test)
    got = [[by_id[record["id"]]["probabilities"][label] for label in labels] for record in test]
    np.testing.assert_allclose(got, oracle.predict_proba(asked), rtol=0, atol=1e-9)

    # 3. A new class reaches the running tagger.
    recipe = "simmer the lentils with cumin turmeric and ghee"
    rig.topics.send(feedback, [{"id": f"recipe-{n}", "text": recipe, "label": "Cooking"} for n in range(200)])
    rig.until_documents(len(train) + 200, restarted)
    rig.topics.send(messages, [{"id": "new", "text": recipe}])
    (new,) = [p for p in rig.until_output(messages, len(test) + 1, tagger) if p["id"] == "new"]
    assert new["label"] == "Cooking"

    # 4. The metrics equal figures worked out from the oracle alone.
    predicted = Counter([*oracle.predict(asked).tolist(), "Cooking"])
    total = sum(len(tokens(record["text"])) for record in test) + len(recipe.split())
    unknown = total - asked.sum() - len(recipe.split())
    tagger.until_metric(total, "tokens_total")
    assert tagger.metric("oov_tokens_total") == unknown > 0
    tagger.process.wait_for(lambda: tagger.metric("oov_rate") == pytest.approx(unknown / total, abs=1e-12))
    for label, count in predicted.items():
        assert tagger.metric("predictions_total", label=label) == count
        ratio = tagger.metric("class_ratio", label=label, source="predicted")
        assert ratio == pytest.approx(count / predicted.total(), abs=1e-12)

    for worker in (survivor, restarted, tagger):
        assert worker.process.stop() == 0
        assert not re.search("Traceback|ERROR", worker.process.output)
