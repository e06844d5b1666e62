"""Naive Bayes and the feedback rules in plain Python, written from their definitions.

Nothing here comes from `stream_nb`. Text is split at spaces, so tests give it lower-case words only.
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from statistics import fmean, pvariance


@dataclass
class Document:
    label: str | None
    words: Counter
    categorical: dict
    numeric: dict
    weight: int = 1

    @classmethod
    def of(cls, record):
        words = Counter(record.get("text", "").split()) + Counter(record.get("tokens"))
        words += Counter(record.get("counts"))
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


@dataclass
class Feedback:
    """The last word on one id. A retraction has no content."""

    rank: tuple
    born: int
    label: str | None = None
    content: dict | None = None
    weight: int = 1
    pruned: set = field(default_factory=set)


class Ledger:
    """The records in force. Undated feedback happens now, which is after any date that tests give."""

    def __init__(self):
        self.entries = {}
        self.aliases = {}
        self.clock = 0

    def take(self, record):
        """Says what became of the record."""
        self.clock += 1
        key = str(record["id"]) if "id" in record else ("unnamed", self.clock)
        old = self.entries.get(key)
        is_human, is_undated = record.get("label_source") != "auto", "ts" not in record
        new = Feedback((is_human, is_undated, record.get("ts", self.clock)), old.born if old else self.clock)
        if not record.get("retract") and "label" not in record:
            return "rejected"
        if old and new.rank < old.rank:
            return "duplicates"
        if record.get("retract"):
            if not old:
                return "rejected"
            self.entries[key] = new
            return "retracted" if old.content else "duplicates"

        names = ("text", "tokens", "counts", "categorical", "numeric")
        new.content = {name: record[name] for name in names if name in record} or (old and old.content)
        if not new.content:
            return "rejected"
        is_by_id = record.keys().isdisjoint(names)
        new.weight = record.get("weight", old.weight if is_by_id else 1)
        new.label = self.aliases.get(record["label"], record["label"])
        self.entries[key] = new
        if not old or not old.content:
            return "learned"
        if (old.label, old.content, old.weight) != (new.label, new.content, new.weight):
            return "corrected"
        new.pruned = old.pruned
        return "duplicates"

    def forget(self, until):
        self.entries = {key: entry for key, entry in self.entries.items() if entry.born > until}

    def merge(self, old, new):
        self.aliases = {was: new if to == old else to for was, to in self.aliases.items()} | {old: new}
        for entry in self.entries.values():
            entry.label = new if entry.label == old else entry.label

    def prune(self, min_count):
        seen = sum((document.words for document in repeated(self.documents())), Counter())
        for entry in self.entries.values():
            entry.pruned |= {word for word, times in seen.items() if times < min_count}

    def documents(self):
        documents = []
        for entry in self.entries.values():
            if entry.content:
                documents.append(Document.of({**entry.content, "label": entry.label, "weight": entry.weight}))
                for word in entry.pruned:
                    del documents[-1].words[word]
        return documents
