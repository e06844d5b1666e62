"""Sending that returns only once the broker has confirmed every message."""

from collections.abc import Callable, Sequence
from typing import Any

from kafka import KafkaProducer, errors

from stream_nb.errors import StreamNBError
from stream_nb.workers.cluster import Cluster
from stream_nb.workers.partitions import key_hashes

Headers = list[tuple[str, bytes]]
# Topic, key, value, headers, and a lane: messages without a key stay in order within their lane.
Message = tuple[str, bytes | None, bytes | None, Headers, int]
# Given the index of a message that Kafka finds too large: a smaller one to send, or None to leave it out.
Shrink = Callable[[int], Message | None]

_TOO_LARGE = (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError)


class _Producer(KafkaProducer):  # type: ignore[misc]
    def flush(self, timeout: float | None = None) -> None:
        """`close` calls this, and stays open if it fails. Whatever is unconfirmed then will be sent anew."""


class Writer:
    """A producer that is replaced after any failure, since a failed batch leaves its sequence in doubt.

    With a `transactional_id`, each `send` is one transaction, and a new producer aborts the unfinished one.
    """

    def __init__(self, cluster: Cluster, transactional_id: str | None = None) -> None:
        self._cluster = cluster
        self._transactional_id = transactional_id
        self._producer: Any = None

    def open(self) -> Any:
        if self._producer is None:
            self._producer = self._cluster.client(
                _Producer,
                {"transactional_id": self._transactional_id},
                batch_size=256 * 1024,
                delivery_timeout_ms=30_000,
                max_block_ms=15_000,
                transaction_timeout_ms=20_000,
            )
            if self._transactional_id:
                try:
                    self._producer.init_transactions()
                except BaseException:
                    self.close()
                    raise
        return self._producer

    def send(
        self, messages: Sequence[Message], shrink: Shrink, enlist: Callable[[Any], None] | None = None
    ) -> None:
        """In a transaction, `enlist(producer)` runs just before the commit."""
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

        try:
            while failures := self._attempt(pending, replace):
                # The first failure is the cause: kafka-python fails what is queued behind it with that error.
                index, error = next(iter(failures.items()))
                if not isinstance(error, _TOO_LARGE):
                    raise error
                self.close()
                if not self._transactional_id:
                    pending = {failed: pending[failed] for failed in sorted(failures)}
                replace(index)
            if self._transactional_id:
                if enlist:
                    enlist(self._producer)
                self._producer.commit_transaction()
        except BaseException:
            self.close()
            raise

    def _attempt(self, pending: dict[int, Message], replace: Callable[[int], None]) -> dict[int, Exception]:
        """Send once. Returns the failures by index, in the order in which they happened."""
        producer = self.open()
        if self._transactional_id:
            producer.begin_transaction()
        widths = {topic: len(producer.partitions_for(topic)) for topic in {m[0] for m in pending.values()}}
        futures = {}
        failures: dict[int, Exception] = {}
        hashes = key_hashes([key if widths[topic] > 1 else None for topic, key, *_ in pending.values()])
        for index, hashed in zip(list(pending), hashes, strict=True):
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
                    return failures | {unsent: error for unsent in pending if unsent not in futures}
        _await(producer, futures, failures)
        return dict(failures)

    def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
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
