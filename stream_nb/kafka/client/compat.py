"""Every use of kafka-python's private parts. Each works around a flaw of version 3.0.

Where a part is missing, only its workaround is lost.
"""

import logging
import pkgutil
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from kafka import KafkaProducer, errors

from stream_nb.kafka.client.errors import REMEDIES

_Receive = Callable[[object], tuple[bytes, Exception | None]]

log = logging.getLogger(__name__)


def keep_bytes_sent_before_a_close() -> None:
    """Makes the client read bytes that arrive together with the end of a connection.

    That is how a broker refuses a login. Without this a wrong password may pass for an outage.
    """
    for name in ("KafkaTCPTransport", "KafkaSSLTransport"):
        with suppress(ImportError, AttributeError, KeyError):
            transport = pkgutil.resolve_name(f"kafka.net.transport:{name}")
            transport._sock_recv = _bytes_first(vars(transport)["_sock_recv"])


def _bytes_first(receive: _Receive) -> _Receive:
    def received(transport: object) -> tuple[bytes, Exception | None]:
        data, end = receive(transport)
        return data, None if data else end  # the next read meets the end again

    return received


def insist_on_rejoining(consumer: Any) -> None:
    """Makes a consumer whose partitions were revoked complete its next join.

    A group's leader that rejoins for new metadata sets no flag. If that join ends between two polls, the
    client sees no need to complete it, and reads nothing until the next rebalance.
    """
    with suppress(AttributeError):
        consumer._coordinator.request_rejoin()


def start_client(kind: Any, settings: dict[str, object]) -> Any:
    """`kind(**settings)`. If that fails, closes the thread and sockets that the client would leave behind."""
    make_network = kind.DEFAULT_CONFIG.get("kafka_client")
    if make_network is None:
        return kind(**settings)
    networks = []

    def remember_network(**config: object) -> object:
        networks.append(make_network(**config))
        return networks[-1]

    try:
        return kind(**settings, kafka_client=remember_network)
    except Exception:
        for network in networks:
            network.close()
        raise


class UnflushedProducer(KafkaProducer):  # type: ignore[misc]
    """Closes at once. The client's `close` calls `flush`, and stays open if that fails."""

    def flush(self, timeout: float | None = None) -> None:
        """Does nothing: whatever is unconfirmed at the close will be sent anew."""


class ClientLog(logging.Handler):
    """Takes over kafka-python's log, which floods in an outage and at debug level prints passwords.

    Only that log says why a connection failed: the error that follows is a bare timeout.
    """

    connection_failure: object = None

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        library = logging.getLogger("kafka")
        library.handlers, library.propagate = [self], False

    def emit(self, record: logging.LogRecord) -> None:
        log.debug("kafka-python: %s", record.getMessage())
        match record.args:
            case (_, failure, *_) if str(record.msg).startswith("Bootstrap connection to"):
                self.connection_failure = max(failure, self.connection_failure, key=_informativeness)


def _informativeness(failure: object) -> int:
    """A refusal says more than a lost connection, and that says more than a timeout."""
    if failure is None or isinstance(failure, errors.KafkaTimeoutError | errors.RequestTimedOutError):
        return 0
    return 2 if isinstance(failure, tuple(REMEDIES)) else 1


def set_fetch_wait(consumer: Any, milliseconds: int, least_bytes: int) -> None:
    """For the fetches from now on. The client has no way to change these once it is made."""
    with suppress(AttributeError):
        consumer._fetcher.config.update(fetch_max_wait_ms=milliseconds, fetch_min_bytes=least_bytes)
