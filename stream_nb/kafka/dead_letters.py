"""The dead-letter topic: each reject's original bytes, with why, for which model and where from."""

import logging
from collections.abc import Sequence

from stream_nb.core.errors import InvalidRecord, flag
from stream_nb.kafka.client.cluster import Cluster
from stream_nb.kafka.client.messages import Incoming, Outgoing, headers_of
from stream_nb.kafka.client.producer import Producer

PREFIX_BYTES = 1024  # how much is kept of a key or value that is too large to send whole
HEADER_PREFIX = "stream_nb."
# On a replayed message: the start of `reader_name` of the workers that are to read it.
REPLAYED_FOR = HEADER_PREFIX + "replayed_for"

log = logging.getLogger(__name__)


def origin(message: Incoming) -> str:
    return f"{message.topic}/{message.partition}/{message.offset}"


def reader_name(model: str, role: str) -> str:
    return f"{model}/{role}"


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
            "model": self._model,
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
        if whole:
            # A replayed dead letter that fails again carries the headers of its last failure.
            headers += [header for header in headers_of(message) if not header[0].startswith(HEADER_PREFIX)]
        value = message.value if whole or message.value is None else message.value[:PREFIX_BYTES]
        return self.topic, origin(message).encode(), value, headers, 0

    def close(self) -> None:
        self._producer.close()
