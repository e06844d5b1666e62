"""The features of one record, and of a batch."""

import re
from collections.abc import Iterable, Iterator
from copy import copy
from typing import Self

import msgspec
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

from stream_nb.text.keys import WHOLES
from stream_nb.text.matrix import Matrix, vectorize
from stream_nb.text.parts import Parts, has_marks, is_unmarked

# Of 127. Another CPU rounds a vector's values up to 1 differently, or up to 3 if the model is quantized.
_VECTOR_NOISE = 3
_TOGETHER_FROM = 20  # bags; with fewer, NumPy costs more than it saves
_AS_SPACES = bytes.maketrans(b"\t\n\v\f\r", b"     ")
_SOME_KEYS = re.compile(rb".{1,65536}\S*", re.DOTALL)


class Bag(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """`keys` holds a key per occurrence, with spaces between; `counts` holds further keys, counted.

    Other whitespace in `keys` marks the text's parts. `vector` is its sentence vector as int8, in a model
    with embeddings.
    """

    keys: bytes
    counts: dict[bytes, int] | None = None
    numeric: dict[str, float] | None = None
    vector: bytes | None = None

    def has_over(self, most: int) -> bool:
        """Whether it has more distinct features. Counting stops there: spaced-out text can have millions.

        >>> Bag(b"a b a", {b"c": 2}).has_over(2), Bag(b"a b a").has_over(2)
        (True, False)
        """
        seen, most = set(self.counts or ()), most - len(self.numeric or ())
        if len(self.keys) // 2 + 1 + len(seen) <= most:
            return False
        for some in _SOME_KEYS.finditer(self.keys):
            seen.update(some[0].split())
            if len(seen) > most:
                break
        return len(seen) > most

    @property
    def row_key(self) -> bytes:
        """That of the row which counts the learned records with just this content."""
        content = b" ".join(self.keys.split())
        if self.counts or self.numeric:
            others = sorted((self.counts or {}).items()), sorted((self.numeric or {}).items())
            content += msgspec.msgpack.encode(others)
        return WHOLES + xxh3_64_hexdigest(content).encode()

    def is_like(self, other: "Bag") -> bool:
        """Equal, apart from how many spaces stand between the keys, and from rounding in the vector."""
        return self == other or (
            (self.counts, self.numeric) == (other.counts, other.numeric)
            and self.keys.split() == other.keys.split()
            and _are_close(self.vector, other.vector)
        )


def _are_close(one: bytes | None, other: bytes | None) -> bool:
    if not (one and other and len(one) == len(other)):
        return one == other
    gaps = np.frombuffer(one, np.int8).astype(np.int16) - np.frombuffer(other, np.int8)
    return bool(np.abs(gaps).max() <= _VECTOR_NOISE)


class Bags:
    """Bags as columns. Those that have `counts`, `numeric` or a `vector` have them under their index."""

    def __init__(self, keys: list[bytes]) -> None:
        self.keys = keys
        self.counts: dict[int, dict[bytes, int]] = {}
        self.numeric: dict[int, dict[str, float]] = {}
        self.vectors: dict[int, bytes] = {}
        self._matrix: Matrix | None = None
        self._wholes: Matrix | None = None
        self._parts: Parts | None = None

    @classmethod
    def of(cls, bags: Iterable[Bag]) -> Self:
        listed = list(bags)
        whole = cls([bag.keys for bag in listed])
        whole.counts = {at: bag.counts for at, bag in enumerate(listed) if bag.counts}
        whole.numeric = {at: bag.numeric for at, bag in enumerate(listed) if bag.numeric}
        whole.vectors = {at: bag.vector for at, bag in enumerate(listed) if bag.vector}
        return whole

    def __len__(self) -> int:
        return len(self.keys)

    def __iter__(self) -> Iterator[Bag]:
        if not (self.counts or self.numeric or self.vectors):
            return map(Bag, self.keys)
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, at: int) -> Bag:
        return Bag(self.keys[at], self.counts.get(at), self.numeric.get(at), self.vectors.get(at))

    def __setitem__(self, at: int, bag: Bag) -> None:
        """Only for filling an empty place."""
        self.keys[at], self._matrix, self._wholes, self._parts = bag.keys, None, None, None
        if bag.counts:
            self.counts[at] = bag.counts
        if bag.numeric:
            self.numeric[at] = bag.numeric
        if bag.vector:
            self.vectors[at] = bag.vector

    def append(self, bag: Bag) -> None:
        self.keys.append(b"")
        self[len(self) - 1] = bag

    def part(self, start: int, stop: int) -> "Bags":
        if self.counts or self.numeric or self.vectors:
            some = Bags.of(map(self.__getitem__, range(len(self))[start:stop]))
        else:
            some = Bags(self.keys[start:stop])
        if (matrix := self._matrix) is None or matrix.weights is None:
            return some
        return some.weighed(matrix.weights[matrix.offsets[start] : matrix.offsets[start + len(some)]])

    def weighed(self, weights: NDArray[np.float64]) -> "Bags":
        """The same bags, with a weight for each entry of `matrix.columns`."""
        matrix, weighed = self.matrix, copy(self)
        weighed._matrix = matrix.weighed(weights)
        return weighed

    @property
    def matrix(self) -> Matrix:
        self._matrix = self._matrix or vectorize(self.keys, self.counts)
        return self._matrix

    @property
    def wholes(self) -> Matrix:
        """Each bag with the row of its content, once."""
        if self._wholes is None:
            places: dict[bytes, int] = {}
            columns = np.array([places.setdefault(key, len(places)) for key in self._row_keys()], np.int32)
            self._wholes = Matrix(list(places), columns, np.arange(len(self) + 1, dtype=np.int32), None)
        return self._wholes

    def _row_keys(self) -> list[bytes]:
        """Each bag's `row_key`."""
        if self.counts or self.numeric or len(self) < _TOGETHER_FROM:
            return [bag.row_key for bag in self]
        # 0xF7 is in no key. Of each run of whitespace, one space stays.
        text = np.frombuffer(b" \xf7 ".join([b"", *self.keys, b""]).translate(_AS_SPACES), np.uint8)
        is_key = text != ord(" ")
        is_key[1:] |= is_key[:-1].copy()
        contents = map(bytes.strip, text[is_key].tobytes().split(b"\xf7")[1:-1])
        return [WHOLES + name.encode() for name in map(xxh3_64_hexdigest, contents)]

    @property
    def have_parts(self) -> bool:
        """Whether any text has more than one paragraph of its own."""
        return has_marks(b" ".join(self.keys))

    @property
    def parts(self) -> Parts:
        if self._parts is None:
            if is_unmarked(b" ".join(self.keys)):
                self._parts = Parts.of_whole(np.diff(self.matrix.offsets).astype(np.int64))
            else:
                self._parts = Parts.of(self.keys)
        return self._parts
