"""A tagger's offsets: in its consumer group, with a copy in the store for when Kafka loses them.

The group is the authority, because a transaction can move its offsets along with the output, and Kafka's own
tools can reset them. But Kafka deletes the offsets of a group that has been empty for a week, by default.
"""

import logging
import secrets
from collections.abc import Callable, Collection

from stream_nb.core.errors import StoreUnavailable
from stream_nb.core.services import TagSettings
from stream_nb.kafka.client.cluster import Cluster
from stream_nb.kafka.client.consumer import Consumer
from stream_nb.kafka.client.messages import Membership, OffsetCommit, Offsets, Topic
from stream_nb.kafka.offsets import OffsetStore
from stream_nb.kafka.reader import Reader
from stream_nb.learning.committer import Committer, give_up
from stream_nb.model.catalogue import TAGGER_OFFSETS, TAGGER_STARTS, TaggerOffset, TaggerOffsets
from stream_nb.store.protocol import Commit, Conflict, Store

log = logging.getLogger(__name__)


class GroupOffsets(OffsetStore):
    """The copy is marked inexact before a batch is sent, and exact once the tagger is idle or stops."""

    def __init__(self, cluster: Cluster, settings: TagSettings, store: Store) -> None:
        super().__init__(cluster, settings)
        self._output, self._exactly_once = settings.output_topic, settings.exactly_once
        self._store, self._committer = store, Committer(store, give_up)
        self._history_note = TAGGER_STARTS.at(f"{settings.topic}/{settings.group}").key
        self._copy_note = TAGGER_OFFSETS.at(f"{settings.topic}/{settings.group}").key
        self._marked_inexact = False

    def take_over(
        self, topic: Topic, partitions: Collection[int], consumer: Consumer, membership: Membership
    ) -> Offsets:
        self._identify(topic)
        self._marked_inexact = False
        if self._note(self._copy_note) is None:
            self._make_first_copy(topic, consumer)
        saved = self._saved(topic, partitions, consumer)
        if missing := [partition for partition in partitions if partition not in saved]:
            found = self._first(topic, missing) | self._recover(topic, missing)
            # Committed before any work, so that a copy without an offset in the group always means a loss.
            consumer.commit(OffsetCommit(topic.name, found, self.topic_key, membership))
            saved |= found
        return saved

    def before_batch(self, reader: Reader) -> None:
        if not self._marked_inexact:
            self._update(reader.done, always=True)
            self._marked_inexact = True

    def copy(self, reader: Reader, *, at_rest: bool) -> None:
        """Brings the copy up to date. `at_rest` says that no batch is expected soon."""
        if at_rest:
            self._marked_inexact = False
            # The broker takes this commit only from the partitions' owner, so a zombie gets no further.
            self._update(reader.done, vouch=lambda: reader.commit(reader.done))
        else:
            self._update(reader.done)

    def _stored_history(self) -> bytes | None:
        return self._note(self._history_note)

    def _swap_history(self, old: bytes | None, new: bytes) -> None:
        # The copy comes first: a history without one is the sign of a tagger that kept no copy.
        if old is None and self._note(self._copy_note) is None:
            self._swap(self._copy_note, None, TAGGER_OFFSETS.encode(TaggerOffsets()))
        self._swap(self._history_note, old, new)

    def _saved(self, topic: Topic, partitions: Collection[int], consumer: Consumer) -> Offsets:
        saved = {}
        for partition in partitions:
            match consumer.committed(partition):
                # Tools that reset offsets leave no topic key.
                case (offset, key) if not key or self._history.means(key, topic):
                    saved[partition] = offset
        return saved

    def _recover(self, topic: Topic, partitions: list[int]) -> Offsets:
        """The copied offsets of those partitions that have been read before."""
        entries = _decode(self._note(self._copy_note)).topics.get(self.topic_key, {})
        offsets = {partition: entries[partition].offset for partition in partitions if partition in entries}
        if not offsets:
            return {}
        ends = self._cluster.end_offsets(topic.name, offsets)
        exact = all(entries[p].exact_in == self._generation or ends[p] <= offsets[p] for p in offsets)
        if self._exactly_once and not exact:
            self._report_unknown_place(topic, "The store's copy of them may be behind", offsets)
        else:
            log.warning(
                "%s Going on from the store's copy: %s.%s",
                *(self._loss(topic), _listed(offsets), "" if exact else " Some messages may come out twice."),
            )
        return offsets

    def _make_first_copy(self, topic: Topic, consumer: Consumer) -> None:
        """For a group that has a history and no copy, so that only Kafka can tell where it was."""
        saved, starts = self._saved(topic, topic.partitions, consumer), self._first(topic, topic.partitions)
        if not saved and self._cluster.end_offsets(topic.name, topic.partitions) != starts:
            output = self._cluster.ensure(self._output)
            if any(self._cluster.end_offsets(output.name, output.partitions, readable=False).values()):
                self._report_unknown_place(topic, "The tagger that last ran kept no copy of them", starts)
        copy = TaggerOffsets(
            {self.topic_key: {partition: TaggerOffset(offset) for partition, offset in saved.items()}}
        )
        self._swap(self._copy_note, None, TAGGER_OFFSETS.encode(copy))

    def _loss(self, topic: Topic) -> str:
        return f"Kafka has expired or deleted the offsets of group {self._settings.group} on {topic.name}."

    def _report_unknown_place(self, topic: Topic, why: str, offsets: Offsets) -> None:
        self.report_loss(
            f"{self._loss(topic)} {why}, so messages could be tagged twice. "
            "If you know where it was, set the offsets with kafka-consumer-groups --reset-offsets.",
            way_on=f"from {_listed(offsets)}",
        )

    def _update(
        self, done: Offsets, *, always: bool = False, vouch: Callable[[], None] | None = None
    ) -> None:
        """Writes `done` to the copy: as exact if `vouch` is given, which must raise if that is not so."""
        while True:
            stored = self._note(self._copy_note)
            copy = _decode(stored)
            entries = copy.topics.get(self.topic_key, {})
            ours = {
                p: TaggerOffset(offset, self._generation if vouch else None) for p, offset in done.items()
            }
            if ours.items() <= entries.items() and not always:
                return
            if vouch:
                vouch()
            copy = TaggerOffsets({self.topic_key: entries | ours}, secrets.token_hex(8))
            if self._swap(self._copy_note, stored, TAGGER_OFFSETS.encode(copy)):
                return

    @property
    def _generation(self) -> str:
        """The model's generation at the last read of a note."""
        return self._committer.model.head.cursor.generation

    def _note(self, name: bytes) -> bytes | None:
        """Unlike `Store.note`, this does not fetch the model's counters again while they are unchanged."""
        return self._committer.read({"notes": [name]})[1].values["notes"][0] or None

    def _swap(self, name: bytes, old: bytes | None, new: bytes) -> bool:
        try:
            self._store.put(self._generation, "notes", {name: new}, {name: old or b""})
        except Conflict:
            return False
        except StoreUnavailable:
            # A full store must not stop tagging. It still takes a commit, at the cost of a model version.
            commit = Commit(generation=self._generation, time=self._committer.now(), frees=True)
            commit.assumes, commit.writes = {"notes": {name: old or b""}}, {"notes": {name: new}}
            return self._committer.apply(commit)
        return True


def _decode(stored: bytes | None) -> TaggerOffsets:
    return TAGGER_OFFSETS.decode(stored) or TaggerOffsets()


def _listed(offsets: Offsets) -> str:
    return ", ".join(
        f"offset {offset} of partition {partition}" for partition, offset in sorted(offsets.items())
    )
