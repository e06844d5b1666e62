"""Records as columns: the form in which they travel from every entrance to the store."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, islice
from typing import Any, TypeVar, overload

from stream_nb.core.errors import InvalidRecord, Skipped
from stream_nb.core.records import Giver, Item, Labels, Provenance, Record, Rejects, taggable

_T = TypeVar("_T")


class SharedTexts:
    """Texts that several models read. Each is tokenized once for all models with the same features."""

    AT_ONCE = 2000  # texts, of at most as many characters

    def __init__(self, texts: Iterable[str]) -> None:
        self._waiting = iter(dict.fromkeys(texts))
        self._keys: dict[object, dict[str, bytes]] = {}

    def keys(
        self, features: object, texts: Sequence[str], tokenize: Callable[[list[str]], list[bytes]]
    ) -> list[bytes]:
        """Some texts to come are done ahead, since a large batch is far cheaper than many small ones."""
        known = self._keys.setdefault(features, {})
        if missing := [text for text in texts if text not in known]:
            ahead = (text for text in islice(self._waiting, self.AT_ONCE) if len(text) < self.AT_ONCE)
            new = [text for text in dict.fromkeys([*missing, *ahead]) if text not in known]
            known.update(zip(new, tokenize(new), strict=True))
        return list(map(known.__getitem__, texts))


@dataclass(eq=False, slots=True)
class Batch(Sequence[Item]):
    """The usual record is a text with a human label, an id and a time, or fewer, and lives in the columns.

    Every other item is in `others`, under its index: rejects, retractions, automatic labels, and records
    with a weight, or with more or less content than a text. Of those, the columns hold only the id.

    >>> batch = Batch.of([Record("hello", "ham"), Record(id=7, retract=True)])
    >>> batch.texts, batch.ids, list(batch.others), batch[0].label
    (['hello', ''], [None, 7], [1], 'ham')
    """

    texts: list[str]
    labels: list[Labels | None]
    ids: list[str | int | None]
    times: list[int | None]
    others: dict[int, Item] = field(default_factory=dict)
    metas: dict[int, Provenance] = field(default_factory=dict)  # of those in the columns that have any
    shared: "SharedTexts | None" = None  # of a larger batch that this is a part of

    @staticmethod
    def blank(size: int) -> "Batch":
        return Batch([""] * size, [None] * size, [None] * size, [None] * size)

    @staticmethod
    def of(items: Sequence[Item]) -> "Batch":
        if isinstance(items, Batch):
            return items
        batch = Batch.blank(len(items))
        for index, item in enumerate(items):
            batch[index] = item
        return batch

    @staticmethod
    def joined(batches: Iterable["Batch"]) -> "Batch":
        whole = Batch.blank(0)
        for batch in batches:
            whole.others |= {len(whole) + index: item for index, item in batch.others.items()}
            whole.metas |= {len(whole) + index: meta for index, meta in batch.metas.items()}
            whole.texts += batch.texts
            whole.labels += batch.labels
            whole.ids += batch.ids
            whole.times += batch.times
        return whole

    def __len__(self) -> int:
        return len(self.texts)

    def __iter__(self) -> Iterator[Item]:
        if self.metas:
            return map(self._item, range(len(self)))
        records = map(Record, self.texts, self.labels, self.ids, self.times)
        return map(self.others.get, range(len(self)), records) if self.others else records

    @overload
    def __getitem__(self, at: int) -> Item: ...
    @overload
    def __getitem__(self, at: slice) -> "Batch": ...
    def __getitem__(self, at: int | slice) -> "Item | Batch":
        """A record is made anew each time, so assign it to change the batch."""
        if isinstance(at, slice):
            kept = range(len(self))[at]
            others, metas = _renumbered(self.others, kept), _renumbered(self.metas, kept)
            return Batch(
                self.texts[at], self.labels[at], self.ids[at], self.times[at], others, metas, self.shared
            )
        return self._item(range(len(self))[at])

    def _item(self, at: int) -> Item:
        columns = self.texts[at], self.labels[at], self.ids[at], self.times[at]
        return self.others.get(at) or Record(*columns, meta=self.metas.get(at))

    def __setitem__(self, at: int, item: Item) -> None:
        at = range(len(self))[at]
        self.ids[at] = item.id
        self.metas.pop(at, None)
        if (
            type(item) is Record
            and item.has_only_text
            and not (item.auto or item.retract or item.arrived or item.checks or item.change)
            and item.weight in (None, 1)
        ):
            self.texts[at], self.labels[at], self.times[at] = item.text or "", item.label, item.ts
            self.others.pop(at, None)
            if item.meta:
                self.metas[at] = item.meta
        else:
            self.texts[at], self.labels[at], self.times[at], self.others[at] = "", None, None, item

    def rejects(self) -> Rejects:
        """The items that could not be parsed."""
        return sorted((at, item) for at, item in self.others.items() if type(item) is InvalidRecord)

    def unskipped(self) -> Sequence[int]:
        """The places of the items that no option has passed over."""
        skipped = {at for at, item in self.others.items() if isinstance(item, Skipped)}
        return [at for at in range(len(self)) if at not in skipped] if skipped else range(len(self))

    def taken(self, places: Sequence[int]) -> "Batch":
        """The items at these places, which rise."""
        if len(places) == len(self):
            return self
        columns: tuple[list[Any], ...] = self.texts, self.labels, self.ids, self.times
        texts, labels, ids, times = ([column[at] for at in places] for column in columns)
        others, metas = _renumbered(self.others, places), _renumbered(self.metas, places)
        return Batch(texts, labels, ids, times, others, metas, self.shared)

    def signed(self, giver: Giver) -> "Batch":
        if giver == Giver():
            return self
        signed = Batch.of(list(map(giver.signed, self)))
        signed.shared = self.shared
        return signed

    def untaggable(self) -> Rejects:
        """The rejects, the skipped items, and the records that have nothing to tag."""
        checked = ((at, taggable(item)) for at, item in self.others.items())
        return sorted((at, item) for at, item in checked if isinstance(item, InvalidRecord))

    def step(self, start: int, records: int, characters: int) -> "Batch":
        """From `start` on, as many items as are within both bounds, and at least one."""
        some = self if start == 0 and len(self) <= records else self[start : start + records]
        sizes = list(map(len, some.texts))
        for at, item in some.others.items():
            sizes[at] = _size(item)
        if sum(sizes) <= characters:
            return some
        return some[: max(1, bisect_right(list(accumulate(sizes)), characters))]


def _renumbered(by_index: dict[int, _T], kept: Sequence[int]) -> dict[int, _T]:
    return {new: by_index[old] for new, old in enumerate(kept) if old in by_index} if by_index else {}


def _size(item: Item) -> int:
    """About as many characters as its content would have as text."""
    if isinstance(item, InvalidRecord):
        return 0
    parts = item.tokens, item.counts, item.numeric, item.categorical, (item.categorical or {}).values()
    return len(item.text or "") + sum(sum(map(len, part), len(part)) for part in parts if part)
