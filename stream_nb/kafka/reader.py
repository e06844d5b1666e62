"""Reading a topic from the stored offsets, and from nowhere else."""

import logging

from stream_nb.core.services import WorkerSettings
from stream_nb.kafka.client.cluster import Cluster
from stream_nb.kafka.client.consumer import Consumer
from stream_nb.kafka.client.errors import LogTruncated, NoPosition, TopicChanged
from stream_nb.kafka.client.messages import Fetched, Membership, OffsetCommit, Offsets, Topic
from stream_nb.kafka.offsets import OffsetStore

log = logging.getLogger(__name__)


class Reader:
    """`done` holds the offsets of this member's partitions. The worker advances it as it confirms work."""

    def __init__(
        self, cluster: Cluster, settings: WorkerSettings, topic: Topic, offsets: OffsetStore
    ) -> None:
        self.topic = topic
        self.done: Offsets = {}
        self._cluster = cluster
        self._offsets = offsets
        self._membership: Membership | None = None
        self._truncated_at: Offsets = {}
        self._consumer = Consumer(
            cluster, topic.name, settings.group, settings.batch_size, settings.batch_wait
        )

    @property
    def positioned(self) -> bool:
        """Whether it has its partitions, and reads them from `done`."""
        return self._consumer.positioned

    def rewind(self) -> None:
        """Go back to the stored offsets before reading on."""
        self._consumer.forget_position()

    def poll(self, *, with_gaps: bool = False) -> Fetched:
        """The next batch. `with_gaps` also moves `ends` past offsets that hold no message for us."""
        if not self.positioned:
            self._seek()
        try:
            batch = self._consumer.poll(self.done if with_gaps else None)
        except NoPosition:
            # `_seek` finds out whether the stored offset is gone too, and reports that.
            self.rewind()
            return Fetched([], {})
        except LogTruncated as truncation:
            self.check_topic()
            self._offsets.report_loss(f"Topic {self.topic.name} lost messages: {truncation}.")
            self._truncated_at = truncation.ends
            self.rewind()
            return Fetched([], {})
        if batch.ends:
            # Fetches name no topic id, so only this shows that the messages are from the topic we know.
            self.check_topic()
        return batch

    def check_topic(self) -> None:
        now = self._cluster.describe(self.topic.name)
        if now is None or now.id != self.topic.id:
            raise TopicChanged(f"Topic {self.topic.name} was deleted.")
        self.topic = now

    def lag(self) -> int:
        ends = self._cluster.end_offsets(self.topic.name, self._consumer.partitions or ())
        return sum(max(0, end - self.done.get(partition, end)) for partition, end in ends.items())

    def caught_up(self) -> bool:
        """Whether the whole topic is done: a dead member's partitions may be about to come here."""
        ends = self._cluster.end_offsets(self.topic.name, self.topic.partitions)
        done = self._offsets.load(self.topic, self.topic.partitions, self._consumer)
        return all(done[partition] >= end for partition, end in ends.items())

    def agrees_with_the_store(self) -> bool:
        return self._offsets.load(self.topic, self.done, self._consumer) == self.done

    def offset_commit(self, offsets: Offsets) -> OffsetCommit:
        assert self._membership is not None
        return OffsetCommit(self.topic.name, offsets, self._offsets.topic_key, self._membership)

    def commit(self, offsets: Offsets, *, wait: bool = True) -> None:
        self._consumer.commit(self.offset_commit(offsets), wait=wait)

    def close(self) -> None:
        self._consumer.close()

    def _seek(self) -> None:
        # Taken now: an expelled member reports no generation, and the broker would not fence that.
        membership, partitions = self._consumer.membership(), self._consumer.partitions
        if partitions is None or membership is None:
            return
        self.check_topic()
        done = self._offsets.take_over(self.topic, partitions, self._consumer, membership)
        wanted = {p: min(offset, self._truncated_at.get(p, offset)) for p, offset in done.items()}
        self._consumer.seek(self._offsets.within_log(self.topic, wanted))
        self.done, self._truncated_at = done, {}
        earlier, self._membership = self._membership, membership
        if membership != earlier:
            log.info(
                "Reading partitions %s of %s in group %s, with a backlog of %s.",
                *(partitions, self.topic.name, membership.group, f"{self.lag():,}"),
            )
