"""The classes and fields of a model while a batch is planned, and the limits on them."""

from collections.abc import Sequence

from stream_nb.core.errors import InvalidRecord
from stream_nb.core.records import ByLabel, Label, label_text
from stream_nb.core.settings import Limits
from stream_nb.model import counters
from stream_nb.model.meta import Meta
from stream_nb.model.state import Model
from stream_nb.text.bags import Bag, Bags
from stream_nb.text.keys import namespace
from stream_nb.text.labels import look_alike


def check_allowed(model: Model, label: Label) -> None:
    if not model.allows(label):
        allowed = ", ".join(map(label_text, (model.settings.allowed_labels or ())[:20]))
        message = f"The label {label!r} is not among the allowed ones: {allowed}."
        raise InvalidRecord("label_not_allowed", message, "label", "allowed_labels")


class Classes:
    def __init__(self, model: Model, limits: Limits) -> None:
        self._model, self._limits = model, limits
        self._ids = ByLabel(
            (model.meta.classes[c], c) for c in (*model.meta.folds.values(), *model.class_ids)
        )
        self._seen: dict[str, int] = {}
        self._added: dict[int, Label] = {}
        numeric, categorical = model.field_names
        self._fields: set[str | bytes] = {*numeric, *categorical}

    def label(self, class_id: int) -> Label:
        return self._added[class_id] if class_id in self._added else self._model.meta.classes[class_id]

    def class_id(self, label: Label) -> int:
        """The id for a label, a new one if need be."""
        if (class_id := self._seen.get(spelling := str(label))) is not None:
            return class_id
        label = self._model.resolve(label)
        check_allowed(self._model, label)
        if (class_id := self._ids.get(label)) is None:
            if len(self._ids) >= self._limits.max_classes:
                message = f"The label {label!r} would be class number {len(self._ids) + 1}."
                raise InvalidRecord("max_classes", message, "label", "max_classes")
            class_id = self._add(label)
        self._seen[spelling] = class_id
        return class_id

    def own_id(self, label: Label) -> int:
        """For a label that was accepted once, and so is not checked again."""
        label = self._model.resolve(label)
        return self._ids.get(label) or self._add(label)

    def _add(self, label: Label) -> int:
        class_id = self._model.meta.next_class + len(self._added)
        self._ids.add(label, class_id)
        self._added[class_id] = label
        return class_id

    def class_ids(self, labels: Sequence[Label]) -> list[int]:
        """The same as `class_id` on each."""
        names: Sequence[Label] = labels if set(map(type, labels)) == {str} else list(map(str, labels))
        first = dict(zip(reversed(names), reversed(labels), strict=True)) if names is not labels else {}
        ids = {name: self.class_id(first.get(name, name)) for name in dict.fromkeys(names)}
        return list(map(ids.__getitem__, names))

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
        arrivals = dict.fromkeys(self._added if meta.tuning else (), int(self._model.documents.sum()))
        changed = meta.but(
            arrivals=meta.arrivals | arrivals,
            classes={key: label for key, label in meta.classes.items() if key not in gone} | self._added,
            next_class=meta.next_class + len(self._added),
            merged={old: new for old, new in meta.merged.items() if new not in gone},
        )
        return changed, [counters.documents_of(class_id) for class_id in gone]
