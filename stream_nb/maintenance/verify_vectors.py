"""The part of `verify` that checks the class sums of sentence vectors."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from stream_nb.bayes.counts import Integers
from stream_nb.embeddings.encoder import SCALE
from stream_nb.features.keys import VECTOR
from stream_nb.features.vectors import OFFSET, dimension_keys, stacked
from stream_nb.model.ledger import Entry
from stream_nb.model.meta import Meta
from stream_nb.store.protocol import Entries
from stream_nb.store.row_format import decode_row


def check_vectors(
    meta: Meta, rows: Entries, entries: Mapping[bytes, Entry], evicted: bool, label: Callable[[int], str]
) -> Iterator[str]:
    """The sums less the ledger's vectors must leave nothing, or what evicted records could have added."""
    dimensions = meta.embeddings.dimensions if meta.embeddings else 0
    keys = dimension_keys(dimensions)
    if strangers := {key for key in rows if key.startswith(VECTOR)} - set(keys):
        yield f"{len(strangers):,} rows belong to dimensions that the model's embeddings do not have."
    # By class id: occurrences above documents.
    left = defaultdict[int, Integers](lambda: np.zeros((2, dimensions), np.int64))
    for dimension, key in enumerate(keys):
        row = decode_row(rows[key]) if key in rows else [0]
        for class_id, *counts in zip(row[1::3], row[2::3], row[3::3], strict=True):
            left[meta.folds.get(class_id, class_id)][:, dimension] += counts
    held, misshapen = defaultdict[int, list[tuple[bytes, int]]](list), 0
    for entry in entries.values():
        if entry.bag is None or entry.bag.vector is None:
            continue
        if len(entry.bag.vector) == dimensions:
            held[meta.merged.get(entry.class_id, entry.class_id)].append((entry.bag.vector, entry.weight))
        else:
            misshapen += 1
    if misshapen:
        yield f"{misshapen:,} ledger entries have a vector that does not have {dimensions} dimensions."
    for class_id, weighted in held.items():
        vectors, weights = zip(*weighted, strict=True)
        left[class_id][0] -= np.einsum("i,ij->j", weights, stacked(vectors, dimensions)) + OFFSET * sum(
            weights
        )
        left[class_id][1] -= sum(weights)
    for class_id, (occurrences, documents) in sorted(left.items()):
        gone = max(documents[0], 0) if evicted else 0
        if (documents != gone).any() or (np.abs(occurrences - OFFSET * gone) > SCALE * gone).any():
            yield f"The sum of the vectors of class {label(class_id)} does not match the ledger."
