"""The classes and fields of a model while a batch is planned, and the limits on them."""

from collections.abc import Sequence
from copy import deepcopy
from typing import TypeVar

from stream_nb.core.errors import InvalidRecord
from stream_nb.core.records import Label, Labels, label_text, members, respelled
from stream_nb.core.settings import Limits
from stream_nb.formats.labels import sole_label
from stream_nb.model import counters
from stream_nb.model.ledger import EVERY
from stream_nb.model.meta import Meta
from stream_nb.model.state import Model
from stream_nb.text.bags import Bag, Bags
from stream_nb.text.keys import namespace
from stream_nb.text.labels import look_alike

_Labels = TypeVar("_Labels", bound=Labels)
Ids = tuple[int, tuple[int, ...]]  # a ledger entry's `class_id` and `label_ids`


def check_allowed(model: Model, labels: Labels) -> None:
    for label in members(labels):
        if not model.allows(label):
            allowed = ", ".join(map(label_text, (model.settings.allowed_labels or ())[:20]))
            message = f"The label {label!r} is not among the allowed ones: {allowed}."
            raise InvalidRecord("label_not_allowed", message, "label", "allowed_labels")


def as_taken_by(model: Model, labels: Labels) -> Labels:
    """A set or a single label. A record can have been parsed before the model was made or replaced."""
    taken: Labels | None = members(labels) if model.settings.multi_label else sole_label("label", labels)
    if taken is None:
        raise InvalidRecord("missing_label", "The record has no label.", "label", "label_field")
    return taken


class Classes:
    def __init__(self, model: Model, limits: Limits) -> None:
        self._model, self._limits = model, limits
        self._ids = model.lineup.ids
        self._seen: dict[str, Label] = {}
        self._added: dict[int, Label] = {}
        numeric, categorical = model.field_names
        self._fields: set[str | bytes] = {*numeric, *categorical}

    def accepted(self, labels: _Labels) -> _Labels:
        """In their classes' own spelling. A new one gets a class. Raises `InvalidRecord`."""
        return respelled(labels, self._accepted)

    def all_accepted(self, labels: Sequence[Labels]) -> tuple[list[Labels], list[Ids]]:
        """The same as `accepted` and then `ids_of` on each."""
        names: Sequence[Labels] = labels if set(map(type, labels)) == {str} else list(map(repr, labels))
        spelled = {
            name: self.accepted(as_taken_by(self._model, one))
            for name, one in dict(zip(names, labels, strict=True)).items()
        }
        ids = {name: self.ids_of(one) for name, one in spelled.items()}
        return list(map(spelled.__getitem__, names)), list(map(ids.__getitem__, names))

    def ids_of(self, labels: Labels) -> Ids:
        """For labels that were accepted once, and so are not checked again."""
        ids = [self._ids.get(one) or self._add(one) for one in members(self._model.resolve(labels))]
        return (EVERY, tuple(sorted(set(ids)))) if self._model.settings.multi_label else (ids[0], ())

    def _accepted(self, label: Label) -> Label:
        if (spelled := self._seen.get(spelling := str(label))) is not None:
            return spelled
        label = self._model.resolve(label)
        check_allowed(self._model, label)
        if (class_id := self._ids.get(label)) is None:
            if len(self._ids) >= self._limits.max_classes:
                message = f"The label {label!r} would be class number {len(self._ids) + 1}."
                raise InvalidRecord("max_classes", message, "label", "max_classes")
            class_id = self._add(label)
        known = self._added if class_id in self._added else self._model.meta.classes
        return self._seen.setdefault(spelling, known[class_id])

    def _add(self, label: Label) -> int:
        class_id = self._model.meta.next_class + len(self._added)
        if not self._added:
            self._ids = deepcopy(self._ids)
        self._ids.add(label, class_id)
        self._added[class_id] = label
        return class_id

    def look_alikes(self) -> list[str]:
        """A sentence on each class that was added, and is probably another spelling of an earlier one."""
        labels, known = [*self._model.labels, *self._added.values()], len(self._model.labels)
        return list(filter(None, (look_alike(labels[at], labels[:at]) for at in range(known, len(labels)))))

    def within_limits(self, bags: Bags) -> bool:
        """Whether none of these bags of words passes a limit."""
        limit = self._limits.max_features
        return not any(Bag(keys).has_over(limit) for keys in bags.keys if len(keys) >= 2 * limit)

    def new_fields(self, bag: Bag) -> set[str | bytes]:
        """Checks a bag against the limits, and returns the fields to `add` if it is learned."""
        limit = self._limits.max_features
        if bag.has_over(limit):
            message = f"The record has over {limit:,} distinct features."
            raise InvalidRecord("max_features", message, option="max_features")
        if not bag.numeric and b"\xff" not in bag.keys:
            return set()
        new = {*(bag.numeric or ()), *filter(None, map(namespace, bag.keys.split()))} - self._fields
        if new and len(self._fields) + len(new) > self._limits.max_fields:
            message = f"The model would have over {self._limits.max_fields} fields."
            raise InvalidRecord("max_fields", message, option="max_fields")
        return new

    def add(self, fields: set[str | bytes]) -> None:
        self._fields |= fields

    def changed(self) -> tuple[Meta, list[bytes]]:
        """The model's document with the new classes, and the counters that must still be as they were.

        Classes that have lost their last document go at the same time, and their ids are not used again.
        """
        meta = self._model.meta
        if not self._added:
            return meta, []
        # One that is being merged into waits, since the two sides' counters only cancel out once moved.
        gone = meta.classes.keys() - self._model.columns.keys() - set(meta.folds.values())
        arrivals = dict.fromkeys(self._added if meta.tuning else (), self._model.weight)
        changed = meta.but(
            arrivals=meta.arrivals | arrivals,
            classes={key: label for key, label in meta.classes.items() if key not in gone} | self._added,
            next_class=meta.next_class + len(self._added),
            merged={old: new for old, new in meta.merged.items() if new not in gone},
        )
        return changed, [counters.documents_of(class_id) for class_id in gone]
