"""Sending that returns only once the broker has confirmed every message."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from kafka import ConsumerGroupMetadata, errors
from kafka.partitioner import murmur2

from stream_nb.core.errors import StreamNBError
from stream_nb.kafka.client.cluster import Cluster
from stream_nb.kafka.client.compat import UnflushedProducer
from stream_nb.kafka.client.consumer import client_offsets
from stream_nb.kafka.client.messages import OffsetCommit, Outgoing

# Given the index of a message that Kafka finds too large: a smaller one to send, or None to leave it out.
Shrink = Callable[[int], Outgoing | None]

_MOST_FUTURES = 20_000  # after so many, those that have succeeded go: each takes more memory than its message
_TOO_LARGE = (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError)
# The constants of MurmurHash2, with the seed of Kafka's Java client.
_SEED, _MULTIPLIER = 0x9747B28C, np.uint32(0x5BD1E995)
_MIN_KEYS_FOR_NUMPY = 16  # fewer keys of one length are quicker to hash one by one


class Producer:
    """Its client is replaced after any failure, since a failed batch leaves its sequence in doubt.

    With a `transactional_id`, each `send` is one transaction, and a new client aborts the unfinished one.
    """

    def __init__(self, cluster: Cluster, transactional_id: str | None = None) -> None:
        self._cluster = cluster
        self._transactional_id = transactional_id
        self._producer: Any = None

    def connect(self, topic: str | None = None) -> None:
        """Does now what the first `send` would have to: connects, and finds the partitions of `topic`."""
        with self._closing_on_failure():
            client = self._open()
            if topic:
                client.partitions_for(topic)

    @contextmanager
    def _closing_on_failure(self) -> Iterator[None]:
        try:
            with self._cluster.translating():
                yield
        except BaseException:
            self.close()
            raise

    def _open(self) -> Any:
        if self._producer is None:
            self._producer = self._cluster.client(
                UnflushedProducer,
                {"transactional_id": self._transactional_id},
                batch_size=256 * 1024,
                delivery_timeout_ms=30_000,
                max_block_ms=15_000,
                transaction_timeout_ms=20_000,
            )
            if self._transactional_id:
                self._producer.init_transactions()
        return self._producer

    def send(self, messages: Sequence[Outgoing], shrink: Shrink, offsets: OffsetCommit | None = None) -> None:
        """`offsets` are committed in the same transaction, and need a `transactional_id`."""
        pending = dict(enumerate(messages))
        shrunk: set[int] = set()

        def replace(index: int) -> None:
            if index in shrunk:
                raise StreamNBError(
                    f"Topic {messages[index][0]} refuses even a short message. Raise its max.message.bytes."
                )
            shrunk.add(index)
            if (smaller := shrink(index)) is None:
                del pending[index]
            else:
                pending[index] = smaller

        with self._closing_on_failure():
            while failures := self._attempt(pending, replace):
                # The first failure is the cause: kafka-python fails what is queued behind it with that error.
                index, error = next(iter(failures.items()))
                if not isinstance(error, _TOO_LARGE):
                    # A batch with an invalid message fails its valid ones too, with an error that says less.
                    invalid = (one for one in failures.values() if isinstance(one, errors.InvalidRecordError))
                    raise next(invalid, error)
                self.close()
                if not self._transactional_id:
                    pending = {failed: pending[failed] for failed in sorted(failures)}
                replace(index)
            if self._transactional_id:
                if offsets:
                    member = ConsumerGroupMetadata(*offsets.membership)
                    self._producer.send_offsets_to_transaction(client_offsets(offsets), member)
                self._producer.commit_transaction()

    def _attempt(self, pending: dict[int, Outgoing], replace: Callable[[int], None]) -> dict[int, Exception]:
        """Send once. Returns the failures by index, in the order in which they happened."""
        producer = self._open()
        if self._transactional_id:
            producer.begin_transaction()
        widths = {topic: len(producer.partitions_for(topic)) for topic in {m[0] for m in pending.values()}}
        futures: dict[int, Any] = {}
        failures: dict[int, Exception] = {}
        hashes = key_hashes([key if widths[topic] > 1 else None for topic, key, *_ in pending.values()])
        for number, (index, hashed) in enumerate(zip(order := list(pending), hashes, strict=True), 1):
            if not number % _MOST_FUTURES:
                futures = {at: one for at, one in futures.items() if not one.succeeded()}
            while index in pending:
                topic, key, value, headers, lane = pending[index]
                partition = (lane if hashed is None else hashed) % widths[topic]
                try:
                    futures[index] = future = producer.send(topic, value, key, headers, partition)
                    future.add_errback(failures.setdefault, index)
                    break
                except _TOO_LARGE:
                    replace(index)
                except errors.KafkaError as error:
                    _await(producer, futures, failures)
                    return failures | dict.fromkeys(order[number - 1 :], error)
        _await(producer, futures, failures)
        return dict(failures)

    def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            with suppress(errors.KafkaError):
                producer.close(timeout=0)


def _await(producer: Any, futures: dict[int, Any], failures: dict[int, Exception]) -> None:
    patience = producer.config["delivery_timeout_ms"] / 1000
    for index, future in futures.items():
        if not future.succeeded():
            try:
                future.get(patience)
            except errors.KafkaError as error:
                failures.setdefault(index, error)
                patience = patience if future.is_done else 0


def key_hashes(keys: Sequence[bytes | None]) -> list[int | None]:
    """What Java's client takes modulo the number of partitions, so a key lands where other clients put it.

    >>> key_hashes([b"abc", None])
    [479470107, None]
    """
    by_length = defaultdict(list)
    for index, key in enumerate(keys):
        if key is not None:
            by_length[len(key)].append((index, key))
    hashes: list[int | None] = [None] * len(keys)
    for length, group in by_length.items():
        places, alike = zip(*group, strict=True)
        found = _murmur2_at_once(alike, length) if len(alike) >= _MIN_KEYS_FOR_NUMPY else map(murmur2, alike)
        for place, value in zip(places, found, strict=True):
            hashes[place] = value & 0x7FFFFFFF
    return hashes


def _murmur2_at_once(keys: Sequence[bytes], length: int) -> list[int]:
    padding = bytes(-length % 4)
    words = np.frombuffer(padding.join([*keys, b""]), "<u4").reshape(len(keys), (length + 3) // 4)
    mixed = words[:, : length // 4] * _MULTIPLIER
    mixed = (mixed ^ mixed >> 24) * _MULTIPLIER
    state = np.full(len(keys), _SEED ^ length, np.uint32)
    for column in mixed.T:
        state = state * _MULTIPLIER ^ column
    if padding:
        state = (state ^ words[:, -1]) * _MULTIPLIER
    state = (state ^ state >> 13) * _MULTIPLIER
    hashes: list[int] = (state ^ state >> 15).tolist()
    return hashes
