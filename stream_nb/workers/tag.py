"""`worker tag`: a prediction for every message, confirmed before its offset is committed."""

import logging
import time
import uuid
from collections.abc import Callable, Collection
from typing import Any

import msgspec
from kafka import errors

from stream_nb.engine import Engine
from stream_nb.errors import InvalidRecord, InvalidSetting, UnknownModel
from stream_nb.monitoring import Monitor
from stream_nb.records import Prediction
from stream_nb.settings import FEATURE_OPTIONS, SCORING_OPTIONS, InputFields, ModelOptions, RawOptions
from stream_nb.store.protocol import Store
from stream_nb.workers.bodies import bodies
from stream_nb.workers.bookmarks import Bookmarks, Offsets
from stream_nb.workers.cluster import Cluster, Topic
from stream_nb.workers.dead_letters import PREFIX_BYTES, headers_of
from stream_nb.workers.reader import Batch, Reader
from stream_nb.workers.self_training import SelfTraining
from stream_nb.workers.settings import WorkerSettings
from stream_nb.workers.worker import NotYet, Worker
from stream_nb.workers.writer import Message, Writer

_LOST_PLACE = (
    errors.CommitFailedError,
    errors.IllegalGenerationError,
    errors.RebalanceInProgressError,
    errors.UnknownMemberIdError,
)

log = logging.getLogger(__name__)


class GroupBookmarks(Bookmarks):
    """Offsets in the consumer group, where a transaction can move them along with the output."""

    def __init__(
        self, cluster: Cluster, settings: WorkerSettings, store: Store, committed: Callable[[int], int | None]
    ) -> None:
        super().__init__(cluster, settings)
        self._store = store
        self._committed = committed
        self._note = f"kafka/{settings.topic}/{settings.group}"

    def _register(self) -> bytes | None:
        return self._store.note(self._note)

    def _swap_register(self, old: bytes | None, new: bytes) -> None:
        self._store.swap_note(self._note, old, new)

    def _saved(self, topic: Topic, partitions: Collection[int]) -> Offsets:
        return {p: offset for p in partitions if (offset := self._committed(p)) is not None}


class TagWorker(Worker):
    def __init__(self, store: Store, cluster: Cluster, monitor: Monitor, options: RawOptions) -> None:
        settings = WorkerSettings.of("tag", options)
        engine = Engine(store, ModelOptions.of(options, stored=FEATURE_OPTIONS, own=SCORING_OPTIONS))
        super().__init__(cluster, settings, monitor, engine)
        self.tagged = 0
        self._model = store.model
        self._scorer = engine.scorer
        self._bookmarks = GroupBookmarks(cluster, settings, store, self._committed)
        self._output = options["output_topic"]
        self._top, self._explain = options.get("top"), bool(options.get("explain"))
        self._keep_input = bool(options.get("keep_input"))
        self._self_training = _self_training(options)
        self._outputs += [self._output, *([self._self_training.topic] if self._self_training else [])]
        self._exactly_once = bool(options.get("exactly_once"))
        # The group's generation fences a zombie, so the id need not be the same after a restart.
        name = cluster.options.get("transactional_id") or f"{settings.group}.{uuid.uuid4().hex}"
        self._writer = Writer(cluster, name if self._exactly_once else None)

    def _step(self) -> None:
        try:
            super()._step()
        except UnknownModel:
            raise NotYet(
                f"Model {self._model!r} does not exist yet. Check --model, or learn some labels."
            ) from None
        except _LOST_PLACE:
            log.warning("The group moved on before this worker's offsets were committed. Rejoining it.")
            if self._reader:
                self._reader.rewind()

    def _prepare(self) -> None:
        self._require_trained(self._scorer.refresh().trained)
        # Aborts an unfinished transaction, which would hold up the reading of the group's offsets.
        self._writer.open()

    def _chores(self, reader: Reader) -> None:
        """Keeps the readiness probe true to the store while the topic is idle."""
        self._require_trained(self._scorer.refresh().trained)

    def _work(self, reader: Reader, batch: Batch) -> None:
        began = time.perf_counter()
        messages = [message for message in batch.messages if message.value is not None]
        decode, parse = self._engine.messages.decode, self._engine.messages.parse
        objects = [decode(message.value) for message in messages]
        items = [parse(obj, message.key) for obj, message in zip(objects, messages, strict=True)]
        tagged = self._scorer.tag(items, explain=self._explain)
        self._require_trained(self._scorer.model is not None and self._scorer.model.trained)
        seconds = time.perf_counter() - began
        predictions = tagged.predictions

        def shrink(index: int) -> Message | None:
            if index >= len(messages):
                log.warning("An automatic label was too large for its topic, and was left out.")
                return None
            return self._stand_in(messages[index], predictions[index])

        outputs = self._predictions(messages, objects, predictions)
        if self._self_training:
            outputs += self._self_training.labels(reader.topic.id, messages, objects, predictions)
        self._dead_letters.send([(messages[index], error) for index, error in tagged.rejects])
        if self._exactly_once:
            offsets, member = reader.for_kafka(batch.ends), reader.membership
            self._writer.send(
                outputs, shrink, lambda producer: producer.send_offsets_to_transaction(offsets, member)
            )
        else:
            self._writer.send(outputs, shrink)
            reader.commit(batch.ends)
        reader.done.update(batch.ends)
        self._monitor.skipped(len(batch.messages) - len(messages))
        if messages:
            self._monitor.tagged(tagged, seconds, self._scorer)
            self.tagged += len(messages)

    def _predictions(
        self, messages: list[Any], objects: list[Any], predictions: list[Prediction]
    ) -> list[Message]:
        values = bodies(predictions, self._top, objects if self._keep_input else None)
        topic = self._output
        return [
            (topic, message.key, value, message.headers and headers_of(message), message.partition)
            for message, value in zip(messages, values, strict=True)
        ]

    def _stand_in(self, message: Any, prediction: Prediction) -> Message:
        """For a prediction that the output topic finds too large: the label alone, and a dead letter."""
        error = InvalidRecord(
            "output_too_large", f"The whole prediction is too large for topic {self._output}."
        )
        self._dead_letters.send([(message, error)])
        body = msgspec.structs.replace(prediction, explanation=None, error=prediction.error or str(error))
        key = message.key and message.key[:PREFIX_BYTES]
        return self._output, key, msgspec.json.encode(body.to_dict(top=1)), [], message.partition

    def _require_trained(self, trained: bool) -> None:
        if not trained:
            raise NotYet(f"Model {self._model!r} is not trained yet: it needs two classes.")

    def _committed(self, partition: int) -> int | None:
        return self._reader.committed(partition) if self._reader else None

    def _disconnect(self) -> None:
        self._writer.close()
        super()._disconnect()


def _self_training(options: RawOptions) -> SelfTraining | None:
    if options.get("self_train") is None:
        return None
    if not options.get("feedback_topic"):
        raise InvalidSetting("--self-train needs --feedback-topic, the topic that a learner reads.")
    return SelfTraining(options["feedback_topic"], options["self_train"], InputFields.of(options))
