"""One member of a consumer group, which reads from its bookmarks and from nowhere else."""

import logging
from contextlib import suppress
from typing import Any, NamedTuple

from kafka import ConsumerRebalanceListener, KafkaConsumer, OffsetAndMetadata, TopicPartition, errors
from kafka.structs import MemberState

from stream_nb.workers.bookmarks import Bookmarks, Offsets
from stream_nb.workers.cluster import Cluster, KafkaUnavailable, Topic
from stream_nb.workers.settings import WorkerSettings

# kafka-python starts its join afresh if the answer arrives between two polls, so those polls are long.
_POLL_MS, _JOINING_POLL_MS = 100, 500

log = logging.getLogger(__name__)


class Batch(NamedTuple):
    """Messages, in order within each partition, and the offsets that follow them."""

    messages: list[Any]
    ends: Offsets


class TopicChanged(KafkaUnavailable):
    """Drop the consumer, and with it what it fetched from the topic's namesake."""


class _Assignment(ConsumerRebalanceListener):  # type: ignore[misc]
    """Runs on the client's I/O thread, where nothing may block or raise, so it only takes note."""

    def __init__(self, consumer: Any) -> None:
        self.partitions: list[int] | None = None
        self.placed = False
        self._coordinator = consumer._coordinator

    def on_partitions_revoked(self, revoked: Any) -> None:
        self.partitions, self.placed = None, False
        # A leader that rejoins for new metadata sets no flag. If that join ends between two polls,
        # kafka-python 3.0 sees no need to complete it, and the member never reads again.
        self._coordinator.request_rejoin()

    on_partitions_lost = on_partitions_revoked

    def on_partitions_assigned(self, assigned: Any) -> None:
        self.partitions, self.placed = sorted(place.partition for place in assigned), False


class Reader:
    """`done` holds the bookmarks of this member's partitions. The worker advances it as it confirms work."""

    def __init__(
        self, cluster: Cluster, settings: WorkerSettings, topic: Topic, bookmarks: Bookmarks
    ) -> None:
        self.topic = topic
        self.done: Offsets = {}
        self.membership: Any = None
        self._cluster = cluster
        self._bookmarks = bookmarks
        self._diverged: Offsets = {}
        self._consumer = cluster.client(
            KafkaConsumer,
            {
                "group_id": settings.group,
                "enable_auto_commit": False,
                "auto_offset_reset": "none",
                "isolation_level": "read_committed",
                "max_poll_records": settings.batch_size,
            },
            # The broker gathers the batch: one request each, and it fills while the last one is worked on.
            fetch_max_wait_ms=max(1, round(settings.batch_wait * 1000)),
            fetch_min_bytes=min(settings.batch_size * 64, 2**18),
            fetch_max_bytes=16 * 2**20,
            max_partition_fetch_bytes=4 * 2**20,
            session_timeout_ms=10_000,
            heartbeat_interval_ms=1_000,
        )
        self._assignment = _Assignment(self._consumer)
        self._consumer.subscribe([topic.name], listener=self._assignment)

    @property
    def placed(self) -> bool:
        return self._assignment.placed

    def rewind(self) -> None:
        """Go back to the bookmarks before reading on."""
        self._assignment.placed = False

    def poll(self, *, with_gaps: bool = False) -> Batch:
        """The next batch. `with_gaps` also moves `ends` past offsets that hold no message for us."""
        if not self.placed:
            self._place()
        try:
            fetched = self._consumer.poll(_POLL_MS if self.placed else _JOINING_POLL_MS)
            if not self.placed:
                return Batch([], {})
            ends = {place.partition: messages[-1].offset + 1 for place, messages in fetched.items()}
            if with_gaps:
                reached = {p: self._consumer.position(self._place_of(p), _POLL_MS) for p in self.done}
                ends |= {p: offset for p, offset in reached.items() if offset not in (None, self.done[p])}
        except (errors.NoOffsetForPartitionError, errors.OffsetOutOfRangeError):
            # The consumer's own idea of the position counts for nothing; `_place` judges the bookmark.
            self.rewind()
            return Batch([], {})
        except errors.LogTruncationError as error:
            self._truncated(error.divergent_offsets)
            return Batch([], {})
        if ends:
            # Fetches name no topic id, so only this shows that the messages are from the topic we know.
            self.check_topic()
        return Batch([message for messages in fetched.values() for message in messages], ends)

    def check_topic(self) -> None:
        now = self._cluster.describe(self.topic.name)
        if now is None or now.id != self.topic.id:
            raise TopicChanged(f"Topic {self.topic.name} was deleted.")
        self.topic = now

    def lag(self) -> int:
        ends = self._cluster.end_offsets(self.topic.name, self._assignment.partitions or ())
        return sum(max(0, end - self.done.get(partition, end)) for partition, end in ends.items())

    def caught_up(self) -> bool:
        """Whether the whole topic is done: a dead member's partitions may be about to come here."""
        ends = self._cluster.end_offsets(self.topic.name, self.topic.partitions)
        done = self._bookmarks.load(self.topic, self.topic.partitions)
        return all(done[partition] >= end for partition, end in ends.items())

    def committed(self, partition: int) -> int | None:
        """The group's offset in Kafka, once no open transaction could change it."""
        found = self._consumer.committed(self._place_of(partition), metadata=True, timeout_ms=5_000)
        # Tools that reset offsets leave no topic id.
        return int(found.offset) if found and found.metadata in ("", None, self.topic.id) else None

    def for_kafka(self, offsets: Offsets) -> dict[Any, Any]:
        return {self._place_of(p): OffsetAndMetadata(offset, self.topic.id) for p, offset in offsets.items()}

    def commit(self, offsets: Offsets, *, wait: bool = True) -> None:
        if wait:
            self._consumer.commit(self.for_kafka(offsets), timeout_ms=5_000)
        elif offsets:
            self._consumer.commit_async(self.for_kafka(offsets))

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._consumer.close(autocommit=False, timeout_ms=2_000)

    def _place_of(self, partition: int) -> Any:
        return TopicPartition(self.topic.name, partition)

    def _place(self) -> None:
        # Taken now: an expelled member reports no generation, and the broker would not fence that.
        membership, partitions = self._consumer.group_metadata(), self._assignment.partitions
        if partitions is None or membership.state != MemberState.STABLE:
            return
        self.check_topic()
        done = self._bookmarks.load(self.topic, partitions)
        wanted = {p: min(offset, self._diverged.get(p, offset)) for p, offset in done.items()}
        for partition, offset in self._bookmarks.within_log(self.topic, wanted).items():
            self._consumer.seek(self._place_of(partition), offset)
        self.done, self._diverged = done, {}
        self._assignment.placed = True
        if membership != self.membership:
            log.info(
                "Reading partitions %s of %s in group %s, with a backlog of %s.",
                *(partitions, self.topic.name, membership.group_id, f"{self.lag():,}"),
            )
        self.membership = membership

    def _truncated(self, divergent: dict[Any, Any]) -> None:
        self.check_topic()
        self._bookmarks.report_loss(
            f"Topic {self.topic.name} lost messages: a new leader of partition(s) "
            f"{sorted(place.partition for place in divergent)} lacks some that were already read."
        )
        self._diverged = {place.partition: at.offset for place, at in divergent.items() if at}
        self.rewind()
