"""Records leave the ledger oldest first. Under --forget-after, that unlearns them."""

from stream_nb.learning.delta import Delta
from stream_nb.model import counters, ledger
from stream_nb.model.ledger import Page
from stream_nb.model.state import Model
from stream_nb.store.protocol import ABSENT, Commit, Entries, Queue, Store


def expiry_commit(store: Store, model: Model, queue: Queue, most: int, now: int) -> tuple[Commit, int] | None:
    """A commit that takes up to `most` due slots off a queue, and their number. None if none is due."""
    span = ledger.span(model.settings)
    if span == "all":
        return None
    oldest = None
    if isinstance(span, int):
        most = min(
            most, model.count(counters.slots_of(queue)) - model.count(counters.expired_of(queue)) - span
        )
    else:
        oldest = now - ledger.microseconds(span)
    assumed, kept, slots = _due_slots(store, queue, most, oldest)
    if not slots:
        return None

    ids = [key for key, _ in slots]
    stored = dict(zip(ids, store.read({"ledger": ids}).values["ledger"], strict=True))
    delta, leaving, evicted = Delta(), {}, 0
    for key, born in slots:
        entry = ledger.decode_entry(stored[key]) if stored[key] else None
        if entry is None or (entry.born, entry.auto) != (born, queue == "auto"):
            continue
        leaving[key] = ABSENT
        if entry.bag is not None and model.settings.forget_after:
            class_id = model.meta.merged.get(entry.class_id, entry.class_id)
            delta.unlearn(class_id, entry.bag, ledger.learned_at(stored[key]))
        elif entry.bag is not None:
            evicted += 1
    commit = model.commit(
        # How many are due was worked out from this counter, which another learner's expiry would move.
        assumes={queue: assumed, "ledger": stored, **model.unchanged(counters.expired_of(queue))},
        writes={queue: kept, "ledger": leaving},
        counters={**delta.counters(), counters.expired_of(queue): len(slots), counters.EVICTED: evicted},
        cells=delta.cells(),
        frees=True,
    )
    return commit, len(slots)


def _due_slots(
    store: Store, queue: Queue, most: int, oldest: int | None
) -> tuple[Entries, Entries, list[tuple[bytes, int]]]:
    """The pages that hold due slots, what remains of each, and the slots as id and time of birth."""
    assumed: Entries = {}
    kept: Entries = {}
    slots: list[tuple[bytes, int]] = []
    limit = 1 + most // ledger.PAGE_SIZE if oldest is None else 1
    while most > 0:
        pages = store.queue(queue, limit)
        for key, stored in pages.items():
            if key in assumed:
                continue
            page = ledger.decode_page(stored)
            due = min(
                len(page.ids), most - len(slots), len(page.ids) if oldest is None else oldest - page.born
            )
            if due <= 0:
                return assumed, kept, slots
            assumed[key] = stored
            kept[key] = ledger.encode(Page(page.born + due, page.ids[due:])) if page.ids[due:] else ABSENT
            slots += zip(page.ids[:due], range(page.born, page.born + due), strict=True)
        if len(pages) < limit or len(slots) == most:
            break
        limit *= 4
    return assumed, kept, slots
