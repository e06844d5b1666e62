"""Notices of labels, categories, ids and meta values that are probably not what a file's author meant."""

import re
from collections import Counter
from collections.abc import Iterator

from stream_nb.core.batch import Batch
from stream_nb.core.records import Record
from stream_nb.formats.files.ids import shortened
from stream_nb.formats.files.names import listed
from stream_nb.formats.files.spelling import AMBIGUOUS_MARKS, MISSING_MARKS

_MOST_LABELS = 1000  # that are remembered, to compare their parts
_TIGHT_LIST = re.compile(r"""[,;|]\S|^[\[{]["']""")  # prose has a space after a comma


def doubtful_values(batch: Batch, labels: set[str]) -> Iterator[tuple[str, str]]:
    """Each kind of doubt that the records raise, with its notice. `labels` gathers those seen so far."""
    records = [item for item in batch.others.values() if isinstance(item, Record)]
    new = set(map(str, {*batch.labels, *(record.label for record in records)} - {None})) - labels
    categories = {value for record in records if record.categorical for value in record.categorical.values()}
    metas = (*batch.metas.values(), *(record.meta for record in records if record.meta))
    kept = {value for meta in metas for value in meta.values()}
    if rounded := listed(shortened(kept)[:3]):
        yield (
            "rounded",
            f"a spreadsheet has rounded meta values such as {rounded}. For --where, export them as text.",
        )
    for kind, values in ("label", new), ("category", categories), ("id", batch.ids), ("meta value", kept):
        for mark in sorted((MISSING_MARKS | AMBIGUOUS_MARKS).intersection(values)):
            yield kind + mark, f"{mark!r} is read as a real {kind}. If it means that there is none, blank it."
    if new and len(labels) < _MOST_LABELS:
        labels |= new
        if lists := listed(_lists(sorted(labels))):
            yield "lists", f"labels such as {lists} look like lists, but each is read as one class."


def _lists(labels: list[str]) -> list[str]:
    """
    >>> _lists(["Food, drink", "a|b", "['spam']", "ham", "ham; urgent"])
    ['a|b', "['spam']", 'ham; urgent']
    """
    parts = {label: set(re.split(r"[,;|，；、] ?", label.casefold())) - {""} for label in labels}
    uses = Counter(part for some in parts.values() for part in some)
    shares_a_part = {
        label for label, some in parts.items() if len(some) > 1 and any(uses[p] > 1 for p in some)
    }
    return [label for label in labels if label in shares_a_part or _TIGHT_LIST.search(label)]
