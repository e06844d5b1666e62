"""Callers' labels, which may be any value, and the names that a model knows them by."""

from collections.abc import Hashable
from itertools import count

from stream_nb.core.records import ByLabel, Label
from stream_nb.formats.values import scalar

_LONGEST = 120  # characters, so that a name with its number is within the usual limit on a label


class Labels:
    """A label is its own name where it can be, so that the model is of use outside the estimator, too.

    A model would take "Spam" and "spam" for one class, so the later of the two gets a number.

    >>> labels = Labels()
    >>> [labels.name(label) for label in ("Spam", "spam", 2.0, 0.5, "2")]
    ['Spam', 'spam #2', 2, '0.5', '2 #2']
    >>> labels.label("spam #2"), labels.label(2), labels.label("learned elsewhere")
    ('spam', 2.0, 'learned elsewhere')
    """

    def __init__(self) -> None:
        self._names: dict[Hashable, Label] = {}
        self._labels: ByLabel[Hashable] = ByLabel()

    def name(self, label: Hashable) -> Label:
        if label not in self._names:
            name = first = _spelled(label)
            numbers = count(2)
            while name in self._labels:
                name = f"{first} #{next(numbers)}"
            self._names[label] = name
            self._labels.add(name, label)
        return self._names[label]

    def label(self, name: Label) -> Hashable:
        return self._labels.get(name) if name in self._labels else name


def _spelled(label: Hashable) -> Label:
    value = scalar(label)
    if type(value) is bool or (type(value) is int and abs(value) < 2**63):
        return value
    return str(value).encode(errors="replace").decode().strip()[:_LONGEST].strip() or "(blank)"
