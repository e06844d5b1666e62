"""The `unicode` tokenizer for many texts at once, by table. What tables cannot do goes to the plain one.

Hints find those texts. A hint too many only costs time, and one too few gives wrong tokens.
"""

import re
import sys
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, lru_cache
from itertools import compress, pairwise
from operator import not_
from typing import Any

import numpy as np
import regex
from numpy.typing import NDArray

from stream_nb.text.v2 import characters, tokenizer
from stream_nb.text.v2.folding import fold_characters
from stream_nb.text.v2.spaced_out import WIDEST_GAP, with_letters_joined

_Codes = NDArray[np.uint32]
_Characters = NDArray[np.unsignedinteger[Any]]  # code points, or the bytes of ASCII
_Mask = NDArray[np.bool_]
_Positions = NDArray[np.intp]
# From joined texts to their tokens, still joined, and the numbers of the texts that it got wrong.
_Pass = Callable[[str], tuple[bytes, Sequence[int]]]

_SEPARATOR = "\0"  # before, between and after the texts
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

# Kinds of character, as bits.
_WORD = 1  # starts or continues a word
_MARK = 2  # continues a word, and cannot start one
_UNSPACED = 4  # a run of these gives overlapping pairs
_SYMBOL = 8  # a token by itself
_GAP, _FLAG_HALF, _LATIN, _CYRILLIC, _GREEK, _OTHER = (16 << shift for shift in range(6))
_LETTER = _LATIN | _CYRILLIC | _GREEK | _OTHER
_KINDS = {
    f"[a-zA-Z{characters.LATIN}]": _WORD | _LATIN,
    characters.CYRILLIC: _WORD | _CYRILLIC,
    characters.GREEK: _WORD | _GREEK,
    characters.OTHER: _WORD | _OTHER,
    f"[0-9{characters.NEUTRAL}]": _WORD,
    characters.MARK: _MARK,
    characters.UNSPACED: _UNSPACED,
    f"[${characters.SYMBOL}]": _SYMBOL,
    characters.FLAG_HALF: _FLAG_HALF,
    _SEPARATOR: 0,  # a split run does not reach into the next text
}
# Asking about each Hangul syllable and common Han character would slow the first batches down.
HAN, HANGUL = range(0x4E00, 0xA000), range(0xAC00, 0xD7A4)

# Characters taken at once. The arrays then stay in the processor's cache and within a few megabytes.
_SLICE = 1 << 17
# With fewer texts and fewer characters than these, the NumPy calls were measured to cost more than they save.
_FEWEST_ASCII = (250, 100_000)
_FEWEST_OTHER = (30, 2500)

_SEPARATOR_BYTE = _SEPARATOR.encode()
_WORDS_AND_HOSTS = _SEPARATOR_BYTE + tokenizer.WORDS_AND_HOSTS[1:]
_SPACE = ord(" ")
_CHARACTERS_PER_SEARCH = 2000  # NumPy finds the spaces in this many while Python finds one stretch

_REST_OF_STRETCH = re.compile(rb"[^\s\0]*")


def spaced_many(texts: Sequence[str]) -> list[bytes]:
    """For each text, the tokens of `tokenizer.spaced`. The spacing may differ.

    >>> [keys.decode().split() for keys in spaced_many(["Only $5!", "發票"])]
    [['only', '$', '5'], ['发票']]
    """
    if _is_under(texts, _FEWEST_OTHER):
        return list(map(tokenizer.spaced, texts))
    is_ascii = list(map(str.isascii, texts))
    if all(is_ascii):
        return _sliced(_ascii_pass, texts, _FEWEST_ASCII)
    simple = iter(_sliced(_ascii_pass, list(compress(texts, is_ascii)), _FEWEST_ASCII))
    other = iter(_sliced(_table_pass, list(compress(texts, map(not_, is_ascii))), _FEWEST_OTHER))
    return list(map(next, map((other, simple).__getitem__, is_ascii)))


def _is_under(texts: Sequence[str], fewest: tuple[int, int]) -> bool:
    return len(texts) < fewest[0] and sum(map(len, texts)) < fewest[1]


def _sliced(run: _Pass, texts: Sequence[str], fewest: tuple[int, int]) -> list[bytes]:
    """Takes runs of texts with up to `_SLICE` characters and separators."""
    if _is_under(texts, fewest):
        return list(map(tokenizer.spaced, texts))
    ends = np.cumsum(np.fromiter(map(len, texts), np.int64, len(texts)) + 1)
    found: list[bytes] = []
    while (start := len(found)) < len(texts):
        end = int(ends.searchsorted(_SLICE + (ends[start - 1] if start else 0), side="right"))
        found += _together(run, texts[start:end]) if end > start else [tokenizer.spaced(texts[start])]
    return found


