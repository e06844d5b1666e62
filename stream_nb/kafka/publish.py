"""`publish`: records onto a topic, keyed by id."""

import math
import time
from collections.abc import Callable, Mapping, Sequence

import msgspec

from stream_nb.core.errors import InvalidSetting
from stream_nb.core.paths import path_getter
from stream_nb.core.records import Item, Record, whole_number
from stream_nb.core.settings import InputFields
from stream_nb.formats.values import iso_time
from stream_nb.kafka.client.cluster import Cluster
from stream_nb.kafka.client.messages import Outgoing
from stream_nb.kafka.client.producer import Producer

_BURST_SECONDS = 0.01  # with a rate, the records of this much time are sent together


def standard_form(record: Record, weight_field: str | None = None) -> dict[str, object]:
    """The record as a worker reads it with no field options. Only a weight keeps the name it had.

    >>> standard_form(Record("hi", "ham", ts=1_500_000, auto=True))
    {'text': 'hi', 'label': 'ham', 'ts': '1970-01-01T00:00:01.500000+00:00', 'label_source': 'auto'}
    """
    fields = msgspec.structs.asdict(record)
    if record.ts is not None:
        fields["ts"] = iso_time(record.ts)
    fields["label_source"] = "auto" if fields.pop("auto") else None
    del fields["meta"]  # its fields keep their own names, beside these
    del fields["arrived"], fields["checks"], fields["seen"]
    if change := fields.pop("change"):
        fields |= {"label": None, "add_labels": change.add, "remove_labels": change.remove}
    fields["retract"] = record.retract or None
    if (weight := fields.pop("weight")) and weight_field:
        fields[weight_field] = weight
    return {name: value for name, value in fields.items() if value is not None}


def _check_meta_fields(fields: InputFields) -> None:
    """A meta field goes out under its own name, which must not be that of another part of the record."""
    sources = {"text": "\n".join(fields.text_field), "label": fields.label_field, "ts": fields.ts_field}
    sources |= {"id": "" if fields.no_ids else ":".join(fields.id_fields)}
    sources |= dict.fromkeys(("tokens", "counts", "numeric", "categorical"), "")
    for name in fields.meta_field:
        if sources.get(name, name) != name:
            raise InvalidSetting(
                f"--meta-field {name} cannot be published: workers would take it for the record's {name}. "
                "Rename that field in the file."
            )


class Publisher:
    """`rate` is in records a second. Change events go out unchanged."""

    def __init__(
        self,
        cluster: Cluster,
        topic: str,
        rate: float | None = None,
        fields: InputFields = InputFields(),  # noqa: B008
        *,
        clock: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        _check_meta_fields(fields)
        self.published = 0
        self._producer = Producer(cluster)
        self._topic = topic
        self._rate = rate
        self._weight_field, self._as_given = fields.weight_field, fields.has_events
        self._clock, self._sleep = clock, sleep
        self._due = -math.inf
        self._lane = 0

    def publish(self, items: Sequence[Item], original: Callable[[int], object] | None = None) -> list[int]:
        """Send the records among `items`, each with the other fields of its `original` object.

        Returns the places of those that are too large for the topic.
        """
        records = [(place, item) for place, item in enumerate(items) if isinstance(item, Record)]
        step = max(1, int(self._rate * _BURST_SECONDS) if self._rate else len(records))
        refused = []
        for start in range(0, len(records), step):
            some = records[start : start + step]
            messages = [self._message(record, original(place) if original else {}) for place, record in some]
            self._wait_for_rate(len(messages))
            too_large: list[int] = []
            self._producer.send(messages, too_large.append)
            refused += [some[index][0] for index in sorted(too_large)]
            self.published += len(messages) - len(too_large)
        return refused

    def close(self) -> None:
        self._producer.close()

    def _message(self, record: Record, original: object) -> Outgoing:
        further = original if isinstance(original, Mapping) else {}
        self._lane += 1
        # The ids 101 and "101.0" are one record, whose messages must stay in order on one partition.
        key = None if record.id is None else whole_number(str(record.id)).encode()
        if self._as_given and further:
            return self._topic, key, msgspec.json.encode(further), [], self._lane
        meta = {
            name: value for name, value in (record.meta or {}).items() if path_getter(name)(further) is None
        }
        value = msgspec.json.encode({**further, **meta, **standard_form(record, self._weight_field)})
        return self._topic, key, value, [], self._lane

    def _wait_for_rate(self, count: int) -> None:
        if self._rate:
            self._producer.connect(self._topic)  # first, so that connecting does not count as falling behind
            now = self._clock()
            # A short delay is made up for; after a long one, a burst would defeat the rate.
            start = self._due if self._due > now - 1 else now
            self._sleep(max(0.0, start - now))
            self._due = start + count / self._rate
