"""The loop that both workers run: read, work, wait out trouble, and stop cleanly."""

import gc
import logging
import random
import signal
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import ClassVar

from stream_nb.core.background import Background
from stream_nb.core.errors import StoreUnavailable, StreamNBError
from stream_nb.core.services import WorkerSettings
from stream_nb.engine.engine import Engine
from stream_nb.formats.parsing import RecordParser
from stream_nb.formats.registry.schemas import RegistryUnavailable
from stream_nb.kafka.client.cluster import Cluster
from stream_nb.kafka.client.errors import KafkaUnavailable, TopicChanged
from stream_nb.kafka.client.messages import Fetched, Incoming
from stream_nb.kafka.dead_letters import DeadLetters, reader_name
from stream_nb.kafka.reader import Reader
from stream_nb.kafka.unpacking import Unpacked, Unpacker
from stream_nb.monitoring import Monitor

CHORE_SECONDS = 1.0  # between checks of the topic, the store and the lag
_RESTS_AFTER, _RESTING_CHORE_SECONDS = 10.0, 4.0  # without a message, and between those checks from then on
LONGEST_PAUSE = 4.0  # seconds between tries in an outage
# A call into Kafka can hang for as long as the broker does, and then nothing else would fail the probe.
STALL_SECONDS = 15.0
_REMIND_SECONDS = 30.0  # between log lines about one outage
_FAILURES_PER_CONNECTION = 5
# Under the 10 seconds that Docker allows, with time left to leave the group.
GRACE_SECONDS = 6

log = logging.getLogger(__name__)


class NotYet(StreamNBError):
    """Wait, not ready, for as long as it takes."""


class Stopped(BaseException):
    """Leave the batch in hand unacknowledged, and exit."""


def collect_garbage_rarely() -> None:
    """A batch is many small objects that die together. By default the collector walks them over and over."""
    gc.freeze()
    gc.set_threshold(200_000)


