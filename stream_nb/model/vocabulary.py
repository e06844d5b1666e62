"""Walking a model's words in short steps. For upkeep and reports; scoring never does this."""

from collections.abc import Iterator

from stream_nb.features.keys import TEXT, namespace
from stream_nb.model.state import Model, Rows
from stream_nb.store.protocol import Entries, Store


def scan_words(store: Store, model: Model) -> Iterator[tuple[Entries, Rows]]:
    """A word may come twice. Counts of classes newer than `model` are left out."""
    for entries in store.scan("rows"):
        if words := {key: value for key, value in entries.items() if namespace(key) == TEXT}:
            yield words, model.rows(list(words.values()))
