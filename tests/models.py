"""What the tests of the core share: fixtures, made-up records, and ways to look at a stored model."""

import os
import random
from collections import Counter
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, Phase, settings

from stream_nb import Classifier
from stream_nb.core.records import Tally
from stream_nb.core.settings import SCORING_OPTIONS, STORED_OPTIONS, ModelOptions, Settings
from stream_nb.engine.engine import Engine
from stream_nb.lifecycle.verify import verify
from stream_nb.model.state import read_model
from stream_nb.monitoring.describe import describe
from stream_nb.store import open_store
from stream_nb.text.featurizer import Featurizer
from stream_nb.text.keys import PARTS, WHOLES, namespace, readable
from tests.oracles import Document, batch_counts, repeated

LIKELIHOODS = ("multinomial", "complement", "bernoulli", "snownlp")

ALL = "(all)"  # stands for the class that all records of a multi-label model count under

_FEATURIZER = Featurizer(Settings())


@pytest.fixture
def store(store_url, model_name):
    """The test's model, on each backend in turn."""
    with open_store(store_url, model_name) as opened:
        yield opened
        opened.drop()


@pytest.fixture
def connect(store, store_url):
    """Opens a `Classifier` on the test's model with a connection of its own, as another process would."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(
            Classifier(store_url, store.model, **{"max_staleness": 0, **options})
        )


@pytest.fixture
def nb(connect):
    """The textbook multinomial model. The setting is stored, so `configure` from elsewhere changes it."""
    classifier = connect()
    classifier.configure(likelihood="multinomial")
    return classifier


def own_scoring(options=None, **more):
    """The options of a process that scores in its own way."""
    return ModelOptions.of((options or {}) | more, stored=(), own=SCORING_OPTIONS)


def storing(options):
    """The options of a process that gives them all to a new model."""
    return ModelOptions.of(options, stored=STORED_OPTIONS)


def keep_up(store):
    """One round of upkeep, as a process that learns would do it."""
    engine = Engine(store, ModelOptions())
    engine.create()
    engine.keep_up()


def seeded(examples, **others):
    return settings(
        max_examples=examples,
        derandomize=True,
        # Shrinking can take minutes.
        phases=[Phase.explicit, Phase.generate, *[Phase.shrink] * (not os.environ.get("CI"))],
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
        **others,
    )


def tally(**counts):
    return Tally(**counts).to_dict()


def tokenize(text):
    """As a new model does."""
    return _FEATURIZER.tokens(text)


def lettered(number):
    """A word for each number. With digits, it could be read as an id or a disguise."""
    return str(number).translate(str.maketrans("0123456789", "bcdfghjklm"))


def made_up(count, *, seed=0, words=60, length=8, labels="abc", fields=False):
    """Records over the words w0, w1 and so on. Low ones are common, and each class favours some."""
    rng, records = random.Random(seed), []
    for number in range(count):
        which = rng.randrange(len(labels))
        picks = [int(words * rng.random() ** 3) for _ in range(rng.randint(1, length))]
        picks = [pick - pick % len(labels) + which if rng.random() < 0.4 else pick for pick in picks]
        text = " ".join(f"w{pick}" for pick in picks)
        records.append({"id": f"{seed}-{number}", "text": text, "label": labels[which]})
        if fields and rng.random() < 0.7:
            records[-1]["categorical"] = {"channel": f"c{int(rng.expovariate(0.4)) + which}"}
        if fields and rng.random() < 0.7:
            records[-1]["numeric"] = {"amount": rng.gauss(which, 2)}
    return records


def stored_table(store, table):
    return {key: value for entries in store.scan(table) for key, value in entries.items()}


def stored_counts(store):
    """In the form of `batch_counts`, and so without the rows that count paragraphs and whole messages."""
    model, table = read_model(store), stored_table(store, "rows")
    table = {key: row for key, row in table.items() if namespace(key) not in (PARTS, WHOLES)}
    rows = model.rows(list(table.values()))
    cells = (
        zip([*model.labels, ALL][: model.width], *row, strict=True)
        for row in zip(rows.occurrences.tolist(), rows.documents.tolist(), strict=True)
    )
    return {
        readable(key): {label: (times, having) for label, times, having in row if times or having}
        for key, row in zip(table, cells, strict=True)
    }


def class_sizes(info):
    return {label: described["documents"] for label, described in info["classes"].items()}


def assert_batch_fit(store, records):
    """The rows and totals are those of one batch fit on these records or documents."""
    documents = [record if isinstance(record, Document) else Document.of(record) for record in records]
    info = describe(store)
    assert class_sizes(info) == Counter(document.label for document in repeated(documents)), info["classes"]
    assert info["records"] == len(documents)
    found, expected = stored_counts(store), batch_counts(documents)
    wrong = [(key, found.get(key), expected.get(key)) for key in found | expected]
    assert found == expected, [row for row in wrong if row[1] != row[2]][:10]
    assert info["vocabulary"] == len({word for document in documents for word in document.words})
    assert not (problems := verify(store)), problems


def each_label(records):
    """Records with lists of labels, as the records of one class each that they count as."""
    return [one | {"label": label} for one in records for label in [ALL, *_as_list(one["label"])]]


def _as_list(label):
    return [label] if isinstance(label, str) else label


def assert_batch_fit_of_sets(store, records):
    documents, info = list(map(Document.of, each_label(records))), describe(store)
    assert Counter(class_sizes(info) | {ALL: info["documents"]}) == Counter(
        one.label for one in repeated(documents)
    )
    assert (info["records"], stored_counts(store)) == (len(records), batch_counts(documents))
    assert not (problems := verify(store)), problems


def with_label_sets(count, *, seed=0, labels="abcd"):
    """Each label brings some words of its own, among others that any record has."""
    rng, records = random.Random(seed), []
    for number in range(count):
        own = sorted(label for at, label in enumerate(labels) if rng.random() < 0.45 - 0.08 * at)
        words = [f"{label}{lettered(rng.randrange(8))}" for label in own for _ in range(rng.randint(1, 3))]
        words += [f"w{rng.randrange(40)}" for _ in range(rng.randint(1, 5))]
        records.append(
            {"id": f"{seed}-{number}", "text": " ".join(rng.sample(words, len(words))), "label": own}
        )
    return records


def assert_same_prediction(found, expected):
    """Up to rounding, which may also decide a tie."""
    assert found.probabilities == pytest.approx(expected.probabilities, abs=1e-9), (found, expected)
    assert list(found.probabilities.values()) == sorted(found.probabilities.values(), reverse=True)
    if found.probabilities:
        assert (found.label, found.confidence) == next(iter(found.probabilities.items()))
    for name in ("id", "status", "oov_rate", "label_source", "model", "version", "error"):
        assert getattr(found, name) == getattr(expected, name), name


class Watched:
    """A real store whose `apply` and `read` calls are noted, with hooks that run once around a commit."""

    def __init__(self, store):
        self._store = store
        self.before_commit = self.after_commit = self.after_read = None
        self.calls, self.rows_read = [], []

    def __getattr__(self, name):
        if callable(found := getattr(self._store, name)):
            self.calls.append(name)
        return found

    def read(self, keys, *arguments, **keywords):
        self.calls.append("read")
        reading = self._store.read(keys, *arguments, **keywords)
        self.rows_read += map(readable, [*keys.get("rows", ()), *reading.refreshed])
        if self.after_read:
            self.after_read(keys)
        return reading

    def apply(self, commit, *arguments, **keywords):
        self.calls.append("apply")
        before, self.before_commit = self.before_commit, None
        if before:
            before()
        applied = self._store.apply(commit, *arguments, **keywords)
        after, self.after_commit = self.after_commit, None
        if after:
            after()
        return applied


def in_word_order(count, *, seed=0):
    """Records that Bayes cannot tell apart well: nine in ten show their class in the order of four words."""
    orders = {"a": "m0 m1 m2 m3", "b": "m3 m2 m1 m0", "c": "m1 m3 m0 m2"}
    rng, records = random.Random(seed), made_up(count, seed=seed, length=4)
    for record in records:
        record["text"] += " " + orders[record["label"] if rng.random() < 0.9 else rng.choice("abc")]
    return records