class Worker(ABC):
    """Nothing that matters lives only in a worker, so after trouble it goes back to its stored offsets."""

    _reader: Reader
    _role: ClassVar[str]

    def __init__(
        self,
        cluster: Cluster,
        settings: WorkerSettings,
        monitor: Monitor,
        engine: Engine,
        route: str | None = None,
    ) -> None:
        """Under a `route`, the engine is that of the register of tenants."""
        self.stopping = False
        self._cluster = cluster
        self._settings = settings
        self._monitor = monitor
        self._engine = engine
        self._dead_letters = DeadLetters(
            cluster, settings.dead_letter, name := route or engine.name, self._role
        )
        self._unpacker = Unpacker(settings, reader_name(name, self._role), self._role == "learn", bool(route))
        self._outputs = [settings.dead_letter]
        self._trouble: str | None = None
        self._failures = 0
        self._has_read = False
        self._started = self._alive = self._busy = time.monotonic()
        self._chores_due = self._reminder_due = 0.0

    @abstractmethod
    def _prepare(self) -> None:
        """Make sure that work can be done, before each return to the stored offsets."""

    @abstractmethod
    def _work(self, batch: Fetched) -> None:
        """Deal with the batch, and move the stored offsets and `reader.done` past it."""

    @abstractmethod
    def _chores(self) -> None:
        """Runs about once a second, and every few seconds on a topic that has long been idle."""

    @abstractmethod
    def _leave(self) -> None:
        """Runs at a clean stop, with no batch in hand. Its failure is ignored."""

    def _keep_up(self) -> None:
        self._engine.keep_up_aside()

    def _poll(self, with_gaps: bool) -> Fetched:
        return self._reader.poll(with_gaps=with_gaps)

    def _finish(self) -> None:  # noqa: B027 - optional
        """Runs before --until-idle ends the work."""

    def why_not_ready(self) -> str | None:
        if self.stopping:
            return "Stopping."
        if self._trouble:
            return self._trouble
        if time.monotonic() - self._alive > STALL_SECONDS:
            return f"Kafka or the store has not answered for {STALL_SECONDS:g} seconds."
        return None if self._has_read else "Joining the consumer group."

    def run(self) -> None:
        """Work until `stopping` is set or, with --until-idle, until there is nothing left."""
        try:
            with suppress(Stopped), Background(self._keep_up, CHORE_SECONDS):
                while not self.stopping:
                    self._guarded_step()
                if self._reader.positioned and not self._trouble:
                    with suppress(StreamNBError):
                        self._leave()
        finally:
            with suppress(Stopped):
                self._disconnect()

    def _guarded_step(self) -> None:
        try:
            self._step()
        except (KafkaUnavailable, StoreUnavailable, NotYet) as trouble:
            self._reader.rewind()
            # Reconnecting costs the group a rebalance, so the client first gets some chances to recover.
            reconnect = (
                isinstance(trouble, KafkaUnavailable) and (self._failures + 1) % _FAILURES_PER_CONNECTION == 0
            )
            if reconnect or isinstance(trouble, TopicChanged):
                self._disconnect()
            self._pause(trouble)

    def _step(self) -> None:
        reader = self._reader
        if not reader.is_connected:
            reader.connect(self._outputs)
        if not reader.positioned:
            self._prepare()
            self._busy = self._chores_due = time.monotonic()
        due = time.monotonic() >= self._chores_due
        batch = self._poll(due)
        if batch.ends:
            self._work(batch)
        if batch.messages:
            self._busy = time.monotonic()
            self._chores_due = min(self._chores_due, self._busy + CHORE_SECONDS)
        if due:
            reader.check_topic()
            if reader.positioned:
                self._chores()
            self._monitor.lag(reader.lag())
            is_resting = (now := time.monotonic()) > self._busy + _RESTS_AFTER
            self._chores_due = now + (_RESTING_CHORE_SECONDS if is_resting else CHORE_SECONDS)
        self._alive = time.monotonic()
        if reader.positioned:
            self._recovered()
            patience = self._settings.until_idle
            idle = patience is not None and not batch.messages and self._alive - self._busy >= patience
            if idle and reader.caught_up():
                self._finish()
                log.info("Caught up with %s.", reader.topic.name)
                self.stopping = True

    def _disconnect(self) -> None:
        self._reader.close()
        self._dead_letters.close()
        self._cluster.close()

    def _pause(self, trouble: StreamNBError) -> None:
        """Report trouble and back off. A run that is meant to end gives up if it never got going."""
        now, patience = time.monotonic(), self._settings.until_idle
        gives_up = not self._has_read and patience is not None and now - self._started >= patience
        if gives_up and not isinstance(trouble, NotYet):
            raise StreamNBError(str(trouble))
        if str(trouble) != self._trouble or now >= self._reminder_due:
            log.warning("Paused, and will try again: %s", trouble)
            self._reminder_due = now + _REMIND_SECONDS
        self._trouble = str(trouble)
        self._failures += 1
        if self._reader.is_connected and not isinstance(trouble, KafkaUnavailable):
            with suppress(StreamNBError):
                self._monitor.lag(self._reader.lag())
        longest = CHORE_SECONDS if isinstance(trouble, NotYet) else LONGEST_PAUSE
        wake = now + min(0.05 * 2 ** min(self._failures, 10), longest) * random.uniform(0.7, 1)
        while not self.stopping and time.monotonic() < wake:
            time.sleep(0.05)

    def _unpack(self, messages: list[Incoming], parser: RecordParser) -> Unpacked:
        while True:
            try:
                return self._unpacker.unpack(messages, parser)
            except RegistryUnavailable as trouble:
                self._wait(trouble)

    def _wait(self, trouble: StreamNBError) -> None:
        """Pause with the batch in hand: reading it again would not help, and would repeat its rejects."""
        self._pause(trouble)
        if self.stopping:
            raise Stopped

    def _recovered(self) -> None:
        if self._trouble:
            log.info("Going on.")
        self._trouble, self._failures, self._has_read = None, 0, True
        self._alive = time.monotonic()


@contextmanager
def stopping_on_signals(worker: Worker) -> Iterator[None]:
    """A signal lets the batch in hand finish. A second one, or the end of the grace time, abandons it."""

    def on_signal(number: int, frame: object) -> None:
        if worker.stopping:
            raise Stopped
        worker.stopping = True
        signal.alarm(GRACE_SECONDS)

    earlier = {
        number: signal.signal(number, on_signal) for number in (signal.SIGTERM, signal.SIGINT, signal.SIGALRM)
    }
    try:
        yield
    finally:
        signal.alarm(0)
        for number, handler in earlier.items():
            signal.signal(number, handler)
