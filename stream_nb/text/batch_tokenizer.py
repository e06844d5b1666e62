"""Tokenizes many texts at once by table, and hands what tables cannot do to the plain tokenizer.

A version of the tokenizer supplies its tables and hints as `Rules`.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from operator import not_

import numpy as np

from stream_nb.text.code_points import (
    SEPARATOR,
    Codes,
    Folder,
    Positions,
    Table,
    decoded,
    encoded,
    text_numbers,
)

# Kinds of character, as bits. A character of none of these kinds only ends a token.
WORD = 1  # starts or continues a word
MARK = 2  # continues a word, and cannot start one
UNSPACED = 4  # a run of these gives overlapping pairs
SYMBOL = 8  # a token by itself
FIRST_FREE_BIT = 16  # from here up, a version may keep what its hints need

# Characters taken at once. The arrays then stay in the processor's cache and within a few megabytes.
_SLICE = 1 << 17
# With fewer texts and fewer characters than these, the NumPy calls were measured to cost more than they save.
_FEWEST_ASCII = (250, 100_000)
_FEWEST_OTHER = (30, 2500)

_SEPARATOR_BYTE = SEPARATOR.encode()
_SPACE = ord(" ")

# From joined texts to their tokens, still joined, and the numbers of the texts that it got wrong.
_Pass = Callable[[str], tuple[bytes, Sequence[int]]]


@dataclass(frozen=True)
class Rules:
    """One version of a tokenizer. A hint too many only costs time; one too few gives wrong tokens."""

    plain: Callable[[str], bytes]
    """One text's tokens with spaces between them, which the tables must match."""
    ascii_words: Callable[[bytes], tuple[bytes, Sequence[int]]]
    """From joined ASCII texts, their tokens with each separator kept, and the texts that `plain` must do."""
    folder: Folder
    kinds: Table
    """The kind of each folded character."""
    hints: Callable[[Codes, Codes], Positions]
    """From folded characters and their kinds, a position in each text that `plain` must do."""


class BatchTokenizer:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules

    def spaced(self, texts: Sequence[str]) -> list[bytes]:
        """For each text, the tokens that the rules' `plain` gives. The spacing may differ."""
        if _is_under(texts, _FEWEST_OTHER):
            return list(map(self._rules.plain, texts))
        if all(map(str.isascii, texts)):
            return self._sliced(self._ascii_pass, texts, _FEWEST_ASCII)
        is_ascii = list(map(str.isascii, texts))
        if not any(is_ascii):
            return self._sliced(self._table_pass, texts, _FEWEST_OTHER)
        simple = iter(self._sliced(self._ascii_pass, list(compress(texts, is_ascii)), _FEWEST_ASCII))
        other = iter(
            self._sliced(self._table_pass, list(compress(texts, map(not_, is_ascii))), _FEWEST_OTHER)
        )
        return list(map(next, map((other, simple).__getitem__, is_ascii)))

    def _sliced(self, run: _Pass, texts: Sequence[str], fewest: tuple[int, int]) -> list[bytes]:
        if _is_under(texts, fewest):
            return list(map(self._rules.plain, texts))
        lengths = list(map(len, texts))
        found: list[bytes] = []
        for start, end in _slices(lengths):
            if lengths[start] > _SLICE:
                found.append(self._rules.plain(texts[start]))
            else:
                found += self._together(run, texts[start:end])
        return found

    def _together(self, run: _Pass, texts: Sequence[str]) -> list[bytes]:
        joined, unsure = run(SEPARATOR.join(["", *texts, ""]))
        found = joined.split(_SEPARATOR_BYTE)[1:-1]
        if len(found) != len(texts):  # some text has the separator in it
            found = self._together(run, ["" if SEPARATOR in text else text for text in texts])
            unsure = [number for number, text in enumerate(texts) if SEPARATOR in text]
        for number in unsure:
            found[number] = self._rules.plain(texts[number])
        return found

    def _ascii_pass(self, joined: str) -> tuple[bytes, Sequence[int]]:
        return self._rules.ascii_words(joined.encode())

    def _table_pass(self, joined: str) -> tuple[bytes, list[int]]:
        codes, unsure = self._rules.folder.folded(encoded(joined))
        kinds = self._rules.kinds[codes]
        hinted = np.concatenate([self._rules.hints(codes, kinds), _stray_marks(kinds)])
        return decoded(_tokens(codes, kinds)).encode(), list({*unsure, *text_numbers(codes, hinted)})


def _is_under(texts: Sequence[str], fewest: tuple[int, int]) -> bool:
    return len(texts) < fewest[0] and sum(map(len, texts)) < fewest[1]


def _slices(lengths: list[int]) -> Iterator[tuple[int, int]]:
    """Runs of texts with up to `_SLICE` characters and separators. A longer text is a run by itself."""
    ends = np.cumsum(np.fromiter(lengths, np.int64, len(lengths)) + 1)
    start = 0
    while start < len(lengths):
        limit = _SLICE + (ends[start - 1] if start else 0)
        end = max(start + 1, int(ends.searchsorted(limit, side="right")))
        yield start, end
        start = end


def _stray_marks(kinds: Codes) -> Positions:
    """Marks with no word before them, which `_tokens` would keep."""
    marks = np.flatnonzero((kinds & MARK) != 0)
    stray: Positions = marks[(kinds[marks - 1] & (WORD | MARK)) == 0]
    return stray


def _tokens(codes: Codes, kinds: Codes) -> Codes:
    """The tokens with spaces between them, and the separators where they were."""
    bits = kinds.astype(np.uint8)
    word, unspaced, symbol = ((bits & kind) != 0 for kind in (WORD | MARK, UNSPACED, SYMBOL))
    separator = codes == ord(SEPARATOR)
    if not unspaced.any():
        # Multiplying is several times quicker than np.where, which branches on each character.
        kept = word | symbol | separator
        spaced = codes * kept + np.uint8(_SPACE) * ~kept
        symbols = np.flatnonzero(symbol)
        return np.insert(spaced, np.concatenate([symbols, symbols + 1]), _SPACE) if symbols.size else spaced

    # Each character after the first separator has three slots: a space, itself and the next character.
    slots = np.empty((len(codes) - 1, 3), np.uint32)
    slots[:, 0], slots[:, 1], slots[:-1, 2] = _SPACE, codes[1:], codes[2:]
    pairs = np.append(unspaced[1:-1] & unspaced[2:], False)
    starts = pairs | (unspaced[1:] & ~unspaced[:-1]) | (word[1:] & ~word[:-1]) | symbol[1:]
    used = np.empty(slots.shape, bool)
    used[:, 0], used[:, 1], used[:, 2] = starts & ~separator[:-1], starts | word[1:] | separator[1:], pairs
    return np.concatenate([codes[:1], slots.ravel().compress(used.ravel())])
