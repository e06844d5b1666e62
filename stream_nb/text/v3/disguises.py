"""Digits and symbols that stand for letters, as in "c4s1n0" and "ca$h".

No dictionary is at hand, so the rules go by where a digit stands. Between letters it is a disguise. At a
word's edge it is usually a version or an amount, unless the text has other disguised words.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

_AS_LETTERS = str.maketrans("03457@$!", "oeastasi")
_VOWEL = re.compile("[aeiouy]")

# In a copy of the text, "a" stands for a letter and "0" for what may disguise one.
_KINDS = bytes(
    ord("a" if chr(code).isalpha() else "0" if chr(code) in "013457@$" else "!" if code == 33 else " ")
    for code in range(128)
).ljust(256, b"a")
_LETTER = r"[a-zA-Zà-öø-ɏ]"
# Every disguised word has this, which is far quicker to find. It runs on to the next space.
_HINT = re.compile(rf"[013457@$!](?:(?<={_LETTER}.)|(?={_LETTER}))\S*+")
# The same by code point, as two bits. The last entry stands for all that follow.
_BITS = np.array(
    [bool(re.match(_LETTER, c)) + 2 * (c in "013457@$!") for c in map(chr, range(0x251))], np.uint8
)
_IN_WORD = r"a-zA-Zà-öø-ɏ0-9@$"
# A word, unless it is part of a link, an address, a path or a name in code.
_WORD = re.compile(
    rf"(?<![{_IN_WORD}/\\=_%#])(?<![{_IN_WORD}][.!])(?=[{_IN_WORD}]{{0,24}}?(?:[013457@$]|![{_IN_WORD}]))"
    rf"[{_IN_WORD}]{{1,24}}+(?:![{_IN_WORD}]{{1,24}}+){{0,3}}+(?![{_IN_WORD}/\\=_]|[.!][{_IN_WORD}])"
)
_NAMES = (
    "mp3 mp4 m4a m4v ps3 ps4 ps5 s3 x11 win7 win10 win11 web3 w3c log4j neo4j h1n1 h5n1 ipv4 md5 sha1 html5 "
    "css3 python3 pop3 id3 rj45 o3 b4 gr8 c4 a3 a4 a5 f1 g7 q1 q3 q4 r3 v1 v3 v4 v5 e5 l10n a11y x509"
)
_UNITS = "am pm th k m g b p d x s h kg mg km cm mm ml kb mb gb tb hz ghz mhz px pt ms min mins hr hrs"
_MEANT = re.compile(
    rf"{_NAMES.replace(' ', '|')}|\$?[0-9]+(?:{_UNITS.replace(' ', '|')})|[0-9]*(?:1st|3rd)"
    r"|.*[2689].*|.*[0-9]{5}.*|[a-z]{0,3}\$[0-9]+.*|[0-9a-f]{6,}|0x.*"
)
_BETWEEN_LETTERS = re.compile(rf"{_LETTER}(?:[013457@$!]{{1,2}}|[34$5@]11|111|11[0345]){_LETTER}")
_SURE_AT_AN_EDGE = re.compile(
    rf"0{_LETTER}{{2,}}|{_LETTER}{{3,}}[@$]|[^aeiouy0-9]{{2,3}}33|{_LETTER}{{2,}}\$\$"
)
_TWO_WORDS = re.compile(r"(?=[a-z]*[aeiouy])[a-z]+[@!](?=[a-z]*[aeiouy])[a-z]{3,}")
# Where a 1 is an l, and not an i. The other digits are letters by then.
_ONE_AS_L = re.compile(
    r"(?<=[aeiou1])11|(?<=[aeiou1])1(?=[aeiou]|$)|(?<=i)1|1(?=[iy])|^1(?=[aeou])|(?<=[bdgkpt])1(?=e[sd]?$)"
    r"|(?:(?<=^[bcfgps])|(?<=[mpx]p))1(?=[aeou])|(?<=[^aeiou]1)1(?=e)"
)
_MANY = 2  # disguised words, from which on a text is taken to be written that way


def undisguised(text: str) -> str:
    """
    >>> undisguised("c4s1n0 b0nu5 is fr33, c1ick f0r ca$h 4nd an mp3, b2b or covid19 at 10am")
    'casino bonus is free, click for cash and an mp3, b2b or covid19 at 10am'
    >>> undisguised("user1 paid 40eur, wrote to bo@b1g.example and me@home")
    'user1 paid 40eur, wrote to bo@b1g.example and me@home'
    """
    kinds = text.encode(errors="replace").translate(_KINDS)
    if not (b"a0" in kinds or b"0a" in kinds or b"a!a" in kinds):
        return text
    found = [(word, *reading) for word in _words(text) if (reading := _reading(word[0].lower()))]
    sure = {plain for _, plain, is_sure in found if is_sure}
    # In a long text, a few such words are names or codes.
    is_written_so = len(sure) >= min(_MANY, len(found) - 1) and len(sure) * 400 > len(text)
    parts, done = list[str](), 0
    for word, plain, is_sure in found:
        if is_sure or is_written_so:
            parts += text[done : word.start()], plain
            done = word.end()
    return "".join([*parts, text[done:]])


def hints(codes: NDArray[np.unsignedinteger[Any]]) -> NDArray[np.intp]:
    """Places among these code points, of which each disguised word has one."""
    bits = _BITS.take(codes, mode="clip")
    return np.flatnonzero(bits[1:] | bits[:-1] == 3)


def _words(text: str) -> Iterator[re.Match[str]]:
    end = 0
    for hint in _HINT.finditer(text):
        start, end = max(text.rfind(" ", end, hint.start()), end), hint.end()
        yield from _WORD.finditer(text, start, end)


def plainly(word: str) -> str | None:
    """What one word would be in a text that is full of disguises."""
    reading = _reading(word.lower()) if _WORD.fullmatch(word) else None
    return reading and reading[0]


@lru_cache(1024)
def _reading(word: str) -> tuple[str, bool] | None:
    """The word in letters, and whether that holds in any text. None if it is no disguise."""
    if _MEANT.fullmatch(word) or _TWO_WORDS.fullmatch(word) or not re.search(_LETTER, word):
        return None
    plain = _ONE_AS_L.sub(lambda ones: "l" * len(ones[0]), word.translate(_AS_LETTERS)).replace("1", "i")
    if not _VOWEL.search(plain) and plain.isascii():
        return None
    return plain, bool(_BETWEEN_LETTERS.search(word) or _SURE_AT_AN_EDGE.fullmatch(word))