def _together(run: _Pass, texts: Sequence[str]) -> list[bytes]:
    joined, unsure = run(_SEPARATOR.join(["", *texts, ""]))
    found = joined.split(_SEPARATOR_BYTE)[1:-1]
    if len(found) != len(texts):  # some text has the separator in it
        found = _together(run, ["" if _SEPARATOR in text else text for text in texts])
        unsure = [number for number, text in enumerate(texts) if _SEPARATOR in text]
    for number in unsure:
        found[number] = tokenizer.spaced(texts[number])
    return found


def _table_pass(joined: str) -> tuple[bytes, list[int]]:
    codes, unsure = _folded(_encoded(joined))
    kinds = _KIND_OF[codes].astype(np.uint16)  # half the bytes for each pass over them
    hinted = _text_numbers(codes, _hints(codes, kinds))
    return _decoded(_tokens(codes, kinds)).encode(), list({*unsure, *hinted})


def _tokens(codes: _Codes, kinds: _Characters) -> _Codes:
    """The tokens with spaces between them, and the separators where they were."""
    bits = kinds.astype(np.uint8)
    word, unspaced, symbol = ((bits & kind) != 0 for kind in (_WORD | _MARK, _UNSPACED, _SYMBOL))
    separator = codes == ord(_SEPARATOR)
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


def kind(char: str) -> int:
    return _kind_of_stand_in(characters.stand_ins(char))


@cache
def _kind_of_stand_in(stand_in: str) -> int:
    return next((bits for pattern, bits in _KINDS.items() if re.match(pattern, stand_in)), _GAP)


def _hints(codes: _Codes, kinds: _Characters) -> _Positions:
    """A position in each text that the plain tokenizer must do."""
    letter, inside = (kinds & _LETTER) != 0, (kinds & (_WORD | _MARK)) != 0
    found = [_place_hints(codes, lambda at: letter[at] & inside[at + 1]), _spaced_out(codes, letter, inside)]
    present = int(np.bitwise_or.reduce(kinds))
    if present & _MARK:  # `_tokens` would keep one with no word before it
        marks = np.flatnonzero(kinds & _MARK)
        found.append(marks[~inside[marks - 1]])
    if present & _UNSPACED:
        found += _split_runs(kinds)
    if present & _FLAG_HALF:
        found.append(np.flatnonzero(kinds & _FLAG_HALF))
    if (present & _LETTER).bit_count() > 1:
        found.append(_mixed_scripts(kinds, letter, inside))
    return np.concatenate(found)


def _split_runs(kinds: _Characters) -> Iterator[_Positions]:
    """Where a character of an unspaced script stands alone, and a few gaps later another ends a run."""
    unspaced = (kinds & _UNSPACED) != 0
    at = np.flatnonzero(unspaced[1:-1] & ~unspaced[:-2] & ~unspaced[2:]) + 1
    for _ in range(WIDEST_GAP):
        at = at[(kinds[at + 1] & _GAP) != 0] + 1  # the last separator is no gap, so this stays in bounds
        yield at[unspaced[at + 1] & ~unspaced.take(at + 2, mode="clip")]


def _mixed_scripts(kinds: _Characters, letter: _Mask, inside: _Mask) -> _Positions:
    """Where a word goes on in another script, perhaps after digits or marks."""
    at = np.flatnonzero(letter | ~inside)
    scripts = kinds[at] & _LETTER
    mixed: _Positions = at[:-1][(scripts[:-1] != scripts[1:]) & (scripts[:-1] != 0) & (scripts[1:] != 0)]
    return mixed


def _spaced_out(codes: _Characters, letter: _Mask, inside: _Mask) -> _Positions:
    """The middle one of three lone letters with gaps of one width between them."""
    lone = np.flatnonzero(letter[1:-1] > (inside[:-2] | inside[2:])) + 1
    steps = lone[1:] - lone[:-1]
    even = np.flatnonzero((steps[1:] == steps[:-1]) & (steps[1:] <= WIDEST_GAP + 1))
    at = lone[even + 1]
    # A space and another character are not of one width, which rules out the common "I'm a".
    found: _Positions = at[(steps[even] > 2) | ((codes[at - 1] <= _SPACE) == (codes[at + 1] <= _SPACE))]
    return found


