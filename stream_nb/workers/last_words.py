"""Lets kafka-python read what a broker says just before it hangs up.

Version 3.0 throws away bytes that arrive together with the end of the connection. That is how a broker
refuses a login, so a wrong password would pass for an outage, and a worker would wait for ever.
"""

from collections.abc import Callable
from typing import Any

from kafka.net.transport import KafkaSSLTransport, KafkaTCPTransport

_Receive = Callable[[Any], tuple[bytes, Exception | None]]


def _bytes_first(receive: _Receive) -> _Receive:
    def received(transport: Any) -> tuple[bytes, Exception | None]:
        data, end = receive(transport)
        return data, None if data else end  # the next read meets the end again

    return received


def hear_last_words() -> None:
    for transport in (KafkaTCPTransport, KafkaSSLTransport):
        # A private method: a version without it goes unchanged.
        if receive := vars(transport).get("_sock_recv"):
            transport._sock_recv = _bytes_first(receive)
