"""Naive Bayes in plain Python, written from its definitions.

Nothing here comes from `stream_nb`. Text is split at spaces, so tests give it lower-case words only.
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from statistics import fmean, pvariance


@dataclass
class Document:
    label: str | None
    words: Counter
    categorical: dict
    numeric: dict
    weight: int = 1

    @classmethod
    def of(cls, record, ngrams=1):
        text = record.get("text", "").split()
        runs = (text[at : at + size] for size in range(1, ngrams + 1) for at in range(len(text) - size + 1))
        words = Counter(map(" ".join, runs)) + Counter(record.get("tokens")) + Counter(record.get("counts"))
        fields = record.get("categorical", {}), record.get("numeric", {})
        return cls(record.get("label"), words, *fields, record.get("weight", 1))


def repeated(documents):
    return [document for document in documents for _ in range(document.weight)]


def batch_counts(documents):
    """By feature and label: its occurrences, and the documents that have it."""
    counts = defaultdict(dict)
    for document in repeated(documents):
        values = {f"{name}={value}": 1 for name, value in document.categorical.items()}
        for feature, times in {**document.words, **values}.items():
            occurrences, having = counts[feature].get(document.label, (0, 0))
            counts[feature][document.label] = (occurrences + times, having + 1)
    return dict(counts)


def posterior(
    documents, query, likelihood="multinomial", weighting="count", alpha=1.0, prior=None, unknown="ignore"
):
    """The probability of each label after a batch fit. It walks the whole vocabulary, as a textbook does."""
    once, documents, classes = documents, repeated(documents), defaultdict(list)
    for document in documents:
        classes[document.label].append(document)
    by_presence = weighting == "binary" or likelihood == "bernoulli"
    counts = {label: Counter() for label in classes}
    for document in documents:
        counts[document.label].update(set(document.words) if by_presence else document.words)
    having = Counter(word for document in documents for word in document.words)

    shares = {label: len(members) for label, members in classes.items()}
    if prior not in (None, "learned"):
        shares = dict.fromkeys(classes, 1) if prior == "uniform" else prior
    fields = [*_categorical(classes, query, alpha), *_numeric(classes, query, once)]
    if not fields and having.keys().isdisjoint(query.words):
        return _normalised({label: math.log(shares[label]) for label in classes})

    vocabulary, asked = set(having), Counter()
    for word, times in query.words.items():
        if word in having or unknown == "token" or likelihood == "snownlp":
            asked[word if word in having or unknown != "token" else None] += times
    if unknown == "token":
        vocabulary.add(None)
    if by_presence:
        asked = Counter(set(asked))
    if weighting == "tfidf":
        asked = {w: n * (math.log((1 + len(documents)) / (1 + having[w])) + 1) for w, n in asked.items()}

    scores = {}
    for label, own in counts.items():
        share = shares[label]
        if likelihood == "bernoulli":
            thetas = {w: (own[w] + alpha) / (len(classes[label]) + 2 * alpha) for w in vocabulary}
            score = sum(math.log(theta if w in asked else 1 - theta) for w, theta in thetas.items())
        elif likelihood == "snownlp":
            total = own.total() + alpha * len(own)
            score = sum(n * math.log((own[w] + alpha) / total) for w, n in asked.items())
            share = total if prior is None else share
        else:
            sign = -1 if likelihood == "complement" else 1
            seen = sum(counts.values(), Counter()) - own if sign < 0 else own
            total = seen.total() + alpha * len(vocabulary)
            score = sign * sum(n * math.log((seen[w] + alpha) / total) for w, n in asked.items())
            share = 1 if sign < 0 and prior is None and not fields else share
        scores[label] = score + math.log(share) + sum(term[label] for term in fields)
    return _normalised(scores)


def _categorical(classes, query, alpha):
    for name, value in query.categorical.items():
        seen = {
            label: [d.categorical[name] for d in members if name in d.categorical]
            for label, members in classes.items()
        }
        values = set().union(*seen.values())
        if value in values:
            yield {
                label: math.log((own.count(value) + alpha) / (len(own) + alpha * len(values)))
                for label, own in seen.items()
            }


def _numeric(classes, query, unweighted):
    pooled = defaultdict(list)
    for name, value in (pair for document in unweighted for pair in document.numeric.items()):
        pooled[name].append(value)
    for name, value in query.numeric.items():
        seen = {
            label: [d.numeric[name] for d in members if name in d.numeric]
            for label, members in classes.items()
        }
        if all(seen.values()) and pvariance(pooled[name]):
            floor = 1e-9 * max(map(pvariance, pooled.values()))
            spreads = {label: pvariance(own) + floor for label, own in seen.items()}
            term = {
                label: -((value - fmean(seen[label])) ** 2 / spread + math.log(spread)) / 2
                for label, spread in spreads.items()
            }
            yield {label: score - max(term.values()) for label, score in term.items()}


def _normalised(scores):
    odds = {label: math.exp(score - max(scores.values())) for label, score in scores.items()}
    return {label: value / sum(odds.values()) for label, value in odds.items()}
