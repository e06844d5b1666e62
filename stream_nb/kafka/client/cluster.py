"""A Kafka cluster: its topics and their offsets, and the making of clients."""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from kafka import KafkaAdminClient, OffsetSpec, TopicPartition, errors

from stream_nb.core.errors import InvalidSetting
from stream_nb.kafka.client import compat
from stream_nb.kafka.client.errors import REMEDIES, KafkaUnavailable, translate
from stream_nb.kafka.client.messages import Offsets, Topic
from stream_nb.kafka.client.options import read_brokers, read_client_options

log = logging.getLogger(__name__)
compat.keep_bytes_sent_before_a_close()

# Defaults for every client. The waits are shorter than the client's own, so that an outage shows in seconds.
_SHARED = {
    "client_id": "stream-nb",
    "allow_auto_create_topics": False,
    "metrics_enabled": False,
    "bootstrap_timeout_ms": 5_000,
    "request_timeout_ms": 15_000,
    "reconnect_backoff_max_ms": 1_000,
    "metadata_max_age_ms": 30_000,
}


class Cluster:
    """Connects on first use, and again after `close`. `client` and `translating` are for this package."""

    def __init__(self, brokers: str, options: Iterable[str] = ()) -> None:
        self._options = read_client_options(options)
        self.transactional_id: str | None = self._options.get("transactional_id")
        self._brokers = read_brokers(brokers)
        self._admin_client: Any = None
        self._client_log = compat.ClientLog()

    def client(self, kind: Any, fixed: dict[str, Any], **defaults: object) -> Any:
        """A new client. The user's options beat `defaults`, and `fixed` beats both."""
        settings = _SHARED | defaults | self._options | fixed | {"bootstrap_servers": self._brokers}
        known = {name: value for name, value in settings.items() if name in kind.DEFAULT_CONFIG}
        self._client_log.connection_failure = None
        try:
            return compat.start_client(kind, known)
        except Exception as error:
            if isinstance(error, errors.KafkaConfigurationError | ValueError):
                raise InvalidSetting(f"The --kafka-option settings do not fit: {error.args[0]}") from None
            if isinstance(error, errors.KafkaTimeoutError):
                failure = self._client_log.connection_failure
                if isinstance(failure, Exception) and isinstance(failure, tuple(REMEDIES)):
                    raise failure from None
                cause = str(failure or "no answer").removeprefix("KafkaConnectionError: ")
                raise KafkaUnavailable(
                    f"Cannot reach Kafka at {','.join(self._brokers)} ({cause}). "
                    "Check that it is running, --brokers, and any TLS or SASL settings in --kafka-option."
                ) from None
            raise

    @contextmanager
    def translating(self) -> Iterator[None]:
        """Turn kafka-python's errors into KafkaUnavailable, or into a StreamNBError with a remedy."""
        try:
            yield
        except errors.KafkaError as error:
            raise translate(error, ",".join(self._brokers)) from None

    @property
    def _admin(self) -> Any:
        if self._admin_client is None:
            self._admin_client = self.client(KafkaAdminClient, {})
        return self._admin_client

    def describe(self, name: str) -> Topic | None:
        """The topic as it is now. One that was deleted and created again has another id."""
        with self.translating():
            (topic,) = self._admin.describe_topics([name])
            error = errors.for_code(topic["error_code"])
            if error is errors.UnknownTopicOrPartitionError:
                return None
            if error is not errors.NoError:
                raise error(name)
        id_ = topic.get("topic_id")
        return Topic(name, str(id_) if id_ else None, range(len(topic["partitions"])))

    def ensure(self, name: str, partitions: int | None = None) -> Topic:
        """The topic, created with the broker's defaults if it is missing."""
        if topic := self.describe(name):
            return topic
        with self.translating():
            wanted = {name: {"num_partitions": partitions or -1}}
            (result,) = self._admin.create_topics(wanted, raise_errors=False)["topics"]
            error = errors.for_code(result["error_code"])
            if error not in (errors.NoError, errors.TopicAlreadyExistsError):
                raise error(f"creating topic {name}: {result['error_message']}")
        deadline = time.monotonic() + 10
        while not (topic := self.describe(name)):
            if time.monotonic() > deadline:
                raise KafkaUnavailable(f"Topic {name} was created but has not appeared.")
            time.sleep(0.05)
        log.info("Created topic %s with %d partition(s).", name, len(topic.partitions))
        return topic

    def first_offsets(self, topic: str, partitions: Iterable[int]) -> Offsets:
        return self._offsets(topic, partitions, OffsetSpec.EARLIEST, "read_uncommitted")

    def end_offsets(self, topic: str, partitions: Iterable[int], *, readable: bool = True) -> Offsets:
        """Where each partition ends: with `readable`, at its first open transaction."""
        isolation = "read_committed" if readable else "read_uncommitted"
        return self._offsets(topic, partitions, OffsetSpec.LATEST, isolation)

    def _offsets(self, topic: str, partitions: Iterable[int], which: int, isolation: str) -> Offsets:
        wanted = {TopicPartition(topic, partition): which for partition in partitions}
        with self.translating():
            found = self._admin.list_partition_offsets(wanted, isolation)
        return {place.partition: answer.offset for place, answer in found.items()}

    def close(self) -> None:
        admin, self._admin_client = self._admin_client, None
        if admin is not None:
            with suppress(errors.KafkaError):
                admin.close()
