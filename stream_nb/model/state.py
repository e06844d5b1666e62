"""One version of a stored model, apart from its rows and ledger."""

from collections.abc import Sequence
from itertools import compress, repeat
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np

from stream_nb.core import bounds
from stream_nb.core.records import ByLabel, Label, Labels, label_key, label_set, label_text, respelled
from stream_nb.core.settings import Settings
from stream_nb.maths.bayes.counts import Floats, Integers, Totals
from stream_nb.model import counters
from stream_nb.model.ledger import EVERY, Entry
from stream_nb.model.meta import Meta, decode_meta
from stream_nb.store.damage import damaged, whole_number, whole_numbers
from stream_nb.store.forking import cached_property
from stream_nb.store.protocol import ABSENT, QUEUES, Commit, Entries, Head, Store, Table
from stream_nb.store.row_format import decode_rows
from stream_nb.store.rows import counter
from stream_nb.text.featurizer import Featurizer
from stream_nb.text.keys import TEXT

_Labels = TypeVar("_Labels", bound=Labels)


class Rows(NamedTuple):
    """Counts of shape (rows, classes), and the version that created each row. An absent row is all zeros."""

    occurrences: Floats
    documents: Floats
    created: Integers


class _Columns(dict[int, int]):
    """Each class id's column. A class with records has one, unless the entry or the total is damaged."""

    def __missing__(self, class_id: int) -> int:
        raise damaged(f"the class number {class_id} of a record")


class Lineup:
    """The classes that have documents, in sorted order. Versions share it until one comes or goes."""

    def __init__(self, meta: Meta, is_live: list[bool]) -> None:
        """`is_live` has a flag for each of the document's classes."""
        self.meta, self.is_live = meta, is_live
        live = dict(compress(meta.classes.items(), is_live))
        numbered = all(isinstance(label, int) for label in live.values())
        self.class_ids = sorted(
            live, key=lambda class_id: live[class_id] if numbered else label_text(live[class_id])
        )
        self.labels: list[Label] = [live[class_id] for class_id in self.class_ids]
        self.columns = _Columns((class_id, column) for column, class_id in enumerate(self.class_ids))
        self.columns |= {old: self.columns[new] for old, new in meta.merged.items() if new in self.columns}
        if meta.settings.multi_label:
            self.columns[EVERY] = len(self.labels)
        self.width = len(self.labels) + meta.settings.multi_label

    @cached_property
    def keys(self) -> list[str]:
        return list(map(label_key, self.labels))

    @cached_property
    def classes(self) -> ByLabel[Label]:
        return ByLabel((label, label) for label in self.labels)

    @cached_property
    def ids(self) -> ByLabel[int]:
        """Also of a class that is being merged into. Not to be changed."""
        return ByLabel((self.meta.classes[c], c) for c in (*self.meta.folds.values(), *self.class_ids))

    @cached_property
    def allowed(self) -> ByLabel[Label]:
        return ByLabel((label, label) for label in self.meta.settings.allowed_labels or ())

    @cached_property
    def routes(self) -> ByLabel[Label]:
        """Each class leads to itself, and each label that was merged away to the class that took it."""
        routes = ByLabel((label, label) for label in self.labels)
        for old, new in self.meta.aliases.items():
            spelled = self.classes.get(new)
            routes.add(old, new if spelled is None else spelled)
        return routes

    @cached_property
    def places(self) -> Integers:
        """Each class id's column. One that this version lacks, from a later row, gets a spare column."""
        places = np.full(self.meta.next_class + 1, self.width)
        places[list(self.columns)] = list(self.columns.values())
        return places


