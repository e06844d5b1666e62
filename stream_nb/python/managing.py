"""The methods of `Classifier` that make, list, maintain, copy and delete models."""

from abc import ABC, abstractmethod
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec

from stream_nb.core.errors import InvalidSetting, StreamNBError, UnknownModel
from stream_nb.core.option_values import read_option, read_whole
from stream_nb.core.records import Label
from stream_nb.core.settings import SCORING_OPTIONS, STORED_OPTIONS, Choices, ModelOptions, Settings
from stream_nb.engine.engine import Engine
from stream_nb.lifecycle.merge import describe_merge, merge_labels
from stream_nb.lifecycle.prune import prune
from stream_nb.lifecycle.snapshot import export_snapshot, import_snapshot
from stream_nb.lifecycle.verify import verify
from stream_nb.model.creation import check_droppable, create_model, new_meta, start_generation
from stream_nb.model.state import Model, read_model
from stream_nb.monitoring.describe import describe, list_models
from stream_nb.python.arguments import refuse_others
from stream_nb.store.protocol import Store


class Managing(ABC):
    """Each method returns what the command of its name prints with `--json`. None asks first."""

    _store: Store
    _address: str | None  # None for a model in memory

    @property
    @abstractmethod
    def _engine(self) -> Engine: ...

    @abstractmethod
    def _restart(self, options: ModelOptions) -> None:
        """Forgets all that this object knows of the model."""

    def create(self, **options: Any) -> dict[str, Any]:
        """Makes an empty model, with these settings over this object's. Raises if one is in the way."""
        refuse_others(options, STORED_OPTIONS)
        self._store.check_writable()
        own, given = self._engine.options, Choices.of(options)
        choices, untouched = own.stored.but(given), self._untouched()
        if untouched and self._address is None:
            start_generation(self._store, new_meta(choices.over(Settings())), replace=True)
        elif not (untouched and untouched.settings == choices.over(Settings())):
            create_model(self._store, choices)
        self._restart(msgspec.structs.replace(own, stored=choices, scoring=own.scoring.without(given.names)))
        return describe(self._store)

    def models(self) -> list[dict[str, Any]]:
        """Every model in this object's store."""
        return list_models(self._store)

    def drop(self) -> dict[str, Any]:
        """Deletes the model for good, with its candidate and its previous one. Raises `UnknownModel`."""
        check_droppable(self._store)
        self._store.drop()
        self._restart(self._engine.options)
        return {"model": self._store.model, "dropped": True}

    def merge_labels(self, old: Label, new: Label) -> dict[str, Any]:
        """Renames a class, or merges it into another. Later feedback for `old` goes to `new`.

        >>> from stream_nb import Classifier
        >>> with Classifier() as nb:
        ...     _ = nb.learn_many(["refund", "invoice", "log in"], ["payments", "billing", "account"])
        ...     nb.merge_labels("payments", "billing")["documents"], nb.classes
        (2, ['account', 'billing'])
        """
        self._store.check_writable()
        try:
            return describe_merge(merge_labels(self._store, old, new), new)
        finally:
            self._engine.scorer.invalidate()

    def prune(self, *, min_count: int | None = None, keep: int | None = None) -> dict[str, int]:
        """Drops tokens seen fewer than `min_count` times, and all but the `keep` best, for good."""
        self._store.check_writable()
        if min_count is None and keep is None:
            raise InvalidSetting("Say what to prune: min_count, keep or both.")
        min_count = None if min_count is None else read_option("min_count", read_whole, min_count)
        keep = None if keep is None else read_option("keep", read_whole, keep)
        try:
            return prune(self._store, min_count, keep)
        finally:
            self._engine.scorer.invalidate()

    def verify(self) -> dict[str, Any]:
        """Checks the model for damage. That does not raise: `ok` is then false, and `problems` lists it."""
        problems = verify(self._store)
        return {"model": self._store.model, "ok": not problems, "problems": problems}

    def export(self, file: str | PathLike[str]) -> dict[str, Any]:
        """Writes the model to a snapshot file, which any store can import."""
        self._engine.wait_for_tuning()
        return export_snapshot(self._store, self._snapshot_path(file))

    def import_(self, file: str | PathLike[str], *, replace: bool = False) -> dict[str, Any]:
        """Loads a snapshot file as the model. Its features and feedback settings then beat this object's."""
        self._store.check_writable()
        path, own = self._snapshot_path(file), self._engine.options
        replace = replace or (self._address is None and self._untouched() is not None)
        if not replace and self._store.model in self._store.models():
            raise StreamNBError(
                f"Model {self._store.model!r} exists in {self._store.url}. Give replace=True to replace it."
            )
        result = import_snapshot(self._store, path, replace)
        self._restart(msgspec.structs.replace(own, stored=own.stored.only(SCORING_OPTIONS)))
        return result

    def _untouched(self) -> Model | None:
        """The model, if nothing has happened to it since it was made, as by this object's constructor."""
        with suppress(UnknownModel):
            if (model := read_model(self._store)).version == 0:
                return model
        return None

    def _snapshot_path(self, file: str | PathLike[str]) -> Path:
        path = Path(file)
        if self._address and path.resolve() == Path(self._address.removeprefix("sqlite:///")).resolve():
            raise InvalidSetting(f"{path} is the store itself. Name another file.")
        return path
