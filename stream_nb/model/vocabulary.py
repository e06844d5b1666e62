"""Walking a model's words in short steps. For upkeep and reports; scoring never does this."""

from collections.abc import Iterator

from stream_nb.bounds import rows_per_step
from stream_nb.features.keys import TEXT, namespace
from stream_nb.model.state import Model, Rows
from stream_nb.store.protocol import Entries, Store

_MOST_ROWS = 2000  # a larger step is no faster


def scan_rows(store: Store, model: Model) -> Iterator[Entries]:
    """A row may come twice."""
    # A quarter of the bound, because a scan's step is approximate and decoding takes several arrays.
    return store.scan("rows", min(_MOST_ROWS, rows_per_step(4 * len(model.meta.classes))))


def scan_words(store: Store, model: Model) -> Iterator[tuple[Entries, Rows]]:
    """A word may come twice. Counts of classes newer than `model` are left out."""
    for entries in scan_rows(store, model):
        if words := {key: value for key, value in entries.items() if namespace(key) == TEXT}:
            yield words, model.rows(list(words.values()))
