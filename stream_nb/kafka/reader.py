"""Reading a topic from the stored offsets and from nowhere else, and what happens when that place is gone."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import ClassVar

import msgspec

from stream_nb.core.errors import StreamNBError
from stream_nb.core.services import WorkerSettings
from stream_nb.kafka.client.cluster import Cluster
from stream_nb.kafka.client.consumer import Consumer
from stream_nb.kafka.client.errors import KafkaUnavailable, LogTruncated, TopicChanged
from stream_nb.kafka.client.messages import Fetched, Membership, OffsetCommit, Offsets, Topic
from stream_nb.learning.committer import Committer, give_up
from stream_nb.store.protocol import Commit, Store, Table

log = logging.getLogger(__name__)


class TopicHistory(dict[str, Offsets]):
    """Each key under which a topic's offsets have been stored, with the offsets at which reading began.

    A key is the topic's id, or its name if it was first read without an id. Once the id of such a topic is
    seen, an empty entry "NAME=ID" records it, and the offsets stay under the name.

    >>> history = TopicHistory({"feedback": {0: 0}})
    >>> history.learn_id(Topic("feedback", "a1", range(1)))
    True
    >>> [history.key_of(Topic("feedback", id_, range(1))) for id_ in ("a1", None, "b2")]
    ['feedback', 'feedback', None]
    """

    def key_of(self, topic: Topic) -> str | None:
        """None for a topic that has not been read. One that shows no id is taken for the latest."""
        if topic.id is not None:
            if topic.id in self:
                return topic.id
            return topic.name if f"{topic.name}={topic.id}" in self else None
        if topic.name in self and not any("=" in entry for entry in self):
            return topic.name
        return list(self)[-1].partition("=")[0] if self else None

    def learn_id(self, topic: Topic) -> bool:
        """Records the id of a topic that was last read without one. False if that is not the case."""
        if list(self)[-1:] != [topic.name]:
            return False
        self[f"{topic.name}={topic.id}"] = {}
        return True

    def means(self, key: str, topic: Topic) -> bool:
        """Whether an offset that was committed with `key` belongs to the topic as it is now."""
        if key in (topic.id, self.key_of(topic)):
            return True
        # The history may be younger than the offset, if the model was replaced.
        return key not in self and (topic.id is None or key == topic.name)


class Reader(ABC):
    """`done` holds the offsets of this member's partitions. The worker advances it as it confirms work.

    The store keeps the topic's history. Through it, `--start latest` means one moment for all workers,
    however often they restart, a partition added later is read whole, and a re-created topic is noticed.
    """

    _table: ClassVar[Table]  # where the history and the offsets are stored
    # These four last as long as a connection.
    topic: Topic
    done: Offsets
    _consumer: Consumer
    _truncated_at: Offsets

    def __init__(self, cluster: Cluster, settings: WorkerSettings, store: Store, history_key: bytes) -> None:
        self.is_connected = False
        self.topic_key = ""  # what the topic's offsets are stored under
        self._cluster, self._settings, self._committer = cluster, settings, Committer(store, give_up)
        self._history, self._history_key = TopicHistory(), history_key
        self._membership: Membership | None = None
        # Where reading began, by topic id. It outlives a store that comes back without the history.
        self._starts: dict[str | None, Offsets] = {}

    @abstractmethod
    def _saved(self, partitions: Collection[int]) -> Offsets:
        """The offsets of those partitions that have one."""

    def connect(self, outputs: Collection[str]) -> None:
        """Creates the missing ones of `outputs`, once the topic is there."""
        settings = self._settings
        if (topic := self._cluster.describe(settings.topic)) is None:
            raise KafkaUnavailable(
                f"Topic {settings.topic} does not exist. Check --topic, or create it or publish to it."
            )
        if topic.id is None:
            log.warning("Kafka gives no id for topic %s, so its re-creation could go unnoticed.", topic.name)
        if settings.start == "latest" and not self._starts:  # now, since a worker may wait for its model
            self._starts[topic.id] = self._cluster.end_offsets(topic.name, topic.partitions)
        for output in outputs:
            self._cluster.ensure(output)
        self._consumer = Consumer(self._cluster, settings)
        self.topic, self.done, self._truncated_at, self.is_connected = topic, {}, {}, True

    def close(self) -> None:
        if self.is_connected:
            self.is_connected = False
            self._consumer.close()

    @property
    def positioned(self) -> bool:
        """Whether it has its partitions, and reads them from `done`."""
        return self.is_connected and self._consumer.positioned

    def rewind(self) -> None:
        """Go back to the stored offsets before reading on."""
        if self.is_connected:
            self._consumer.positioned = False

    def poll(self, *, with_gaps: bool = False, most: int | None = None) -> Fetched:
        """The next batch. `with_gaps` also moves `ends` past offsets that hold no message for us."""
        if not self.positioned:
            self._seek()
        try:
            batch = self._consumer.poll(self.done if with_gaps else None, most)
        except LogTruncated as truncation:
            self.check_topic()
            self._report_loss(f"Topic {self.topic.name} lost messages: {truncation}.")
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

    def waiting_after(self, batch: Fetched) -> int:
        """Like `lag` once the batch is done, but rough, and without a request."""
        return self._consumer.waiting(self.done | batch.ends)

    def caught_up(self) -> bool:
        """Whether the whole topic is done: a dead member's partitions may be about to come here."""
        ends = self._cluster.end_offsets(self.topic.name, self.topic.partitions)
        done = self.stored(self.topic.partitions)
        return all(done[partition] >= end for partition, end in ends.items())

    def stored(self, partitions: Collection[int]) -> Offsets:
        self._identify()
        return self._first(partitions) | self._saved(partitions)

    def offset_commit(self, offsets: Offsets, membership: Membership | None = None) -> OffsetCommit:
        """By default as the member that was last positioned."""
        membership = membership or self._membership
        assert membership is not None
        return OffsetCommit(self.topic.name, offsets, self.topic_key, membership)

    def commit(self, offsets: Offsets, *, wait: bool = True) -> None:
        self._consumer.commit(self.offset_commit(offsets), wait=wait)

    def _take_over(self, partitions: Collection[int], membership: Membership) -> Offsets:
        """`stored`, for the member that is about to read these partitions."""
        return self.stored(partitions)

    def _seek(self) -> None:
        # Taken now: an expelled member reports no generation, and the broker would not fence that.
        membership, partitions = self._consumer.membership(), self._consumer.partitions
        if partitions is None or membership is None:
            return
        self.check_topic()
        done = self._take_over(partitions, membership)
        wanted = {p: min(offset, self._truncated_at.get(p, offset)) for p, offset in done.items()}
        self._consumer.seek(self._within_log(wanted))
        self.done, self._truncated_at = done, {}
        earlier, self._membership = self._membership, membership
        if membership != earlier:
            log.info(
                "Reading partitions %s of %s in group %s, with a backlog of %s.",
                *(partitions, self.topic.name, membership.group, f"{self.lag():,}"),
            )

    def _within_log(self, offsets: Offsets) -> Offsets:
        """The nearest offsets that the broker still has. Any other than those given is reported as a loss."""
        first = self._cluster.first_offsets(self.topic.name, offsets)
        end = self._cluster.end_offsets(self.topic.name, offsets, readable=False)
        losses = []
        for p, offset in sorted(offsets.items()):
            if offset < first[p]:
                losses.append(f"{offset} to {first[p] - 1} of partition {p} were deleted unread")
            elif offset > end[p]:
                losses.append(f"{end[p]} to {offset - 1} of partition {p} are no longer there")
        if losses:
            self._report_loss(f"Topic {self.topic.name} lost messages: offsets {'; '.join(losses)}.")
        return {p: min(max(offset, first[p]), end[p]) for p, offset in offsets.items()}

    def _report_loss(self, what: str, way_on: str = "with what the topic holds now") -> None:
        """Stop, unless the user has agreed to go on."""
        if self._settings.on_lost_offsets != "continue":
            raise StreamNBError(f"{what} To go on {way_on}, add --on-lost-offsets continue.")
        log.error("%s Going on %s, as --on-lost-offsets says.", what, way_on)

    def _first(self, partitions: Collection[int]) -> Offsets:
        """Where reading began."""
        return {partition: self._starts[self.topic.id].get(partition, 0) for partition in partitions}

    def _identify(self) -> None:
        """Finds the topic in the stored history, and enters it there if it is new."""
        topic = self.topic
        while True:
            (stored,) = self._read(self._history_key)
            history = TopicHistory(msgspec.json.decode(stored or b"{}", type=dict[str, Offsets]))
            if key := history.key_of(topic):
                self.topic_key, self._history, self._starts[topic.id] = key, history, history[key]
                return
            if not history.learn_id(topic):
                if history:
                    self._report_loss(
                        f"Topic {topic.name} was re-created, or is on another cluster: its id is {topic.id}, "
                        f"and was {list(history)[-1].rpartition('=')[2]}. "
                        "Whatever was unread in the old one is lost."
                    )
                starts = None if history else self._starts.get(topic.id)
                starts = starts or self._cluster.first_offsets(topic.name, topic.partitions)
                history[topic.id or topic.name] = starts
            self._swap(self._history_key, stored, msgspec.json.encode(dict(history)))

    @property
    def _generation(self) -> str:
        """The model's generation at the last read."""
        return self._committer.model.head.cursor.generation

    def _read(self, *keys: bytes) -> list[bytes]:
        """This does not fetch the model's counters again while they are unchanged."""
        return self._committer.read({self._table: keys})[1].values[self._table]

    def _swap(self, key: bytes, old: bytes, new: bytes) -> bool:
        """False if the stored value is no longer `old`. Even a full store takes this."""
        commit = Commit(generation=self._generation, time=self._committer.now(), frees=True)
        commit.assumes, commit.writes = {self._table: {key: old}}, {self._table: {key: new}}
        return self._committer.apply(commit)
