"""What one process knows about one model."""

import copy
import logging
import threading
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, Literal

from stream_nb.core.background import Pacer
from stream_nb.core.errors import StoreUnavailable, StreamNBError, UnknownModel
from stream_nb.core.records import label_text, members
from stream_nb.core.services import DriftOptions
from stream_nb.core.settings import Choices
from stream_nb.learning.outcome import Outcome
from stream_nb.model import counters, random_sample
from stream_nb.model.state import Model, read_model
from stream_nb.monitoring.catalogue import (
    COUNTERS,
    FLEET_COUNTERS,
    OUTCOMES,
    RESULTS,
    STATUSES,
    Durations,
    Sample,
    Series,
)
from stream_nb.monitoring.describe import ledger_age
from stream_nb.monitoring.drift_windows import Feedback, Lot, Traffic, named
from stream_nb.monitoring.notes import SharedWindow, amended
from stream_nb.monitoring.observations import RefitWatch, answers, messages, new_words
from stream_nb.monitoring.report import (
    Gauges,
    full_report,
    of_feedback,
    of_sample,
    of_traffic,
    ratios,
    verdict_counts,
)
from stream_nb.monitoring.statistics import MESSAGES, messages_in
from stream_nb.scoring.scorer import Scorer
from stream_nb.scoring.tagged import Tagged
from stream_nb.store.protocol import Store

Role = Literal["tag", "learn", "serve"]
_LOOKING_SHARE = 0.02  # of a core, which each kind of look at the ledger may take

log = logging.getLogger(__name__)


