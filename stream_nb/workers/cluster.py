"""A Kafka cluster: its clients, its topics, and its errors in this project's terms."""

import logging
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from kafka import KafkaAdminClient, TopicPartition, errors
from kafka.admin import OffsetSpec

from stream_nb.errors import InvalidSetting, StreamNBError
from stream_nb.workers.client_options import read_brokers, read_client_options
from stream_nb.workers.last_words import hear_last_words

log = logging.getLogger(__name__)
hear_last_words()

_SHARED = {
    "client_id": "stream-nb",
    "allow_auto_create_topics": False,
    "metrics_enabled": False,
    "bootstrap_timeout_ms": 5_000,
    "request_timeout_ms": 15_000,
    "reconnect_backoff_max_ms": 1_000,
    "metadata_max_age_ms": 30_000,
}
# Waiting does not mend these.
_REMEDIES = {
    errors.SaslAuthenticationFailedError: "Check the sasl_ settings in --kafka-option.",
    errors.UnsupportedSaslMechanismError: "Choose another --kafka-option sasl_mechanism.",
    errors.AuthorizationError: "Grant this client access to it.",
    errors.InvalidTopicError: "Choose another topic name.",
    errors.FencedInstanceIdError: "Give each worker its own --kafka-option group_instance_id.",
    errors.InvalidSessionTimeoutError: "Set a --kafka-option session_timeout_ms that the broker allows.",
    errors.InvalidTransactionTimeoutError: "Lower --kafka-option transaction_timeout_ms.",
    errors.PolicyViolationError: "Create the topic yourself.",
    errors.InvalidReplicationFactorError: "Create the topic yourself.",
    errors.InvalidRecordError: "A compacted topic takes only messages with a key.",
    errors.UnsupportedVersionError: "Use Kafka 2.8 or later.",
}


class KafkaUnavailable(StreamNBError):
    """Pause, and go on from the last confirmed offsets."""


class Topic(NamedTuple):
    name: str
    id: str
    partitions: range


class _ClientLog(logging.Handler):
    """Takes over kafka-python's log, which floods in an outage and at debug level prints passwords.

    Only that log says why a connection failed: the error that follows is a bare timeout.
    """

    connection_failure: object = None

    def emit(self, record: logging.LogRecord) -> None:
        log.debug("kafka-python: %s", record.getMessage())
        if str(record.msg).startswith("Bootstrap connection to") and isinstance(record.args, tuple):
            self.connection_failure = max(record.args[1], self.connection_failure, key=_how_telling)


def _how_telling(failure: object) -> int:
    """A refusal says more than a lost connection, and the deadline cuts the last try short."""
    if failure is None or isinstance(failure, errors.KafkaTimeoutError | errors.RequestTimedOutError):
        return 0
    return 2 if isinstance(failure, tuple(_REMEDIES)) else 1


class Cluster:
    """Connects on first use, and again after `close`."""

    def __init__(self, brokers: str, options: Iterable[str] = ()) -> None:
        self.options = read_client_options(options)
        self._brokers = read_brokers(brokers)
        self._admin: Any = None
        self._client_log = _ClientLog(logging.WARNING)
        library = logging.getLogger("kafka")
        library.handlers, library.propagate = [self._client_log], False

    def client(self, kind: type, fixed: dict[str, Any], **defaults: Any) -> Any:
        """A new client. The user's options beat `defaults`, and `fixed` beats both."""
        settings = _SHARED | defaults | self.options | fixed | {"bootstrap_servers": self._brokers}
        known = kind.DEFAULT_CONFIG  # type: ignore[attr-defined]
        # A client that fails to start leaves its thread and sockets behind, unless its network is closed.
        networks = []

        def network(**config: Any) -> Any:
            networks.append(known["kafka_client"](**config))
            return networks[0]

        self._client_log.connection_failure = None
        try:
            return kind(**{name: settings[name] for name in settings if name in known}, kafka_client=network)
        except Exception as error:
            for started in networks:
                started.close()
            if isinstance(error, errors.KafkaConfigurationError | ValueError):
                raise InvalidSetting(f"The --kafka-option settings do not fit: {error.args[0]}") from None
            if isinstance(error, errors.KafkaTimeoutError):
                failure = self._client_log.connection_failure
                if isinstance(failure, Exception) and isinstance(failure, tuple(_REMEDIES)):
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
            # Some errors quote a whole request and response.
            cause = str(error).partition(": Request '")[0][:300].rstrip(".")
            cause = re.sub(r"(\w+: )\1", r"\1", cause)
            for kind, remedy in _REMEDIES.items():
                if isinstance(error, kind):
                    raise StreamNBError(f"Kafka refused: {cause}. {remedy}") from None
            raise KafkaUnavailable(
                f"Kafka at {','.join(self._brokers)} is not available ({cause})."
            ) from None

    @property
    def admin(self) -> Any:
        if self._admin is None:
            self._admin = self.client(KafkaAdminClient, {})
        return self._admin

    def describe(self, name: str) -> Topic | None:
        """The topic as it is now. One that was deleted and created again has another id."""
        (topic,) = self.admin.describe_topics([name])
        error = errors.for_code(topic["error_code"])
        if error is errors.UnknownTopicOrPartitionError:
            return None
        if error is not errors.NoError:
            raise error(name)
        return Topic(name, str(topic.get("topic_id") or name), range(len(topic["partitions"])))

    def ensure(self, name: str, partitions: int | None = None) -> Topic:
        """The topic, created with the broker's defaults if it is missing."""
        if topic := self.describe(name):
            return topic
        (result,) = self.admin.create_topics(
            {name: {"num_partitions": partitions or -1}}, raise_errors=False
        )["topics"]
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

    def first_offsets(self, topic: str, partitions: Iterable[int]) -> dict[int, int]:
        return self._offsets(topic, partitions, OffsetSpec.EARLIEST, "read_uncommitted")

    def end_offsets(self, topic: str, partitions: Iterable[int], *, readable: bool = True) -> dict[int, int]:
        """Where each partition ends: with `readable`, at its first open transaction."""
        return self._offsets(
            topic, partitions, OffsetSpec.LATEST, f"read_{'' if readable else 'un'}committed"
        )

    def _offsets(self, topic: str, partitions: Iterable[int], which: int, isolation: str) -> dict[int, int]:
        wanted = {TopicPartition(topic, partition): which for partition in partitions}
        found = self.admin.list_partition_offsets(wanted, isolation)
        return {place.partition: answer.offset for place, answer in found.items()}

    def close(self) -> None:
        admin, self._admin = self._admin, None
        if admin is not None:
            admin.close()
