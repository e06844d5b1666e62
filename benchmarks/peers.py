"""The classifiers that the benchmarks compare, each taking raw text the way its own manual suggests."""

import string
import tempfile
from collections import Counter
from pathlib import Path

import redis
import vowpalwabbit
from river import feature_extraction, naive_bayes
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.naive_bayes import MultinomialNB

_PUNCTUATION = bytes.maketrans(string.punctuation.encode() + b"\n\r", b" " * (len(string.punctuation) + 2))


def plain_words(text):
    return text.lower().encode().translate(_PUNCTUATION).decode()


class ScikitLearn:
    """Hashing and `partial_fit`. Each call recomputes every weight, so large batches suit it best."""

    name = "scikit-learn"
    batch = 10_000

    def __init__(self, labels):
        self._labels = labels
        self._hashing = HashingVectorizer(n_features=2**18, alternate_sign=False, norm=None)
        self._model = MultinomialNB()

    def learn(self, records):
        for start in range(0, len(records), self.batch):
            batch = records[start : start + self.batch]
            counts = self._hashing.transform([record["text"] for record in batch])
            self._model.partial_fit(counts, [record["label"] for record in batch], classes=self._labels)

    def score(self, texts):
        return self._model.classes_[self._model.predict_proba(self._hashing.transform(texts)).argmax(axis=1)]


class River:
    name = "River"

    def __init__(self, labels):
        self._words, self._model = feature_extraction.BagOfWords(), naive_bayes.MultinomialNB()

    def learn(self, records):
        for record in records:
            self._model.learn_one(self._words.transform_one(record["text"]), record["label"])

    def score(self, texts):
        return [self._model.predict_one(self._words.transform_one(text)) for text in texts]


class VowpalWabbit:
    """One against all, in one pass. It gives a label and no probabilities, which is its faster mode."""

    name = "Vowpal Wabbit"

    def __init__(self, labels):
        self._labels, self._numbers = labels, {label: number for number, label in enumerate(labels, 1)}
        self._model = vowpalwabbit.Workspace(oaa=len(labels), quiet=True)

    def line(self, record):
        return f"{self._numbers[record['label']]} | {plain_words(record['text'])}"

    def learn(self, records):
        for record in records:
            self._model.learn(self.line(record))

    def score(self, texts):
        return [self._labels[self._model.predict(f"| {plain_words(text)}") - 1] for text in texts]


class NativeVowpalWabbit:
    """Its own driver on a file that is already in its format: no Python in the loop."""

    name = "Vowpal Wabbit, native"

    def __init__(self, labels, records):
        self._classes, self._folder = len(labels), tempfile.TemporaryDirectory()
        self._file, line = Path(self._folder.name) / "prepared.vw", VowpalWabbit(labels).line
        self._file.write_text("".join(f"{line(record)}\n" for record in records), "utf-8")

    def run(self, *, testonly):
        model = vowpalwabbit.Workspace(data=str(self._file), oaa=self._classes, quiet=True, testonly=testonly)
        model.finish()


class RedisMulti:
    """The obvious way to count in Redis: one transaction per message, and a hash per class."""

    name = "One MULTI per message"

    def __init__(self, url):
        self._client = redis.Redis.from_url(url)

    def learn(self, records):
        for record in records:
            transaction = self._client.pipeline()
            for word, count in Counter(plain_words(record["text"]).split()).items():
                transaction.hincrby(f"words:{record['label']}", word, count)
            transaction.hincrby("documents", record["label"])
            transaction.execute()
