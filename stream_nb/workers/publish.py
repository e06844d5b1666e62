"""`publish`: records onto a topic, keyed by id."""

import time
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from stream_nb.records import Item, Record
from stream_nb.workers.cluster import Cluster
from stream_nb.workers.writer import Message, Writer

_PACE_SECONDS = 0.01


def standard_form(record: Record) -> dict[str, Any]:
    """The record as a worker reads it with no field options.

    >>> standard_form(Record("hi", "ham", ts=1_500_000, auto=True))
    {'text': 'hi', 'label': 'ham', 'ts': '1970-01-01T00:00:01.500000+00:00', 'label_source': 'auto'}
    """
    fields = msgspec.structs.asdict(record)
    if record.ts is not None:
        fields["ts"] = (datetime.fromtimestamp(0, UTC) + timedelta(microseconds=record.ts)).isoformat()
    fields["label_source"] = "auto" if fields.pop("auto") else None
    fields["retract"] = record.retract or None
    return {name: value for name, value in fields.items() if value is not None}


class Publisher:
    """`rate` is in records a second."""

    def __init__(self, cluster: Cluster, topic: str, rate: float | None = None) -> None:
        self.published = 0
        self._writer = Writer(cluster)
        self._topic = topic
        self._rate = rate
        self._due = 0.0
        self._lane = 0

    def publish(self, items: Sequence[Item], original: Callable[[int], Any] | None = None) -> list[int]:
        """Send the records among `items`, each with the other fields of its `original` object.

        Returns the places of those that are too large for the topic.
        """
        records = [(place, item) for place, item in enumerate(items) if isinstance(item, Record)]
        step = max(1, int(self._rate * _PACE_SECONDS) if self._rate else len(records))
        refused = []
        for start in range(0, len(records), step):
            some = records[start : start + step]
            messages = [self._message(record, original(place) if original else {}) for place, record in some]
            self._pace(len(messages))
            too_large: list[int] = []
            self._writer.send(messages, too_large.append)
            refused += [some[index][0] for index in sorted(too_large)]
            self.published += len(messages) - len(too_large)
        return refused

    def close(self) -> None:
        self._writer.close()

    def _message(self, record: Record, further: Mapping[str, Any]) -> Message:
        self._lane += 1
        key = None if record.id is None else str(record.id).encode()
        return self._topic, key, msgspec.json.encode({**further, **standard_form(record)}), [], self._lane

    def _pace(self, count: int) -> None:
        if self._rate:
            self._writer.open().partitions_for(self._topic)  # connecting is no delay to make up for
            now = time.monotonic()
            # A short delay is made up for; after a long one, a burst would defeat the rate.
            start = self._due if self._due > now - 1 else now
            time.sleep(max(0.0, start - now))
            self._due = start + count / self._rate
