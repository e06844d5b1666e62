"""Dropping rare or weak words, in short steps beside live traffic."""

import heapq
from itertools import compress

import numpy as np

from stream_nb.core.errors import InvalidSetting
from stream_nb.core.progress import Advance, unwatched
from stream_nb.maths.bayes.ranking import chi_square
from stream_nb.model.ledger import EVERY
from stream_nb.model.state import Model, read_model
from stream_nb.model.vocabulary import scan_rows, scan_words
from stream_nb.store.costs import row_steps
from stream_nb.store.protocol import Commit, Store
from stream_nb.store.row_format import decode_rows
from stream_nb.text.keys import PARTS, WHOLES, namespace


def prune(
    store: Store, min_count: int | None = None, keep: int | None = None, progress: Advance = unwatched
) -> dict[str, int]:
    """Drops words seen fewer than `min_count` times, and all but the `keep` best by chi-square.

    The rows of paragraphs and whole messages that were seen so seldom go too. A word that is learned between
    being read and being dropped stays.
    """
    if min_count is None and keep is None:
        raise InvalidSetting("Say what to prune: --min-count N, --keep N or both.")
    if (min_count is not None and min_count < 1) or (keep is not None and keep < 1):
        raise InvalidSetting("--min-count and --keep take a whole number above 0.")
    model, least, removed = read_model(store), min_count or 1, 0
    best = None if keep is None else _best(store, model, least, keep)
    for words, _ in scan_words(store, model):
        created, counts = decode_rows(list(words.values()))
        counts_once = (counts.class_ids == EVERY) | (not model.settings.multi_label)
        is_weak = np.bincount(counts.rows, counts.occurrences * counts_once, len(words)) < least
        if best is not None:
            is_weak |= (created <= model.version) & [key not in best for key in words]
        for weak in row_steps(dict(compress(words.items(), is_weak))):
            store.apply(Commit(generation=model.head.cursor.generation, time=0, erase=weak, frees=True))
            removed += store.read({"rows": list(weak)}).values["rows"].count(b"")
        progress(len(words))
    for entries in scan_rows(store, model) if least > 1 else ():
        parts = {key: row for key, row in entries.items() if namespace(key) in (PARTS, WHOLES)}
        is_rare = model.of_all_records(model.rows(list(parts.values())).documents) < least
        for rare in row_steps(dict(compress(parts.items(), is_rare))):
            store.apply(Commit(generation=model.head.cursor.generation, time=0, erase=rare, frees=True))
    return {"removed": removed, "vocabulary": read_model(store).vocabulary}


def _best(store: Store, model: Model, least: int, keep: int) -> set[bytes]:
    best: dict[bytes, float] = {}

    def trimmed() -> dict[bytes, float]:
        return dict(heapq.nlargest(keep, best.items(), key=lambda pair: (pair[1], pair[0])))

    for words, rows in scan_words(store, model):
        common = model.of_all_records(rows.occurrences) >= least
        scores = chi_square(rows.occurrences[common], model.totals.documents)
        best.update(zip(compress(words, common), scores.tolist(), strict=True))
        if len(best) > 2 * keep:
            best = trimmed()
    return set(trimmed())
