"""The names of the counters that learners keep, and all counters read as totals."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from fractions import Fraction
from functools import lru_cache

import numpy as np

from stream_nb.maths.bayes import gaussian
from stream_nb.maths.bayes.counts import Categories, Floats, Moments, Totals
from stream_nb.store.damage import damaged, decoding
from stream_nb.store.kept_counters import KeptCounters
from stream_nb.store.protocol import Entries, Head, Queue
from stream_nb.store.rows import counter, decode_histogram
from stream_nb.text.keys import PAIRS, PARTS, TEXT, VECTOR, WHOLES

CHANGES = counter(b"changes")  # weight ever learned or unlearned, which says when to tune again
EVICTED = counter(b"evicted")  # weight of the records that left the ledger and stayed learned
ERASED = counter(b"erased")  # ids that `erase` has left a marker for
VACATED = counter(b"vacated")  # slots in the human queue whose ids went back to an automatic label
SURPLUS = counter(b"surplus")  # by how much the weight of the records in force exceeds their number
DERIVED = (b"rows:", b"occurrences:", b"presences:", b"distinct:")  # the store computes these from rows
_NAME = re.compile(rb"(sum[012]\.-?\d{1,3}|(?!sum)[a-z]+):(\d*):(.*)", re.DOTALL)
_NAME_A_FIELD = (b"sum0.", b"rows::\xff")  # a field exists while it has a counter that begins so
_NO_FIELDS = {counter(b"rows", None, space) for space in (PAIRS, PARTS, VECTOR, WHOLES)}
_NONE = np.zeros(0)

FieldNames = tuple[set[str], set[bytes]]


def split_name(name: bytes) -> tuple[bytes, int | None, bytes]:
    """A counter's kind, class id and subject.

    >>> split_name(b"documents:3:"), split_name(b"slots::human")
    ((b'documents', 3, b''), (b'slots', None, b'human'))
    """
    if not (found := _NAME.fullmatch(name)):
        raise damaged("the name of a total")
    return found[1], int(found[2]) if found[2] else None, found[3]


@lru_cache(4096)
def documents_of(class_id: int) -> bytes:
    return counter(b"documents", class_id)


def slots_of(queue: Queue) -> bytes:
    """Places ever taken in a ledger queue."""
    return counter(b"slots", None, queue.encode())


def expired_of(queue: Queue) -> bytes:
    return counter(b"expired", None, queue.encode())


def numeric_counter(class_id: int | None, field: str, power: int, place: int = 0) -> bytes:
    """One 24-bit digit (see `gaussian.limbs`) of the sum of a field's values to the power 0, 1 or 2.

    Without a class, it is the part of all classes' sums that is owed to weights above 1.
    """
    return counter(b"sum%d.%d" % (power, place), class_id, field.encode())


def field_names(counters: Iterable[bytes]) -> FieldNames:
    """The numeric fields, and the namespaces of the categorical ones."""
    names = _naming_fields(counters)
    with decoding("the name of a total"):
        numeric = {split_name(name)[2].decode() for name in names if name.startswith(b"sum")}
    namespaces = {name.removeprefix(b"rows::") for name in names if name.startswith(b"rows")}
    return numeric, namespaces


def _naming_fields(counters: Iterable[bytes]) -> list[bytes]:
    return [name for name in counters if name.startswith(_NAME_A_FIELD) and name not in _NO_FIELDS]


def changed_since(counters: Entries, earlier: Head) -> set[bytes] | None:
    """The names of the counters that may differ from an earlier version's, if the store knows them."""
    return counters.changed_since(earlier.cursor) if isinstance(counters, KeptCounters) else None


def later_field_names(head: Head, earlier: Head, found: FieldNames) -> FieldNames:
    """`field_names`, given what was `found` in an earlier version."""
    changed = changed_since(head.counters, earlier)
    naming = _naming_fields(changed or ())
    if changed is None or not all(map(head.counters.__contains__, naming)):
        return field_names(head.counters)
    if not naming:
        return found
    numeric, categorical = field_names(naming)
    return found[0] | numeric, found[1] | categorical


