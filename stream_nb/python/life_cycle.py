"""The methods of `Classifier` that list, review, undo and rebuild what a model has learned."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal

from stream_nb.core.errors import InvalidSetting, WrongValue, shown
from stream_nb.core.settings import FEATURE_OPTIONS, Choices
from stream_nb.engine.engine import Engine
from stream_nb.evaluation.compare import compare
from stream_nb.formats.frames import with_originals
from stream_nb.lifecycle.erase import erase
from stream_nb.lifecycle.listing import list_records
from stream_nb.lifecycle.rebuild import rebuild
from stream_nb.lifecycle.revert import revert
from stream_nb.lifecycle.selection import SELECTORS, Selection
from stream_nb.lifecycle.switch import promote, rollback
from stream_nb.python.arguments import cases_of, raises_errors, refuse_others
from stream_nb.review.audit import audit
from stream_nb.review.live_sample import live_figures
from stream_nb.review.queue import for_learning, suggest_awaiting
from stream_nb.review.suggest import Wanted, suggest_from
from stream_nb.store.protocol import Store


class LifeCycle(ABC):
    """Each method returns what the command of its name prints with `--json`.

    The selectors are `id` (one or several), `label`, `where` (a dict of meta fields), `since`, `until` (a
    time, or a duration ago) and `contains`. All that are given must hold.
    """

    _store: Store

    @property
    @abstractmethod
    def _engine(self) -> Engine: ...

    def records(
        self, *, awaiting: bool = False, limit: int | None = None, **selectors: Any
    ) -> Iterator[dict[str, Any]]:
        """What was learned, newest first, or what waits for a label. The store is read as you iterate."""
        return list_records(self._store, _selection(selectors), awaiting, limit)

    def suggest(
        self,
        records: Any = None,
        *,
        limit: int = 20,
        random_share: float = 0.1,
        reviewer: str | None = None,
        release: Iterable[str | int] = (),
    ) -> list[dict[str, Any]]:
        """What is most worth labelling, of what `tag_many` takes, or else of the awaiting messages.

        Those are kept from other reviewers for five minutes, if you name a `reviewer`. `release` holds the
        ids that this one skips. Records that cannot be tagged are passed over.

        >>> from stream_nb import Classifier
        >>> with Classifier() as nb:
        ...     _ = nb.learn_many(["card charged twice", "cannot log in"], ["billing", "account"])
        ...     nb.suggest(["charged twice", "log my card"], limit=1, random_share=0)[0]["text"]
        'log my card'
        """
        engine, wanted = self._engine, Wanted(limit, random_share)
        if not (reviewer is None or (isinstance(reviewer, str) and reviewer)):
            raise WrongValue("reviewer", f"a name, not {shown(reviewer)}")
        skipped = [release] if isinstance(release, str | int) else list(release)
        if records is None:
            found = suggest_awaiting(engine, wanted, reviewer, skipped).records
            return [for_learning(record, engine.scorer.current()) for record in found]
        if reviewer or skipped:
            raise InvalidSetting("Only awaiting messages can be claimed. Leave out reviewer and release.")
        return suggest_from(engine, with_originals(records, engine.messages), wanted)

    def audit(self, *, limit: int = 20) -> list[dict[str, Any]]:
        """The labels that are probably wrong, likeliest first."""
        return audit(self._store, limit)

    def sample(self) -> dict[str, Any]:
        """Live accuracy and precision, from the labels on the awaiting messages that `suggest` drew."""
        return live_figures(self._store)

    def revert(self, *, dry_run: bool = False, **selectors: Any) -> dict[str, int]:
        """Takes labels back, so that each id returns to its latest other one. Raises `NothingSelected`.

        >>> from stream_nb import Classifier
        >>> with Classifier(meta_field="agent") as nb:
        ...     _ = nb.learn("charged twice", "billing", id=1, agent="ann")
        ...     _ = nb.learn(id=1, label="spam", agent="bob")
        ...     nb.revert(where={"agent": "bob"})["restored"], nb.classes
        (1, ['billing'])
        """
        with self._changing():
            return revert(self._store, _selection(selectors), dry_run)

    def erase(self, *, dry_run: bool = False, **selectors: Any) -> dict[str, Any]:
        """Unlearns records, and removes their content from the store for good. Raises `NothingSelected`."""
        with self._changing():
            return erase(self._store, _selection(selectors), dry_run)

    def rebuild(
        self, *, balance: Literal["over", "under"] | None = None, partial: bool = False, **features: Any
    ) -> dict[str, Any]:
        """Makes the candidate from the ledger. Feature options that are left out stay as they are."""
        refuse_others(features, FEATURE_OPTIONS)
        return rebuild(self._store, Choices.of(features), balance, partial)

    def compare(
        self,
        records: Any = None,
        labels: Iterable[Any] | None = None,
        *,
        with_: str | None = None,
        errors: Literal["raise", "skip"] = "raise",
    ) -> dict[str, Any]:
        """Measures this model against its candidate, or against the model that `with_` names.

        Takes what `learn_many` takes, or else holds records out of the ledger. Neither model changes.
        """
        if records is None and labels is not None:
            raise InvalidSetting("There are labels, but no texts. Give both, or neither.")
        raises_errors(errors)
        engine, reject, cases = self._engine, None, None
        if records is not None:
            cases, reject = cases_of(records, labels, engine.feedback, errors)
        other = self._store.sibling(f"{self._store.name}@candidate" if with_ is None else with_)
        return compare(self._store, other, cases, engine.options, reject)

    def promote(self, *, partial: bool = False) -> dict[str, Any]:
        """Catches the candidate up, and makes it the model for every process."""
        return self._switch(promote, partial)

    def rollback(self, *, partial: bool = False) -> dict[str, Any]:
        """Does the same with the previous model. The one that it replaces becomes the candidate."""
        return self._switch(rollback, partial)

    def _switch(self, switch: Callable[[Store, bool], dict[str, Any]], partial: bool) -> dict[str, Any]:
        with self._changing():
            result = switch(self._store, partial)
        self._engine.defer_to_model(FEATURE_OPTIONS)
        return result

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """So that this object sees the change at once, or the part that was made before an error."""
        try:
            yield
        finally:
            self._engine.scorer.invalidate()


def _selection(selectors: Mapping[str, Any]) -> Selection:
    """An empty tuple is an empty list of values here. On the command line, it is a flag that was left out."""
    refuse_others(selectors, SELECTORS)
    return Selection.of({name: list(v) if isinstance(v, tuple) else v for name, v in selectors.items()})
