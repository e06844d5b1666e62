"""`worker tag`: a prediction for every message, confirmed before its offset is committed."""

import logging
import secrets
import time
import uuid
from collections.abc import Collection, Iterator

import msgspec

from stream_nb.core.batch import Batch
from stream_nb.core.errors import InvalidRecord, StoreUnavailable, UnknownModel
from stream_nb.core.records import Combined, Prediction, Status, whole_number
from stream_nb.core.services import TagSettings
from stream_nb.core.settings import KAFKA_KEY
from stream_nb.engine.engine import Engine
from stream_nb.engine.routed_tags import RoutedTags, Tags
from stream_nb.formats.debezium import row_of
from stream_nb.formats.files.layout import WITHOUT_A_LABEL
from stream_nb.formats.parsing import RecordParser
from stream_nb.kafka.client.cluster import Cluster
from stream_nb.kafka.client.errors import Rebalanced
from stream_nb.kafka.client.messages import Fetched, Incoming, Membership, Offsets, Outgoing, headers_of
from stream_nb.kafka.client.producer import Producer
from stream_nb.kafka.dead_letters import PREFIX_BYTES, REPLAYED_FOR
from stream_nb.kafka.reader import Reader
from stream_nb.kafka.worker import NotYet, Worker
from stream_nb.model.catalogue import TAGGER_OFFSETS, TAGGER_STARTS, TaggerOffset, TaggerOffsets
from stream_nb.model.state import Model
from stream_nb.monitoring import Monitor
from stream_nb.scoring.tagged import Tagged
from stream_nb.store.protocol import ABSENT, Conflict, Store

log = logging.getLogger(__name__)


class GroupReader(Reader):
    """Its offsets are in its consumer group, with a copy in the store for when Kafka loses them.

    The group is the authority, because a transaction can move its offsets along with the output, and Kafka's
    own tools can reset them. But Kafka deletes the offsets of a group that has been empty for a week, by
    default. The copy is marked inexact before a batch is sent, and exact once the tagger is idle or stops.
    """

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
            self._consumer.commit(self.offset_commit(found, membership))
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


