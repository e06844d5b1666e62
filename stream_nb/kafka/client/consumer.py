"""Reading a topic: as a member of a group that never chooses an offset by itself, or once, outside any."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from kafka import ConsumerRebalanceListener, KafkaConsumer, OffsetAndMetadata, TopicPartition, errors
from kafka.structs import MemberState

from stream_nb.core.services import WorkerSettings
from stream_nb.kafka.client import compat
from stream_nb.kafka.client.cluster import Cluster
from stream_nb.kafka.client.errors import KafkaUnavailable, LogTruncated
from stream_nb.kafka.client.messages import Fetched, Incoming, Membership, OffsetCommit, Offsets, Topic

# kafka-python starts its join afresh if the answer arrives between two polls, so those polls are long.
# So are those of an idle topic, which end with the first message.
_POLL_MS, _LONG_POLL_MS = 100, 500
# After so many polls without a message, the broker holds each fetch until the first one comes. Asking it
# again after every --batch-wait would take a tenth of a core.
_IDLE_POLLS, _IDLE_WAIT_MS = 5, 1000
_COORDINATOR_MS = 5_000  # how long to wait for the group's offsets to be read or committed
_PATIENCE_SECONDS = 30  # of a scan without any progress
_FIXED = {"enable_auto_commit": False, "isolation_level": "read_committed"}


class Consumer(ConsumerRebalanceListener):  # type: ignore[misc]
    """Gives no messages until `seek` has positioned it, which a rebalance or a lost offset undoes."""

    def __init__(self, cluster: Cluster, settings: WorkerSettings) -> None:
        self.partitions: list[int] | None = None  # None during a rebalance
        self.positioned = False
        self._topic, self._empty_polls = settings.topic, 0
        self._translating = cluster.translating
        own = {"group_id": settings.group, "max_poll_records": settings.batch_size}
        with self._translating():
            self._client = cluster.client(
                KafkaConsumer,
                _FIXED | own | {"auto_offset_reset": "none"},
                # The broker gathers a batch in one request, while the last one is being worked on.
                fetch_max_wait_ms=max(1, round(settings.batch_wait * 1000)),
                fetch_min_bytes=min(settings.batch_size * 64, 2**18),
                fetch_max_bytes=16 * 2**20,
                max_partition_fetch_bytes=4 * 2**20,
                session_timeout_ms=10_000,
                heartbeat_interval_ms=1_000,
            )
            self._gathering = self._client.config["fetch_max_wait_ms"], self._client.config["fetch_min_bytes"]
            self._client.subscribe([self._topic], listener=self)

    # These run on the client's I/O thread, where nothing may block or raise, so they only take note.
    def on_partitions_revoked(self, revoked: object) -> None:
        self.partitions, self.positioned = None, False
        compat.insist_on_rejoining(self._client)

    on_partitions_lost = on_partitions_revoked

    def on_partitions_assigned(self, assigned: Iterable[Any]) -> None:
        self.partitions, self.positioned = sorted(place.partition for place in assigned), False

    def membership(self) -> Membership | None:
        """None unless the group has accepted this member."""
        now = self._client.group_metadata()
        if now.state != MemberState.STABLE:
            return None
        return Membership(now.group_id, now.generation_id, now.member_id, now.group_instance_id)

    def seek(self, offsets: Offsets) -> None:
        with self._translating():
            for partition, offset in offsets.items():
                self._client.seek(TopicPartition(self._topic, partition), offset)
        self.positioned = True

    def poll(self, gaps_after: Offsets | None = None, most: int | None = None) -> Fetched:
        """The next messages, by default up to a batch. Raises `LogTruncated`.

        With `gaps_after`, `ends` also has each of those partitions that has moved on without a message, past
        transaction markers or aborted messages.
        """
        with self._translating():
            try:
                is_busy = self.positioned and self._empty_polls < 2 * _IDLE_POLLS
                fetched = self._client.poll(_POLL_MS if is_busy else _LONG_POLL_MS, max_records=most)
                self._empty_polls = 0 if fetched or not self.positioned else self._empty_polls + 1
                is_idle = self._empty_polls >= _IDLE_POLLS
                compat.set_fetch_wait(self._client, *((_IDLE_WAIT_MS, 1) if is_idle else self._gathering))
                if not self.positioned:
                    return Fetched([], {})
                ends = {place.partition: messages[-1].offset + 1 for place, messages in fetched.items()}
                for partition, before in (gaps_after or {}).items():
                    reached = self._client.position(TopicPartition(self._topic, partition), _POLL_MS)
                    if reached not in (None, before):
                        ends[partition] = reached
            except (errors.NoOffsetForPartitionError, errors.OffsetOutOfRangeError):
                self.positioned = False  # whoever seeks again finds out whether the stored offset is gone too
                return Fetched([], {})
            except errors.LogTruncationError as error:
                found = {place.partition: at for place, at in error.divergent_offsets.items()}
                raise LogTruncated(sorted(found), {p: at.offset for p, at in found.items() if at}) from None
        return Fetched(list(chain.from_iterable(fetched.values())), ends)

    def waiting(self, done: Offsets) -> int:
        """About the messages after these offsets, by what the last fetches said. It asks nothing."""
        with suppress(errors.IllegalStateError, KeyError):  # a rebalance has just taken a partition
            ends = {one: self._client.highwater(TopicPartition(self._topic, one)) or 0 for one in done}
            return sum(max(0, ends[one] - offset) for one, offset in done.items())
        return 0

    def committed(self, partition: int) -> tuple[int, str] | None:
        """The group's offset and its metadata, once no open transaction could change them."""
        with self._translating():
            place = TopicPartition(self._topic, partition)
            found = self._client.committed(place, metadata=True, timeout_ms=_COORDINATOR_MS)
        return (found.offset, found.metadata or "") if found else None

    def commit(self, commit: OffsetCommit, *, wait: bool = True) -> None:
        """Raises `Rebalanced` if it waits, and the group has moved on without this member."""
        with self._translating():
            if wait:
                self._client.commit(client_offsets(commit), timeout_ms=_COORDINATOR_MS)
            elif commit.offsets:
                self._client.commit_async(client_offsets(commit))

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._client.close(autocommit=False, timeout_ms=2_000)


