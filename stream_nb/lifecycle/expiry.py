"""Records leave the ledger oldest first. Under --forget-after, that unlearns them."""

from stream_nb.core import bounds
from stream_nb.core.bounds import STEP_BYTES
from stream_nb.learning.delta import Delta
from stream_nb.model import counters, ledger
from stream_nb.model.ledger import Page
from stream_nb.model.state import Model
from stream_nb.store.protocol import ABSENT, Commit, Entries, Queue, Store

_FIRST_READ = 32  # ledger entries; their size says how many to read next


def expiry_commit(store: Store, model: Model, queue: Queue, most: int, now: int) -> tuple[Commit, int] | None:
    """A commit that takes up to `most` due slots off a queue, and their number. None if none is due."""
    span = ledger.span(model.settings)
    if span == "all":
        return None
    oldest = None
    if model.settings.field_pairs:
        most = min(most, bounds.PAIRED_RECORDS_PER_STEP)
    if isinstance(span, int):
        most = min(
            most, model.count(counters.slots_of(queue)) - model.count(counters.expired_of(queue)) - span
        )
    else:
        oldest = now - ledger.microseconds(span)
    assumed, kept, slots = _due_slots(store, queue, most, oldest)
    if not slots:
        return None

    stored, count = _first_entries(store, model, [key for key, _ in slots])
    if count < len(slots):
        return expiry_commit(store, model, queue, count, now)
    delta, leaving, evicted = Delta(), {}, 0
    for key, born in slots:
        entry = ledger.decode_entry(stored[key]) if stored[key] else None
        if entry is None or (entry.born, entry.auto) != (born, queue == "auto"):
            continue
        # A marker stays for good, and `revert` can give an id a second slot.
        if entry.is_erased or key in leaving:
            continue
        leaving[key] = ABSENT
        if entry.bag is not None and model.settings.forget_after:
            class_id = model.meta.merged.get(entry.class_id, entry.class_id)
            delta.unlearn(class_id, entry.bag, ledger.learned_at(stored[key]), entry.weight)
        elif entry.bag is not None:
            evicted += entry.weight
    commit = model.commit(
        # How many are due was worked out from this counter, which another learner's expiry would move.
        assumes={queue: assumed, "ledger": stored, **model.unchanged(counters.expired_of(queue))},
        writes={queue: kept, "ledger": leaving},
        counters={**delta.counters(), counters.expired_of(queue): len(slots), counters.EVICTED: evicted},
        cells=delta.cells(model.settings.field_pairs),
        frees=True,
    )
    return commit, len(slots)


def _first_entries(store: Store, model: Model, ids: list[bytes]) -> tuple[Entries, int]:
    """The ledger entries of as many ids as fit in one step, and the number of those."""
    stored: Entries = {}
    size, count, step = 0, 0, _FIRST_READ
    while count < len(ids) and size <= STEP_BYTES:
        some = ids[count : count + step]
        values = store.read({"ledger": some}, model.head.cursor).values["ledger"]
        stored.update(zip(some, values, strict=True))
        size, count = size + sum(map(len, values)), count + len(some)
        step = min(4 * step, max(1, STEP_BYTES * count // (4 * size + 1)))  # about a quarter of the room
    return stored, count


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
