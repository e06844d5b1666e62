"""Keeping tagged messages, so that a label can come later with only the id."""

from collections.abc import Iterator, Sequence

from stream_nb.model import ledger
from stream_nb.records import Label
from stream_nb.scoring.lookup import Lookup
from stream_nb.store.protocol import Store

_PER_WRITE = 2000  # messages; bounds how long one write holds Redis


def keep_for_labels(
    store: Store, lookup: Lookup, ids: Iterator[str | int | None], served: Sequence[Label | None], now: int
) -> None:
    """Takes an id for each message from `ids`. A message without one is not kept."""
    entries = [
        (ledger.id_key(record_id), ledger.encode_awaiting(now + at, ledger.Awaiting(label, bag)))
        for at, (bag, label, record_id) in enumerate(zip(lookup.bags, served, ids, strict=False))
        if record_id is not None
    ]
    settings, generation = lookup.model.settings, lookup.model.head.cursor.generation
    for start in range(0, len(entries), _PER_WRITE):
        some = dict(entries[start : start + _PER_WRITE])
        store.hold(generation, some, ledger.oldest_awaited(settings, now), settings.await_max_bytes)