def client_offsets(commit: OffsetCommit) -> dict[object, object]:
    """The offsets as kafka-python takes them."""
    return {
        TopicPartition(commit.topic, partition): OffsetAndMetadata(offset, commit.metadata)
        for partition, offset in commit.offsets.items()
    }


def scan(cluster: Cluster, topic: Topic) -> Iterator[Incoming]:
    """The committed messages, one partition after another."""
    firsts = cluster.first_offsets(topic.name, topic.partitions)
    ends = cluster.end_offsets(topic.name, topic.partitions)
    fixed = _FIXED | {"group_id": None, "auto_offset_reset": "earliest"}
    with cluster.translating():
        client = cluster.client(KafkaConsumer, fixed, fetch_max_wait_ms=_POLL_MS, max_poll_records=5000)
        try:
            for partition in topic.partitions:
                place, reached = TopicPartition(topic.name, partition), firsts[partition]
                client.assign([place])
                client.seek(place, reached)
                deadline = time.monotonic() + _PATIENCE_SECONDS
                while reached < ends[partition]:
                    if time.monotonic() > deadline:
                        raise KafkaUnavailable(f"Kafka has stopped sending topic {topic.name}. Try again.")
                    messages = client.poll(_POLL_MS).get(place, ())
                    yield from (message for message in messages if message.offset < ends[partition])
                    if (position := client.position(place, _POLL_MS) or reached) > reached:
                        reached, deadline = position, time.monotonic() + _PATIENCE_SECONDS
        finally:
            with suppress(errors.KafkaError):
                client.close(autocommit=False, timeout_ms=2_000)
