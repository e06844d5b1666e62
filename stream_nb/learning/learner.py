"""Records to commits: read what the batch depends on, plan, commit, and start over on a conflict."""

import threading
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from stream_nb.errors import PositionMoved
from stream_nb.learning.commit_sizer import CommitSizer
from stream_nb.learning.committer import Committer, Wait, wait_briefly
from stream_nb.learning.ids import RecordIds
from stream_nb.learning.judge import Judge
from stream_nb.learning.outcome import Outcome
from stream_nb.learning.plan import Plan
from stream_nb.model.state import Model
from stream_nb.records import Item, Rejects
from stream_nb.settings import Limits
from stream_nb.store.protocol import ABSENT, Commit, Store

__all__ = ["Learner", "Outcome", "Source"]


class Source(Protocol):
    """Where records come from, if it can be read again from a position."""

    def set_aside(self, rejects: Rejects) -> None:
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


class Learner:
    """Safe to share between threads. It only commits records; `maintenance.upkeep` expires and tunes."""

    def __init__(
        self,
        store: Store,
        limits: Limits | None = None,
        *,
        wait: Wait = wait_briefly,
        judge: Judge | None = None,
    ) -> None:
        self._committer, self._limits, self._judge = Committer(store, wait), limits or Limits(), judge
        self._sizer = CommitSizer()
        self._lock = threading.RLock()

    @property
    def model(self) -> Model:
        """The model as last seen."""
        return self._committer.model

    def positions(self, names: Sequence[str]) -> dict[str, bytes | None]:
        _, reading = self._committer.read({"positions": [name.encode() for name in names]})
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
                self._committer.read({})  # so that `model` has what was just learned
                if (start := step.stop) == len(items):
                    return total

    def _commit(
        self, step: _Step, items: Sequence[Item | None], source: Source | None, ahead: list[_Step]
    ) -> bool:
        """The order that correctness rests on. False means that nothing was committed: plan again."""
        start, stop, plan, commit = step
        if not self._sizer.fits(commit, stop - start, len(self.model.labels)):
            return False
        if plan.outcome.rejects and source:
            source.set_aside(plan.outcome.rejects)  # first: the commit moves past them
        if self._judge and plan.unjudged:  # while the model has not seen these records
            plan.outcome.verdicts += self._committer.patiently(self._judge.verdicts, plan.unjudged)
        moves = _moves(source, start, stop)
        commit.assumes["positions"] = {name: old for name, (old, _) in moves.items()}
        commit.writes["positions"] = {name: new for name, (old, new) in moves.items() if new != old}

        def plan_ahead() -> None:
            if not ahead and (following := self._plan_unread(items, stop, commit.time)):
                ahead.append(following)

        may_go_on = plan.is_all_new and stop < len(items) and "state" not in commit.writes
        if self._committer.apply(commit, plan_ahead if may_go_on else None):
            return True
        self._sizer.shrink(stop - start)
        return False

    def _plan(self, items: Sequence[Item | None], start: int, source: Source | None) -> _Step | None:
        some = items[start : start + self._sizer.records]
        moves, ids = _moves(source, start, start + len(some)), RecordIds(some)
        awaits = bool(self.model.settings.await_labels)
        model, reading = self._committer.read(
            {"ledger": ids.spellings, "awaiting": ids.spellings if awaits else (), "positions": list(moves)}
        )
        if reading.values["positions"] != [old for old, _ in moves.values()]:
            raise PositionMoved(
                "The store holds another position: another learner got there first, or it went back."
            )
        if model.settings.await_labels and not awaits:
            return None
        stored = dict(zip(ids.spellings, reading.values["ledger"], strict=True))
        awaiting = dict(zip(ids.spellings, reading.values["awaiting"], strict=False))
        plan, keys = Plan(model, reading.now, self._limits, stored, awaiting), ids.keys(stored, awaiting)
        if not plan.take_new(some, keys):
            plan.take_each(some, keys, start)
        return _Step(start, start + len(some), plan, plan.commit())

    def _plan_unread(self, items: Sequence[Item | None], start: int, earliest: int) -> _Step | None:
        """Guesses that the ids are new, so it needs nothing from the store. The commit checks the guess."""
        some, model = items[start : start + self._sizer.records], self.model
        ids, now = RecordIds(some), max(earliest, self._committer.now())
        plan = Plan(model, now, self._limits, dict.fromkeys(ids.spellings, ABSENT), {})
        if model.settings.await_labels or not plan.take_new(some, ids.keys({}, {})):
            return None
        return _Step(start, start + len(some), plan, plan.commit())
