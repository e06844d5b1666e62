"""Listing a topic's dead letters, and sending them back, each once."""

import base64
import hashlib
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice
from typing import Any

import msgspec

from stream_nb.core.errors import StreamNBError
from stream_nb.formats.values import iso_time
from stream_nb.kafka.client.cluster import Cluster
from stream_nb.kafka.client.messages import Incoming, Outgoing, headers_of
from stream_nb.kafka.client.producer import Producer
from stream_nb.kafka.client.scan import scan
from stream_nb.kafka.dead_letters import HEADER_PREFIX, REPLAYED_FOR, reader_name

_PER_TRANSACTION = 200  # letters; each may be a megabyte


class Letter:
    """A dead letter. Those of release 1.0 name no model or worker."""

    def __init__(self, message: Incoming) -> None:
        facts = {
            name.removeprefix(HEADER_PREFIX): value or b""
            for name, value in message.headers
            if name.startswith(HEADER_PREFIX)
        }
        self.message, self.key = message, facts.pop("key", None)
        self._facts = {name: value.decode(errors="replace") for name, value in facts.items()}
        self.reason, self.topic, self.model = map(self._facts.get, ("reason", "topic", "model"))
        self.is_truncated = "truncated" in facts
        self._reader = reader_name(self.model, self._facts.get("worker", "")) if self.model else None
        # A worker that dies before its commit writes the same letter again. The time tells two messages
        # apart that had one offset in a topic and in its re-creation.
        origin = [*map(self._facts.get, ("topic", "partition", "offset", "timestamp")), self._reader]
        self.identity = hashlib.sha256(msgspec.json.encode(origin)).hexdigest()[:32].encode()

    def as_dict(self) -> dict[str, Any]:
        """A key or value that is no text is in Base64, under another name."""
        shown: dict[str, Any] = {
            name: self._facts.get(name) for name in ("reason", "error", "model", "worker")
        }
        shown |= {
            "topic": self.topic,
            "partition": self._number("partition"),
            "offset": self._number("offset"),
        }
        shown["timestamp"] = None if (ms := self._number("timestamp")) is None else iso_time(1000 * ms)
        for name, raw in ("key", self.key), ("value", self.message.value):
            text = raw and raw.decode(errors="replace")
            if raw and isinstance(text, str) and (text.encode() != raw or "\0" in text):
                shown[f"{name}_base64"] = base64.b64encode(raw).decode()
            else:
                shown[name] = None if raw is None else text or ""
        return shown | ({"truncated": True} if self.is_truncated else {})

    def original(self, topic: str) -> Outgoing:
        headers = [header for header in headers_of(self.message) if not header[0].startswith(HEADER_PREFIX)]
        headers += [(REPLAYED_FOR, self._reader.encode())] if self._reader else []
        # kafka-python refuses a message with neither, which other clients can send.
        key = b"" if self.key is None and self.message.value is None else self.key
        return topic, key, self.message.value, headers, self._number("partition") or 0

    def _number(self, name: str) -> int | None:
        text = self._facts.get(name, "")
        return int(text) if text.isdecimal() and len(text) < 20 else None


class DeadLetterTopic:
    """`topic`'s letters. Another topic, which ends in `.replayed`, has a mark for each that was sent back."""

    def __init__(self, cluster: Cluster, topic: str, name: str) -> None:
        self._cluster, self._topic, self._name, self._marks = cluster, topic, name, f"{name}.replayed"
        if not (described := cluster.describe(name)):
            raise StreamNBError(f"There is no topic {name}. Check --topic and --dead-letter.")
        self._described = described

    def letters(self, wanted: Callable[[Letter], bool], replayed_too: bool = False) -> Iterator[Letter]:
        marks = None if replayed_too else self._cluster.describe(self._marks)
        seen = {message.key for message in scan(self._cluster, marks)} if marks else set()
        for letter in map(Letter, scan(self._cluster, self._described)):
            if letter.topic == self._topic and letter.identity not in seen and wanted(letter):
                seen.add(letter.identity)
                yield letter

    def replay(
        self, wanted: Callable[[Letter], bool], again: bool, advance: Callable[[int], None]
    ) -> dict[str, int]:
        """A message and its mark are one transaction, so this can be killed and run again."""
        if not self._cluster.describe(self._topic):
            raise StreamNBError(f"There is no topic {self._topic} to send them to. Check --topic.")
        self._cluster.ensure(self._marks, 1)
        counts = {"replayed": 0, "too_large": 0}
        name = self._cluster.transactional_id or f"stream-nb.replay.{self._name}"
        with closing(Producer(self._cluster, name)) as producer:
            producer.connect()  # first: it ends an earlier run's transaction, whose marks must be settled
            letters = self.letters(wanted, again)
            while some := list(islice(letters, _PER_TRANSACTION)):
                sent = self._send(producer, [letter for letter in some if not letter.is_truncated])
                counts["replayed"] += sent
                counts["too_large"] += len(some) - sent
                advance(len(some))
        return counts

    def _send(self, producer: Producer, letters: list[Letter]) -> int:
        while letters:
            marks: list[Outgoing] = [(self._marks, letter.identity, b"", [], 0) for letter in letters]
            try:
                producer.send([*(letter.original(self._topic) for letter in letters), *marks], _give_up)
                break
            except _TooLarge as refused:
                del letters[refused.args[0] % len(letters)]
        return len(letters)


class _TooLarge(Exception):
    """Send the others without the letter at this index, and without its mark."""


def _give_up(index: int) -> None:
    raise _TooLarge(index)