class Model:
    """Its classes are those that have documents, in sorted order.

    Rows and totals have a column for each. Under --multi-label a last one counts all records.

    Given the `previous` version, it reuses the settings, the featurizer and the totals that have not changed.
    """

    def __init__(self, name: str, head: Head, previous: "Model | None" = None) -> None:
        self.name = name
        self.head = head
        self.version = head.cursor.version
        self.committed_at = head.time / 1e6
        self.meta: Meta = (
            previous.meta if previous and previous.head.meta == head.meta else decode_meta(name, head.meta)
        )
        self.settings: Settings = self.meta.settings
        # Those of the last version that worked them out.
        self._sums: counters.ClassSums | None = previous._sums if previous else None
        self._fields: tuple[Head, counters.FieldNames] | None = previous._fields if previous else None
        if (
            previous
            and previous.head.cursor.generation == head.cursor.generation
            and "featurizer" in vars(previous)
        ):
            self.featurizer = previous.featurizer

        names = map(counters.documents_of, self.meta.classes)
        stored = whole_numbers(map(head.counters.get, names, repeat(b"0")))
        documents = dict(zip(self.meta.classes, stored, strict=True))
        for source, target in self.meta.folds.items():
            documents[target] += self.count(counters.documents_of(source))
        is_live = [count > 0 for count in documents.values()]
        if previous and previous.meta is self.meta and previous.lineup.is_live == is_live:
            self.lineup: Lineup = previous.lineup
        else:
            self.lineup = Lineup(self.meta, is_live)
        self.class_ids, self.labels = self.lineup.class_ids, self.lineup.labels
        self.columns, self.width = self.lineup.columns, self.lineup.width
        sizes = list(map(documents.__getitem__, self.class_ids))
        self.documents: Integers = np.array(sizes, np.int64)
        # Of all records.
        self.weight = self.count(counters.documents_of(EVERY)) if self.settings.multi_label else sum(sizes)
        # It has two classes to tell apart, or a label that some records have and others lack.
        self.trained = bool(sizes) and min(sizes) < self.weight

    @property
    def records(self) -> int:
        """How many are in force. In `documents`, each counts as often as its weight says."""
        return self.weight - self.count(counters.SURPLUS)

    @property
    def ledger_size(self) -> int:
        """The slots in the ledger's queues, which is about the number of its entries."""
        return sum(self.count(counters.slots_of(q)) - self.count(counters.expired_of(q)) for q in QUEUES)

    @property
    def vocabulary(self) -> int:
        return self.count(counter(b"rows", None, TEXT))

    @cached_property
    def featurizer(self) -> Featurizer:
        return Featurizer(self.settings, self.meta.stop_list, self.meta.embeddings)

    @property
    def dimensions(self) -> int:
        """Of its sentence vectors; 0 without embeddings."""
        return self.meta.embeddings.dimensions if self.meta.embeddings else 0

    def within_a_step(self, records: int) -> int:
        """As many of them as can be featurized in a few seconds. Only embedding and pairing are slow."""
        records = min(records, bounds.PAIRED_RECORDS_PER_STEP) if self.settings.field_pairs else records
        return min(records, self.meta.embeddings.texts_per_step) if self.meta.embeddings else records

    @cached_property
    def totals(self) -> Totals:
        self._sums = sums = counters.ClassSums(
            self.head, self.columns, self.width, self.settings.multi_label, self._sums
        )
        return sums.totals(sorted(self.field_names[1]))

    @cached_property
    def class_totals(self) -> Totals:
        """Without the column of all records."""
        return self.totals.of(slice(-1)) if self.settings.multi_label else self.totals

    def of_all_records(self, counts: Floats) -> Floats:
        """From rows of counts, each one's count over all records."""
        return counts[:, -1] if self.settings.multi_label else np.asarray(counts.sum(axis=1))

    def has_classes_of(self, entry: Entry) -> bool:
        return entry.class_id in self.columns and all(one in self.columns for one in entry.label_ids)

    def class_ids_of(self, entry: Entry) -> tuple[int, ...]:
        """Those of its labels, after any merges."""
        own = entry.label_ids if self.settings.multi_label else (entry.class_id,)
        return tuple(sorted({self.meta.merged.get(one, one) for one in own})) if self.meta.merged else own

    def labels_of(self, entry: Entry) -> Labels:
        if self.settings.multi_label:
            return label_set(self.labels[self.columns[one]] for one in entry.label_ids)
        return self.labels[self.columns[entry.class_id]]

    @cached_property
    def field_names(self) -> counters.FieldNames:
        """The numeric fields, and the namespaces of the categorical ones. Not to be changed."""
        earlier = self._fields
        found = (
            counters.later_field_names(self.head, *earlier)
            if earlier
            else counters.field_names(self.head.counters)
        )
        self._fields = self.head, found
        return found

    def count(self, name: bytes) -> int:
        return whole_number(self.head.counters.get(name, b"0"))

    def resolve(self, labels: _Labels) -> _Labels:
        """The class that feedback with each label goes to; the label itself if that is new."""
        return respelled(
            labels, lambda label: label if (found := self.lineup.routes.get(label)) is None else found
        )

    def renamed(self, labels: _Labels, renames: int) -> _Labels:
        """What each label is called now that was stored when the model had had so many renames."""

        def now(label: Label) -> Label:
            for old, new in self.meta.renames[renames:]:
                label = new if label_key(label) == old else label
            return label if (spelled := self.lineup.classes.get(label)) is None else spelled

        return respelled(labels, now)

    def has_class(self, label: Label) -> bool:
        return label in self.lineup.classes

    def allows(self, label: Label) -> bool:
        """Whether `allowed_labels` lets this label through."""
        return not self.settings.allowed_labels or label in self.lineup.allowed

    def rows(self, values: Sequence[bytes]) -> Rows:
        created, (rows, class_ids, *counts) = decode_rows(values)
        shape = (len(values), self.width + 1)
        places = self.lineup.places[np.minimum(class_ids, self.meta.next_class)]
        cells = rows * shape[1] + places
        occurrences, documents = (
            np.bincount(cells, count, shape[0] * shape[1]).reshape(shape)[:, :-1].astype(float)
            for count in counts
        )
        return Rows(occurrences, documents, created)

    def commit(self, time: int = 0, meta: Meta | None = None, **parts: Any) -> Commit:
        """A commit that holds only while the settings and classes are as they are here."""
        commit = Commit(generation=self.head.cursor.generation, time=time, folds=self.meta.folds, **parts)
        commit.classes = len((meta or self.meta).classes) + len(self.meta.folding) + self.settings.multi_label
        commit.assumes["state"], commit.planned_on = {b"meta": self.head.meta}, self.head
        if meta is not None and meta != self.meta:
            commit.writes["state"] = {b"meta": meta.encode()}
        return commit

    def at(self, head: Head | None) -> "Model":
        """The version that a reading has found. No head means that it is still this one."""
        return Model(self.name, head, self) if head else self

    def under(self, meta: Meta) -> "Model":
        """This version as it would be with another `meta`, before that is committed."""
        return Model(self.name, msgspec.structs.replace(self.head, meta=meta.encode()), self)

    def unchanged(self, *names: bytes) -> dict[Table, Entries]:
        """The assumption that these counters still are as they are here."""
        return {"counters": {name: self.head.counters.get(name, ABSENT) for name in names}}


def read_model(store: Store, histograms: bool = False) -> Model:
    head = store.read({}, histograms=histograms).head
    assert head is not None
    return Model(store.model, head)
