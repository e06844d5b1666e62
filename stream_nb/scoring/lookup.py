"""Some messages' features beside their stored counts, in the shapes that the maths takes."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce

import numpy as np
from scipy import sparse

from stream_nb.core import bounds
from stream_nb.core.settings import Settings
from stream_nb.maths import young
from stream_nb.maths.bayes.against_rest import Histograms
from stream_nb.maths.bayes.aode import PairCounts
from stream_nb.maths.bayes.counts import Categories, Evidence, Floats, Totals
from stream_nb.maths.weighing import Own, Pieces, Worth, judged, needs_weighing
from stream_nb.model.meta import is_auto
from stream_nb.model.state import Model
from stream_nb.store.forking import cached_property
from stream_nb.text.bags import Bags
from stream_nb.text.field_pairs import FieldPairs, PairRows
from stream_nb.text.keys import field_columns
from stream_nb.text.vectors import dimension_keys

Block = tuple[list[bytes], Evidence]  # some of the features, and what is known of them
# The occurrences and documents of some of the rows that were read, each of shape (rows, classes).
_Counts = Callable[[slice | list[int]], tuple[Floats, Floats]]


class Lookup:
    """Some messages' features, with their stored counts at one model version.

    The rows of `counts` are those of the bags' keys, then of any `pairs` or parts, then of any whole
    contents, and last of any vectors' dimensions. Once it is `weighed`, its `pieces` are those of the bags,
    each with its weight.
    """

    def __init__(
        self,
        model: Model,
        bags: Bags,
        counts: _Counts,
        pairs: tuple[FieldPairs, PairRows] | None,
        has_wholes: bool = True,
    ) -> None:
        self.model, self.bags, self.pairs, self._counts = model, bags, pairs, counts
        self._has_wholes = has_wholes
        self.numbers = numbers_of(model.totals, bags) if bags.numeric else {}
        self._has_parts = bags.have_parts
        self.pieces: tuple[Pieces, Floats] | None = None
        self.rests: Histograms | None = None  # under --multi-label, for `bernoulli`
        self._keys, self._step = bags.matrix.keys, bounds.rows_per_step(model.width)

    @staticmethod
    def of_stored(
        model: Model, bags: Bags, stored: list[bytes], pairs: tuple[FieldPairs, PairRows] | None
    ) -> "Lookup":
        rows = np.array(stored, object)
        return Lookup(model, bags, lambda some: model.rows(rows[some].tolist())[:2], pairs)

    def weighed(self, worth: Worth | None) -> "Lookup":
        if worth is None or not needs_weighing(self.bags, self.model.class_totals):
            return self
        pieces = self.judged()
        return self.under(pieces, pieces.weights(worth))

    def under(self, pieces: Pieces, weights: Floats) -> "Lookup":
        bags = self.bags.weighed(weights.repeat(pieces.sizes))
        weighed = Lookup(self.model, bags, self._counts, None, self._has_wholes)
        weighed.pieces = pieces, weights
        return weighed

    def judged(self, own: Own | None = None) -> Pieces:
        count, step = len(self._keys), self._step
        classes, totals = len(self.model.labels), self.model.class_totals
        words = (
            self._counts(slice(at, min(at + step, count)))[1][:, :classes] for at in range(0, count, step)
        )
        of_parts = self._counts(slice(count, count + len(self.bags.parts.row_keys)))
        if self.model.settings.multi_label:  # the records without a label stand in for one more class
            of_parts = _with_unlabelled(of_parts[0]), _with_unlabelled(of_parts[1])
        return judged(self.bags, totals, words, of_parts, own)

    @cached_property
    def _whole(self) -> Block:
        return self._block(slice(len(self._keys)))

    def blocks(self) -> Iterator[Block]:
        """The features and what is known of them, so many at a time as fit in memory."""
        if len(self._keys) <= self._step:
            return iter([self._whole])
        count, step = len(self._keys), self._step
        return (self._block(slice(at, min(at + step, count))) for at in range(0, count, step))

    @property
    def young_words(self) -> tuple[Floats, Floats]:
        """As `young.per_root`."""
        sums = (young.word_sums(block, self.model.totals) for _, block in self.blocks())
        return young.per_root(reduce(np.add, sums))

    def taught(self) -> Floats:
        """Under `auto`, the learned records with each bag's very content, shape (bags, classes)."""
        if not self._has_wholes:
            return np.zeros((len(self.bags), self.model.width))
        start = len(self._keys) + (len(self.bags.parts.row_keys) if self._has_parts else 0)
        return self._counts((self.bags.wholes.columns + start).tolist())[1]

    def vector_rows(self) -> tuple[Floats, Floats]:
        """The occurrences and documents of the vectors' dimensions, if any bag has a vector."""
        return self._counts(slice(-self.model.dimensions, None))

    @cached_property
    def pair_counts(self) -> PairCounts:
        """Only under `aode`, which has `pairs`."""
        assert self.pairs is not None
        (pairs, rows), own = self.pairs, len(self._keys)
        places = [*pairs.columns.tolist(), *range(own, own + len(rows.keys))]
        return pair_counts(self.model.totals, pairs, rows, self._counts(places)[1])

    def _block(self, some: slice) -> Block:
        matrix, keys = self.bags.matrix, self._keys
        counts, amounts = matrix.counts, matrix.amounts
        if len(keys) > self._step:
            keys, counts, amounts = keys[some], counts[:, some], amounts[:, some]
        return keys, evidence_of(keys, counts, amounts, *self._counts(some))


