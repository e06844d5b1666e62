"""Where reading goes on from, and what happens when that place is gone."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Self

import msgspec

from stream_nb.core.errors import StreamNBError
from stream_nb.core.services import WorkerSettings
from stream_nb.kafka.client.cluster import Cluster
from stream_nb.kafka.client.consumer import Consumer
from stream_nb.kafka.client.messages import Membership, Offsets, Topic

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

    @classmethod
    def decode(cls, stored: bytes | None) -> Self:
        return cls(msgspec.json.decode(stored or b"{}", type=dict[str, Offsets]))

    def encode(self) -> bytes:
        return msgspec.json.encode(dict(self))

    @property
    def last_id(self) -> str:
        return list(self)[-1].rpartition("=")[2]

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


class OffsetStore(ABC):
    """Keeps the next offset of each partition, and the topic's history.

    Through the history, `--start latest` means one moment for all workers, however often they restart, a
    partition added later is read whole, and a re-created topic is noticed.
    """

    def __init__(self, cluster: Cluster, settings: WorkerSettings) -> None:
        self.topic_key = ""  # what the topic's offsets are stored under, as of the last `load`
        self._cluster = cluster
        self._settings = settings
        self._history = TopicHistory()
        # Where reading began, by topic id. It outlives a store that comes back without the history.
        self._starts: dict[str | None, Offsets] = {}

    @abstractmethod
    def _stored_history(self) -> bytes | None: ...

    @abstractmethod
    def _swap_history(self, old: bytes | None, new: bytes) -> None:
        """Does nothing if the stored history is no longer `old`."""

    @abstractmethod
    def _saved(self, topic: Topic, partitions: Collection[int], consumer: Consumer) -> Offsets:
        """The offsets of those partitions that have one."""

    def note_arrival(self, topic: Topic) -> None:
        """Fixes what `--start latest` means, for a worker that may have to wait for its model."""
        if self._settings.start == "latest" and not self._starts:
            self._starts[topic.id] = self._cluster.end_offsets(topic.name, topic.partitions)

    def load(self, topic: Topic, partitions: Collection[int], consumer: Consumer) -> Offsets:
        self._identify(topic)
        return self._first(topic, partitions) | self._saved(topic, partitions, consumer)

    def take_over(
        self, topic: Topic, partitions: Collection[int], consumer: Consumer, membership: Membership
    ) -> Offsets:
        """`load`, for the member that is about to read these partitions."""
        return self.load(topic, partitions, consumer)

    def within_log(self, topic: Topic, offsets: Offsets) -> Offsets:
        """The nearest offsets that the broker still has. Any other than those given is reported as a loss."""
        first = self._cluster.first_offsets(topic.name, offsets)
        end = self._cluster.end_offsets(topic.name, offsets, readable=False)
        losses = []
        for partition, offset in sorted(offsets.items()):
            if offset < first[partition]:
                losses.append(
                    f"{offset} to {first[partition] - 1} of partition {partition} were deleted unread"
                )
            elif offset > end[partition]:
                losses.append(
                    f"{end[partition]} to {offset - 1} of partition {partition} are no longer there"
                )
        if losses:
            self.report_loss(f"Topic {topic.name} lost messages: offsets {'; '.join(losses)}.")
        return {p: min(max(offset, first[p]), end[p]) for p, offset in offsets.items()}

    def report_loss(self, what: str, way_on: str = "with what the topic holds now") -> None:
        """Stop, unless the user has agreed to go on."""
        if self._settings.on_lost_offsets != "continue":
            raise StreamNBError(f"{what} To go on {way_on}, add --on-lost-offsets continue.")
        log.error("%s Going on %s, as --on-lost-offsets says.", what, way_on)

    def _first(self, topic: Topic, partitions: Collection[int]) -> Offsets:
        """Where reading began."""
        return {partition: self._starts[topic.id].get(partition, 0) for partition in partitions}

    def _identify(self, topic: Topic) -> None:
        """Finds the topic in the stored history, and enters it there if it is new."""
        while True:
            stored = self._stored_history()
            history = TopicHistory.decode(stored)
            if key := history.key_of(topic):
                self.topic_key, self._history, self._starts[topic.id] = key, history, history[key]
                return
            if not history.learn_id(topic):
                if history:
                    self.report_loss(
                        f"Topic {topic.name} was re-created, or is on another cluster: its id is {topic.id}, "
                        f"and was {history.last_id}. Whatever was unread in the old one is lost."
                    )
                starts = None if history else self._starts.get(topic.id)
                starts = starts or self._cluster.first_offsets(topic.name, topic.partitions)
                history[topic.id or topic.name] = starts
            self._swap_history(stored, history.encode())
