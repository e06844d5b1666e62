"""Checking the stored totals against the rows, at one version, while learners carry on."""

from collections import Counter
from collections.abc import Callable

import msgspec

from stream_nb.features.keys import readable
from stream_nb.model import counters
from stream_nb.model.meta import decode_meta
from stream_nb.model.snapshot import contents
from stream_nb.store.protocol import Entries, Store
from stream_nb.store.row_format import decode_row
from stream_nb.store.rows import RowTotals, decode_histogram


def verify(store: Store, progress: Callable[[int], object] | None = None) -> list[str]:
    """What is wrong, a line each. Holds the rows in memory."""
    tables: dict[str, Entries] = {"rows": {}}
    for table, entries in contents(store, ("rows",)):
        tables.setdefault(table, {}).update(entries)
        if progress and table == "rows":
            progress(len(entries))
    meta, problems = decode_meta(store.model, tables["state"][b"meta"]), []
    stored: Counter[bytes] = Counter()
    for name, value in tables["counters"].items():
        try:
            stored[name] = int(value)
        except ValueError:
            problems.append(f"The total {readable(name)!r} is not a number.")
    documents = {class_id: stored[counters.documents_of(class_id)] for class_id in meta.classes}
    for source, target in meta.folds.items():
        documents[source] = documents[target] = documents[target] + stored[counters.documents_of(source)]

    totals, sound = RowTotals(), {}
    for key, value in tables["rows"].items():
        if value and _is_possible(value, documents):
            sound[key] = value
        elif value:
            problems.append(f"The row of {readable(key)!r} holds counts that no records can give.")
    totals.count_rows(sound)

    found = totals.counters
    for name in sorted({*found, *(name for name in stored if name.startswith(counters.DERIVED))}):
        if stored[name] != found[name]:
            problems.append(
                f"The total {readable(name)!r} is {stored[name]}, but the rows give {found[name]}."
            )
    for class_id in sorted({*totals.histograms, *map(int, tables["histograms"])}):
        if not _agrees(tables["histograms"].get(b"%d" % class_id), totals.histograms[class_id]):
            label = meta.classes.get(class_id, class_id)
            problems.append(f"The histogram of class {label!r} does not match the rows.")
    return problems


def _agrees(stored: bytes | None, computed: dict[int, int]) -> bool:
    try:
        return Counter(decode_histogram(stored) if stored else {}) == Counter(computed)
    except msgspec.DecodeError:
        return False


def _is_possible(value: bytes, documents: dict[int, int]) -> bool:
    try:
        row = decode_row(value)
    except ValueError:
        return False
    cells = zip(row[1::3], row[2::3], row[3::3], strict=True)
    return all(0 < having <= min(n, documents.get(class_id, 0)) for class_id, n, having in cells)
