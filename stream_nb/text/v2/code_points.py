"""Many texts as one array of code points, and folding that array by table."""

import sys
import unicodedata
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import regex
from numpy.typing import NDArray

Codes = NDArray[np.uint32]
Positions = NDArray[np.intp]

SEPARATOR = "\0"  # before, between and after the texts
_CODE_BITS = 21  # hold any code point, so three fit in 64 bits
_CODE = (1 << _CODE_BITS) - 1
_KNOWN = 1 << 31

# An entry of the folding table is the first folded character, then two bits for how many there are.
_MOST_FOLDED = 3
_LEANS = 1 << 23  # it may fold differently after some other character
_TOO_LONG = 1 << 24  # it folds to more than _MOST_FOLDED characters
_SIZE_AND_FLAGS, _ONE_TO_ONE = 0xF << _CODE_BITS, 1 << _CODE_BITS
_CLUSTERS_KEPT = 8192  # a script such as Thai or Devanagari has some hundreds in common use

# Unassigned characters are included, in case Python knows a later Unicode than `regex` does.
_MAY_COMPOSE = regex.compile(r"[\p{NFC_Quick_Check=Maybe}\p{Unassigned}]")


def encoded(text: str) -> Codes:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


def decoded(codes: Codes) -> str:
    return str(codes.astype("<u4", copy=False).data, "utf-32-le", "surrogatepass")


def text_numbers(codes: NDArray[np.unsignedinteger[Any]], positions: Positions) -> list[int]:
    """Which texts those positions are in, counting from 0."""
    if not positions.size:
        return []
    separators = np.flatnonzero(codes == ord(SEPARATOR))
    numbers: list[int] = np.unique(np.searchsorted(separators, positions) - 1).tolist()
    return numbers


class Table:
    """A number of up to 31 bits for each character, worked out when the character is first met.

    `alike` lists ranges in which the number is the same for all, or with `rising` goes up by one each
    time. Threads need no lock: an entry is written whole, and always with the same value.
    """

    def __init__(self, describe: Callable[[str], int], alike: Sequence[range], rising: bool = False) -> None:
        self._describe, self._alike, self._rising = describe, alike, rising

    @cached_property
    def _entries(self) -> Codes:
        entries = np.zeros(sys.maxunicode + 1, np.uint32)
        for block in self._alike:
            steps = np.arange(len(block)) if self._rising else 0
            entries[block.start : block.stop] = (self._describe(chr(block.start)) | _KNOWN) + steps
        return entries

    def __getitem__(self, codes: Codes) -> Codes:
        """The numbers of those characters, each with its top bit set."""
        table = self._entries
        entries = table.take(codes)
        if entries.all():
            return entries
        new = np.unique(codes[entries == 0])
        table[new] = [self._describe(char) | _KNOWN for char in decoded(new)]
        return table.take(codes)


class Folder:
    """Applies `fold` a character at a time, and says where that is not the same as folding the text.

    `fold` may normalise, fold case, and drop or replace single characters. Only normalisation looks at
    neighbours, and only within a cluster: a character and the marks, or the like, that lean on it.
    `unchanged` lists ranges of characters that fold to themselves and do not lean.
    """

    def __init__(self, fold: Callable[[str], str], unchanged: Sequence[range]) -> None:
        self._fold = fold
        self._table = Table(self._describe, unchanged, rising=True)
        self._longer: dict[int, str] = {}  # for a character that folds to several, all but the first
        self._folds_apart = lru_cache(_CLUSTERS_KEPT)(self._cluster_folds_apart)

    def folded(self, codes: Codes) -> tuple[Codes, list[int]]:
        """The folded array, and the numbers of the texts for which it cannot be trusted."""
        entries = self._table[codes]
        folded: Codes = entries & np.uint32(_CODE)
        odd = np.flatnonzero((entries & _SIZE_AND_FLAGS) != _ONE_TO_ONE)
        if not odd.size:
            return folded, []
        flags = entries[odd]
        changed = self._changed_clusters(codes, entries, odd[(flags & _LEANS) != 0])
        unsure = text_numbers(codes, np.concatenate([changed, odd[(flags & _TOO_LONG) != 0]]))

        sizes = (flags >> _CODE_BITS) & _MOST_FOLDED
        if (longer := sizes > 1).any():
            before = np.repeat(odd[longer] + 1, sizes[longer] - 1)
            folded = np.insert(folded, before, encoded(decoded(codes[odd[longer]]).translate(self._longer)))
            odd += np.searchsorted(before, odd, side="right")
        dropped = odd[sizes == 0]
        return np.delete(folded, dropped) if dropped.size else folded, unsure

    def _changed_clusters(self, codes: Codes, entries: Codes, leaning: Positions) -> Positions:
        """Those of `leaning` whose cluster so far is over three characters, or does not fold apart."""
        if not leaning.size:
            return leaning
        is_third = (entries[leaning - 1] & _LEANS) != 0
        is_later = is_third & ((entries[leaning - 2] & _LEANS) != 0)
        clusters = np.where(is_third, codes[leaning - 2], ord(SEPARATOR)).astype(np.int64)
        clusters = (clusters << _CODE_BITS | codes[leaning - 1]) << _CODE_BITS | codes[leaning]
        distinct, which = np.unique(clusters, return_inverse=True)
        apart = np.fromiter(map(self._folds_apart, distinct.tolist()), bool, len(distinct))
        changed: Positions = leaning[is_later | ~apart[which]]
        return changed

    def _cluster_folds_apart(self, packed: int) -> bool:
        cluster = "".join(chr(packed >> place * _CODE_BITS & _CODE) for place in (2, 1, 0))
        return self._fold(cluster) == "".join(map(self._fold, cluster))

    def _describe(self, char: str) -> int:
        folded = self._fold(char)
        if len(folded) > _MOST_FOLDED:
            return _TOO_LONG
        if len(folded) > 1:
            self._longer[ord(char)] = folded[1:]
        # A dropped character leans, because what follows it meets what came before it.
        leans = not folded or _leans(char) or (folded != char and _leans(folded))
        return (ord(folded[0]) if folded else 0) | len(folded) << _CODE_BITS | (_LEANS if leans else 0)


def _leans(text: str) -> bool:
    """Whether normalisation can move the start of this text, or join it to what comes before."""
    first = unicodedata.normalize("NFKD", text)[0]
    return bool(unicodedata.combining(first) or _MAY_COMPOSE.match(first))
