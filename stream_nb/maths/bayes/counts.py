"""The counts that every likelihood reads, and the choices that turn them into scores."""

from typing import NamedTuple, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]
_Length = TypeVar("_Length", float, Floats)


class Variant(msgspec.Struct, frozen=True):
    """One way to score. `prior` None is the likelihood's own; a mapping holds shares by label key."""

    likelihood: str = "multinomial"
    weighting: str = "count"
    alpha: float = 1.0
    prior: str | dict[str, float] | None = None
    unknown: str = "ignore"
    temperature: float = 1.0
    exponent: float = 0.0

    @property
    def by_presence(self) -> bool:
        """Whether a word counts once per document, however often it occurs."""
        return self.weighting == "binary" or self.likelihood == "bernoulli"

    def scale(self, length: _Length) -> _Length:
        """What calibration multiplies the score of a record with so many known features by."""
        divisor: _Length = self.temperature * length**self.exponent
        return 1 / divisor


class Categories(NamedTuple):
    """One categorical field: records that have it, shape (classes,), and how many values it has."""

    records: Floats
    values: int


class Moments(NamedTuple):
    """One numeric field, each array of shape (classes,). `pooled` is its variance over all classes."""

    count: Floats  # type: ignore[assignment]
    mean: Floats
    variance: Floats
    pooled: float


class Totals(msgspec.Struct):
    """Each array has shape (classes,). `presences` sums the document counts of a class's words."""

    documents: Floats
    occurrences: Floats
    presences: Floats
    distinct: Floats
    vocabulary: int
    histograms: list[tuple[Floats, Floats]]  # per class: document counts, and how many words have each
    categorical: dict[bytes, Categories]
    numeric: dict[str, Moments]

    def of(self, classes: slice) -> "Totals":
        return Totals(
            self.documents[classes],
            self.occurrences[classes],
            self.presences[classes],
            self.distinct[classes],
            self.vocabulary,
            self.histograms[classes],
            {name: one._replace(records=one.records[classes]) for name, one in self.categorical.items()},
            {
                name: Moments(one.count[classes], one.mean[classes], one.variance[classes], one.pooled)
                for name, one in self.numeric.items()
            },
        )


class Evidence(NamedTuple):
    """A batch of records with the stored counts of its features."""

    counts: sparse.csc_array  # (records, features)
    amounts: sparse.csc_array  # the same entries, under the weights of the records' parts
    occurrences: Floats  # (features, classes)
    documents: Floats  # (features, classes)
    fields: dict[bytes, list[int]]  # the features that are categorical values, by field
    known: Flags  # (features,): whether any class has it

    def word_columns(self) -> Flags:
        words = np.ones(len(self.documents), bool)
        for columns in self.fields.values():
            words[columns] = False
        return words
