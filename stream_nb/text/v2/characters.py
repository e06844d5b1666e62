"""What tokenizer version 2 knows about characters. It is read from a file, so no upgrade can change it.

Its patterns run on stand-ins: a copy of the text in which each character beyond ASCII is replaced by one
that names its class. The copy has the text's length, so a match gives positions in the text itself.
"""

import re
import sys
from collections.abc import Callable
from functools import cache
from importlib.resources import files

import msgspec

# The stand-ins. OTHER is a letter of any other script with spaces; NEUTRAL, a number or a scriptless letter.
_CLASSES = "latin cyrillic greek other neutral mark unspaced symbol flag_half gap invisible unassigned"
_BY_NAME = {name: chr(code) for code, name in enumerate(_CLASSES.split(), 0xE0)}
LATIN, CYRILLIC, GREEK, OTHER, NEUTRAL, MARK, UNSPACED, SYMBOL, FLAG_HALF, GAP, INVISIBLE, UNASSIGNED = (
    _BY_NAME.values()
)
SPACES = "\x85\u1680\u2028\u2029"  # those that NFKC does not turn into the plain one

# For use inside [...]: letters, what starts a word, and what continues one.
LETTER = f"a-zA-Z{LATIN}{CYRILLIC}{GREEK}{OTHER}"
START = f"{LETTER}0-9{NEUTRAL}"
INSIDE = f"{START}{MARK}"


class Tables(msgspec.Struct):
    styled: dict[str, str]  # small capitals and enclosed letters
    letters: dict[str, str]  # interchanged letters, optional marks, digits and traditional Han
    lookalikes: dict[str, str]  # the Latin letter that another script's letter passes for
    flags: frozenset[str]
    classes: dict[str, list[tuple[int, int]]]  # first and last code points; a later class overrides


def data(name: str) -> bytes:
    return files(__package__).joinpath("data", name).read_bytes()


@cache
def tables() -> Tables:
    return msgspec.json.decode(data("characters-2.json"), type=Tables)


@cache
def _stand_ins() -> bytes:
    table = bytearray([ord(GAP)]) * (sys.maxunicode + 1)
    for name, ranges in tables().classes.items():
        for first, last in ranges:
            table[first : last + 1] = _BY_NAME[name].encode("latin-1") * (last + 1 - first)
    for space in SPACES:
        table[ord(space)] = ord(" ")
    table[:128] = range(128)
    return bytes(table)


def stand_ins(text: str) -> str:
    """
    >>> stand_ins("a é加") == f"a {LATIN}{UNSPACED}"
    True
    """
    return text if text.isascii() else text.translate(_stand_ins())


def replaced(pattern: re.Pattern[str], change: Callable[[str], str], text: str, shape: str) -> str:
    """The text with `change` applied wherever the pattern matches `shape`, its stand-ins."""
    parts, done = list[str](), 0
    for match in pattern.finditer(shape):
        start, end = match.span()
        parts += text[done:start], change(text[start:end])
        done = end
    return "".join([*parts, text[done:]]) if parts else text
