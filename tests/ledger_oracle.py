"""The rules of feedback and of a model's life cycle in plain Python, written from their definitions.

Nothing here comes from `stream_nb`. The only provenance is `agent`, and selectors are those of the commands.
"""

from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, field

from tests.oracles import Document, repeated

CONTENT = ("text", "tokens", "counts", "categorical", "numeric")
KEPT = 8  # earlier labels of an id, and reverted ones


@dataclass(eq=False)
class Feedback:
    """A retraction has no label. Only a label with content can come back into force."""

    is_human: bool
    time: tuple
    label: str | None
    agent: str | None
    content: dict | None = None
    weight: int = 1

    @property
    def rank(self):
        return self.is_human, self.time

    @property
    def who_said_what(self):
        return self.is_human, self.agent, self.label

    def has(self, selector, value):
        if selector == "contains":
            return bool(self.content) and value in self.content.get("text", "").split()
        return self.label == value if selector == "label" else {"agent": self.agent} == value


@dataclass
class Entry:
    """What was said of one id. `standing` starts with the last word, `reverted` with the latest revert."""

    born: int
    standing: list = field(default_factory=list)
    reverted: list = field(default_factory=list)
    pruned: set = field(default_factory=set)

    @property
    def last(self):
        return self.standing[0] if self.standing else None

    @property
    def counted(self):
        last = self.last
        return (last.label, last.content, last.weight) if last and last.label is not None else None

    def add(self, new):
        ranked = sorted([new, *self.standing], key=lambda one: one.rank, reverse=True)
        repeats = [one for one in ranked if one.who_said_what == new.who_said_what][1:]
        self.standing = [one for one in ranked if one not in repeats][: 1 + KEPT]
        for at, one in enumerate(self.standing):
            if any(above.label is None for above in self.standing[:at]):
                one.content = None


class Ledger:
    """The records in force. Undated feedback happens now, which is after any date that tests give."""

    def __init__(self):
        self.entries, self.awaiting, self.erased, self.aliases = {}, {}, set(), {}
        self.clock, self.ngrams = 0, 1

    def tag(self, message):
        if (key := str(message["id"])) not in self.erased:
            self.awaiting[key] = _content(message)

    def take(self, record):
        """Says what became of the record."""
        self.clock += 1
        key = str(record["id"]) if "id" in record else ("unnamed", self.clock)
        if not record.get("retract") and "label" not in record:
            return "rejected"
        label = None if record.get("retract") else self.resolve(record["label"])
        time = "ts" not in record, record.get("ts", self.clock)
        new = Feedback(record.get("label_source") != "auto", time, label, record.get("agent"))
        entry = self.entries.get(key, Entry(self.clock))
        if key in self.erased or any(
            one.who_said_what == new.who_said_what and ("ts" not in record or time <= one.time)
            for one in entry.reverted
        ):
            return "duplicates"

        old, before = entry.last, entry.counted
        is_outranked = old and new.rank < old.rank
        if label is not None:
            new.content = _content(record) or (old and old.content) or self.awaiting.get(key)
            new.weight = record.get("weight", old.weight if old and not _content(record) else 1)
        if not (key in self.entries if label is None else new.content):
            return "duplicates" if is_outranked else "rejected"
        if label is None and not is_outranked:
            self.awaiting.pop(key, None)
        self.entries[key] = entry
        entry.add(new)
        if entry.counted == before:
            return "duplicates"
        entry.pruned = set()
        return "learned" if not before else "corrected" if entry.counted else "retracted"

    def revert(self, selectors):
        """Counts the ids by what became of them. Without `label` or `where`, it means the label in force."""
        results, tests = Counter(), _besides_id(self.resolved(selectors))
        for entry in _named(self.entries, selectors).values():
            among = entry.standing if selectors.keys() & {"label", "where"} else entry.standing[:1]
            if chosen := [one for one in among if one.content and all(one.has(*test) for test in tests)]:
                last, before = entry.last, entry.counted
                entry.standing = [one for one in entry.standing if one not in chosen]
                entry.reverted = (chosen + entry.reverted)[:KEPT]
                for one in chosen:
                    one.content = None
                entry.pruned = entry.pruned if entry.counted == before else set()
                results[
                    "superseded" if entry.last is last else "restored" if entry.counted else "retracted"
                ] += 1
        return results

    def to_erase(self, selectors):
        """The label is the latest, and any other selector may match anywhere in an id's history."""
        return {
            key
            for key, entry in _named(self.entries, selectors).items()
            if self.has_label(key, selectors)
            and all(
                any(one.has(*test) for one in entry.standing + entry.reverted)
                for test in _besides_id(selectors)
            )
        }

    def has_label(self, key, selectors):
        entry = self.entries[key]
        latest = entry.last or max(entry.reverted, key=lambda one: one.rank)
        return selectors.get("label", latest.label) == latest.label

    def resolve(self, label):
        return self.aliases.get(label, label)

    def resolved(self, selectors):
        return selectors | ({"label": self.resolve(selectors["label"])} if "label" in selectors else {})

    def forget(self, until):
        self.entries = {key: entry for key, entry in self.entries.items() if entry.born > until}

    def merge(self, old, new):
        self.aliases = {was: new if to == old else to for was, to in self.aliases.items()} | {old: new}
        for entry in self.entries.values():
            for one in entry.standing + entry.reverted:
                one.label = self.resolve(one.label)

    def prune(self, min_count):
        seen = sum((document.words for document in repeated(self.documents())), Counter())
        for entry in self.entries.values():
            entry.pruned |= {word for word, times in seen.items() if times < min_count}

    def documents(self):
        documents = []
        for entry in self.entries.values():
            if entry.counted:
                label, content, weight = entry.counted
                documents.append(Document.of({**content, "label": label, "weight": weight}, self.ngrams))
                for word in entry.pruned:
                    del documents[-1].words[word]
        return documents


