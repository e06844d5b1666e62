"""Reading stored bytes, so that damaged ones raise `DamagedModel` and nothing else."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import msgpack
import msgspec

from stream_nb.core.errors import DamagedModel

_T = TypeVar("_T")

# What Python, msgspec and msgpack raise on bytes that do not have the expected form.
_MALFORMED = (msgspec.DecodeError, msgpack.OutOfData, ValueError, TypeError, OverflowError, RecursionError)


def damaged(what: str) -> DamagedModel:
    return DamagedModel(
        f"The stored model is damaged: {what} cannot be read. "
        "See 'stream-nb verify', and import a snapshot or learn it afresh."
    )


@contextmanager
def decoding(what: str) -> Iterator[None]:
    """For a block that does nothing but take stored bytes apart."""
    try:
        yield
    except _MALFORMED:
        raise damaged(what) from None


def decoder(form: type[_T], what: str, skip: int = 0) -> Callable[[bytes], _T]:
    """Decodes the MessagePack that follows the first `skip` bytes of a value."""
    decode = msgspec.msgpack.Decoder(form).decode

    def checked(stored: bytes) -> _T:
        try:  # not `decoding`, which would take longer than the work itself
            return decode(stored[skip:])
        except _MALFORMED:
            raise damaged(what) from None

    return checked


def whole_number(stored: bytes, what: str = "a total") -> int:
    """A decimal integer of up to 64 bits, as Redis counts."""
    try:
        number = int(stored)
    except ValueError:
        raise damaged(what) from None
    if number.bit_length() > 63:
        raise damaged(what)
    return number


def whole_numbers(stored: Iterable[bytes]) -> list[int]:
    """`whole_number` of each."""
    try:
        numbers = list(map(int, stored))
    except ValueError:
        raise damaged("a total") from None
    if max(map(abs, numbers), default=0).bit_length() > 63:
        raise damaged("a total")
    return numbers
