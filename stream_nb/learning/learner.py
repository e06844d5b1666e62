"""Records to commits: read what the batch depends on, plan, commit, and start over on a conflict."""

import secrets
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import msgspec

from stream_nb.errors import InvalidRecord, PositionMoved, StoreUnavailable
from stream_nb.features.featurizer import Bag
from stream_nb.learning.expiry import expiry_commit
from stream_nb.learning.pace import Pace
from stream_nb.learning.plan import Outcome, Plan, ledger_keys
from stream_nb.model import ledger, tuner
from stream_nb.model.describe import describe_tuning
from stream_nb.model.meta import tunes
from stream_nb.model.state import Model
from stream_nb.records import Item, Label
from stream_nb.settings import Limits
from stream_nb.store.protocol import ABSENT, QUEUES, Commit, Conflict, Reading, Store, Table

__all__ = ["Learner", "Outcome", "Source"]

Wait = Callable[[StoreUnavailable, int], None]
Judge = Callable[[Sequence[Bag]], Sequence[Label | None]]

_JUDGED_PER_SECOND, _JUDGED_AT_ONCE = 200, 2000

_T = TypeVar("_T")


class Source(Protocol):
    """Where records come from, if it can be read again from a position."""

    def set_aside(self, rejects: list[tuple[int, InvalidRecord]]) -> None:
        """Keep these safe: the next commit moves past them. Called again if that commit is rebuilt."""

    def moves(self, start: int, stop: int) -> Mapping[str, tuple[bytes | None, bytes]]:
        """By name, the position before and after items[start:stop]."""

    def committed(self, start: int, stop: int, outcome: Outcome) -> None: ...


class _Step(NamedTuple):
    """items[start:stop] as one commit."""

    start: int
    stop: int
    plan: Plan
    commit: Commit


def _moves(source: Source | None, start: int, stop: int) -> dict[bytes, tuple[bytes, bytes]]:
    moves = source.moves(start, stop) if source else {}
    return {name.encode(): (old or ABSENT, new) for name, (old, new) in moves.items()}


def wait_briefly(error: StoreUnavailable, attempt: int) -> None:
    if attempt > 3:
        raise error
    time.sleep(0.1 * 2**attempt)


