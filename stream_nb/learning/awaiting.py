"""Keeping tagged messages, so that a label can come later with only the id."""

from collections.abc import Iterator

from stream_nb.core.records import Item, Record
from stream_nb.model import counters, ledger
from stream_nb.scoring.lookup import Lookup
from stream_nb.scoring.tagged import Answers
from stream_nb.store.protocol import Store

_PER_WRITE = 2000  # messages; bounds how long one write holds Redis


def keep_for_labels(store: Store, lookup: Lookup, items: Iterator[Item], served: Answers, now: int) -> None:
    """Takes an item for each message from `items`. One without an id is not kept, nor one that was erased."""
    model, settings, entries = lookup.model, lookup.model.settings, []
    answers = zip(served.ranking.winners(), served.ranking.confidences(), served.statuses, strict=True)
    for at, (bag, (label, confidence, status), item) in enumerate(
        zip(lookup.bags, answers, items, strict=False)
    ):
        if isinstance(item, Record) and item.id is not None and item.has_content:
            content = ledger.content_of(item, bag, settings)
            message = ledger.Awaiting(
                label, bag, content.text, content.given, item.meta, model.meta.era, confidence, status
            )
            entries.append((ledger.id_key(item.id), ledger.encode_awaiting(now + at, message)))
    for start in range(0, len(entries), _PER_WRITE):
        some = dict(entries[start : start + _PER_WRITE])
        if model.count(counters.ERASED):
            stored = store.read({"ledger": list(some)}, model.head.cursor).values["ledger"]
            for key, entry in zip(list(some), stored, strict=True):
                if entry and ledger.decode_entry(entry).is_erased:
                    del some[key]
        oldest = ledger.oldest_awaited(settings, now)
        store.hold(model.head.cursor.generation, some, oldest, settings.await_max_bytes)
