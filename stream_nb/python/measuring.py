"""The methods of `Classifier` that measure a model: `evaluate`, `drift` and `reset_baseline`."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import msgspec

from stream_nb.core.errors import (
    InvalidRecord,
    InvalidSetting,
    Skipped,
    StreamNBError,
    WrongValue,
    keyword,
    shown,
)
from stream_nb.core.option_values import number_within, read_option, read_whole
from stream_nb.core.records import Record, taggable
from stream_nb.core.settings import (
    FEATURE_OPTIONS,
    FEEDBACK_OPTIONS,
    SCORING_OPTIONS,
    STORED_OPTIONS,
    Choices,
    ModelOptions,
    given,
)
from stream_nb.engine.engine import Engine
from stream_nb.evaluation import runs
from stream_nb.evaluation.report import method_sentence, render
from stream_nb.formats.frames import batches_of
from stream_nb.monitoring import DriftOptions, reset_baseline
from stream_nb.monitoring.replay import replayed
from stream_nb.python.arguments import cases_of, raise_at, raises_errors, refuse_others
from stream_nb.scoring.scorer import Scorer
from stream_nb.store.protocol import Store

log = logging.getLogger(__name__)


class Measuring(ABC):
    """Each method returns what the command of its name prints with `--json`."""

    _store: Store

    @property
    @abstractmethod
    def _engine(self) -> Engine: ...

    def evaluate(
        self,
        records: Any,
        labels: Iterable[Any] | None = None,
        *,
        progressive: bool = False,
        label_delay: int = 0,
        step: int | None = None,
        report: str | PathLike[str] | None = None,
        errors: Literal["raise", "skip"] = "raise",
        **options: Any,
    ) -> dict[str, Any]:
        """Measures the model on what `learn_many` takes, and learns nothing. `report` names an HTML file.

        Scoring `options` hold for this call. With `progressive`, a scratch model tests each record and then
        learns it. That one has this object's options and those of the call, and none of the stored model's.

        >>> from stream_nb import Classifier
        >>> with Classifier() as nb:
        ...     _ = nb.learn_many(["win a prize", "lunch at noon"], ["spam", "ham"])
        ...     nb.evaluate(["a prize", "win lunch at noon"], ["spam", "spam"])["accuracy"]
        0.5
        """
        refuse_others(options, STORED_OPTIONS)
        delay = read_option("label_delay", read_whole, label_delay) if label_delay else 0
        step = None if step is None else read_option("step", read_whole, step)
        asked = {**options, "label_delay": delay or None, "step": step}
        if not progressive and (others := given(asked, ("label_delay", "step", *FEEDBACK_OPTIONS))):
            raise InvalidSetting(f"{next(iter(others))} needs progressive=True.")
        path = None if report is None else _report_path(report)
        engine = self._engine
        cases, reject = cases_of(records, labels, engine.feedback, errors)
        if progressive:
            scratch = ModelOptions(
                stored=engine.options.stored.but(Choices.of(options)), limits=engine.options.limits
            )
            board = runs.progressive(cases, scratch, delay=delay, step=step, reject=reject)
        else:
            board = runs.holdout(self._store, cases, self._scoring_with(options), reject)
        if not board.documents:
            raise StreamNBError("No record has content and a human label. Check label_field.")
        if path:
            own = engine.options.stored
            asked = {name: getattr(own.values, name) for name in own.names} | given(asked, asked)
            method = method_sentence(self._store.model, asked, progressive, keyword)
            page = render(board, f"Evaluation of model {self._store.model}", method, progressive=progressive)
            path.write_text(page, encoding="utf-8", errors="replace")
        return board.summary()

    def drift(
        self,
        records: Any,
        *,
        reference: Any,
        drift_window: int | None = None,
        drift_effect: float | None = None,
        errors: Literal["raise", "skip"] = "raise",
        **options: Any,
    ) -> list[dict[str, Any]]:
        """A report on each full window of `records`, against `reference`. Both take what `tag_many` takes.

        The reference stands for normal traffic, and should be messages that the model has not learned.
        """
        refuse_others(options, SCORING_OPTIONS)
        is_strict = raises_errors(errors)
        window = None if drift_window is None else read_option("drift_window", read_whole, drift_window)
        if drift_effect is not None:
            drift_effect = read_option("drift_effect", number_within(0.01, 3), drift_effect)
        scorer = Scorer(self._store, self._scoring_with(options))
        normal, tested = self._messages(reference, is_strict), self._messages(records, is_strict)
        chosen = DriftOptions(window=window, effect=drift_effect)
        return list(replayed(scorer, normal, tested, chosen, log.warning, keyword, "the reference"))

    def reset_baseline(self) -> dict[str, Any]:
        """Ends the drift alarms of workers and servers, and takes the traffic that follows as normal."""
        self._store.check_writable()
        return {"model": self._store.model, "ended": reset_baseline(self._store)}

    def _scoring_with(self, options: dict[str, Any]) -> ModelOptions:
        """For a scorer of its own, which sees the model as this object's would."""
        self._engine.wait_for_tuning()
        own = self._engine.options
        scoring = own.scoring.but(Choices.of(options, SCORING_OPTIONS))
        return msgspec.structs.replace(own, stored=Choices.of(options, FEATURE_OPTIONS), scoring=scoring)

    def _messages(self, records: Any, is_strict: bool) -> Iterator[Record]:
        items = chain.from_iterable(batches_of(records, None, self._engine.messages))
        for index, item in enumerate(map(taggable, items)):
            if not isinstance(item, InvalidRecord):
                yield item
            elif is_strict and not isinstance(item, Skipped):
                raise_at(index, item)


def _report_path(report: str | PathLike[str]) -> Path:
    """Checked before the work, which may be long. The suffix keeps a slip from overwriting data."""
    path = Path(report)
    if path.suffix.lower() not in (".html", ".htm") or not path.parent.is_dir():
        raise WrongValue("report", f"a file ending in .html, in a folder that exists, not {shown(str(path))}")
    return path