class Generations:
    """The model, and by role its candidate and previous model. Those only change by `erase`."""

    def __init__(self):
        self.current, self.others = Ledger(), {}

    def rebuild(self, ngrams):
        self.others["candidate"] = candidate = deepcopy(self.current)
        candidate.ngrams = ngrams
        for entry in candidate.entries.values():
            entry.pruned = set()

    def switch(self, role, leaves_as):
        """The other keeps its features, and its own pruning of the records that have not changed."""
        other, new = self.others.pop(role), deepcopy(self.current)
        for old, merged_into in new.aliases.items():
            other.merge(old, merged_into)
        for key, entry in new.entries.items():
            own = other.entries.get(key)
            entry.pruned = (
                own.pruned if own and (own.born, own.counted) == (entry.born, entry.counted) else set()
            )
        new.ngrams = other.ngrams
        self.others[leaves_as], self.current = self.current, new

    def erase(self, selectors):
        """Returns how many ids it found. The label that counts is the model's, wherever it knows the id."""
        current, keys = self.current, set()
        ledgers = [current, *self.others.values()]
        for ledger in ledgers:
            keys |= {
                key
                for key in ledger.to_erase(ledger.resolved(selectors))
                if key not in current.entries or current.has_label(key, current.resolved(selectors))
            }
        for key, content in _named(current.awaiting, selectors).items():
            if all(Feedback(False, (), None, None, content).has(*test) for test in _besides_id(selectors)):
                keys.add(key)
        for ledger in ledgers:
            ledger.erased |= keys
            for key in keys:
                ledger.entries.pop(key, None)
                ledger.awaiting.pop(key, None)
        return len(keys)


def _content(record):
    return {name: record[name] for name in CONTENT if name in record}


def _named(by_id, selectors):
    return {
        key: value for key, value in by_id.items() if "id" not in selectors or key == str(selectors["id"])
    }


def _besides_id(selectors):
    return [(name, value) for name, value in selectors.items() if name != "id"]
