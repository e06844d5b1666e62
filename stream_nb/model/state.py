"""One version of a stored model, apart from its rows and ledger."""

from collections.abc import Sequence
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
from stream_nb.store.damage import damaged, whole_number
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

        documents = {class_id: self.count(counters.documents_of(class_id)) for class_id in self.meta.classes}
        for source, target in self.meta.folds.items():
            documents[target] += self.count(counters.documents_of(source))
        live = {class_id: label for class_id, label in self.meta.classes.items() if documents[class_id] > 0}
        numbered = all(isinstance(label, int) for label in live.values())
        self.class_ids = sorted(
            live, key=lambda class_id: live[class_id] if numbered else label_text(live[class_id])
        )
        self.labels: list[Label] = [live[class_id] for class_id in self.class_ids]
        self.documents: Integers = np.array([documents[class_id] for class_id in self.class_ids], np.int64)
        self.columns = _Columns((class_id, column) for column, class_id in enumerate(self.class_ids))
        self.columns |= {
            old: self.columns[new] for old, new in self.meta.merged.items() if new in self.columns
        }
        self.width, self.weight = len(self.labels), int(self.documents.sum())  # weight: of all records
        if self.settings.multi_label:
            self.columns[EVERY], self.width = self.width, self.width + 1
            self.weight = self.count(counters.documents_of(EVERY))
        # It has two classes to tell apart, or a label that some records have and others lack.
        self.trained = bool(self.labels) and min(map(documents.__getitem__, live)) < self.weight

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
        return respelled(labels, lambda label: label if (found := self._routes.get(label)) is None else found)

    def renamed(self, labels: _Labels, renames: int) -> _Labels:
        """What each label is called now that was stored when the model had had so many renames."""

        def now(label: Label) -> Label:
            for old, new in self.meta.renames[renames:]:
                label = new if label_key(label) == old else label
            return label if (spelled := self._classes.get(label)) is None else spelled

        return respelled(labels, now)

    def has_class(self, label: Label) -> bool:
        return label in self._classes

    def allows(self, label: Label) -> bool:
        """Whether `allowed_labels` lets this label through."""
        return not self.settings.allowed_labels or label in self._allowed

    @cached_property
    def _classes(self) -> ByLabel[Label]:
        return ByLabel((label, label) for label in self.labels)

    @cached_property
    def _allowed(self) -> ByLabel[Label]:
        return ByLabel((label, label) for label in self.settings.allowed_labels or ())

    @cached_property
    def _routes(self) -> ByLabel[Label]:
        """Each class leads to itself, and each label that was merged away to the class that took it."""
        routes = ByLabel((label, label) for label in self.labels)
        for old, new in self.meta.aliases.items():
            spelled = self._classes.get(new)
            routes.add(old, new if spelled is None else spelled)
        return routes

    def rows(self, values: Sequence[bytes]) -> Rows:
        created, (rows, class_ids, *counts) = decode_rows(values)
        shape = (len(values), self.width + 1)
        places = self._places[np.minimum(class_ids, self.meta.next_class)]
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
        commit.assumes["state"] = {b"meta": self.head.meta}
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

    @cached_property
    def _places(self) -> Integers:
        """Each class id's column. One that this version lacks, from a later row, gets a spare column."""
        places = np.full(self.meta.next_class + 1, self.width)
        places[list(self.columns)] = list(self.columns.values())
        return places


def read_model(store: Store, histograms: bool = False) -> Model:
    head = store.read({}, histograms=histograms).head
    assert head is not None
    return Model(store.model, head)
