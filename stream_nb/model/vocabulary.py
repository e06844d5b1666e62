"""Walking a model's words in short steps. For upkeep and reports; scoring never does this."""

from collections.abc import Iterator, Sequence

from stream_nb.core import bounds
from stream_nb.core.bounds import rows_per_step
from stream_nb.model.state import Model, Rows
from stream_nb.store.protocol import Entries, Store
from stream_nb.text.keys import TEXT, namespace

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


def read_rows(store: Store, model: Model, keys: Sequence[bytes]) -> tuple[Model, list[bytes]]:
    """A version no older than `model`, with its histograms if it is newer, and the stored rows of `keys`.

    A row that a commit changes meanwhile is read again, and from then on with every step that finds it
    changed. So the end comes even beside learners that never pause.
    """
    rows: Entries = {}
    pending, restless = list(keys), list[bytes]()
    while pending:
        most = bounds.rows_per_read(len(model.labels)) // 2 + 1
        some, pending = pending[-most:], pending[:-most]
        reading = store.read({"rows": some}, model.head.cursor, watched=restless[:most], histograms=True)
        model = model.at(reading.head)
        outdated = list(rows if reading.changed is None else rows.keys() & reading.changed)
        for key in outdated:
            del rows[key]
        rows |= dict(zip(some, reading.values["rows"], strict=True)) | reading.refreshed
        pending += [key for key in outdated if key not in rows]
        if reading.changed is not None:
            restless = list(dict.fromkeys(restless + outdated))
    return model, [rows[key] for key in keys]
