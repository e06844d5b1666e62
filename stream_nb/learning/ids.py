"""The ledger keys of a batch's records, and ids that come again with another record's content.

pandas and spreadsheets write the id 101 as "101.0" once its column has a gap. An id is stored as it was first
given, so a whole number is looked for under each of its spellings. Rarer ones, like "101,00", become "101".
"""

import re
from collections.abc import Mapping, Sequence

from stream_nb.core import bounds
from stream_nb.core.batch import Batch
from stream_nb.core.errors import ReusedIds, Wording
from stream_nb.core.records import Record, whole_number
from stream_nb.learning.committer import Committer
from stream_nb.model import ledger
from stream_nb.model.history import History
from stream_nb.model.ledger import id_key
from stream_nb.text.bags import Bag

_WHOLE_NUMBER = re.compile(rb"-?\d++(?:[.,]0++)?")
# A few rewritten texts are corrections, and so are more of them among ten times as many unchanged ones.
_LEAST, _UNCHANGED_FOR_EACH = 5, 10
_STEP = 2000  # records


class RecordIds:
    """
    >>> ids = RecordIds([101, "t-1", None])
    >>> ids.spellings
    [b'101', b't-1', b'101.0']
    >>> ids.keys({b"101.0": b"an entry"}, {})
    [b'101.0', b't-1', None]
    """

    def __init__(self, ids: Sequence[str | int | None]) -> None:
        self._given: Sequence[bytes | None]
        if None in ids:
            self._given = [None if one is None else id_key(one) for one in ids]
            keys = list(filter(None, self._given))
        else:
            self._given = keys = list(map(str.encode, map(str, ids)))
        # The spellings to try for each id that is a whole number, the given one first.
        numbers = filter(_WHOLE_NUMBER.fullmatch, keys)
        self._numbers = {key: found for key in numbers if (found := _spellings(key))}
        others = [spelling for found in self._numbers.values() for spelling in found[1:]]
        self.spellings = list(dict.fromkeys(keys + others)) if others else keys
        is_rare = any(len(found) > 2 for found in self._numbers.values())
        self._may_change = is_rare or len(self.spellings) < len(keys) + len(others)

    def keys(self, ledger: Mapping[bytes, bytes], awaiting: Mapping[bytes, bytes]) -> Sequence[bytes | None]:
        """Each record's key, given what the store has under `spellings`. None for a record without an id."""
        if not (self._numbers and (self._may_change or any(ledger.values()) or any(awaiting.values()))):
            return self._given
        chosen: dict[bytes, bytes] = {}
        taken: set[bytes] = set()
        for given, spellings in self._numbers.items():
            known = [key for key in spellings if ledger.get(key)]
            known = known or [key for key in spellings if key in taken or awaiting.get(key)]
            chosen[given] = known[0] if known else spellings[len(spellings) > 2]
            taken.add(chosen[given])
        return [key and chosen.get(key, key) for key in self._given]


def _spellings(key: bytes) -> tuple[bytes, ...]:
    if b"." not in key and b"," not in key:
        digits = key.removeprefix(b"-")
        return (key, key + b".0") if digits.isdigit() and (digits == b"0" or digits[0] != ord("0")) else ()
    bare = whole_number(key.decode()).encode()
    return tuple(dict.fromkeys((key, bare, bare + b".0"))) if bare != key else ()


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
