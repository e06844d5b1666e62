"""Topics, messages and offsets, as the rest of the project sees them."""

from bisect import bisect_left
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

    @property
    def topic(self) -> str: ...
    @property
    def partition(self) -> int: ...
    @property
    def offset(self) -> int: ...
    @property
    def timestamp(self) -> int: ...
    @property
    def key(self) -> bytes | None: ...
    @property
    def value(self) -> bytes | None: ...
    @property
    def headers(self) -> Sequence[tuple[str, bytes | None]]: ...


class Fetched(NamedTuple):
    """Messages, one partition after another and in order within each, and the offsets that follow them."""

    messages: list[Incoming]
    ends: Offsets

    def ends_of(self, start: int, stop: int) -> Offsets:
        """The offsets that follow messages[start:stop]. The last part also moves past any gaps."""
        if stop >= len(self.messages):
            return self.ends
        ends = {}
        while start < stop:
            start = self._end_of_partition(start, stop)
            last = self.messages[start - 1]
            ends[last.partition] = last.offset + 1
        return ends

    def _end_of_partition(self, start: int, stop: int) -> int:
        partition = self.messages[start].partition
        return bisect_left(self.messages, True, start, stop, key=lambda other: other.partition != partition)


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
