"""Checking the stored totals against the rows, at one version, while learners carry on."""

from collections.abc import Callable

from stream_nb.features.keys import readable
from stream_nb.model import counters
from stream_nb.model.meta import decode_meta
from stream_nb.store.protocol import Entries, Store
from stream_nb.store.row_format import decode_row
from stream_nb.store.rows import RowTotals, changed_histogram, decode_histogram
from stream_nb.store.snapshot import contents


def verify(store: Store, progress: Callable[[int], object] | None = None) -> list[str]:
    """What is wrong, a line each. Holds the rows in memory."""
    tables: dict[str, Entries] = {"rows": {}}
    for table, entries in contents(store, ("rows",)):
        tables.setdefault(table, {}).update(entries)
        if progress and table == "rows":
            progress(len(entries))
    meta, stored = decode_meta(store.model, tables["state"][b"meta"]), tables["counters"]
    documents = {class_id: int(stored.get(counters.documents_of(class_id), 0)) for class_id in meta.classes}
    for source, target in meta.folds.items():
        documents[source] = documents[target] = documents[target] + int(
            stored.get(counters.documents_of(source), 0)
        )

    totals, sound, problems = RowTotals(), {}, []
    for key, value in tables["rows"].items():
        if value and _is_possible(value, documents):
            sound[key] = value
        elif value:
            problems.append(f"The row of {readable(key)!r} holds counts that no records can give.")

    totals.count_rows(sound)
    found = totals.counters
    for name in sorted({*found, *(name for name in stored if name.startswith(counters.DERIVED))}):
        if (total := int(stored.get(name, 0))) != found.get(name, 0):
            problems.append(
                f"The total {readable(name)!r} is {total}, but the rows give {found.get(name, 0)}."
            )
    for class_id in sorted({*totals.histograms, *map(int, tables["histograms"])}):
        histograms = (
            tables["histograms"].get(b"%d" % class_id),
            changed_histogram(b"", totals.histograms[class_id]),
        )
        kept, computed = (decode_histogram(histogram) if histogram else {} for histogram in histograms)
        if kept != computed:
            problems.append(
                f"The histogram of class {meta.classes.get(class_id, class_id)!r} does not match the rows."
            )
    return problems


def _is_possible(value: bytes, documents: dict[int, int]) -> bool:
    try:
        row = decode_row(value)
    except ValueError:
        return False
    cells = zip(row[1::3], row[2::3], row[3::3], strict=True)
    return all(0 < having <= min(n, documents.get(class_id, 0)) for class_id, n, having in cells)
