"""Confident predictions as automatic labels, for a learner to read."""

from collections.abc import Iterator, Sequence

import msgspec

from stream_nb.core.records import Prediction, whole_number
from stream_nb.core.settings import KAFKA_KEY, InputFields
from stream_nb.formats.debezium import row_of
from stream_nb.kafka.client.messages import Incoming, Outgoing


class SelfTraining(msgspec.Struct, frozen=True):
    """A label is the message itself with more fields, so the learner takes the tagger's field options."""

    topic: str
    threshold: float
    fields: InputFields

    def labels(
        self,
        topic_key: str,
        messages: Sequence[Incoming],
        objects: Sequence[object],
        predictions: Sequence[Prediction],
    ) -> Iterator[Outgoing]:
        for message, obj, prediction in zip(messages, objects, predictions, strict=True):
            if prediction.status != "ok" or (prediction.confidence or 0) < self.threshold:
                continue
            # Named by its origin, a message that is tagged twice is still learned once.
            id_ = (
                f"{topic_key}/{message.partition}/{message.offset}"
                if prediction.id is None
                else prediction.id
            )
            row = row_of(obj) if self.fields.envelope else obj
            assert isinstance(row, dict)  # anything else is rejected
            record = row | {self.fields.label_field: prediction.label, "label_source": "auto"}
            record.pop("retract", None)
            if self.fields.id_field != KAFKA_KEY:
                record[self.fields.id_field] = id_
            yield self.topic, whole_number(str(id_)).encode(), msgspec.json.encode(record), [], 0