class Monitor:
    """Thread-safe. Only `sync` and `report` touch the store, and `tagged` once after each refit."""

    def __init__(self, store: Store, role: Role, options: DriftOptions, scoring: Choices) -> None:
        self.has_news = False  # whether it has counted a batch since the last sync began
        self.records = 0  # that it has counted
        self._store, self._scoring = store, scoring
        self._jobs = ("tag", "learn") if role == "serve" else (role,)
        self._traffic = SharedWindow(Traffic, options)
        self._feedback = SharedWindow(Feedback, options)
        self._refits, self._watching = RefitWatch(), threading.Lock()
        self._pacer, self._sample_pacer = Pacer(_LOOKING_SHARE), Pacer(_LOOKING_SHARE)
        self._sample: list[random_sample.Judged] = []
        self._lock = threading.Lock()
        self._syncing = threading.Lock()
        self._model: Model | None = None
        self._noticed: Model | None = None
        self._trouble: str | None = None
        self._alarms: set[str] = set()
        self._readings: dict[str, float | None] = {}
        self._durations = {job: Durations() for job in self._jobs}
        # Series start at zero, or Prometheus would miss their first increase.
        self._counts = Counter[Series]({("records_total", o): 0 for job in self._jobs for o in OUTCOMES[job]})
        if "learn" in self._jobs:
            self._counts["reused_ids_total",] = 0
        if "tag" in self._jobs:
            self._counts.update({("tokens_total",): 0, ("oov_tokens_total",): 0})
            self._counts.update({("statuses_total", status): 0 for status in STATUSES})

    def tagged(self, tagged: Tagged, seconds: float, scorer: Scorer, requests: int = 1) -> None:
        """Count a batch that `scorer` tagged in `seconds` for so many `requests`, with its rejects."""
        self._notice(scorer.model)
        labels = Counter(tagged.answers)
        labels.pop(None, None)
        reasons = [error.reason for _, error in tagged.rejects if error.reason != "skipped"]
        counts: list[tuple[Series, int]] = [(("rejected_total", reason), 1) for reason in reasons]
        counts += (
            (("records_total", "rejected"), len(reasons)),
            (("records_total", "skipped"), len(tagged.rejects) - len(reasons)),
            (("records_total", "tagged"), len(tagged) - len(tagged.rejects)),
        )
        counts += [(("statuses_total", status), n) for status, n in Counter(tagged.statuses).items()]
        if labels:
            tokens, unknown = int(tagged.tokens.sum()), int(tagged.unknown.sum())
            counts += [
                (("predictions_total", label_text(c)), n) for some, n in labels.items() for c in members(some)
            ]
            counts += (("tokens_total",), tokens), (("oov_tokens_total",), unknown)
            words = new_words(tagged) if unknown else Counter()
            with self._watching:
                if refit := self._refits.look(tagged, scorer):
                    self._traffic.follow(refit)
            head, tail = self._traffic.needs
            start = 0 if labels.total() < len(tagged) else -tail
            rows = messages(tagged, 0 if head else start)
            self._traffic.add(Lot(rows, words, labels.total(), answers(tagged, start)))
        self._count(counts, "tag", seconds, requests)
        self._readings.update(cache_hits_total=scorer.cache.hits, cache_misses_total=scorer.cache.misses)

    def learned(self, outcome: Outcome, seconds: float, model: Model) -> None:
        """Count a batch or commit that took `seconds` and left `model`, with the records it rejected."""
        self._notice(model)
        verdicts = [(named(predicted), named(actual)) for predicted, actual in outcome.verdicts]
        labels = Counter({label_text(label): count for label, count in outcome.labels.items() if count})
        counts = Counter[Series](("rejected_total", error.reason) for _, error in outcome.rejects)
        counts.update({("records_total", name): count for name, count in outcome.tally.to_dict().items()})
        counts.update({("learned_total", label): count for label, count in labels.items()})
        counts.update({("verdicts_total", *key): count for key, count in verdict_counts(verdicts).items()})
        counts["reused_ids_total",] += len(outcome.reused)
        if model.settings.multi_label and (records := outcome.tally.learned + outcome.tally.corrected):
            labels[MESSAGES] = records
        self._feedback.add(Lot(verdicts, labels, len(verdicts) + messages_in(labels), list(outcome.origins)))
        self._count(counts.items(), "learn", seconds)

    def shed_messages(self) -> None:
        """Frees the recent messages, which only tell what the next refit does to the answers."""
        with self._watching:
            self._refits = RefitWatch()

    def skipped(self, count: int) -> None:
        """Count messages that were passed over before a scorer or learner saw them."""
        with self._lock:
            self._counts["records_total", "skipped"] += count

    def rejected(self, reason: str, count: int = 1) -> None:
        """Count records that were refused before a scorer or learner saw them."""
        with self._lock:
            self._counts.update({("rejected_total", reason): count, ("records_total", "rejected"): count})

    def lag(self, messages: int) -> None:
        """Set the number of messages waiting in all partitions that this worker holds."""
        self._readings["consumer_lag"] = messages

    @property
    def store_up(self) -> bool:
        return bool(self._readings.get("store_up"))

    @property
    def is_alarmed(self) -> bool:
        return bool(self._alarms)

    @property
    def has_model(self) -> bool:
        return self._model is not None

    @property
    def memory(self) -> int:
        """About the bytes of its windows and recent messages."""
        return 500 * min(self.records, 2500)

    def fleet_counts(self) -> Counter[Series]:
        with self._lock:
            return Counter(
                {
                    (f"fleet_{s[0]}", *s[1:]): n
                    for s, n in self._counts.items()
                    if f"fleet_{s[0]}" in FLEET_COUNTERS
                }
            )

    def report(self) -> dict[str, Any]:
        """Drift and live quality now, over all processes of the model. Raises what the store raises.

        The keys are `model`, `trained` (class ratios), and those of `full_report`.
        """
        self._store.ping()  # During an outage, callers should fail side by side and not queue for the lock.
        with self._syncing:
            model = self._exchange(("tag", "learn"), is_awaited=True)
        return {
            "model": model.name,
            "trained": _trained(model),
            **full_report(self._traffic.view(model), self._feedback.view(model)),
        }

    def sync(self, is_shown: bool = True) -> None:
        """Exchange news with the store. Trouble is logged once, and what was not sent is kept.

        Unless it `is_shown`, it reads nothing that only its own metrics would show.
        """
        with self._syncing:
            trouble, up, self.has_news = None, True, False
            try:
                model = self._exchange(self._jobs)
                if is_shown:
                    self._take_readings(model)
            except UnknownModel:
                self._model = self._readings["ledger_oldest_age_seconds"] = None
                self._traffic.clear()
                self._feedback.clear()
            except StreamNBError as error:
                trouble = str(error)
                up = not isinstance(error, StoreUnavailable)
            if trouble and not self._trouble:
                log.warning("Drift figures of model %r are not being shared: %s", self._store.model, trouble)
            self._trouble = trouble
            self._readings["store_up"] = int(up)
            self._log_alarms()

    def samples(self) -> Iterator[Sample]:
        model = self._model
        with self._lock:
            counts, durations = dict(self._counts), copy.deepcopy(self._durations)
        yield from (((f"{job}_duration_seconds",), value) for job, value in durations.items())
        yield from (((name,), value) for name, value in dict(self._readings).items() if value is not None)
        if model is not None:
            trained = _trained(model)
            counts = dict.fromkeys(self._zero_series(list(trained)), 0) | counts
            readings = self._quality_gauges(model, trained)
            yield from ((series, value) for series, value in readings if value is not None)
            yield from ((("class_ratio", label, "trained"), share) for label, share in trained.items())
            yield ("vocabulary_size",), model.vocabulary
            yield ("model_version",), model.version
            yield ("last_commit_timestamp_seconds",), model.committed_at
        yield from counts.items()

    def _take_readings(self, model: Model) -> None:
        self._readings["ledger_oldest_age_seconds"] = ledger_age(self._store)
        self._readings["store_used_bytes"], self._readings["store_limit_bytes"] = self._store.room()
        if "learn" in self._jobs and self._sample_pacer.has_news(model.head.cursor):
            with self._sample_pacer.looking(model.head.cursor):
                judged = random_sample.judged(self._store, model)
                self._sample = [x if x.is_under_target else x._replace(status=None) for x in judged]

    def _count(self, counts: Iterable[tuple[Series, int]], job: str, seconds: float, times: int = 1) -> None:
        with self._lock:
            for series, count in counts:
                self._counts[series] += count
                self.records += count * (series[0] == "records_total")
            self._durations[job].add(seconds, times)
            self.has_news = True

    def _exchange(self, jobs: Sequence[str], is_awaited: bool = False) -> Model:
        # Listed before the model is read, so that a class which arrives meanwhile is not taken for gone.
        with self._lock:
            series = [one for one in self._counts if "label" in COUNTERS[one[0]].labels]
        try:
            model = self._model = read_model(self._store)
        except UnknownModel:
            self._forget_classes(series, set())
            raise
        self._forget_classes(series, set(map(label_text, model.labels)))
        self._notice(model)
        if "tag" in jobs:
            self._traffic.sync(self._store, model)
        if "learn" in jobs:
            self._feedback.sync(self._store, model)
            state = model.head.cursor, self._feedback.updated_at
            if self._pacer.has_news(state, paced=not is_awaited):
                with self._pacer.looking(state):
                    self._feedback.revise(self._store, amended)
        return model

    def _notice(self, model: Model | None) -> None:
        """What has not been sent must not reach a promoted model's baseline, or bring back erased words."""
        with self._watching:
            if model is not None and (self._model is None or model.version > self._model.version):
                self._model = model
            old = self._noticed
            # Threads come with versions out of order. After an import, versions start lower but times go on.
            if model is None or (old and model.version <= old.version and model.head.time <= old.head.time):
                return
            self._noticed = model
            if old and old.head.cursor.generation != model.head.cursor.generation:
                self._refits = RefitWatch()
                self._traffic.drop_unsent(rows=True)
                self._feedback.drop_unsent(rows=True)
            elif old and old.count(counters.ERASED) != model.count(counters.ERASED):
                self._traffic.drop_unsent(rows=False)

    def _forget_classes(self, candidates: list[Series], classes: set[str]) -> None:
        with self._lock:
            for series in candidates:
                if series[1] not in classes:
                    del self._counts[series]

    def _zero_series(self, labels: list[str]) -> Iterator[Series]:
        for label in labels:
            if "tag" in self._jobs:
                yield "predictions_total", label
            if "learn" in self._jobs:
                yield "learned_total", label
                yield from (("verdicts_total", label, result) for result in RESULTS)

    def _quality_gauges(self, model: Model, labels: Collection[str]) -> Gauges:
        # A process's own target can be checked only where the statuses that it served are kept.
        settings = self._scoring.over(model.settings) if model.settings.await_labels else model.settings
        yield ("target_precision",), settings.target_precision
        if "tag" in self._jobs:
            yield from of_traffic(self._traffic.view(model), labels)
        if "learn" in self._jobs:
            yield from of_feedback(feedback := self._feedback.view(model), labels)
            yield from of_sample(self._sample, feedback.size)

    def _log_alarms(self) -> None:
        alarms = self._traffic.alarms | self._feedback.alarms
        for name in sorted(alarms - self._alarms):
            log.warning("Model %r: the %s drift alarm is on.", self._store.model, name)
        for name in sorted(self._alarms - alarms):
            log.info("Model %r: the %s drift alarm has ended.", self._store.model, name)
        self._alarms = alarms


def _trained(model: Model) -> dict[str, float]:
    sizes = dict(zip(map(label_text, model.labels), model.documents.tolist(), strict=True))
    return ratios(sizes | {MESSAGES: model.weight})