def _with_unlabelled(counts: Floats) -> Floats:
    return np.column_stack([counts[:, :-1], np.maximum(counts[:, -1] - counts[:, :-1].sum(axis=1), 0)])


def row_keys(
    model: Model, settings: Settings, bags: Bags, of_pairs: list[bytes], has_wholes: bool = True
) -> list[bytes]:
    """Those of a `Lookup`, in its order."""
    parts = bags.parts.row_keys if settings.likelihood == "auto" and bags.have_parts else []
    wholes = bags.wholes.keys if has_wholes and is_auto(settings) else []
    vectors = dimension_keys(model.dimensions) if bags.vectors else []
    return [*bags.matrix.keys, *parts, *wholes, *of_pairs, *vectors]


def evidence_of(
    keys: Sequence[bytes],
    counts: sparse.csc_array,
    amounts: sparse.csc_array,
    occurrences: Floats,
    documents: Floats,
) -> Evidence:
    known = np.einsum("ij->i", documents) > 0  # many times faster than `any` over a short last axis
    return Evidence(counts, amounts, occurrences, documents, field_columns(keys), known)


def numbers_of(totals: Totals, bags: Bags) -> dict[str, Floats]:
    """The values of each numeric field that the model has, shape (bags,), with NaN where one is missing."""
    names = set().union(*bags.numeric.values())
    columns = {name: np.full(len(bags), np.nan) for name in names and names & totals.numeric.keys()}
    for name, column in columns.items():
        column[list(bags.numeric)] = [numbers.get(name, np.nan) for numbers in bags.numeric.values()]
    return columns


def pair_counts(totals: Totals, pairs: FieldPairs, rows: PairRows, documents: Floats) -> PairCounts:
    """`documents` has a row for each of `pairs.value_keys`, and then one for each of `rows.keys`."""
    nothing = np.zeros(len(totals.documents))
    # The place -1 finds the row of zeros at the end of each array.
    of_values, of_pairs = (
        np.vstack([part, nothing]) for part in np.split(documents, [len(pairs.value_keys)])
    )
    unknown = Categories(nothing, 0)
    fields = [*(totals.categorical.get(name, unknown) for name in pairs.namespaces), unknown]
    field_of = np.append(pairs.field_of, -1)[pairs.values]
    return PairCounts(
        value=of_values[pairs.values],
        field=np.array([field.records for field in fields])[field_of],
        both=of_pairs[rows.both],
        parent=of_pairs[rows.parent],
        sizes=np.array([field.values for field in fields], float)[field_of],
    )