class ClassSums:
    """One version's counters by class. `columns` gives each class id's place; ids being merged share one.

    A model with many classes and numeric fields has over 100,000 counters, of which a commit changes few. So
    this starts from the `earlier` version's sums where it can, and copies only the parts that it changes.
    """

    @decoding("a total")
    def __init__(
        self,
        head: Head,
        columns: Mapping[int, int],
        classes: int,
        last_is_all: bool,
        earlier: "ClassSums | None" = None,
    ) -> None:
        self._head, self._columns, self._classes = head, columns, classes
        self._everyone = slice(classes - 1 if last_is_all else 0, classes)
        # By subject and kind: each class, then the surplus.
        self._sums: dict[bytes, dict[bytes, list[int]]] = {}
        self._numeric: dict[str, Moments] = {}
        changed = (
            changed_since(head.counters, earlier._head) if earlier and earlier._columns == columns else None
        )
        before: Entries = {}
        if earlier and changed is not None:
            before, self._sums, self._numeric = (
                earlier._head.counters,
                dict(earlier._sums),
                dict(earlier._numeric),
            )

        changes: defaultdict[tuple[bytes, bytes], list[tuple[int, int]]] = defaultdict(list)
        for name in head.counters if changed is None else changed:
            kind, class_id, subject = name.split(b":", 2)
            if int(class_id) in columns if class_id else kind.startswith(b"sum"):
                amount = int(head.counters.get(name, 0)) - int(before.get(name, 0))
                changes[subject, kind].append((columns[int(class_id)] if class_id else classes, amount))
        stale: defaultdict[bytes, set[int]] = defaultdict(set)
        for (subject, kind), amounts in changes.items():
            self._add(subject, kind, amounts)
            if kind.startswith(b"sum"):
                stale[subject].update(column for column, _ in amounts)
        for field, stale_columns in stale.items():
            self._refresh_moments(field, list(stale_columns - {classes}))

    @decoding("a total")
    def totals(self, categorical: Iterable[bytes]) -> Totals:
        def per_class(kind: bytes, subject: bytes = TEXT) -> Floats:
            return np.array(self._sums.get(subject, {}).get(kind, [0] * self._classes), float)[
                : self._classes
            ]

        def rows(namespace: bytes) -> int:
            return int(self._head.counters.get(counter(b"rows", None, namespace), 0))

        return Totals(
            documents=per_class(b"documents"),
            occurrences=per_class(b"occurrences"),
            presences=per_class(b"presences"),
            distinct=per_class(b"distinct"),
            vocabulary=rows(TEXT),
            histograms=_histograms(self._head.histograms, self._columns, self._classes),
            categorical={
                field: Categories(per_class(b"presences", field), rows(field)) for field in categorical
            },
            numeric=dict(sorted(self._numeric.items())),
        )

    def _add(self, subject: bytes, kind: bytes, amounts: list[tuple[int, int]]) -> None:
        kinds = self._sums[subject] = dict(self._sums.get(subject, {}))
        sums = list(kinds.pop(kind, [0] * (self._classes + 1)))
        for column, amount in amounts:
            sums[column] += amount
        if any(sums):
            kinds[kind] = sums

    def _refresh_moments(self, field: bytes, columns: list[int]) -> None:
        limbs = {
            tuple(map(int, kind[3:].split(b"."))): sums
            for kind, sums in self._sums[field].items()
            if kind.startswith(b"sum")
        }
        old = self._numeric.pop(field.decode(), None)
        if limbs:
            fresh = _moments({limb: [sums[c] for c in columns] for limb, sums in limbs.items()}, len(columns))
            arrays = np.array([old.count, old.mean, old.variance]) if old else np.zeros((3, self._classes))
            arrays[:, columns] = fresh.count, fresh.mean, fresh.variance
            # As in scikit-learn, the pooled variance, which only sets the smoothing, ignores weights.
            pooled = _moments(
                {limb: [sum(sums[self._everyone]) - sums[-1]] for limb, sums in limbs.items()}, 1
            ).pooled
            self._numeric[field.decode()] = Moments(arrays[0], arrays[1], arrays[2], pooled)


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
    if not stored:
        return [(_NONE, _NONE)] * classes
    pairs: list[list[tuple[int, int]]] = [[] for _ in range(classes)]
    for class_id, histogram in sorted(stored.items()):
        if int(class_id) in columns:
            pairs[columns[int(class_id)]] += sorted(decode_histogram(histogram).items())
    arrays = [np.array(found, float).reshape(-1, 2) for found in pairs]
    return [(array[:, 0], array[:, 1]) for array in arrays]
