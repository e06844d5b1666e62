"""The `unicode` tokenizer, version 1, for many texts at once: its tables, and where they are not enough."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain, pairwise
from typing import Any

import numpy as np
import regex
from numpy.typing import NDArray

from stream_nb.text.batch_tokenizer import FIRST_FREE_BIT, MARK, SYMBOL, UNSPACED, WORD, BatchTokenizer, Rules
from stream_nb.text.code_points import SEPARATOR, Codes, Folder, Positions, Table
from stream_nb.text.v1 import tokenizer

HAN, GAP, FLAG_HALF = FIRST_FREE_BIT, FIRST_FREE_BIT << 1, FIRST_FREE_BIT << 2
# Common Han and the Hangul syllables. Asking about each of them would slow the first batches down.
UNIFORM_BLOCKS = (range(0x4E00, 0xA000), range(0xAC00, 0xD7A4))

_LONGEST_ENDING = 24  # letters in a top-level domain, as in tokenizer._LINK_HINT
_LOWER_CASE = 0x20  # the bit by which the cases of an ASCII letter differ
_SEPARATOR_BYTE = SEPARATOR.encode()
_ASCII_WORDS = _SEPARATOR_BYTE + tokenizer.ASCII_WORDS[1:]
_REST_OF_STRETCH = re.compile(rb"[^\s\0]*")

Characters = NDArray[np.unsignedinteger[Any]]  # code points, or the bytes of ASCII


def spaced_many(texts: Sequence[str]) -> list[bytes]:
    """For each text, the tokens of `tokenizer.spaced`. The spacing may differ.

    >>> [keys.decode().split() for keys in spaced_many(["Only $5!", "很好用"])]
    [['only', '$', '5'], ['很好', '好用']]
    """
    return _tokenizer().spaced(texts)


@cache
def _tokenizer() -> BatchTokenizer:
    return BatchTokenizer(
        Rules(
            plain=tokenizer.spaced,
            ascii_words=lambda raw: (_words_and_hosts(raw), ()),
            folder=Folder(tokenizer.fold, UNIFORM_BLOCKS),
            kinds=Table(kind, UNIFORM_BLOCKS),
            hints=_hints,
        )
    )


@cache
def _classes() -> list[tuple[int, Any]]:
    patterns = {
        WORD: tokenizer.START,
        MARK: f"[{tokenizer.INSIDE}--{tokenizer.START}]",
        UNSPACED: tokenizer.UNSPACED,
        SYMBOL: f"[{tokenizer.SYMBOL}--{tokenizer.INSIDE}--{tokenizer.UNSPACED}]",
        HAN: r"\p{Han}",
        GAP: rf"(?!\0){tokenizer.GAP}",  # split Han does not reach into the next text
        FLAG_HALF: r"\p{Regional_Indicator}",
    }
    return [(bit, regex.compile(pattern, regex.V1)) for bit, pattern in patterns.items()]


def kind(char: str) -> int:
    return sum(bit for bit, pattern in _classes() if pattern.match(char))


def _hints(codes: Codes, kinds: Codes) -> Positions:
    return np.concatenate([_link_hints(codes), split_han(kinds), np.flatnonzero((kinds & FLAG_HALF) != 0)])


def split_han(kinds: Characters) -> Positions:
    """Where a Han character stands alone, and one to three gaps later another ends a run."""
    han, unspaced = (kinds & HAN) != 0, (kinds & UNSPACED) != 0
    at = np.flatnonzero(han[1:-1] & ~unspaced[:-2] & ~unspaced[2:]) + 1
    found = []
    for _ in range(3):
        at = at[(kinds[at + 1] & GAP) != 0] + 1  # the last separator is no gap, so this stays in bounds
        found.append(at[han[at + 1] & ~unspaced.take(at + 2, mode="clip")])
    return np.concatenate(found)


def _link_hints(codes: Characters) -> Positions:
    """A position inside each "www.", "://" and ".com/" or the like, in either case."""
    is_w = (codes | _LOWER_CASE) == ord("w")
    www = np.flatnonzero(is_w[:-3] & is_w[1:-2] & is_w[2:-1] & (codes[3:] == ord(".")))
    slashes = np.flatnonzero(codes == ord("/"))
    after_scheme = slashes[(codes[slashes - 1] == ord("/")) & (codes[slashes - 2] == ord(":"))]
    slashes = slashes[is_letter(codes[slashes - 1]) & is_letter(codes[slashes - 2])]
    before = codes.take(slashes[:, None] - np.arange(1, _LONGEST_ENDING + 2), mode="clip")  # nearest first
    after_host = slashes[codes[slashes - is_letter(before).argmin(axis=1) - 1] == ord(".")]
    return np.concatenate([www, after_scheme, after_host])


def is_letter(codes: Characters) -> NDArray[np.bool_]:
    lower = codes | _LOWER_CASE
    return (lower >= ord("a")) & (lower <= ord("z"))


def _words_and_hosts(raw: bytes) -> bytes:
    """Only the stretches that may hold a link go to the pattern for links, and all in one call."""
    hints = _link_hints(np.frombuffer(raw, np.uint8))
    edges = [0, *chain.from_iterable(stretches(raw, hints)), len(raw)]
    if len(edges) == 2:
        return _words(raw)
    parts = [raw[start:end] for start, end in pairwise(edges)]
    around = tokenizer.LINK.split(_SEPARATOR_BYTE.join(parts[1::2]).decode().lower())  # text, host, text...
    pieces = list(map(str.encode, around))
    pieces[::2] = map(_words, pieces[::2])
    parts[1::2] = b" ".join(pieces).split(_SEPARATOR_BYTE)
    parts[::2] = map(_words, parts[::2])
    return b"".join(parts)


def _words(raw: bytes) -> bytes:
    # A bytearray translates in half the time, since it does not check whether anything changed.
    return bytes(bytearray(raw).translate(_ASCII_WORDS)).replace(b"$", b" $ ")


def stretches(raw: bytes, hints: Positions) -> Iterator[tuple[int, int]]:
    """From whitespace to whitespace around each hint of a link, since no link crosses whitespace."""
    end = 0
    for at in np.sort(hints).tolist():
        if at >= end:
            start = end
            for boundary in (b" ", b"\n", _SEPARATOR_BYTE):
                start = max(start, raw.rfind(boundary, start, at))
            stretch = _REST_OF_STRETCH.match(raw, at)
            end = stretch.end() if stretch else at
            yield start + 1, end
