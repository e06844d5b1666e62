"""Telling an id that comes with another record's content from one whose record was edited."""

from stream_nb.core import bounds
from stream_nb.core.batch import Batch
from stream_nb.core.errors import ReusedIds, Wording
from stream_nb.core.records import Record
from stream_nb.learning.committer import Committer
from stream_nb.learning.ids import RecordIds
from stream_nb.model import ledger
from stream_nb.model.history import History
from stream_nb.text.bags import Bag

# A few rewritten texts are corrections, and so are more of them among ten times as many unchanged ones.
_LEAST, _UNCHANGED_FOR_EACH = 5, 10
_STEP = 2000  # records


def are_unrelated(one: Bag, other: Bag) -> bool:
    """Whether the smaller has at most half of its features in the other.

    >>> are_unrelated(Bag(b"my card is lost"), Bag(b"my card is lost or stolen"))
    False
    >>> are_unrelated(Bag(b"my card is lost"), Bag(b"my parcel came late"))
    True
    """
    if one == other:
        return False
    first, second = (
        {*bag.keys.split(), *(bag.counts or ()), *(bag.numeric or {}).items()} for bag in (one, other)
    )
    return 2 * len(first & second) <= min(len(first), len(second)) > 0


def is_reused(history: History, bag: Bag) -> bool:
    """Whether this is unrelated to all that the id has held."""
    held = [one.content.bag for one in history.labellings if one.content]
    return bool(held) and all(are_unrelated(one, bag) for one in held)


def refuse_reused(committer: Committer, batch: Batch, start: int, wording: Wording) -> None:
    """Raises `ReusedIds` if the records from `start` on have the ids of others. It only reads."""
    reused, unchanged, seen = [], 0, dict[bytes, Bag]()
    while some := batch.step(start, committer.model.within_a_step(_STEP), bounds.CHARACTERS_PER_STEP):
        ids = RecordIds(some.ids)
        model, reading = committer.read({"ledger": ids.spellings})
        stored = dict(zip(ids.spellings, reading.values["ledger"], strict=True))
        for item, key, bag in zip(some, ids.keys(stored, {}), model.featurizer.bags(some), strict=True):
            if not (key and isinstance(item, Record) and item.has_content and not item.retract):
                continue
            history = History.of(ledger.decode_entry(stored[key]), model) if stored[key] else None
            last = seen.get(key) or (history.content.bag if history and history.content else None)
            if last and are_unrelated(last, bag) and (key in seen or (history and is_reused(history, bag))):
                reused.append(item.id)
            unchanged += bool(last and last.is_like(bag))
            seen[key] = bag
        start += len(some)
    if len(reused) >= _LEAST and len(reused) * _UNCHANGED_FOR_EACH > unchanged:
        no_ids, id_field, allow = map(wording, ("no_ids", "id_field", "allow_reused_ids"))
        raise ReusedIds(
            f"{len(reused):,} ids, such as {reused[0]!r}, come again with unrelated text, and would replace "
            f"the records that had them first. If the ids only number the rows, give {no_ids}. If another "
            f"field tells the records apart, give it as a second {id_field}. To replace them, give {allow}."
        )
