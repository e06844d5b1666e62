"""The rules of feedback and of a model's life cycle in plain Python, written from their definitions.

Nothing here comes from `stream_nb`. The only provenance is `agent`, and selectors are those of the commands.
"""

from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, field

from tests.oracles import Document, repeated

CONTENT = ("text", "tokens", "counts", "categorical", "numeric")
KEPT = 8  # earlier labels of an id, the first among them; and reverted ones
NOW = 10**10  # later than any date that tests give. Each piece of feedback moves the clock on by 1


@dataclass(eq=False)
class Feedback:
    """A retraction has no label. `first` and `time` are when it was first and last given."""

    is_human: bool
    first: int
    time: int
    label: str | None
    agent: str | None
    content: dict | None = None
    weight: int = 1
    is_undated_original: bool = False

    @property
    def rank(self):
        return self.is_human, not self.is_undated_original, self.time

    def is_about(self, other):
        return (self.is_human, self.label) == (other.is_human, other.label) and (
            not (self.content and other.content) or self.content == other.content
        )

    def repeats(self, other):
        return self.is_about(other) and self.weight == other.weight and self.agent in (None, other.agent)

    def has(self, selector, value):
        if selector == "contains":
            return bool(self.content) and value in self.content.get("text", "").split()
        return self.label == value if selector == "label" else {"agent": self.agent} == value


@dataclass
class Entry:
    """What was said of one id. `standing` starts with the last word, `reverted` with the latest revert."""

    born: int
    aged_from: int = 0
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

    @property
    def content(self):
        ranked = sorted(self.standing + self.reverted, key=lambda one: (one is self.last, one.rank))
        return next((one.content for one in reversed(ranked) if one.content), None)

    def add(self, new, is_dated):
        """Feedback that repeats its neighbour in rank is the same feedback, and only its dates are noted."""
        above = [one for one in self.standing if one.rank > new.rank]
        spanning = [one for one in self.standing if is_dated and one.first <= new.time <= one.time]
        near = [*spanning, *self.standing[len(above) :][:1], *above[-1:]]
        if twin := next((one for one in near if new.repeats(one)), None):
            if not is_dated:
                return
            twin.time = new.time if twin.is_undated_original else max(twin.time, new.time)
            twin.first, twin.is_undated_original = min(twin.first, new.time), False
            if twin.time > new.time:
                return
            self.standing.remove(new := twin)
        self.standing = sorted([new, *self.standing], key=lambda one: one.rank, reverse=True)
        del self.standing[KEPT:-1]
        self.cut_off()

    def cut_off(self):
        """A retraction destroys the content of all before it."""
        retractions = [one for one in self.standing if one.label is None]
        for one in self.standing + self.reverted if retractions else ():
            is_after = one in self.standing[: self.standing.index(retractions[0])] or (
                one in self.reverted and one.rank > retractions[0].rank
            )
            one.content = one.content if is_after and self.counted else None

    def note_age(self):
        dates = [self.born if one.is_undated_original else one.time for one in self.standing + self.reverted]
        self.aged_from = max(self.aged_from, min(self.born, max(dates)))


class Ledger:
    """The records in force. Undated feedback happens now, which is after any date that tests give."""

    def __init__(self):
        self.entries, self.awaiting, self.erased, self.aliases = {}, {}, set(), {}
        self.clock, self.ngrams, self.renames = NOW, 1, []

    def tag(self, message):
        """A message does not take the place of an unrelated one, or of an unrelated record."""
        key, content = str(message["id"]), _content(message)
        held = (key in self.entries and self.entries[key].content) or self.awaiting.get(key)
        if key not in self.erased and not (held and self.are_unrelated(held, content)):
            self.awaiting[key] = content

    def are_unrelated(self, *contents):
        first, second = (
            {*one.words, *one.categorical.items(), *one.numeric.items()}
            for one in (Document.of(content, self.ngrams) for content in contents)
        )
        return 2 * len(first & second) <= min(len(first), len(second)) > 0

    def take_all(self, records):
        outcomes = Counter(map(self.take, records))
        for entry in self.entries.values():
            entry.note_age()
        return outcomes

    def take(self, record):
        """Says what became of the record."""
        self.clock += 1
        key = str(record["id"]) if "id" in record else ("unnamed", self.clock)
        if not record.get("retract") and "label" not in record:
            return "rejected"
        label = None if record.get("retract") else self.resolve(record["label"])
        time, content = record.get("ts", self.clock), _content(record)
        new = Feedback(record.get("label_source") != "auto", time, time, label, record.get("agent"))
        entry = self.entries.get(key, Entry(self.clock))
        old, before = entry.last, entry.counted
        if label is not None:
            new.content = content or entry.content or self.awaiting.get(key)
            new.weight = record.get("weight", old.weight if old and not content else 1)
            is_resent = old and old.is_undated_original and (label, new.content, new.weight) == before
            is_first = key not in self.entries or is_resent
            new.is_undated_original = bool(content and "ts" not in record and is_first)
        if key in self.erased or any(
            new.is_about(one) and new.agent == one.agent and ("ts" not in record or time <= one.time)
            for one in entry.reverted
        ):
            return "duplicates"

        is_outranked = old and new.rank < old.rank
        if not (key in self.entries if label is None else new.content):
            return "duplicates" if is_outranked else "rejected"
        is_another = content and key in self.awaiting and self.are_unrelated(self.awaiting[key], content)
        if (label is None or is_another) and not is_outranked:
            self.awaiting.pop(key, None)
        self.entries[key] = entry
        entry.add(new, "ts" in record)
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
                entry.cut_off()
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
        self.entries = {key: entry for key, entry in self.entries.items() if entry.aged_from > until}

    def merge(self, old, new):
        """`new` is the class that has this name now, if any."""
        self.aliases = {was: new if to == old else to for was, to in self.aliases.items()} | {old: new}
        self.aliases.pop(new, None)
        self.renames.append((old, new))
        for entry in self.entries.values():
            for one in entry.standing + entry.reverted:
                one.label = new if one.label == old else one.label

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
    """The model, and by role its candidate and previous model. Those only erase and forget."""

    def __init__(self):
        self.current, self.others = Ledger(), {}

    def forget(self, until):
        for ledger in (self.current, *self.others.values()):
            ledger.forget(until)

    def rebuild(self, ngrams):
        self.others["candidate"] = candidate = deepcopy(self.current)
        candidate.ngrams = ngrams
        for entry in candidate.entries.values():
            entry.pruned = set()

    def switch(self, role, leaves_as):
        """The other keeps its features, and its own pruning of the records that have not changed."""
        other, new = self.others.pop(role), deepcopy(self.current)
        for old, merged_into in new.renames[len(other.renames) :]:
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
        messages = {
            key
            for key, content in _named(current.awaiting, selectors).items()
            if all(Feedback(False, 0, 0, None, None, content).has(*test) for test in _besides_id(selectors))
        }
        for ledger in ledgers:
            # A record stays if only a message under its id was selected.
            gone = keys | (messages - ledger.entries.keys())
            ledger.erased |= gone
            ledger.entries = {key: entry for key, entry in ledger.entries.items() if key not in gone}
            ledger.awaiting = {key: one for key, one in ledger.awaiting.items() if key not in keys | messages}
        return len(keys | messages)


def _content(record):
    return {name: record[name] for name in CONTENT if name in record}


def _named(by_id, selectors):
    return {
        key: value for key, value in by_id.items() if "id" not in selectors or key == str(selectors["id"])
    }


def _besides_id(selectors):
    return [(name, value) for name, value in selectors.items() if name != "id"]
