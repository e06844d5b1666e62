"""Reading more rows than one request may hold, all as they are at one version."""

from collections.abc import Sequence

from stream_nb import bounds
from stream_nb.model.state import Model
from stream_nb.store.protocol import Entries, Store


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
        if reading.head is not None:
            model = Model(store.model, reading.head, model)
        outdated = list(rows if reading.changed is None else rows.keys() & reading.changed)
        for key in outdated:
            del rows[key]
        rows |= dict(zip(some, reading.values["rows"], strict=True)) | reading.refreshed
        pending += [key for key in outdated if key not in rows]
        if reading.changed is not None:
            restless = list(dict.fromkeys(restless + outdated))
    return model, [rows[key] for key in keys]
