"""The ledger keys of a batch's records.

pandas and spreadsheets write the id 101 as "101.0" once its column has a gap. An id is stored as it was first
given, so a whole number is looked for under each of its spellings. Rarer ones, like "101,00", become "101".
"""

import re
from collections.abc import Mapping, Sequence

from stream_nb.core.records import whole_number
from stream_nb.model.ledger import id_key

_WHOLE_NUMBER = re.compile(rb"-?\d++(?:[.,]0++)?")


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
