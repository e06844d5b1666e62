"""Where reading goes on from, and what happens when that place is gone."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Collection

import msgspec

from stream_nb.errors import StreamNBError
from stream_nb.workers.cluster import Cluster, Topic
from stream_nb.workers.settings import WorkerSettings

log = logging.getLogger(__name__)

Offsets = dict[int, int]


class Bookmarks(ABC):
    """The next offset of each partition.

    Beside the offsets, the store keeps a register: each id that the topic has had, with the offsets at which
    reading first began. So `--start latest` means one moment for all workers, however often they restart, a
    partition added later is read whole, and a re-created topic is noticed.
    """

    def __init__(self, cluster: Cluster, settings: WorkerSettings) -> None:
        self._cluster = cluster
        self._settings = settings
        # Outlives a store that comes back without the register.
        self._starts: dict[str, Offsets] = {}

    @abstractmethod
    def _register(self) -> bytes | None: ...

    @abstractmethod
    def _swap_register(self, old: bytes | None, new: bytes) -> None:
        """Does nothing if the register is no longer `old`."""

    @abstractmethod
    def _saved(self, topic: Topic, partitions: Collection[int]) -> Offsets:
        """The offsets of those partitions that have one."""

    def note_arrival(self, topic: Topic) -> None:
        """Fix what `--start latest` means, for a worker that may have to wait before it can register."""
        if self._settings.start == "latest" and not self._starts:
            self._starts[topic.id] = self._cluster.end_offsets(topic.name, topic.partitions)

    def load(self, topic: Topic, partitions: Collection[int]) -> Offsets:
        starts = self._start_offsets(topic)
        return {partition: starts.get(partition, 0) for partition in partitions} | self._saved(
            topic, partitions
        )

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

    def report_loss(self, what: str) -> None:
        """Stop, unless the user has agreed to go on."""
        if self._settings.on_lost_offsets != "continue":
            raise StreamNBError(
                f"{what} To go on with what the topic holds now, add --on-lost-offsets continue."
            )
        log.error("%s Going on with what the topic holds now, as --on-lost-offsets says.", what)

    def _start_offsets(self, topic: Topic) -> Offsets:
        while True:
            stored = self._register()
            register = msgspec.json.decode(stored or b"{}", type=dict[str, Offsets])
            if topic.id in register:
                self._starts[topic.id] = register[topic.id]
                return register[topic.id]
            if register:
                self.report_loss(
                    f"Topic {topic.name} was re-created, or is on another cluster: its id is {topic.id}, "
                    f"and was {list(register)[-1]}. Whatever was unread in the old one is lost."
                )
            starts = None if register else self._starts.get(topic.id)
            register[topic.id] = starts or self._cluster.first_offsets(topic.name, topic.partitions)
            self._swap_register(stored, msgspec.json.encode(register))
