"""What a refit leaves behind, and its bytes. It never changes, so a scorer loads it once."""

import io
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from stream_nb.maths.bayes.counts import Categories, Floats, Integers, Totals
from stream_nb.maths.layer.gaussians import FittedGaussians, Mix, Shape
from stream_nb.maths.layer.table import Table

_TABLES = ("weights", "occurrences", "documents")
_PER_CLASS = ("documents", "occurrences", "presences", "distinct")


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
                field: Categories(numbers[:-1], int(numbers[-1]))
                for field, numbers in _fields(arrays, "categorical.").items()
            },
            numeric={},
        )
        weights, occurrences, documents = (_table(arrays, name, classes) for name in _TABLES)
        strengths, grams = Strengths(*arrays["strengths"].tolist()), bool(arrays["grams"])
        gaussians = _gaussians(arrays) if "gaussians" in arrays else None
        return Layer(
            arrays["class_ids"], strengths, grams, weights, totals, occurrences, documents, gaussians
        )


def _gaussians(arrays: Mapping[str, Any]) -> FittedGaussians:
    spread, strength, *mix = arrays["gaussians"].tolist()
    return FittedGaussians(Shape(arrays["precision"].astype(float), spread), strength, Mix(*mix))


def _fields(arrays: Mapping[str, Any], prefix: str) -> dict[bytes, Floats]:
    return {bytes.fromhex(name[len(prefix) :]): a for name, a in arrays.items() if name.startswith(prefix)}


def _table(arrays: Mapping[str, Any], name: str, classes: int) -> Table:
    hashes, starts, cells, columns = (
        arrays[f"{name}.{part}"] for part in ("hashes", "starts", "cells", "classes")
    )
    rows = sparse.csr_array((cells, columns.astype(np.int32), starts), (len(hashes), classes))
    rows.check_format()  # SciPy's compiled code trusts the indexes
    return Table(hashes, rows)
