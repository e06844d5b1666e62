"""A tagger's offsets: in its consumer group, with a copy in the store for when Kafka loses them.

The group is the authority, because a transaction can move its offsets along with the output, and Kafka's own
tools can reset them. But Kafka deletes the offsets of a group that has been empty for a week, by default.
"""

import logging
import secrets
from collections.abc import Collection

from stream_nb.core.errors import StoreUnavailable
from stream_nb.core.services import TagSettings
from stream_nb.kafka.client.cluster import Cluster
from stream_nb.kafka.client.messages import Membership, OffsetCommit, Offsets
from stream_nb.kafka.reader import Reader
from stream_nb.model.catalogue import TAGGER_OFFSETS, TAGGER_STARTS, TaggerOffset, TaggerOffsets
from stream_nb.store.protocol import ABSENT, Conflict, Store

log = logging.getLogger(__name__)


class GroupReader(Reader):
    """The copy is marked inexact before a batch is sent, and exact once the tagger is idle or stops."""

    _table = "notes"
    _settings: TagSettings

    def __init__(self, cluster: Cluster, settings: TagSettings, store: Store) -> None:
        name = f"{settings.topic}/{settings.group}"
        super().__init__(cluster, settings, store, TAGGER_STARTS.at(name).key)
        self._copy_key = TAGGER_OFFSETS.at(name).key
        self._marked_inexact = False

    def before_batch(self) -> None:
        if not self._marked_inexact:
            self.copy(at_rest=False, always=True)
            self._marked_inexact = True

    def copy(self, *, at_rest: bool, always: bool = False) -> None:
        """Writes `done` to the copy. `at_rest` says that no batch is expected soon, so that it is exact."""
        self._marked_inexact &= not at_rest
        while True:
            stored, entries = self._copied()
            exact_in = self._generation if at_rest else None
            ours = {partition: TaggerOffset(offset, exact_in) for partition, offset in self.done.items()}
            if ours.items() <= entries.items() and not always:
                return
            if at_rest:
                # The broker takes this commit only from the partitions' owner, so a zombie gets no further.
                self.commit(self.done)
            if self._swap_copy(stored, entries | ours):
                return

    def _take_over(self, partitions: Collection[int], membership: Membership) -> Offsets:
        self._identify()
        self._marked_inexact = False
        if not self._copied()[0]:
            self._make_first_copy()
        saved = self._saved(partitions)
        if missing := [partition for partition in partitions if partition not in saved]:
            found = self._first(missing) | self._recover(missing)
            # Committed before any work, so that a copy without an offset in the group always means a loss.
            self._consumer.commit(OffsetCommit(self.topic.name, found, self.topic_key, membership))
            saved |= found
        return saved

    def _saved(self, partitions: Collection[int]) -> Offsets:
        saved = {}
        for partition in partitions:
            match self._consumer.committed(partition):
                # Tools that reset offsets leave no topic key.
                case (offset, key) if not key or self._history.means(key, self.topic):
                    saved[partition] = offset
        return saved

    def _recover(self, partitions: list[int]) -> Offsets:
        """The copied offsets of those partitions that have been read before."""
        _, entries = self._copied()
        offsets = {partition: entries[partition].offset for partition in partitions if partition in entries}
        if not offsets:
            return {}
        ends = self._cluster.end_offsets(self.topic.name, offsets)
        exact = all(entries[p].exact_in == self._generation or ends[p] <= offsets[p] for p in offsets)
        if self._settings.exactly_once and not exact:
            self._report_unknown_place("The store's copy of them may be behind", offsets)
        else:
            log.warning(
                "%s Going on from the store's copy: %s.%s",
                *(self._loss(), _listed(offsets), "" if exact else " Some messages may come out twice."),
            )
        return offsets

    def _make_first_copy(self) -> None:
        """For a group that has a history and no copy, so that only Kafka can tell where it was."""
        topic = self.topic
        saved, starts = self._saved(topic.partitions), self._first(topic.partitions)
        if not saved and self._cluster.end_offsets(topic.name, topic.partitions) != starts:
            output = self._cluster.ensure(self._settings.output_topic)
            if any(self._cluster.end_offsets(output.name, output.partitions, readable=False).values()):
                self._report_unknown_place("The tagger that last ran kept no copy of them", starts)
        self._swap_copy(ABSENT, {partition: TaggerOffset(offset) for partition, offset in saved.items()})

    def _loss(self) -> str:
        group, topic = self._settings.group, self.topic.name
        return f"Kafka has expired or deleted the offsets of group {group} on {topic}."

    def _report_unknown_place(self, why: str, offsets: Offsets) -> None:
        self._report_loss(
            f"{self._loss()} {why}, so messages could be tagged twice. "
            "If you know where it was, set the offsets with kafka-consumer-groups --reset-offsets.",
            way_on=f"from {_listed(offsets)}",
        )

    def _copied(self) -> tuple[bytes, dict[int, TaggerOffset]]:
        """The copy as it is stored, and its offsets of this topic."""
        (stored,) = self._read(self._copy_key)
        return stored, (TAGGER_OFFSETS.decode(stored) or TaggerOffsets()).topics.get(self.topic_key, {})

    def _swap_copy(self, old: bytes, entries: dict[int, TaggerOffset]) -> bool:
        copy = TaggerOffsets({self.topic_key: entries}, secrets.token_hex(8))
        return self._swap(self._copy_key, old, TAGGER_OFFSETS.encode(copy))

    def _swap(self, key: bytes, old: bytes, new: bytes) -> bool:
        # The copy comes first: a history without one is the sign of a tagger that kept no copy.
        if key == self._history_key and not old:
            self._swap_copy(ABSENT, {})
        try:
            self._committer.store.put(self._generation, "notes", {key: new}, {key: old})
        except Conflict:
            return False
        except StoreUnavailable:
            # A full store must not stop tagging. It still takes a commit, at the cost of a model version.
            return super()._swap(key, old, new)
        return True


def _listed(offsets: Offsets) -> str:
    return ", ".join(f"offset {offset} of partition {p}" for p, offset in sorted(offsets.items()))
