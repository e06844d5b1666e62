"""Which labelled records a model has learned already, under any id or none. A test on those flatters it."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice

import numpy as np
from xxhash import xxh3_64_intdigest

from stream_nb.model import ledger
from stream_nb.model.state import Model
from stream_nb.store.protocol import Store
from stream_nb.text.bags import Bag
from stream_nb.text.keys import TEXT, namespace
from stream_nb.tuning.sample import SHORT

_OFTEN = 3  # short content that the model has learned at least so often recurs by itself


class LedgerHashes:
    """What `hashes_of` makes of each entry and its key. They are kept sorted, in eight bytes each."""

    def __init__(self, store: Store, hashes_of: Callable[[bytes, ledger.Entry], Iterable[int]]) -> None:
        entries = chain.from_iterable(some.items() for some in store.scan("ledger"))
        hashes = (one for key, stored in entries for one in hashes_of(key, ledger.decode_entry(stored)))
        self._sorted = np.fromiter(hashes, np.uint64)
        self._sorted.sort()

    def copies(self, hashes: Iterable[int]) -> list[int]:
        wanted = np.fromiter(hashes, np.uint64)
        return list((self._sorted.searchsorted(wanted, "right") - self._sorted.searchsorted(wanted)).tolist())


def content_hash(bag: Bag) -> int:
    others = sorted((bag.counts or {}).items()), sorted((bag.numeric or {}).items())
    return xxh3_64_intdigest(b" ".join(bag.keys.split()) + repr(others).encode())


class Learned:
    """A record was learned if the ledger has the same features.

    But "thanks", or a row of a few categories, comes again and again in real traffic. Such a record counts as
    learned only under its own id.
    """

    def __init__(self, store: Store, model: Model) -> None:
        self.found = self._recurring = self._new = 0
        self._most_words = SHORT * model.settings.ngrams
        self._ledger = LedgerHashes(store, lambda key, one: self._hashes(key, one.bag) if one.bag else ())

    def has(self, record_id: str | int | None, bag: Bag) -> bool:
        key = b"" if record_id is None else ledger.id_key(record_id)
        copies, *under_its_id = self._ledger.copies(self._hashes(key, bag))
        recurs = copies >= _OFTEN and under_its_id == [0]
        self._new += not copies
        self._recurring += recurs
        self.found += (is_learned := copies > 0 and not recurs)
        return is_learned

    @property
    def has_all(self) -> bool:
        """Of the records so far. If none was new, a few recurring ones were surely learned with the rest."""
        return not self._new and self.found > self._recurring

    def _hashes(self, key: bytes, bag: Bag) -> Iterator[int]:
        """Of the content, and if that is short, also of the content under this key."""
        yield (whole := content_hash(bag))
        words = (one for one in (*bag.keys.split(), *(bag.counts or ())) if namespace(one) == TEXT)
        if next(islice(words, self._most_words, None), None) is None:
            yield xxh3_64_intdigest(key, whole)
