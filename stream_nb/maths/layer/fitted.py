"""What a refit leaves behind, and its bytes. It never changes, so a scorer loads it once."""

import io
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from stream_nb.core import bounds
from stream_nb.maths.bayes.counts import Categories, Floats, Integers, Totals
from stream_nb.maths.layer.gaussians import FittedGaussians, Mix, Shape
from stream_nb.maths.layer.hashes import Hashes, find

_TABLES = ("weights", "occurrences", "documents")
_PER_CLASS = ("documents", "occurrences", "presences", "distinct")
_DENSE_UP_TO = 16  # classes; with so few, a dense product is the faster


class Table(NamedTuple):
    """Sparse rows, one for each of a sorted list of hashes."""

    hashes: Hashes
    rows: sparse.csr_array

    @staticmethod
    def of(hashes: Hashes, rows: sparse.csr_array) -> "Table":
        """Without the empty rows."""
        filled = np.flatnonzero(np.diff(rows.indptr))
        order = filled[np.argsort(hashes[filled], kind="stable")]
        return Table(hashes[order], rows[order])

    def sparse_rows(self, hashes: Hashes) -> sparse.csr_array:
        """A row for each hash. That of an unknown one is empty."""
        is_there, places = find(self.hashes, hashes)
        found, sizes = self.rows[places], np.zeros(len(hashes) + 1, np.int32)
        sizes[1:][is_there] = np.diff(found.indptr)
        parts = found.data.astype(float), found.indices, np.cumsum(sizes, dtype=np.int32)
        return sparse.csr_array(parts, (len(hashes), self.rows.shape[1]))

    def product(self, values: sparse.csc_array, hashes: Hashes) -> Floats:
        """`values`, of shape (records, hashes), times those hashes' rows."""
        rows = self.sparse_rows(hashes)
        if len(hashes) <= bounds.rows_per_step(rows.shape[1]) and rows.shape[1] <= _DENSE_UP_TO:
            return np.asarray(values @ rows.toarray())
        return np.asarray((values.tocsr() @ rows).toarray())

    def weighted_sum(self, values: Floats, hashes: Hashes) -> Floats:
        """`product` for one record, without the cost of making matrices."""
        is_there, places = find(self.hashes, hashes)
        starts, ends = self.rows.indptr[places], self.rows.indptr[places + 1]
        sizes = ends - starts
        cells = np.arange(sizes.sum()) + (ends - sizes.cumsum()).repeat(sizes)
        amounts = self.rows.data[cells] * values[is_there].repeat(sizes)
        return np.asarray(np.bincount(self.rows.indices[cells], amounts, self.rows.shape[1]), float)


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

    def encode(self) -> bytes:
        totals, file = self.totals, io.BytesIO()
        arrays: dict[str, Any] = {
            "class_ids": self.class_ids,
            "strengths": self.strengths,
            "grams": self.grams,
            "vocabulary": totals.vocabulary,
            "totals": [getattr(totals, name) for name in _PER_CLASS],
        }
        for name in _TABLES:
            hashes, rows = getattr(self, name)
            arrays |= {f"{name}.hashes": hashes, f"{name}.starts": rows.indptr, f"{name}.cells": rows.data}
            arrays[f"{name}.classes"] = rows.indices.astype(np.min_scalar_type(len(self.class_ids)))
        for field, (records, values) in totals.categorical.items():
            arrays[f"categorical.{field.hex()}"] = np.append(records, values)
        if self.gaussians:
            (precision, spread), strength, mix = self.gaussians
            arrays |= {"precision": np.asarray(precision, np.float32), "gaussians": [spread, strength, *mix]}
        np.savez(file, **arrays)
        return file.getvalue()

    @staticmethod
    def decode(stored: bytes) -> "Layer":
        """Raises `ValueError`, `KeyError` or `BadZipFile` on other bytes."""
        with np.load(io.BytesIO(stored), allow_pickle=False) as file:
            arrays = dict(file)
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


def _table(arrays: Mapping[str, Any], name: str, classes: int) -> Table:
    hashes, starts, cells, columns = (
        arrays[f"{name}.{part}"] for part in ("hashes", "starts", "cells", "classes")
    )
    rows = sparse.csr_array((cells, columns.astype(np.int32), starts), (len(hashes), classes))
    rows.check_format()  # SciPy's compiled code trusts the indexes
    return Table(hashes, rows)
