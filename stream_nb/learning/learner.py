"""Records to commits: read what the batch depends on, plan, commit, and start over on a conflict."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

from stream_nb.core import bounds
from stream_nb.core.batch import Batch
from stream_nb.core.errors import InvalidRecord, PositionMoved, Wording, flag
from stream_nb.core.records import Item, Labels, Rejects, Status
from stream_nb.core.settings import Limits
from stream_nb.learning.committer import CommitSizer, Committer, Wait, wait_briefly
from stream_nb.learning.ids import RecordIds, refuse_reused
from stream_nb.learning.outcome import NotAllNew, Outcome
from stream_nb.learning.plan import Plan
from stream_nb.model import catalogue
from stream_nb.model.state import Model
from stream_nb.store.protocol import ABSENT, Commit, Store, Table
from stream_nb.text.bags import Bags

Guess = Callable[[Bags], Sequence[tuple[Labels | None, Status]]]

# Enough to fill a drift window in seconds, while it costs a fast learner a few percent of its time.
_PER_SECOND = 200
_BURST = 2000
_AT_ONCE = 20  # it saves up for so many, since judging a few costs as much
__all__ = ["Allowance", "Judge", "Learner", "Outcome", "Reuse", "Source"]
Reuse = Literal["allow", "warn", "stop"]
_GUESS_FROM = 200  # records; for fewer, looking their ids up costs little
_PAUSE_POLL_SECONDS = 0.01


class Allowance:
    """How many records may be judged. The models of one process can share it."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._spent_until = clock, -float("inf")

    def take(self, wanted: int) -> int:
        now = self._clock()
        self._spent_until = max(self._spent_until, now - _BURST / _PER_SECOND)
        allowed = int((now - self._spent_until) * _PER_SECOND)
        count = min(wanted, allowed) if allowed >= _AT_ONCE else 0
        self._spent_until += count / _PER_SECOND
        return count


