"""What `bernoulli` needs under --multi-label: how many words the records without a label have, how often.

The store keeps no such total, since every commit would change it for every label. So this one likelihood
holds a copy of the rows. It reads them once, and then follows the change log.
"""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from stream_nb.maths.bayes.against_rest import Histograms
from stream_nb.model.ledger import EVERY
from stream_nb.model.state import Model, read_model
from stream_nb.store.protocol import ABSENT, Entries, Store
from stream_nb.store.row_format import decode_rows
from stream_nb.text.keys import TEXT, namespace

# By class id and number of documents: how many more words have that number in the rest than in all records.
Moves = Counter[tuple[int, int]]


class Rests:
    def __init__(self, store: Store) -> None:
        self._store, self._rows, self._moves = store, Entries(), Moves()
        self._model: Model | None = None

    def level_with(self, seen: Model) -> Model:
        """Returns the version that the rows are then at, which is no older than `seen`."""
        model, is_level = self._model, self._model and self._model.head.cursor == seen.head.cursor
        self._model = None  # until the rows are those of one version again
        cursor = model and model.head.cursor
        while not (model and is_level):
            if not (cursor and (followed := self._store.follow(cursor))):
                model, self._rows, self._moves = read_model(self._store), {}, Moves()
                cursor = model.head.cursor
                for entries in self._store.scan("rows"):
                    self._take(entries)
                continue
            cursor, changed, head = followed
            self._take(changed.get("rows", {}))
            model, is_level = Model(seen.name, head, model) if head else model, head is not None
        self._model = model
        return model

    def rows(self, keys: Sequence[bytes]) -> list[bytes]:
        return [self._rows.get(key, ABSENT) for key in keys]

    def histograms(self, model: Model, changed: Entries | None = None) -> Histograms:
        """For each label, as they would be with these rows `changed`."""
        moves = self._moves.copy()
        moves.update(self._moved(changed or {}))
        pairs = [list(zip(*model.totals.histograms[-1], strict=True)) for _ in model.labels]
        for (class_id, documents), words in moves.items():
            if words and (column := model.columns.get(class_id)) is not None:
                pairs[column].append((documents, words))
        arrays = (np.array(found, float).reshape(-1, 2) for found in pairs)
        return [(array[:, 0], array[:, 1]) for array in arrays]

    def _take(self, entries: Entries) -> None:
        self._moves.update(self._moved(entries))
        for key, row in entries.items():
            if row:
                self._rows[key] = row
            else:
                self._rows.pop(key, None)

    def _moved(self, entries: Entries) -> Moves:
        words = [key for key in entries if namespace(key) == TEXT]
        moves = _moves_of(map(entries.__getitem__, words))
        moves.subtract(_moves_of(self.rows(words)))
        return moves


def _moves_of(stored: Iterable[bytes]) -> Moves:
    _, (rows, class_ids, _, documents) = decode_rows(list(stored))
    is_label = class_ids != EVERY
    everyone = np.bincount(rows, documents * ~is_label).astype(np.int64)[rows[is_label]]
    labels = class_ids[is_label].tolist()
    moves = Counter(zip(labels, (everyone - documents[is_label]).tolist(), strict=True))
    moves.subtract(zip(labels, everyone.tolist(), strict=True))
    return moves
