"""`worker learn`: feedback from a topic into the model, with the offsets in the same commit."""

import logging
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from stream_nb.core.errors import PositionMoved, StreamNBError, UnknownModel
from stream_nb.core.records import Rejects, Tally
from stream_nb.core.services import WorkerSettings
from stream_nb.core.settings import Choices
from stream_nb.engine.engine import Engine
from stream_nb.kafka.client.cluster import Cluster
from stream_nb.kafka.client.messages import Fetched, Offsets
from stream_nb.kafka.dead_letters import DeadLetters
from stream_nb.kafka.reader import Reader
from stream_nb.kafka.worker import Worker
from stream_nb.learning.outcome import Outcome
from stream_nb.monitoring import Monitor
from stream_nb.store.protocol import Store

# By position name: the value that a commit assumes, and the one that it writes.
Moves = Mapping[str, tuple[bytes | None, bytes]]

BACKLOG = 2000  # messages in one fetch
_BACKLOG_SECONDS = 60  # for which a backlog may put upkeep off

log = logging.getLogger(__name__)


class ModelReader(Reader):
    """Its offsets are among the model's positions. They belong to the model, whichever group reads for it."""

    _table = "positions"

    def __init__(
        self, cluster: Cluster, settings: WorkerSettings, store: Store, prefix: str = "kafka"
    ) -> None:
        super().__init__(cluster, settings, store, f"{prefix}/{settings.topic}".encode())
        self._prefix = prefix
        self._unsaved: set[int] = set()

    def moves(self, ends: Offsets) -> Moves:
        """A partition has no position until it first moves from where reading began."""
        new = {p for p, start in self._first(ends).items() if p in self._unsaved and self.done[p] == start}
        moved = (p for p in ends if ends[p] != self.done[p])
        return {self.name(p): (None if p in new else b"%d" % self.done[p], b"%d" % ends[p]) for p in moved}

    def _saved(self, partitions: Collection[int]) -> Offsets:
        found = self._read(*(self.name(partition).encode() for partition in partitions))
        saved = {partition: int(at) for partition, at in zip(partitions, found, strict=True) if at}
        self._unsaved = set(partitions) - saved.keys()
        return saved

    def name(self, partition: int) -> str:
        """That of the partition's position."""
        return f"{self._prefix}/{self.topic_key}/{partition}"

    def is_at(self, partition: int, stored: bytes) -> bool:
        """Whether this value of the partition's position is where the reader is."""
        return self.done[partition] == (int(stored) if stored else self._first([partition])[partition])


@dataclass
class _Checkpoint:
    """The order that exactness rests on: rejects are confirmed, then one commit holds counts and offsets."""

    batch: Fetched
    reader: ModelReader
    dead_letters: DeadLetters
    count: Callable[[int, Outcome], None]
    sent: set[int] = field(default_factory=set)

    def set_aside(self, rejects: Rejects) -> None:
        self.dead_letters.send([(self.batch.messages[at], why) for at, why in rejects if at not in self.sent])
        self.sent.update(at for at, _ in rejects)

    def moves(self, start: int, stop: int) -> Moves:
        return self.reader.moves(self.batch.ends_of(start, stop))

    def committed(self, start: int, stop: int, outcome: Outcome) -> None:
        self.reader.done.update(self.batch.ends_of(start, stop))
        self.count(stop - start, outcome)


class LearnWorker(Worker):
    _reader: ModelReader
    _role = "learn"

    def __init__(
        self,
        store: Store,
        cluster: Cluster,
        monitor: Monitor,
        settings: WorkerSettings,
        route: str | None = None,
    ) -> None:
        store.check_writable()
        engine = Engine(store, settings.model_options, stream=True, wait=lambda error, _: self._wait(error))
        super().__init__(cluster, settings, monitor, engine, route)
        self.tally = Tally()
        self._reader = ModelReader(cluster, settings, store)
        self._has_model = False
        self._last_settings: Choices | None = None
        self._reported: Offsets = {}
        self._timed_from = 0.0
        self._level_at, self._is_behind = time.monotonic(), False  # when it last had no backlog

    def _step(self) -> None:
        try:
            super()._step()
        except PositionMoved:
            log.warning(
                "The store's offsets are not where this worker left them: the store came back older, "
                "or another commit got there first. Going to the stored offsets."
            )
            self._reader.rewind()
        except UnknownModel:
            log.warning("Model %r has gone from the store. Learning it anew.", self._engine.name)
            self._has_model = False
            self._reader.rewind()

    def _poll(self, with_gaps: bool) -> Fetched:
        batch = super()._poll(with_gaps)
        if not (is_behind := len(batch.messages) >= BACKLOG):
            self._level_at = time.monotonic()
        self._is_behind = is_behind
        return batch

    def _keep_up(self) -> None:
        """A refit in mid-backlog would halve the learning speed, and be out of date at once."""
        if not self._is_behind or time.monotonic() > self._level_at + _BACKLOG_SECONDS:
            super()._keep_up()

    def _prepare(self) -> None:
        if self._has_model:
            self._engine.store.ping()
            return
        self._engine.create(self._last_settings)
        (model := self._engine.refresh()).featurizer.warm_up()
        self._last_settings, self._has_model = Choices.all_of(model.settings), True

    def _work(self, batch: Fetched) -> None:
        self._timed_from = time.perf_counter()
        messages, _, items = self._unpack(batch.messages, self._engine.feedback)
        checkpoint = _Checkpoint(Fetched(messages, batch.ends), self._reader, self._dead_letters, self._count)
        self._engine.learn(items, checkpoint)
        self._monitor.skipped(passed_over := len(batch.messages) - len(messages))
        self.tally.skipped += passed_over * self._engine.options.fields.may_skip

    def _count(self, messages: int, outcome: Outcome) -> None:
        self._recovered()
        if messages:
            began, self._timed_from = self._timed_from, time.perf_counter()
            self.tally.add(outcome.tally)
            self._monitor.learned(outcome, self._timed_from - began, self._engine.model)

    def _chores(self) -> None:
        self._engine.store.ping()
        if self._reader.stored(self._reader.done) != self._reader.done:
            raise PositionMoved
        self._report(wait=False)
        if self._has_model:
            self._last_settings = Choices.all_of(self._engine.refresh().settings)

    def _finish(self) -> None:
        self._engine.finish()

    def _leave(self) -> None:
        self._report(wait=True)

    def _report(self, *, wait: bool) -> None:
        """Offsets in Kafka only serve lag dashboards."""
        if self._reader.positioned and (wait or self._reader.done != self._reported):
            with suppress(StreamNBError):
                self._reader.commit(self._reader.done, wait=wait)
            self._reported = dict(self._reader.done)
