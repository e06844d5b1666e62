"""Which labelled records a model has learned already, under any id or none. A test on those flatters it."""

import sqlite3
from collections.abc import Iterator
from itertools import islice
from typing import Self

from xxhash import xxh3_64_intdigest

from stream_nb.model import ledger
from stream_nb.model.state import Model
from stream_nb.store.protocol import Store
from stream_nb.text.bags import Bag
from stream_nb.text.keys import TEXT, namespace

# Content with no more words than this, which the model has learned at least so often, recurs by itself.
_SHORT, _OFTEN = 5, 3


class Learned:
    """Reads the ledger once. Its hashes go to a temporary database, which spills to disk beyond 64 MB.

    A record was learned if the ledger has the same features. But "thanks", or a row of a few categories,
    comes again and again in real traffic. Such a record counts as learned only under its own id.
    """

    def __init__(self, store: Store, model: Model) -> None:
        self.found = 0
        self._recurring = self._new = 0
        self._most_words = _SHORT * model.settings.ngrams
        self._database = sqlite3.connect("")
        self._database.execute("PRAGMA cache_size = -65536")
        self._database.execute("CREATE TABLE seen (hash INTEGER PRIMARY KEY, copies INTEGER)")
        for entries in store.scan("ledger"):
            bags = ((key, ledger.decode_entry(stored).bag) for key, stored in entries.items())
            self._database.executemany(
                "INSERT INTO seen VALUES (?, 1) ON CONFLICT (hash) DO UPDATE SET copies = copies + 1",
                [(one,) for key, bag in bags if bag for one in self._hashes(key, bag)],
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._database.close()

    def has(self, record_id: str | int | None, bag: Bag) -> bool:
        key = b"" if record_id is None else ledger.id_key(record_id)
        copies, *under_its_id = map(self._copies, self._hashes(key, bag))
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
        keys, counts = bag.keys.split(), sorted((bag.counts or {}).items())
        content = b" ".join(keys) + repr((counts, sorted((bag.numeric or {}).items()))).encode()
        yield (whole := xxh3_64_intdigest(content) >> 1)  # SQLite's integers are signed
        words = (one for one in (*keys, *dict(counts)) if namespace(one) == TEXT)
        if next(islice(words, self._most_words, None), None) is None:
            yield xxh3_64_intdigest(key, whole) >> 1

    def _copies(self, hashed: int) -> int:
        row = self._database.execute("SELECT copies FROM seen WHERE hash = ?", (hashed,)).fetchone()
        return int(row[0]) if row else 0
