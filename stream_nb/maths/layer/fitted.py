"""What a refit leaves behind, and its bytes. It never changes, so a scorer loads it once."""

import io
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from xxhash import xxh3_64_digest

from stream_nb.core import bounds
from stream_nb.maths.bayes.counts import Categories, Flags, Floats, Integers, Totals
from stream_nb.maths.layer.gaussians import FittedGaussians, Mix, Shape
from stream_nb.maths.layer.hashes import Hashes, find, of_keys

_TABLES = ("weights", "occurrences", "documents")
_OF_A_TABLE = ("hashes", "starts", "classes", "cells")
_PER_CLASS = ("documents", "occurrences", "presences", "distinct")
_DENSE_UP_TO = 16  # classes; with so few, a dense product is the faster


class Table(NamedTuple):
    """Sparse rows, one for each of a sorted list of hashes. Row i has the cells from `starts[i]` on."""

    hashes: Hashes
    starts: Integers
    classes: Integers  # of each cell
    cells: NDArray[Any]
    width: int

    @staticmethod
    def of(hashes: Hashes, rows: sparse.csr_array) -> "Table":
        """Without the empty rows."""
        filled = np.flatnonzero(np.diff(rows.indptr))
        order, width = filled[np.argsort(hashes[filled], kind="stable")], rows.shape[1]
        kept = rows[order]
        return Table(
            hashes[order], kept.indptr, kept.indices.astype(np.min_scalar_type(width)), kept.data, width
        )

    def sparse_rows(self, hashes: Hashes) -> sparse.csr_array:
        """A row for each hash. That of an unknown one is empty."""
        (is_there, found, places), sizes = self._find(hashes), np.zeros(len(hashes) + 1, np.int32)
        sizes[1:][is_there] = found
        parts = (
            self.cells[places].astype(float),
            self.classes[places].astype(np.int32),
            sizes.cumsum(dtype=np.int32),
        )
        return sparse.csr_array(parts, (len(hashes), self.width))

    def dense_rows(self, hashes: Hashes) -> Floats:
        """Likewise, without the cost of making a matrix."""
        (is_there, sizes, places), rows = self._find(hashes), np.zeros(len(hashes) * self.width)
        rows[(is_there.nonzero()[0] * self.width).repeat(sizes) + self.classes[places]] = self.cells[places]
        return rows.reshape(len(hashes), self.width)

    def product(self, values: sparse.csc_array, hashes: Hashes) -> Floats:
        """`values`, of shape (records, hashes), times those hashes' rows."""
        if len(hashes) <= bounds.rows_per_step(self.width) and self.width <= _DENSE_UP_TO:
            return np.asarray(values @ self.dense_rows(hashes))
        return np.asarray((values.tocsr() @ self.sparse_rows(hashes)).toarray())

    def weighted_sum(self, values: Floats, hashes: Hashes) -> Floats:
        """`product` for one record, without the cost of making matrices."""
        is_there, sizes, places = self._find(hashes)
        amounts = self.cells[places] * values[is_there].repeat(sizes)
        return np.asarray(np.bincount(self.classes[places], amounts, self.width), float)

    def _find(self, hashes: Hashes) -> tuple[Flags, Integers, Integers]:
        """Which hashes it has, how many cells each of those has, and where all the cells are."""
        is_there, places = find(self.hashes, hashes)
        starts, ends = self.starts[places], self.starts[places + 1]
        reached = (sizes := ends - starts).cumsum()
        return is_there, sizes, np.arange(reached[-1] if len(reached) else 0) + (ends - reached).repeat(sizes)


class Strengths(NamedTuple):
    """How much each score counts in the blend."""

    bayes: float
    linear: float


