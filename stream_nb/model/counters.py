"""The names of the counters that learners keep, and all counters read as totals."""

import re
from collections import defaultdict
from collections.abc import Mapping
from fractions import Fraction

import numpy as np

from stream_nb.bayes import gaussian
from stream_nb.bayes.counts import Categories, Floats, Moments, Totals
from stream_nb.features.keys import TEXT
from stream_nb.store.damage import damaged, decoding
from stream_nb.store.protocol import Entries, Queue
from stream_nb.store.rows import counter, decode_histogram

CHANGES = counter(b"changes")  # records ever learned or unlearned, which says when to tune again
EVICTED = counter(b"evicted")  # records that left the ledger and stayed learned
DERIVED = (b"rows:", b"occurrences:", b"presences:", b"distinct:")  # the store computes these from rows
_NAME = re.compile(rb"(sum[012]\.-?\d{1,3}|(?!sum)[a-z]+):(\d*):(.*)", re.DOTALL)


def split_name(name: bytes) -> tuple[bytes, int | None, bytes]:
    """A counter's kind, class id and subject.

    >>> split_name(b"documents:3:"), split_name(b"slots::human")
    ((b'documents', 3, b''), (b'slots', None, b'human'))
    """
    if not (found := _NAME.fullmatch(name)):
        raise damaged("the name of a total")
    return found[1], int(found[2]) if found[2] else None, found[3]


def documents_of(class_id: int) -> bytes:
    return counter(b"documents", class_id)


def slots_of(queue: Queue) -> bytes:
    """Places ever taken in a ledger queue."""
    return counter(b"slots", None, queue.encode())


def expired_of(queue: Queue) -> bytes:
    return counter(b"expired", None, queue.encode())


def numeric_counter(class_id: int, field: str, power: int, place: int = 0) -> bytes:
    """One 24-bit digit (see `gaussian.limbs`) of the sum of a field's values to the power 0, 1 or 2."""
    return counter(b"sum%d.%d" % (power, place), class_id, field.encode())


def field_names(counters: Entries) -> tuple[set[str], set[bytes]]:
    """The numeric fields, and the namespaces of the categorical ones."""
    with decoding("the name of a total"):
        numeric = {split_name(name)[2].decode() for name in counters if name.startswith(b"sum0.")}
    return numeric, {name.removeprefix(b"rows::") for name in counters if name.startswith(b"rows::\xff")}


@decoding("a total")
def read_totals(counters: Entries, histograms: Entries, columns: Mapping[int, int], classes: int) -> Totals:
    """`columns` gives each class id's place. Ids that are being merged share one."""
    sums: defaultdict[tuple[bytes, bytes], list[int]] = defaultdict(lambda: [0] * classes)
    for name, value in counters.items():
        kind, class_id, subject = name.split(b":", 2)
        if class_id and int(class_id) in columns:
            sums[kind, subject][columns[int(class_id)]] += int(value)

    limbs: defaultdict[bytes, dict[tuple[int, ...], list[int]]] = defaultdict(dict)
    for (kind, subject), amounts in sums.items():
        if kind.startswith(b"sum"):
            limbs[subject][tuple(map(int, kind[3:].split(b".")))] = amounts

    def per_class(kind: bytes, subject: bytes = TEXT) -> Floats:
        return np.array(sums[kind, subject], float)

    def rows(namespace: bytes) -> int:
        return int(counters.get(counter(b"rows", None, namespace), 0))

    return Totals(
        documents=per_class(b"documents"),
        occurrences=per_class(b"occurrences"),
        presences=per_class(b"presences"),
        distinct=per_class(b"distinct"),
        vocabulary=rows(TEXT),
        histograms=_histograms(histograms, columns, classes),
        categorical={
            field: Categories(per_class(b"presences", field), rows(field))
            for field in field_names(counters)[1]
        },
        numeric={field.decode(): _moments(found, classes) for field, found in limbs.items()},
    )


def _moments(limbs: dict[tuple[int, ...], list[int]], classes: int) -> Moments:
    def sums(wanted: int) -> list[Fraction]:
        return [
            gaussian.exact_sum(
                {place: amounts[column] for (power, place), amounts in limbs.items() if power == wanted}
            )
            for column in range(classes)
        ]

    return gaussian.moments(limbs.get((0, 0), [0] * classes), sums(1), sums(2))


def _histograms(stored: Entries, columns: Mapping[int, int], classes: int) -> list[tuple[Floats, Floats]]:
    pairs: list[list[tuple[int, int]]] = [[] for _ in range(classes)]
    for class_id, histogram in sorted(stored.items()):
        if int(class_id) in columns:
            pairs[columns[int(class_id)]] += sorted(decode_histogram(histogram).items())
    arrays = (
        [np.array(found, float).reshape(-1, 2) for found in pairs] if stored else [np.zeros((0, 2))] * classes
    )
    return [(array[:, 0], array[:, 1]) for array in arrays]
