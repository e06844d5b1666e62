"""The `unicode` tokenizer, version 2, for many texts at once: its tables, and where they are not enough."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain, pairwise

import numpy as np
from numpy.typing import NDArray

from stream_nb.text.batch_tokenizer import MARK, SYMBOL, UNSPACED, WORD, BatchTokenizer, Rules
from stream_nb.text.code_points import SEPARATOR, Codes, Folder, Positions, Table
from stream_nb.text.v1.batch import (
    FLAG_HALF,
    GAP,
    HAN,
    UNIFORM_BLOCKS,
    Characters,
    is_letter,
    split_han,
    stretches,
)
from stream_nb.text.v2 import characters, tokenizer
from stream_nb.text.v2.folding import fold_characters
from stream_nb.text.v2.spaced_out import WIDEST_GAP, with_letters_joined

_LATIN, _CYRILLIC, _GREEK, _OTHER = (FLAG_HALF << shift for shift in range(1, 5))
_LETTER = _LATIN | _CYRILLIC | _GREEK | _OTHER
_KINDS = {
    f"[a-zA-Z{characters.LATIN}]": WORD | _LATIN,
    characters.CYRILLIC: WORD | _CYRILLIC,
    characters.GREEK: WORD | _GREEK,
    characters.OTHER: WORD | _OTHER,
    f"[0-9{characters.NEUTRAL}]": WORD,
    characters.MARK: MARK,
    characters.UNSPACED: UNSPACED | HAN,  # this version joins split runs in every unspaced script
    f"[${characters.SYMBOL}]": SYMBOL,
    characters.FLAG_HALF: FLAG_HALF,
    SEPARATOR: 0,  # a split run does not reach into the next text
}
UNCHANGED_BLOCKS = UNIFORM_BLOCKS[1:]  # Hangul. Traditional Han folds to simplified

_SEPARATOR_BYTE = SEPARATOR.encode()
_WORDS_AND_HOSTS = _SEPARATOR_BYTE + tokenizer.WORDS_AND_HOSTS[1:]
_SPACE = ord(" ")
_CHARACTERS_PER_SEARCH = 2000  # NumPy finds the spaces in this many while Python finds one stretch

_Mask = NDArray[np.bool_]


def spaced_many(texts: Sequence[str]) -> list[bytes]:
    """For each text, the tokens of `tokenizer.spaced`. The spacing may differ.

    >>> [keys.decode().split() for keys in spaced_many(["Only $5!", "發票"])]
    [['only', '$', '5'], ['发票']]
    """
    return _tokenizer().spaced(texts)


@cache
def _tokenizer() -> BatchTokenizer:
    return BatchTokenizer(
        Rules(
            plain=tokenizer.spaced,
            ascii_words=_ascii_words,
            folder=Folder(fold_characters, UNCHANGED_BLOCKS),
            kinds=Table(kind, UNIFORM_BLOCKS),
            hints=_hints,
        )
    )


def kind(char: str) -> int:
    return _kind_of_stand_in(characters.stand_ins(char))


@cache
def _kind_of_stand_in(stand_in: str) -> int:
    return next((bits for pattern, bits in _KINDS.items() if re.match(pattern, stand_in)), GAP)


def _hints(codes: Codes, wide_kinds: Codes) -> Positions:
    kinds = wide_kinds.astype(np.uint16)  # half the bytes for each pass below
    letter, inside = (kinds & _LETTER) != 0, (kinds & (WORD | MARK)) != 0
    found = [_place_hints(codes, lambda at: letter[at] & inside[at + 1]), _spaced_out(codes, letter, inside)]
    present = int(np.bitwise_or.reduce(kinds))
    if present & UNSPACED:
        found.append(split_han(kinds))
    if present & FLAG_HALF:
        found.append(np.flatnonzero(kinds & FLAG_HALF))
    if (present & _LETTER).bit_count() > 1:
        found.append(_mixed_scripts(kinds, letter, inside))
    return np.concatenate(found)


def _mixed_scripts(kinds: Characters, letter: _Mask, inside: _Mask) -> Positions:
    """Where a word goes on in another script, perhaps after digits or marks."""
    at = np.flatnonzero(letter | ~inside)
    scripts = kinds[at] & _LETTER
    mixed: Positions = at[:-1][(scripts[:-1] != scripts[1:]) & (scripts[:-1] != 0) & (scripts[1:] != 0)]
    return mixed


def _spaced_out(codes: Characters, letter: _Mask, inside: _Mask) -> Positions:
    """The middle one of three lone letters with gaps of one width between them."""
    lone = np.flatnonzero(letter[1:-1] > (inside[:-2] | inside[2:])) + 1
    steps = lone[1:] - lone[:-1]
    even = np.flatnonzero((steps[1:] == steps[:-1]) & (steps[1:] <= WIDEST_GAP + 1))
    at = lone[even + 1]
    # A space and another character are not of one width, which rules out the common "I'm a".
    found: Positions = at[(steps[even] > 2) | ((codes[at - 1] <= _SPACE) == (codes[at + 1] <= _SPACE))]
    return found


def _place_hints(codes: Characters, starts_ending: Callable[[Positions], _Mask]) -> Positions:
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
    found: Positions = at[is_www | starts_ending(at + 1) | (codes[at - 1] == ord(":"))]
    return found


def _ascii_words(raw: bytes) -> tuple[bytes, list[int]]:
    """Only the stretches that may be spaced out, or name a site, go to the patterns for them."""
    codes = np.frombuffer(raw, np.uint8)
    letter = is_letter(codes)
    raw = _with_letters_joined(raw, _spaced_out(codes, letter, letter | _is_digit(codes)))
    codes = np.frombuffer(raw, np.uint8)
    hints = _place_hints(
        codes, lambda at: is_letter(codes[at]) & (is_letter(codes[at + 1]) | _is_digit(codes[at + 1]))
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


def _is_digit(codes: Characters) -> _Mask:
    return codes - np.uint8(ord("0")) < 10  # what is below "0" wraps round


def _stretch_edges(raw: bytes, codes: Characters, hints: Positions) -> list[int]:
    """The start and end of each stretch without whitespace that has a hint."""
    if len(hints) * _CHARACTERS_PER_SEARCH < len(raw):
        return list(chain.from_iterable(stretches(raw, hints)))
    spaces = np.flatnonzero((codes == _SPACE) | (codes == ord("\n")) | (codes == ord(SEPARATOR)))
    after = np.unique(spaces.searchsorted(hints))
    edges: list[int] = np.column_stack([spaces[after - 1] + 1, spaces[after]]).ravel().tolist()
    return edges


def _with_letters_joined(raw: bytes, hints: Positions) -> bytes:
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
