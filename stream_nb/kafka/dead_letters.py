"""The dead-letter topic: writing each reject's bytes with why and where from, listing, and replaying."""

import base64
import hashlib
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import islice
from typing import Any

import msgspec

from stream_nb.core.errors import InvalidRecord, StreamNBError, flag
from stream_nb.formats.values import iso_time
from stream_nb.kafka.client.cluster import Cluster
from stream_nb.kafka.client.consumer import scan
from stream_nb.kafka.client.messages import Headers, Incoming, Outgoing, header_of, headers_of
from stream_nb.kafka.client.producer import Producer

PREFIX_BYTES = 1024  # how much is kept of a key or value that is too large to send whole
HEADER_PREFIX = "stream_nb."
# On a replayed message: the start of `reader_name` of the workers that are to read it.
REPLAYED_FOR = HEADER_PREFIX + "replayed_for"
# On a letter and its replay: the store's time, in epoch microseconds, when a learner first set it aside.
_REJECTED_AT = HEADER_PREFIX + "rejected_at"
_PER_TRANSACTION = 200  # letters; each may be a megabyte

log = logging.getLogger(__name__)


def origin(message: Incoming) -> str:
    return f"{message.topic}/{message.partition}/{message.offset}"


def reader_name(model: str, role: str) -> str:
    return f"{model}/{role}"


def first_rejected(message: Incoming) -> int | None:
    return _whole(header_of(message, _REJECTED_AT) or b"")


def _whole(digits: bytes) -> int | None:
    return int(digits) if digits.isdigit() and len(digits) < 19 else None


def _own_headers(message: Incoming) -> Headers:
    """A replayed dead letter that fails again carries the headers of its last failure, which are left out."""
    return [header for header in headers_of(message) if not header[0].startswith(HEADER_PREFIX)]


class DeadLetters:
    def __init__(self, cluster: Cluster, topic: str, model: str, role: str) -> None:
        self.topic, self._model, self._role = topic, model, role
        self._producer = Producer(cluster)

    def send(self, rejects: Sequence[tuple[Incoming, InvalidRecord]]) -> None:
        """Returns once the broker has them all."""
        if not rejects:
            return
        letters = [self._letter(message, error, whole=True) for message, error in rejects]
        self._producer.send(letters, lambda index: self._letter(*rejects[index], whole=False))
        message, error = rejects[0]
        log.warning(
            "Sent %d rejected message(s) to %s; the first is %s, for %s.",
            *(len(rejects), self.topic, origin(message), error.reason),
        )

    def _letter(self, message: Incoming, error: InvalidRecord, whole: bool) -> Outgoing:
        facts = {
            "reason": error.reason,
            "error": error.detail(flag)[:500],
            "model": error.model or self._model,
            "worker": self._role,
            "topic": message.topic,
            "partition": message.partition,
            "offset": message.offset,
            "timestamp": message.timestamp,
            **({} if whole else {"truncated": "true", "length": len(message.value or b"")}),
        }
        headers = [(HEADER_PREFIX + name, str(fact).encode(errors="replace")) for name, fact in facts.items()]
        if message.key is not None:
            headers.append((HEADER_PREFIX + "key", message.key if whole else message.key[:PREFIX_BYTES]))
        if time := first_rejected(message) or error.time:
            headers.append((_REJECTED_AT, b"%d" % time))
        headers += _own_headers(message) if whole else []
        value = message.value if whole or message.value is None else message.value[:PREFIX_BYTES]
        return self.topic, origin(message).encode(), value, headers, 0

    def close(self) -> None:
        self._producer.close()


class Letter:
    """A dead letter as it is read. An old one may name no model, worker or time."""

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
        texts = "reason", "error", "model", "worker", "topic"
        shown: dict[str, Any] = {name: self._facts.get(name) for name in texts}
        shown |= {name: self._number(name) for name in ("partition", "offset")}
        shown["timestamp"] = None if (ms := self._number("timestamp")) is None else iso_time(1000 * ms)
        for name, raw in ("key", self.key), ("value", self.message.value):
            text = None if raw is None else raw.decode(errors="replace")
            if raw and text and (text.encode() != raw or "\0" in text):
                shown[f"{name}_base64"] = base64.b64encode(raw).decode()
            else:
                shown[name] = text
        return shown | ({"truncated": True} if self.is_truncated else {})

    def original(self, topic: str) -> Outgoing:
        time = first_rejected(self.message) or 1000 * self.message.timestamp
        headers = [*_own_headers(self.message), (_REJECTED_AT, b"%d" % time)]
        headers += [(REPLAYED_FOR, self._reader.encode())] if self._reader else []
        # kafka-python refuses a message with neither, which other clients can send.
        key = b"" if self.key is None and self.message.value is None else self.key
        return topic, key, self.message.value, headers, self._number("partition") or 0

    def _number(self, name: str) -> int | None:
        return _whole(self._facts.get(name, "").encode())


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
        self, wanted: Callable[[Letter], bool], again: bool, advance: Callable[[int], object]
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