class TagWorker(Worker):
    _reader: GroupReader
    _settings: TagSettings
    _role = "tag"

    def __init__(
        self,
        store: Store,
        cluster: Cluster,
        monitor: Monitor,
        settings: TagSettings,
        route: str | None = None,
    ) -> None:
        super().__init__(
            cluster, settings, monitor, Engine(store, settings.model_options, stream=True), route
        )
        self.tagged = 0
        self._reader = GroupReader(cluster, settings, store)
        self._idle = True  # no batch since the last chores
        self._output = settings.output_topic
        self._review = settings.review_topic or self._output
        self._outputs += dict.fromkeys((self._output, self._review))
        if settings.self_train is not None and settings.feedback_topic:
            self._outputs.append(settings.feedback_topic)
        # The group's generation fences a zombie, so the id need not be the same after a restart.
        name = cluster.transactional_id or f"{settings.group}.{uuid.uuid4().hex}"
        self._producer = Producer(cluster, name if settings.exactly_once else None)

    def _step(self) -> None:
        try:
            super()._step()
        except UnknownModel as error:
            if self._engine.role != "current":  # such as a candidate that has been promoted
                raise NotYet(str(error)) from None
            raise NotYet(
                f"Model {self._engine.name!r} does not exist yet. Check --model, or learn some labels."
            ) from None
        except Rebalanced:
            log.warning("The group moved on before this worker's offsets were committed. Rejoining it.")
            self._reader.rewind()

    def _prepare(self) -> None:
        self._check_store().featurizer.warm_up()
        # Aborts an unfinished transaction, which would hold up the reading of the group's offsets.
        self._producer.connect()

    def _chores(self) -> None:
        self._check_store()  # keeps the readiness probe true while the topic is idle
        self._reader.copy(at_rest=self._idle)
        self._idle = True

    def _check_store(self) -> Model:
        self._engine.store.ping()
        self._require_trained(model := self._engine.current(fresh=True))
        return model

    def _leave(self) -> None:
        self._reader.copy(at_rest=True)

    def _work(self, batch: Fetched) -> None:
        self._idle = False
        self._reader.before_batch()
        start = 0
        while True:
            stop = start + self._next_step(len(batch.messages) - start)
            self._deliver(Fetched(batch.messages[start:stop], batch.ends_of(start, stop)))
            self._recovered()
            # After a stop or a rebalance, the partitions' next owner reads the rest.
            if (start := stop) == len(batch.messages) or self.stopping or not self._reader.positioned:
                return

    def _deliver(self, batch: Fetched) -> None:
        """Tags one step of a batch, and commits its offsets once the output is confirmed."""
        began = time.perf_counter()
        messages, objects, items = self._unpack(batch.messages, self._parser())
        if len(kept := items.unskipped()) < len(items):
            messages, objects = [messages[at] for at in kept], [objects[at] for at in kept]
            items = items.taken(kept)
        tagged = self._tag(messages, objects, items)
        seconds = time.perf_counter() - began
        del items  # the output of a large batch takes as much memory again
        if not self._settings.keep_input and self._settings.self_train is None:
            objects = []

        def shrink(index: int) -> Outgoing | None:
            if index >= len(messages):
                log.warning("An automatic label was too large for its topic, and was left out.")
                return None
            return self._stand_in(messages[index], tagged.predictions[index])

        outputs = self._predictions(messages, objects, tagged)
        outputs += self._automatic_labels(messages, objects, tagged)
        self._dead_letters.send([(messages[index], error) for index, error in tagged.rejects])
        if self._settings.exactly_once:
            self._producer.send(outputs, shrink, self._reader.offset_commit(batch.ends))
        else:
            self._producer.send(outputs, shrink)
            self._reader.commit(batch.ends)
        self._reader.done.update(batch.ends)
        self._monitor.skipped(len(batch.messages) - len(messages))
        self.tagged += len(messages)
        if messages and isinstance(tagged, Tagged):  # a router has told each model's own monitor
            self._engine.report(self._monitor, tagged, seconds)

    def _next_step(self, waiting: int) -> int:
        return self._engine.next_step(waiting)

    def _parser(self) -> RecordParser:
        return self._engine.messages

    def _tag(self, messages: list[Incoming], objects: list[object], items: Batch) -> Tags:
        tagged = self._engine.tag(items, top=self._settings.top, explain=self._settings.explain)
        self._require_trained(self._engine.last_tagged_with)
        return tagged

    def _predictions(self, messages: list[Incoming], objects: list[object], tagged: Tags) -> list[Outgoing]:
        inputs = (None if isinstance(obj, InvalidRecord) else obj for obj in objects)
        values = tagged.json(inputs if self._settings.keep_input else None)
        topics = map(self._topic_for, tagged.statuses)
        return [
            (topic, message.key, value, headers_of(message) if message.headers else [], message.partition)
            for topic, message, value in zip(topics, messages, values, strict=True)
        ]

    def _automatic_labels(
        self, messages: list[Incoming], objects: list[object], tagged: Tags
    ) -> Iterator[Outgoing]:
        """Each is the message itself with more fields, so the learner takes the tagger's field options."""
        threshold, topic = self._settings.self_train, self._settings.feedback_topic
        if threshold is None or not topic:
            return
        fields = self._engine.options.fields
        for message, obj, prediction in zip(messages, objects, tagged.predictions, strict=True):
            answers = (
                prediction.targets if isinstance(prediction, Combined) else {fields.label_field: prediction}
            )
            sure = {
                name: one.label if one.labels is None else one.labels
                for name, one in answers.items()
                if one.status == "ok" and _certainty(one) >= threshold
            }
            if not sure:
                continue
            # Named by its origin, a message that is tagged twice is still learned once.
            origin = f"{self._reader.topic_key}/{message.partition}/{message.offset}"
            id_ = origin if prediction.id is None else prediction.id
            ids = dict.fromkeys(fields.id_fields, id_) if prediction.id is None else fields.id_values(id_)
            key = whole_number(str(ids.pop(KAFKA_KEY, id_))).encode()
            row = row_of(obj) if fields.has_events else obj
            assert isinstance(row, dict)  # anything else is rejected
            kept = {name: value for name, value in row.items() if name not in (*WITHOUT_A_LABEL, *answers)}
            record = kept | ids | sure | {"label_source": "auto"}
            headers = headers_of(message) if isinstance(tagged, RoutedTags) else []  # one may name the tenant
            yield (
                topic,
                key,
                msgspec.json.encode(record),
                [one for one in headers if one[0] != REPLAYED_FOR],
                0,
            )

    def _topic_for(self, status: Status) -> str:
        return self._output if status == "ok" else self._review

    def _stand_in(self, message: Incoming, prediction: Prediction | Combined) -> Outgoing:
        """For a prediction that its topic finds too large: the label alone, and a dead letter."""
        topic = self._topic_for(prediction.status)
        error = InvalidRecord("output_too_large", f"The whole prediction is too large for topic {topic}.")
        self._dead_letters.send([(message, error)])
        for one in prediction.targets.values() if isinstance(prediction, Combined) else [prediction]:
            one.explanation, one.error = None, one.error or str(error)
        key = message.key and message.key[:PREFIX_BYTES]
        return topic, key, msgspec.json.encode(prediction.to_dict(top=1)), [], message.partition

    def _require_trained(self, model: Model | None) -> None:
        if not (model and model.trained):
            raise NotYet(f"Model {self._engine.name!r} is not trained yet: it needs two classes.")

    def _disconnect(self) -> None:
        self._producer.close()
        super()._disconnect()


def _certainty(prediction: Prediction) -> float:
    """Of a set of labels, that of its least sure decision."""
    if prediction.labels is None:
        return prediction.confidence or 0
    shares = prediction.probabilities.items()
    return min((share if label in prediction.labels else 1 - share for label, share in shares), default=0)