def _place_hints(codes: _Characters, starts_ending: Callable[[_Positions], _Mask]) -> _Positions:
    """A position inside each "www.", "://" and ".co" or the like, in either case.

    `starts_ending` says which positions have a letter with more of a word after it.
    """
    is_dot = codes == ord(".")
    is_slash = codes == ord("/")
    # A host starts with a letter, a digit or a hyphen, so neither a space nor the end of a text will do.
    at = np.flatnonzero((is_dot[:-2] & (codes[1:-1] > _SPACE)) | (is_slash[:-2] & is_slash[1:-1]))
    is_www = is_dot[at]
    for back in (1, 2, 3):
        before = codes.take(at - back, mode="clip")
        is_www &= (before == ord("w")) | (before == ord("W"))
    found: _Positions = at[is_www | starts_ending(at + 1) | (codes[at - 1] == ord(":"))]
    return found


def _ascii_pass(joined: str) -> tuple[bytes, list[int]]:
    """Only the stretches that may be spaced out, or name a site, go to the patterns for them."""
    codes = np.frombuffer(raw := joined.encode(), np.uint8)
    letter = _is_letter(codes)
    raw = _with_letters_joined(raw, _spaced_out(codes, letter, letter | _is_digit(codes)))
    codes = np.frombuffer(raw, np.uint8)
    hints = _place_hints(
        codes, lambda at: _is_letter(codes[at]) & (_is_letter(codes[at + 1]) | _is_digit(codes[at + 1]))
    )
    if edges := _stretch_edges(raw, codes, hints):
        parts = [raw[start:end] for start, end in pairwise([0, *edges, len(raw)])]
        distinct = list(dict.fromkeys(parts[1::2]))  # mail repeats its addresses
        named = tokenizer.with_hosts(_SEPARATOR_BYTE.join(distinct).decode().lower())
        written = dict(zip(distinct, named.encode("latin-1").split(_SEPARATOR_BYTE), strict=True))
        parts[1::2] = map(written.__getitem__, parts[1::2])
        raw = b"".join(parts)
    # A bytearray translates in half the time, since it does not check whether anything changed.
    return bytes(bytearray(raw).translate(_WORDS_AND_HOSTS)).replace(b"$", b" $ "), []


def _is_letter(codes: _Characters) -> _Mask:
    lower = codes | 0x20  # the bit by which the cases of an ASCII letter differ
    return (lower >= ord("a")) & (lower <= ord("z"))


def _is_digit(codes: _Characters) -> _Mask:
    return codes - np.uint8(ord("0")) < 10  # what is below "0" wraps round


def _stretch_edges(raw: bytes, codes: _Characters, hints: _Positions) -> list[int]:
    """The start and end of each stretch without whitespace that has a hint."""
    if len(hints) * _CHARACTERS_PER_SEARCH < len(raw):
        found = [0]
        for at in hints.tolist():
            if at >= found[-1] and (rest := _REST_OF_STRETCH.match(raw, at)):
                start = found[-1]
                for boundary in (b" ", b"\n", _SEPARATOR_BYTE):
                    start = max(start, raw.rfind(boundary, start, at))
                found += start + 1, rest.end()
        return found[1:]
    spaces = np.flatnonzero((codes == _SPACE) | (codes == ord("\n")) | (codes == ord(_SEPARATOR)))
    after = np.unique(spaces.searchsorted(hints))
    edges: list[int] = np.column_stack([spaces[after - 1] + 1, spaces[after]]).ravel().tolist()
    return edges


def _with_letters_joined(raw: bytes, hints: _Positions) -> bytes:
    """Joins the letters around each hint. A chain of them ends at a longer word, or with its text."""
    parts, done = list[bytes](), 0
    for at in hints.tolist():
        if at >= done:
            start = end = at
            while raw[start - 1] and not raw[start - 2 : start].isalnum():
                start -= 1
            while raw[end] and not raw[end : end + 2].isalnum():
                end += 1
            # The rules look at two characters on either side, if the text has them.
            left, right = 2 * bool(raw[start - 1]), 2 * bool(raw[end])
            text = raw[start - left : end + right].decode().lower()
            joined = with_letters_joined(text, text)
            parts += raw[done:start], joined[left : len(joined) - right].encode()
            done = end
    return b"".join([*parts, raw[done:]]) if parts else raw


def _encoded(text: str) -> _Codes:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


def _decoded(codes: _Codes) -> str:
    return str(codes.astype("<u4", copy=False).data, "utf-32-le", "surrogatepass")


def _text_numbers(codes: _Characters, positions: _Positions) -> list[int]:
    """Which texts those positions are in, counting from 0."""
    if not positions.size:
        return []
    separators = np.flatnonzero(codes == ord(_SEPARATOR))
    numbers: list[int] = np.unique(np.searchsorted(separators, positions) - 1).tolist()
    return numbers