class Judge:
    """For live quality where no answer was kept: it predicts some records just before they are learned."""

    def __init__(self, guess: Guess, allowance: Allowance) -> None:
        self._guess, self._allowance = guess, allowance

    def predictions(self, bags: Bags) -> list[tuple[int, Labels, Status]]:
        """The place, predicted label and status of each record in an evenly spaced sample."""
        count = self._allowance.take(len(bags))
        sample = [i * len(bags) // count for i in range(count)]
        guesses = self._guess(Bags.of(map(bags.__getitem__, sample))) if sample else ()
        pairs = zip(sample, guesses, strict=True)
        return [(at, label, status) for at, (label, status) in pairs if label is not None]


class Source(Protocol):
    """Where records come from, if it can be read again from a position."""

    def set_aside(self, rejects: Rejects) -> None:
        """Keep these safe: the next commit moves past them. Called again if that commit is rebuilt."""

    def moves(self, start: int, stop: int) -> Mapping[str, tuple[bytes | None, bytes]]:
        """By name, the position before and after items[start:stop]."""

    def committed(self, start: int, stop: int, outcome: Outcome) -> None: ...


class _Step(NamedTuple):
    """items[start:stop] as one commit. A guessed one takes its ids for new without having looked."""

    start: int
    stop: int
    plan: Plan
    commit: Commit
    is_guessed: bool


class _Featured(NamedTuple):
    """Some items from `start` on, with their features under one generation's settings."""

    start: int
    generation: str
    batch: Batch
    bags: Bags
    ids: RecordIds


def _moves(source: Source | None, start: int, stop: int) -> dict[bytes, tuple[bytes, bytes]]:
    moves = source.moves(start, stop) if source else {}
    return {name.encode(): (old or ABSENT, new) for name, (old, new) in moves.items()}


class Learner:
    """Safe to share between threads. It only commits records; `engine.upkeep` expires and tunes."""

    def __init__(
        self,
        store: Store,
        limits: Limits | None = None,
        *,
        wait: Wait = wait_briefly,
        judge: Judge | None = None,
        wording: Wording = flag,
    ) -> None:
        self._wording = wording
        self._committer, self._limits, self._judge = Committer(store, wait), limits or Limits(), judge
        self._sizer = CommitSizer()
        self._featured: _Featured | None = None  # the next commit's, made while the store applies this one
        self._expects_new_ids = True
        self._lock = threading.RLock()

    @property
    def model(self) -> Model:
        """The model as last seen."""
        return self._committer.model

    def positions(self, names: Sequence[str]) -> dict[str, bytes | None]:
        _, reading = self._committer.read({"positions": [name.encode() for name in names]})
        return {name: value or None for name, value in zip(names, reading.values["positions"], strict=True)}

    def learn(self, items: Sequence[Item], source: Source | None = None, reuse: Reuse = "allow") -> Outcome:
        """Commits in bounded steps. `reuse` says what to do about ids that come with unrelated content."""
        batch, total, start = Batch.of(items), Outcome(), 0
        may_stop = reuse == "stop"
        with self._lock:
            try:
                while True:
                    step = self._plan(batch, start, source, reuse != "allow")
                    if step and step.plan.outcome.reused and may_stop:
                        refuse_reused(self._committer, batch, start, self._wording)
                        may_stop = False
                    if step is None or not self._commit(step, batch, source):
                        continue
                    total.add(step.plan.outcome)
                    if source:
                        source.committed(start, step.stop, step.plan.outcome)
                    if (start := step.stop) == len(batch):
                        return self._finished(step, total)
            finally:
                self._featured = None

    def learn_new(self, items: Sequence[Item]) -> Outcome:
        """One commit of new records in known classes. Else it raises `NotAllNew`, and changes nothing."""
        batch = Batch.of(items)
        with self._lock:
            try:
                while True:
                    if (step := self._plan(batch, 0, None, notes_reuse=False)) is None:
                        continue
                    is_new = step.plan.took_new and step.stop == len(batch)
                    if not is_new or "state" in step.commit.writes:
                        raise NotAllNew
                    if self._commit(step, batch, None):
                        return self._finished(step, step.plan.outcome)
            finally:
                self._featured = None

    def _finished(self, last: _Step, outcome: Outcome) -> Outcome:
        if not last.commit.made:
            self._committer.read({})  # so that `model` has what was just learned
        return outcome

    def _commit(self, step: _Step, batch: Batch, source: Source | None) -> bool:
        """The order that correctness rests on. False means that nothing was committed: plan again."""
        start, stop, plan, commit, is_guessed = step
        if not self._sizer.fits(commit, stop - start, self.model.width):
            return False
        if plan.outcome.rejects and source:
            source.set_aside(plan.outcome.rejects)  # first: the commit moves past them
        if self._judge and plan.unjudged and self.model.trained:  # while the model has not seen these records
            for prediction in self._committer.patiently(self._judge.predictions, plan.unjudged):
                plan.judge_unjudged(*prediction)
        moves = _moves(source, start, stop)
        commit.assumes["positions"] = {name: old for name, (old, _) in moves.items()}
        commit.writes["positions"] = {name: new for name, (old, new) in moves.items() if new != old}

        def feature_the_next() -> None:
            _ = self._features(batch, stop).bags.matrix

        if self._committer.apply(commit, feature_the_next if stop < len(batch) else None):
            return True
        if is_guessed:
            self._expects_new_ids = False
        else:
            self._sizer.shrink(stop - start)
        return False

    def _features(self, batch: Batch, start: int) -> _Featured:
        model, last, most = self.model, self._featured, self._sizer.records
        most = model.within_a_step(most)
        generation = model.head.cursor.generation
        if not (last and (last.start, last.generation) == (start, generation) and len(last.batch) <= most):
            some = batch.step(start, most, bounds.CHARACTERS_PER_STEP)
            ids = list(some.ids)
            for at, item in some.others.items():
                ids[at] = None if isinstance(item, InvalidRecord) else item.id
            last = self._featured = _Featured(
                start, generation, some, model.featurizer.bags(some), RecordIds(ids)
            )
        return last

    def _plan(self, batch: Batch, start: int, source: Source | None, notes_reuse: bool) -> _Step | None:
        """None if the model is paused, or turned out to have other settings than were assumed."""
        _, generation, some, bags, ids = self._features(batch, start)
        stop, awaits = start + len(some), bool(self.model.settings.await_labels)
        if not (awaits or some.others) and (step := self._plan_unread(start, some, bags, ids)):
            return step
        # The commit checks the ids in any case, so it saves time not to look up ids that tend to be new.
        is_guessed = self._expects_new_ids and len(some) >= _GUESS_FROM and not (awaits or some.others)
        moves, looked_for = _moves(source, start, stop), [] if is_guessed else ids.spellings
        wanted: dict[Table, Sequence[bytes]] = {
            "ledger": looked_for,
            "awaiting": looked_for if awaits else (),
        }
        model, reading = self._committer.read(
            wanted | {"positions": list(moves), "notes": [catalogue.PAUSE.key]}
        )
        paused_until = catalogue.PAUSE.decode(reading.values["notes"][0]) or 0
        if 0 < paused_until - reading.now <= catalogue.LONGEST_PAUSE * 10**6:
            time.sleep(_PAUSE_POLL_SECONDS)
            return None
        if reading.values["positions"] != [old for old, _ in moves.values()]:
            raise PositionMoved(
                "The store holds another position: another learner got there first, or it went back."
            )
        if model.head.cursor.generation != generation or (model.settings.await_labels and not awaits):
            return None
        stored = dict.fromkeys(ids.spellings, ABSENT)
        stored.update(zip(looked_for, reading.values["ledger"], strict=True))
        awaiting = dict(zip(looked_for, reading.values["awaiting"], strict=False))
        plan, keys = Plan(model, reading.now, self._limits, stored, awaiting), ids.keys(stored, awaiting)
        commit = plan.take_new(some, bags, keys)
        self._expects_new_ids = commit is not None
        if commit is None and is_guessed:
            return None  # its rejects would rest on the guess
        if commit is None:
            plan.take_each(some, bags, keys, start, notes_reuse)
        return _Step(start, stop, plan, commit or plan.commit(), is_guessed)

    def _plan_unread(self, start: int, some: Batch, bags: Bags, ids: RecordIds) -> _Step | None:
        """A sole writer's small commit takes one round trip. It assumes all that a read would have shown."""
        now = self._committer.time_without_a_read()
        if now is None or len(some) >= _GUESS_FROM or not self._expects_new_ids:
            return None
        model, stored = self.model, dict.fromkeys(ids.spellings, ABSENT)
        plan = Plan(model, now, self._limits, stored, {})
        if (commit := plan.take_new(some, bags, ids.keys(stored, {}))) is None:
            return None
        commit.assumes["state"][b"stamp"] = model.head.cursor.stamp
        commit.assumes["notes"] = {catalogue.PAUSE.key: ABSENT}
        return _Step(start, start + len(some), plan, commit, is_guessed=True)
