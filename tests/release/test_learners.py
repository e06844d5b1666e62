"""A rolling upgrade: the released learner and today's read one topic into one model."""

import json
import random
from collections import Counter

import pytest

from stream_nb import Classifier
from tests.models import in_word_order
from tests.services import wait_until
from tests.services.jobs import Job
from tests.services.topics import Topics

WORDS = [f"word{number}" for number in range(40)]


class Feedback:
    """Sends records to both partitions of a topic, and keeps what a model should hold after them."""

    def __init__(self, topics):
        self.topic = topics.create(partitions=2)
        self._topics = topics
        self._draw = random.Random(0)
        self._sent = 0
        self._anonymous, self._by_id = [], {}

    def send(self):
        for partition in (0, 1):
            self._topics.send(self.topic, [self._next() for _ in range(150)], partition=partition)

    def _next(self):
        """Half have no id, so nothing hides one that is read twice. Both partitions correct the others."""
        self._sent += 1
        record = {"text": " ".join(self._draw.choices(WORDS, k=5)), "label": self._draw.choice("abc")}
        if self._sent % 2:
            self._anonymous.append(record)
            return record
        id = self._draw.randrange(60)
        self._by_id[id] = record
        return record | {"id": id, "ts": 1_700_000_000 + self._sent}

    def probabilities(self):
        """For each word, the textbook multinomial answer. One wrong count would change it."""
        records = [*self._anonymous, *self._by_id.values()]
        documents = Counter(record["label"] for record in records)
        counts = Counter((record["label"], word) for record in records for word in record["text"].split())
        for word in WORDS:
            joint = {c: n * (counts[c, word] + 1) / (5 * n + len(WORDS)) for c, n in documents.items()}
            yield {label: share / sum(joint.values()) for label, share in joint.items()}


def test_an_old_and_a_new_learner_share_one_model_exactly(released, cli, brokers, store_url, model_name):
    model = "--store", store_url, "--model", model_name
    released.run("create", *model)
    with Topics(brokers) as topics, Classifier(store_url, model_name, likelihood="multinomial") as nb:
        feedback = Feedback(topics)
        options = *model, "--brokers", brokers, "--topic", feedback.topic, "--batch-size", 10

        def both_take_part(*learners):
            before = [learner.total("records_total") for learner in learners]
            feedback.send()
            until_exact()
            return all(
                learner.total("records_total") > n for learner, n in zip(learners, before, strict=True)
            )

        def until_exact():
            expected = [pytest.approx(row, rel=1e-9) for row in feedback.probabilities()]
            wait_until(lambda: [p.probabilities for p in nb.tag_many(WORDS)] == expected, "an exact model")

        learners = {version: Job(version, "worker learn", *options) for version in (released, cli)}
        # Each in turn is killed with records under way, and the other goes on from its stored offsets.
        for version in (released, cli):
            wait_until(lambda: both_take_part(*learners.values()), "both learners to have a partition")
            feedback.send()
            learners[version].process.kill()
            feedback.send()
            until_exact()
            if version is released:
                learners[version] = Job(version, "worker learn", *options)
    for version in (released, cli):
        assert json.loads(version.run("verify", *model, "--json").stdout)["ok"]


def test_a_released_model_gains_the_layer_and_the_release_can_still_use_it(released, cli, tmp_path):
    for name, seed in (("first", 0), ("second", 1)):
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, in_word_order(300, seed=seed))))
    released.run("learn", "first.jsonl")

    def accuracy(version):
        return json.loads(version.run("evaluate", "second.jsonl", "--json").stdout)["accuracy"]

    assert json.loads(cli.run("tune", "--json").stdout)["layer"]["in_use"]
    assert accuracy(cli) > accuracy(released) + 0.15
    released.run("learn", "second.jsonl")
    assert json.loads(cli.run("verify", "--json").stdout)["ok"]
    assert json.loads(cli.run("tune", "--json").stdout)["layer"]["records"] == 600