class _Table:
    """A number of up to 31 bits for each character, worked out when the character is first met.

    `alike` lists ranges in which the number is the same for all, or with `rising` goes up by one each
    time. Threads need no lock: an entry is written whole, and always with the same value.
    """

    def __init__(self, describe: Callable[[str], int], alike: Sequence[range], rising: bool = False) -> None:
        self._describe, self._alike, self._rising = describe, alike, rising

    @cached_property
    def _entries(self) -> _Codes:
        entries = np.zeros(sys.maxunicode + 1, np.uint32)
        for block in self._alike:
            steps = np.arange(len(block)) if self._rising else 0
            entries[block.start : block.stop] = (self._describe(chr(block.start)) | _KNOWN) + steps
        return entries

    def __getitem__(self, codes: _Codes) -> _Codes:
        """The numbers of those characters, each with its top bit set."""
        table = self._entries
        entries = table.take(codes)
        if entries.all():
            return entries
        new = np.unique(codes[entries == 0])
        table[new] = [self._describe(char) | _KNOWN for char in _decoded(new)]
        return table.take(codes)


def _folded(codes: _Codes) -> tuple[_Codes, list[int]]:
    """The folded array, and the numbers of the texts for which it cannot be trusted.

    This folds a character at a time. Only normalisation looks at neighbours, and only within a cluster:
    a character and the marks, or the like, that lean on it.
    """
    entries = _FOLDING[codes]
    folded: _Codes = entries & np.uint32(_CODE)
    odd = np.flatnonzero((entries & _SIZE_AND_FLAGS) != _ONE_TO_ONE)
    if not odd.size:
        return folded, []
    flags = entries[odd]
    changed = _changed_clusters(codes, entries, odd[(flags & _LEANS) != 0])
    unsure = _text_numbers(codes, np.concatenate([changed, odd[(flags & _TOO_LONG) != 0]]))

    sizes = (flags >> _CODE_BITS) & _MOST_FOLDED
    if (longer := sizes > 1).any():
        before = np.repeat(odd[longer] + 1, sizes[longer] - 1)
        folded = np.insert(folded, before, _encoded(_decoded(codes[odd[longer]]).translate(_rests)))
        odd += np.searchsorted(before, odd, side="right")
    dropped = odd[sizes == 0]
    return np.delete(folded, dropped) if dropped.size else folded, unsure


def _changed_clusters(codes: _Codes, entries: _Codes, leaning: _Positions) -> _Positions:
    """Those of `leaning` whose cluster so far is over three characters, or does not fold apart."""
    if not leaning.size:
        return leaning
    is_third = (entries[leaning - 1] & _LEANS) != 0
    is_later = is_third & ((entries[leaning - 2] & _LEANS) != 0)
    clusters = np.where(is_third, codes[leaning - 2], ord(_SEPARATOR)).astype(np.int64)
    clusters = (clusters << _CODE_BITS | codes[leaning - 1]) << _CODE_BITS | codes[leaning]
    distinct, which = np.unique(clusters, return_inverse=True)
    apart = np.fromiter(map(_folds_apart, distinct.tolist()), bool, len(distinct))
    changed: _Positions = leaning[is_later | ~apart[which]]
    return changed


@lru_cache(_CLUSTERS_KEPT)
def _folds_apart(packed: int) -> bool:
    cluster = "".join(chr(packed >> place * _CODE_BITS & _CODE) for place in (2, 1, 0))
    return fold_characters(cluster) == "".join(map(fold_characters, cluster))


def _folding_entry(char: str) -> int:
    folded = fold_characters(char)
    if len(folded) > _MOST_FOLDED:
        return _TOO_LONG
    if len(folded) > 1:
        _rests[ord(char)] = folded[1:]
    # A dropped character leans, because what follows it meets what came before it.
    leans = not folded or _leans(char) or (folded != char and _leans(folded))
    return (ord(folded[0]) if folded else 0) | len(folded) << _CODE_BITS | (_LEANS if leans else 0)


def _leans(text: str) -> bool:
    """Whether normalisation can move the start of this text, or join it to what comes before."""
    first = unicodedata.normalize("NFKD", text)[0]
    return bool(unicodedata.combining(first) or _MAY_COMPOSE.match(first))


_rests: dict[int, str] = {}  # for a character that folds to several, all but the first
# Hangul syllables fold to themselves and do not lean. Traditional Han folds to simplified.
_FOLDING = _Table(_folding_entry, [HANGUL], rising=True)
_KIND_OF = _Table(kind, [HAN, HANGUL])
