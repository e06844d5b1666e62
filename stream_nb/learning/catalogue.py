"""The classes and fields of a model while a batch is planned, and the limits on them."""

from collections.abc import Sequence

from stream_nb.errors import InvalidRecord
from stream_nb.features.featurizer import Bag
from stream_nb.features.keys import namespace
from stream_nb.model import counters
from stream_nb.model.meta import Meta
from stream_nb.model.state import Model
from stream_nb.records import Label, label_key, label_text
from stream_nb.settings import Limits


class Catalogue:
    def __init__(self, model: Model, limits: Limits) -> None:
        self._model, self._limits = model, limits
        self._ids = {
            label_key(model.meta.classes[to]): to for to in model.meta.folds.values()
        } | model.ids_by_key
        self._seen: dict[str, int] = {}
        self._added: dict[int, Label] = {}
        allowed = model.settings.allowed_labels
        self._allowed = allowed and {label_key(label) for label in allowed}
        numeric, categorical = counters.field_names(model.head.counters)
        self._fields: set[str | bytes] = {*numeric, *categorical}

    def label(self, class_id: int) -> Label:
        return self._added[class_id] if class_id in self._added else self._model.meta.classes[class_id]

    def class_id(self, label: Label) -> int:
        """The id for a label, a new one if need be."""
        if (known := self._seen.get(spelling := str(label))) is not None:
            return known
        label = self._model.resolve(label)
        key = label_key(label)
        if self._allowed and key not in self._allowed:
            allowed = ", ".join(map(label_text, (self._model.settings.allowed_labels or ())[:20]))
            message = f"The label {label!r} is not among --allowed-labels ({allowed})."
            raise InvalidRecord("label_not_allowed", message, "label")
        if key not in self._ids:
            if len(self._ids) >= self._limits.max_classes:
                message = f"The label {label!r} would be class number {len(self._ids) + 1} (--max-classes)."
                raise InvalidRecord("max_classes", message, "label")
            self._ids[key] = self._model.meta.next_class + len(self._added)
            self._added[self._ids[key]] = label
        self._seen[spelling] = self._ids[key]
        return self._ids[key]

    def fit_surely(self, bags: Sequence[Bag]) -> bool:
        """Whether these bags of words are too short to pass a limit."""
        return max([len(bag.keys) for bag in bags], default=0) // 2 + 1 <= self._limits.max_features

    def new_fields(self, bag: Bag) -> set[str | bytes]:
        """Checks a bag against the limits, and returns the fields to `add` if it is learned."""
        limit = self._limits.max_features
        besides = len(bag.counts or ()) + len(bag.numeric or ())
        if len(bag.keys) // 2 + 1 + besides > limit and _distinct(bag) > limit:
            message = f"The record has over {limit:,} distinct features (--max-features)."
            raise InvalidRecord("max_features", message)
        if not bag.numeric and b"\xff" not in bag.keys:
            return set()
        new = {*(bag.numeric or ()), *filter(None, map(namespace, bag.keys.split()))} - self._fields
        if new and len(self._fields) + len(new) > self._limits.max_fields:
            message = f"The model would have over {self._limits.max_fields} fields (--max-fields)."
            raise InvalidRecord("max_fields", message)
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
        changed = meta.but(
            classes={key: label for key, label in meta.classes.items() if key not in gone} | self._added,
            next_class=meta.next_class + len(self._added),
            merged={old: new for old, new in meta.merged.items() if new not in gone},
        )
        return changed, [counters.documents_of(class_id) for class_id in gone]


def _distinct(bag: Bag) -> int:
    return len({*bag.keys.split(), *(bag.counts or ())}) + len(bag.numeric or ())
