"""`worker learn`: feedback from a topic into the model, with the offsets in the same commit."""

import logging
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass

from stream_nb.core.errors import InvalidRecord, PositionMoved, StoreUnavailable, StreamNBError, UnknownModel
from stream_nb.core.records import Tally
from stream_nb.core.services import WorkerSettings
from stream_nb.core.settings import Choices
from stream_nb.engine.engine import Engine
from stream_nb.kafka.client.cluster import Cluster
from stream_nb.kafka.client.consumer import Consumer
from stream_nb.kafka.client.messages import Fetched, Offsets, Topic
from stream_nb.kafka.dead_letters import DeadLetters
from stream_nb.kafka.offsets import OffsetStore
from stream_nb.kafka.reader import Reader
from stream_nb.kafka.worker import Stopped, Worker
from stream_nb.learning.outcome import Outcome
from stream_nb.monitoring import Monitor
from stream_nb.store.protocol import Store

# By position name: the value that a commit assumes, and the one that it writes.
Moves = Mapping[str, tuple[bytes | None, bytes]]

log = logging.getLogger(__name__)


class ModelOffsets(OffsetStore):
    """Offsets among the model's positions. They belong to the model, whichever group reads for it."""

    def __init__(self, cluster: Cluster, settings: WorkerSettings, engine: Engine) -> None:
        super().__init__(cluster, settings)
        self._engine = engine
        self._history_name = f"kafka/{settings.topic}"
        self._unsaved: set[int] = set()

    def moves(self, topic: Topic, done: Offsets, ends: Offsets) -> Moves:
        """A partition has no position until it first moves from where reading began."""
        starts = self._starts[topic.id]
        new = {p for p in ends if p in self._unsaved and done[p] == starts.get(p, 0)}
        return {self._name(p): (None if p in new else b"%d" % done[p], b"%d" % ends[p]) for p in ends}

    def _stored_history(self) -> bytes | None:
        return self._engine.positions([self._history_name])[self._history_name]

    def _swap_history(self, old: bytes | None, new: bytes) -> None:
        with suppress(PositionMoved):
            self._engine.learn([], _PositionsOnly({self._history_name: (old, new)}))

    def _saved(self, topic: Topic, partitions: Collection[int], consumer: Consumer) -> Offsets:
        names = {self._name(partition): partition for partition in partitions}
        found = self._engine.positions(list(names))
        saved = {names[name]: int(offset) for name, offset in found.items() if offset is not None}
        self._unsaved = set(partitions) - saved.keys()
        return saved

    def _name(self, partition: int) -> str:
        return f"kafka/{self.topic_key}/{partition}"


@dataclass
class _PositionsOnly:
    positions: Moves

    def set_aside(self, rejects: list[tuple[int, InvalidRecord]]) -> None:
        """Without items there are no rejects."""

    def moves(self, start: int, stop: int) -> Moves:
        return self.positions

    def committed(self, start: int, stop: int, outcome: Outcome) -> None:
        """The caller reads the positions again."""


class _Checkpoint:
    """The order that exactness rests on: rejects are confirmed, then one commit holds counts and offsets."""

    def __init__(
        self,
        batch: Fetched,
        reader: Reader,
        offsets: ModelOffsets,
        dead_letters: DeadLetters,
        count: Callable[[int, Outcome], None],
    ) -> None:
        self._batch = batch
        self._reader = reader
        self._offsets = offsets
        self._dead_letters = dead_letters
        self._count = count
        self._set_aside: set[int] = set()

    def set_aside(self, rejects: list[tuple[int, InvalidRecord]]) -> None:
        messages = self._batch.messages
        self._dead_letters.send([(messages[i], error) for i, error in rejects if i not in self._set_aside])
        self._set_aside.update(index for index, _ in rejects)

    def moves(self, start: int, stop: int) -> Moves:
        return self._offsets.moves(self._reader.topic, self._reader.done, self._ends(start, stop))

    def committed(self, start: int, stop: int, outcome: Outcome) -> None:
        self._reader.done.update(self._ends(start, stop))
        self._count(stop - start, outcome)

    def _ends(self, start: int, stop: int) -> Offsets:
        ends = self._batch.ends_of(start, stop)
        return {partition: end for partition, end in ends.items() if end != self._reader.done[partition]}


class LearnWorker(Worker):
    _offsets: ModelOffsets
    _role = "learn"

    def __init__(self, store: Store, cluster: Cluster, monitor: Monitor, settings: WorkerSettings) -> None:
        store.check_writable()
        engine = Engine(store, settings.model_options, stream=True, wait=self._wait)
        super().__init__(cluster, settings, monitor, engine)
        self.tally = Tally()
        self._offsets = ModelOffsets(cluster, self._settings, engine)
        self._has_model = False
        self._last_settings: Choices | None = None
        self._reported: Offsets = {}
        self._timed_from = 0.0

    def _step(self) -> None:
        try:
            super()._step()
        except PositionMoved:
            log.warning(
                "The store's offsets are not where this worker left them: the store came back older, "
                "or another commit got there first. Going to the stored offsets."
            )
            self._rewind()
        except UnknownModel:
            log.warning("Model %r has gone from the store. Learning it anew.", self._engine.name)
            self._has_model = False
            self._rewind()

    def _prepare(self) -> None:
        if self._has_model:
            self._engine.store.ping()
            return
        self._engine.create(self._last_settings)
        (model := self._engine.refresh()).featurizer.warm_up()
        self._last_settings, self._has_model = Choices.all_of(model.settings), True

    def _work(self, reader: Reader, batch: Fetched) -> None:
        self._timed_from = time.perf_counter()
        messages, _, items = self._unpack(batch.messages, self._engine.feedback)
        fetched = Fetched(messages, batch.ends)
        self._engine.learn(
            items, _Checkpoint(fetched, reader, self._offsets, self._dead_letters, self._count)
        )
        self._monitor.skipped(passed_over := len(batch.messages) - len(messages))
        self.tally.skipped += passed_over * self._engine.options.fields.may_skip

    def _count(self, messages: int, outcome: Outcome) -> None:
        self._recovered()
        if messages:
            began, self._timed_from = self._timed_from, time.perf_counter()
            self.tally.add(outcome.tally)
            self._monitor.learned(outcome, self._timed_from - began, self._engine.model)

    def _chores(self, reader: Reader) -> None:
        if not reader.agrees_with_the_store():
            raise PositionMoved
        self._report(reader, wait=False)
        self._last_settings = Choices.all_of(self._engine.model.settings)

    def _finish(self) -> None:
        self._engine.finish()

    def _report(self, reader: Reader, *, wait: bool) -> None:
        """Offsets in Kafka only serve lag dashboards."""
        if reader.positioned and (wait or reader.done != self._reported):
            with suppress(StreamNBError):
                reader.commit(reader.done, wait=wait)
            self._reported = dict(reader.done)

    def _wait(self, error: StoreUnavailable, attempt: int) -> None:
        """Wait with the batch in hand, so that its rejects are not sent again on every try."""
        self._pause(error)
        if self.stopping:
            raise Stopped

    def _leave(self, reader: Reader) -> None:
        self._report(reader, wait=True)