class Layer(NamedTuple):
    """Everything is in the order of `class_ids`. The totals and counts are Bayes as it was at the refit."""

    class_ids: Integers
    strengths: Strengths
    grams: bool  # whether its features include runs of characters
    weights: Table
    totals: Totals
    occurrences: Table
    documents: Table
    gaussians: FittedGaussians | None = None  # in a model with embeddings

    def has_all_counts(self, totals: Totals) -> bool:
        """Whether it was made under these totals, and kept the row of every word and categorical value."""
        own = self.totals
        values, own_values = ({name: n for name, (_, n) in one.categorical.items()} for one in (totals, own))
        return (
            (own.vocabulary, own_values) == (totals.vocabulary, values)
            and len(self.documents.hashes) == totals.vocabulary + sum(values.values())
            and all(np.array_equal(getattr(own, name), getattr(totals, name)) for name in _PER_CLASS)
        )

    def counts(self, keys: Sequence[bytes]) -> tuple[Floats, Floats]:
        """The occurrences and documents of these keys at the refit."""
        names = of_keys(keys)
        return self.occurrences.dense_rows(names), self.documents.dense_rows(names)

    def encode(self) -> bytes:
        totals = self.totals
        arrays: dict[str, Any] = {
            "class_ids": self.class_ids,
            "strengths": self.strengths,
            "grams": self.grams,
            "vocabulary": totals.vocabulary,
            "totals": [getattr(totals, name) for name in _PER_CLASS],
        }
        for name in _TABLES:
            arrays |= {f"{name}.{part}": getattr(getattr(self, name), part) for part in _OF_A_TABLE}
        for field, (records, values) in totals.categorical.items():
            arrays[f"categorical.{field.hex()}"] = np.append(records, values)
        if self.gaussians:
            (precision, spread), strength, mix = self.gaussians
            arrays |= {"precision": np.asarray(precision, np.float32), "gaussians": [spread, strength, *mix]}
        return _packed({name: np.asarray(array) for name, array in arrays.items()})

    @staticmethod
    def decode(stored: bytes) -> "Layer":
        """Raises `ValueError`, `KeyError` or `BadZipFile` on other bytes."""
        arrays = _unpacked(stored)
        classes = len(arrays["class_ids"])
        totals = Totals(
            **dict(zip(_PER_CLASS, arrays["totals"], strict=True)),
            vocabulary=int(arrays["vocabulary"]),
            histograms=[],
            categorical={
                bytes.fromhex(name.removeprefix("categorical.")): Categories(numbers[:-1], int(numbers[-1]))
                for name, numbers in arrays.items()
                if name.startswith("categorical.")
            },
            numeric={},
        )
        weights, occurrences, documents = (_table(arrays, name, classes) for name in _TABLES)
        strengths, grams = Strengths(*arrays["strengths"].tolist()), bool(arrays["grams"])
        layer = Layer(arrays["class_ids"], strengths, grams, weights, totals, occurrences, documents)
        if "gaussians" not in arrays:
            return layer
        spread, strength, *mix = arrays["gaussians"].tolist()
        shape = Shape(arrays["precision"].astype(float), spread)
        return layer._replace(gaussians=FittedGaussians(shape, strength, Mix(*mix)))


def _table(arrays: Mapping[str, Any], name: str, width: int) -> Table:
    hashes, starts, classes, cells = (arrays[f"{name}.{part}"] for part in _OF_A_TABLE)
    is_in_order = len(starts) == len(hashes) + 1 and starts[0] == 0 and (starts[1:] >= starts[:-1]).all()
    # SciPy's compiled code trusts the indexes.
    is_within = classes.dtype.kind == "u" and classes.max(initial=0) < width
    if not (is_in_order and is_within and starts[-1] == len(classes) == len(cells)):
        raise ValueError(name)
    return Table(hashes, starts, classes, cells, width)


def _packed(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    """Each array's type, shape and bytes in MessagePack, and then a checksum."""
    body = msgspec.msgpack.encode({name: (a.dtype.str, a.shape, a.tobytes()) for name, a in arrays.items()})
    return body + xxh3_64_digest(body)


def _unpacked(stored: bytes) -> dict[str, Any]:
    if stored.startswith(b"PK"):  # format 2 has NumPy's own archive, which takes twenty times as long to open
        with np.load(io.BytesIO(stored), allow_pickle=False) as file:
            return dict(file)
    if xxh3_64_digest(body := memoryview(stored)[:-8]) != stored[-8:]:
        raise ValueError("checksum")
    arrays = msgspec.msgpack.decode(body, type=dict[str, tuple[str, list[int], bytes]])
    return {name: np.frombuffer(data, kind).reshape(shape) for name, (kind, shape, data) in arrays.items()}
