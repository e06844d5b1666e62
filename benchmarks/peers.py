"""The classifiers that the benchmarks compare, each taking raw text the way its own manual suggests."""

import string

import vowpalwabbit
from river import feature_extraction, naive_bayes

_PUNCTUATION = bytes.maketrans(string.punctuation.encode() + b"\n\r", b" " * (len(string.punctuation) + 2))


def plain_words(text):
    return text.lower().encode().translate(_PUNCTUATION).decode()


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
