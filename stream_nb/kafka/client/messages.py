"""Topics, messages and offsets, as the rest of the project sees them."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

Offsets = dict[int, int]  # by partition, the next offset to read
Headers = list[tuple[str, bytes]]
# Topic, key, value, headers and a lane. Messages without a key stay in order if their lanes are equal.
# A plain tuple, because one is built for every prediction.
Outgoing = tuple[str, bytes | None, bytes | None, Headers, int]


class Topic(NamedTuple):
    """`id` is None where the protocol is older than Kafka 2.8, which brought topic ids."""

    name: str
    id: str | None
    partitions: range


class Incoming(Protocol):
    """A consumed message. The client's records have this shape already, so they are not copied."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]]


class Fetched(NamedTuple):
    """Messages, one partition after another and in order within each, and the offsets that follow them."""

    messages: list[Incoming]
    ends: Offsets

    def ends_of(self, start: int, stop: int) -> Offsets:
        """The offsets that follow messages[start:stop]. The last part also moves past any gaps."""
        if stop >= len(self.messages):
            return self.ends
        return {message.partition: message.offset + 1 for message in self.messages[start:stop]}


class Membership(NamedTuple):
    """A consumer's place in one generation of its group. The broker refuses commits from an earlier one."""

    group: str
    generation: int
    member: str
    instance: str | None


class OffsetCommit(NamedTuple):
    """Offsets for a group to keep. `metadata` is stored with each of them."""

    topic: str
    offsets: Offsets
    metadata: str
    membership: Membership


def headers_of(message: Incoming) -> Headers:
    """A consumed message's headers, fit to send: kafka-python cannot write a null one."""
    return [(name, value or b"") for name, value in message.headers]


def header_of(message: Incoming, name: str) -> bytes | None:
    """The last one of that name."""
    return next((value for key, value in reversed(message.headers) if key == name), None)