class Learner:
    """Safe to share between threads.

    `wait(error, attempt)` is called before each retry, and sleeps or raises. `judge` predicts a sample of
    newly labelled records before they are learned, for live quality figures.
    """

    def __init__(
        self,
        store: Store,
        limits: Limits | None = None,
        *,
        wait: Wait | None = None,
        judge: Judge | None = None,
    ) -> None:
        self._store, self._limits = store, limits or Limits()
        self._wait, self._judge = wait or wait_briefly, judge
        self._writer, self._sequence = secrets.token_bytes(8), 0
        self._learning, self._expiring = Pace(), Pace()
        self._judged_until = 0.0
        self._clock_offset = 0  # the store's time less this process's, in microseconds
        self._model: Model | None = None
        self._lock = threading.RLock()

    @property
    def model(self) -> Model:
        """The model as last seen."""
        return self._model or self._read({})[0]

    def positions(self, names: Sequence[str]) -> dict[str, bytes | None]:
        _, reading = self._read({"positions": [name.encode() for name in names]})
        return {name: value or None for name, value in zip(names, reading.values["positions"], strict=True)}

    def learn(self, items: Sequence[Item | None], source: Source | None = None) -> Outcome:
        """Commits in bounded steps. An item that is None is passed over."""
        total, start = Outcome(), 0
        ahead: list[_Step] = []
        with self._lock:
            while True:
                step = ahead.pop() if ahead else self._plan(items, start, source)
                if step is None or not self._commit(step, items, source, ahead):
                    ahead.clear()
                    continue
                total.add(step.plan.outcome)
                if source:
                    source.committed(start, step.stop, step.plan.outcome)
                self.expire()
                if (start := step.stop) == len(items):
                    return total

    def maintain(self) -> None:
        """Does what has come due. Call it after batches, and about once a second when idle."""
        with self._lock:
            now = self.expire()
            model = self.model
            if model.settings.await_labels:
                self._drop_awaiting(model, now)
            if tuner.is_due(model, model.settings, model.meta.tuning):
                self.tune()

    def expire(self, now: int | None = None) -> int:
        """Takes what is due at `now` (epoch microseconds; by default the store's time) off the ledger."""
        with self._lock:
            model, reading = self._read({})
            now = now or reading.now
            for queue in QUEUES:
                while due := self._patiently(
                    expiry_commit, self._store, model, queue, self._expiring.records, now
                ):
                    if self._expiring.fits(*due, len(model.labels)):
                        self._apply(due[0])
                    model, _ = self._read({})
            return now

    def tune(self, freeze: bool | None = None) -> dict[str, Any]:
        """Tunes now. A frozen result stays unless `freeze` is given, which says if the new one is frozen."""
        with self._lock:
            while True:
                model, reading = self._read({})
                previous = model.meta.tuning
                if not tunes(model.settings) or (freeze is None and not tuner.is_stale(model, previous)):
                    return describe_tuning(model)
                tuning = self._patiently(tuner.tune, self._store, model, model.settings, previous)
                meta = model.meta.but(tuning=msgspec.structs.replace(tuning, frozen=bool(freeze)))
                if self._apply(model.commit(reading.now, meta, frees=True)):
                    return describe_tuning(self._read({})[0])

    def _commit(
        self, step: _Step, items: Sequence[Item | None], source: Source | None, ahead: list[_Step]
    ) -> bool:
        """The order that correctness rests on. False means that nothing was committed: plan again."""
        start, stop, plan, commit = step
        if not self._learning.fits(commit, stop - start, len(self.model.labels)):
            return False
        if plan.outcome.rejects and source:
            source.set_aside(plan.outcome.rejects)  # first: the commit moves past them
        self._add_verdicts(plan)  # while the model has not seen these records
        moves = _moves(source, start, stop)
        commit.assumes["positions"] = {name: old for name, (old, _) in moves.items()}
        commit.writes["positions"] = {name: new for name, (old, new) in moves.items() if new != old}

        def plan_ahead() -> None:
            if not ahead and (following := self._plan_unread(items, stop, commit.time)):
                ahead.append(following)

        may_go_on = plan.is_all_new and stop < len(items) and "state" not in commit.writes
        return self._apply(commit, plan_ahead if may_go_on else None)

    def _plan(self, items: Sequence[Item | None], start: int, source: Source | None) -> _Step | None:
        some = items[start : start + self._learning.records]
        moves, keys = _moves(source, start, start + len(some)), ledger_keys(some)
        ids, awaits = list(filter(None, keys)), bool(self.model.settings.await_labels)
        model, reading = self._read(
            {"ledger": ids, "awaiting": ids if awaits else (), "positions": list(moves)}
        )
        if reading.values["positions"] != [old for old, _ in moves.values()]:
            raise PositionMoved(
                "The store holds another position: another learner got there first, or it went back."
            )
        if model.settings.await_labels and not awaits:
            return None
        stored = dict(zip(ids, reading.values["ledger"], strict=True))
        awaiting = dict(zip(ids, reading.values["awaiting"], strict=False))
        plan = Plan(model, reading.now, self._limits, stored, awaiting)
        if not plan.take_new(some, keys):
            plan.take_each(some, keys, start)
        return _Step(start, start + len(some), plan, plan.commit())

    def _plan_unread(self, items: Sequence[Item | None], start: int, earliest: int) -> _Step | None:
        """Guesses that the ids are new, so it needs nothing from the store. The commit checks the guess."""
        some, model = items[start : start + self._learning.records], self.model
        keys, now = ledger_keys(some), max(earliest, self._clock_offset + time.monotonic_ns() // 1000)
        plan = Plan(model, now, self._limits, dict.fromkeys(filter(None, keys), ABSENT), {})
        if model.settings.await_labels or not plan.take_new(some, keys):
            return None
        return _Step(start, start + len(some), plan, plan.commit())

    def _add_verdicts(self, plan: Plan) -> None:
        if not self._judge or not plan.unjudged:
            return
        now = time.monotonic()
        self._judged_until = max(self._judged_until, now - _JUDGED_AT_ONCE / _JUDGED_PER_SECOND)
        count = min(len(plan.unjudged), int((now - self._judged_until) * _JUDGED_PER_SECOND))
        self._judged_until += count / _JUDGED_PER_SECOND
        sample = [plan.unjudged[i * len(plan.unjudged) // count] for i in range(count)]
        guesses = self._patiently(self._judge, [bag for bag, _ in sample]) if sample else ()
        for guess, (_, class_id) in zip(guesses, sample, strict=True):
            if guess is not None:
                plan.outcome.verdicts.append((guess, plan.catalogue.label(class_id)))

    def _drop_awaiting(self, model: Model, now: int) -> None:
        oldest, generation = ledger.oldest_awaited(model.settings, now), model.head.cursor.generation
        try:
            self._patiently(self._store.hold, generation, {}, oldest, model.settings.await_max_bytes)
        except Conflict:
            self._read({})

    def _apply(self, commit: Commit, meanwhile: Callable[[], None] | None = None) -> bool:
        """A resent commit keeps its sequence number, so a lost reply cannot make it count twice."""
        self._sequence += 1
        commit.writer, commit.sequence = self._writer, self._sequence
        try:
            if not commit.is_empty:
                self._patiently(self._store.apply, commit, meanwhile)
        except Conflict:
            return False
        return True

    def _read(self, keys: Mapping[Table, Sequence[bytes]]) -> tuple[Model, Reading]:
        with self._lock:
            reading = self._patiently(self._store.read, keys, self._model and self._model.head.cursor)
            self._clock_offset = reading.now - time.monotonic_ns() // 1000
            if reading.head is not None:
                self._model = Model(self._store.model, reading.head, self._model)
            assert self._model is not None
            return self._model, reading

    def _patiently(self, call: Callable[..., _T], *arguments: Any) -> _T:
        attempt = 0
        while True:
            try:
                return call(*arguments)
            except StoreUnavailable as error:
                attempt += 1
                self._wait(error, attempt)
