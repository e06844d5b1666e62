"""A writer's copy of the rows that it has met, so that a large commit need not read them again."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import repeat

from stream_nb.core.bounds import MIRROR_BYTES
from stream_nb.store.protocol import ABSENT, Cursor

_ENTRY_BYTES = 130  # what CPython spends on a dictionary slot, a short key and an empty value


class Mirror:
    """Each row that it knows is as the store had it at `cursor`. For one thread at a time."""

    def __init__(self, generation: str) -> None:
        self.cursor = Cursor(generation, -1, b"")
        self._rows: dict[bytes, bytes | None] = {}  # None for a row that another commit has changed
        self._unlisted: bytes | None = None  # ABSENT while `_rows` lists every row of the model
        self._value_bytes = 0  # an upper bound, since it goes on counting values that were replaced

    @property
    def size(self) -> int:
        """In bytes, at most."""
        return _ENTRY_BYTES * len(self._rows) + self._value_bytes

    def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        """None for a row that has to be read."""
        return list(map(self._rows.get, keys, repeat(self._unlisted)))

    def unknown(self, keys: Sequence[bytes]) -> list[bytes]:
        return [key for key, value in zip(keys, self.get(keys), strict=True) if value is None]

    def catch_up(self, cursor: Cursor, changed: Iterable[bytes] | None, has_rows: bool = True) -> None:
        """Moves to a later version. `changed` is None if the log does not say which rows that changed."""
        self.cursor = cursor
        if changed is None or not has_rows:
            self._start_over(None if has_rows else ABSENT)
        else:
            self._rows.update(zip(changed, repeat(None)))

    def put(self, cursor: Cursor, keys: Iterable[bytes], values: Sequence[bytes]) -> None:
        """Rows that were read at `cursor`, or all those that the commit which led to it wrote."""
        self.cursor, self._value_bytes = cursor, self._value_bytes + sum(map(len, values))
        self._rows.update(zip(keys, values, strict=False))

    def trim(self) -> None:
        """Starts over when full. The common rows come back with the next commit, for one read of them."""
        if self.size > MIRROR_BYTES:
            self._value_bytes = sum(map(len, filter(None, self._rows.values())))
            if self.size > 0.9 * MIRROR_BYTES:  # the margin keeps the sum above from being taken each time
                self._start_over(None)

    def _start_over(self, unlisted: bytes | None) -> None:
        self._rows, self._unlisted, self._value_bytes = {}, unlisted, 0


class Mirrors:
    """Those of all models on one connection, within one bound. It needs no lock, so it survives a fork."""

    def __init__(self) -> None:
        self._idle: dict[str, Mirror] = {}  # by generation, the least recently used first

    @contextmanager
    def borrow(self, generation: str) -> Iterator[Mirror]:
        """A second thread gets an empty one. After an exception it is dropped, as it may be half updated."""
        mirror = self._idle.pop(generation, None) or Mirror(generation)
        yield mirror
        mirror.trim()
        self._idle[generation], room = mirror, MIRROR_BYTES
        for name, other in reversed(self._idle.copy().items()):
            if (room := room - other.size) < 0:
                self._idle.pop(name, None)

    def clear(self) -> None:
        self._idle.clear()
