"""scikit-learn's X, which may be texts, records, a frame or a matrix of counts, as a batch."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from stream_nb.core.batch import Batch
from stream_nb.core.errors import InvalidSetting
from stream_nb.core.records import Record
from stream_nb.formats.frames import CONTENT_NAMES, batches_of
from stream_nb.formats.frames.cells import cells_of, is_column
from stream_nb.formats.frames.tables import holds_numbers, is_frame, parts_of
from stream_nb.formats.parsing import RecordParser
from stream_nb.python.arguments import raise_first
from stream_nb.python.estimators.arguments import whole_counts


def records_in(samples: Any, has_field_options: bool) -> Any:
    """Its texts or records, as `tag_many` takes them. None if it is a matrix, or else nothing usable."""
    if sparse.issparse(samples):
        return None
    if is_frame(samples):
        if has_field_options or not hasattr(samples, "__len__"):
            return samples
        _, names, columns = next(parts_of(samples, len(samples) or 1))
        if all(map(holds_numbers, columns)):
            return None
        return columns[0] if len(names) == 1 and names[0] not in CONTENT_NAMES else samples
    if is_column(samples) or isinstance(samples, list | tuple):
        cells = samples if isinstance(samples, list | tuple) else cells_of(samples)
        if any(isinstance(cell, str | Mapping) for cell in cells):
            return cells
    if isinstance(samples, np.ndarray | list) and len(samples) and np.shape(samples[0]) == (1,):
        texts = [row[0] for row in samples]  # one column, as a ColumnTransformer passes it on
        return texts if isinstance(texts[0], str) else None
    is_array = isinstance(samples, list | tuple) or hasattr(samples, "__array__")
    return samples if isinstance(samples, Iterable) and not is_array else None


def batch_of_records(records: Any, parser: RecordParser) -> Batch:
    batch = Batch.joined(batches_of(records, None, parser))
    if not batch:
        raise InvalidSetting("X has no rows.")
    raise_first(batch.untaggable())
    return batch


def batch_of_counts(matrix: Any, warning: type[Warning]) -> Batch:
    """Column 7 is the token x7, as scikit-learn names it."""
    rows = sparse.csr_array(matrix, dtype=float, copy=True)
    rows.sum_duplicates()
    used, places = np.unique(rows.indices, return_inverse=True)
    tokens = np.array([f"x{column}" for column in used.tolist()], object)[places].tolist()
    counts, edges = whole_counts(rows.data, warning).tolist(), rows.indptr.tolist()
    spans = map(slice, edges, edges[1:])
    return Batch.of([Record(counts=dict(zip(tokens[span], counts[span], strict=True))) for span in spans])
