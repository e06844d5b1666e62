"""The `unicode` tokenizer, version 1. Stored counts depend on it: a change of output is a new version."""

import operator
import re
import unicodedata
from itertools import groupby

import regex

# Scripts that do not put spaces around words, or (Hangul) glue particles onto them.
UNSPACED = (
    r"[[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
    r"&&[\p{L}\p{M}\p{Nl}]--[\p{Inherited}\u02bc]]"
)
START = rf"[[\p{{L}}\p{{N}}]--{UNSPACED}]"
INSIDE = rf"[[\p{{L}}\p{{N}}\p{{M}}]--{UNSPACED}]"
SYMBOL = r"[\p{Extended_Pictographic}\p{Sc}]"
_HOST_PART = rf"[{INSIDE}\-]{{1,63}}"
_PATH = rf"(?:[/?#](?:(?<=[/=]){UNSPACED}+|[\S--{UNSPACED}--[<>\"\p{{Cc}}]])*)?"

LINK = regex.compile(
    rf"(?:(?:https?|ftp)://(?:[\w.:%+\-]{{1,128}}@)?(?:www\.)?|(?<![{INSIDE}.\-])www\."
    # Without a scheme or "www.", only a slash tells a link from a missing space: bit.ly/x
    rf"|(?<![{INSIDE}.\-])(?=(?:[a-z0-9\-]{{1,63}}\.){{1,8}}[a-z]{{2,24}}/))"
    rf"({_HOST_PART}(?:\.{_HOST_PART})*)(?::\d+)?{_PATH}",
    regex.V1,
)
_LINK_HINT = re.compile(r"://|www\.|\.[a-z]{2,24}/")
_TOKEN = regex.compile(
    rf"({UNSPACED}{{2,}})"
    rf"|({START}{INSIDE}*|{UNSPACED}|\p{{Regional_Indicator}}{{2}}|{SYMBOL})",
    regex.V1,
)
_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}+")
_LONG_RUN = 500  # combining marks; ordering fewer by insertion takes under a millisecond
# The two half-width voicing signs are letters that NFKC turns into marks.
_MANY_MARKS = regex.compile(rf"(?<![\p{{M}}\uff9e\uff9f])[\p{{M}}\uff9e\uff9f]{{{_LONG_RUN},}}")
GAP = r"[^\p{L}\p{N}\p{Sc}\p{Extended_Pictographic}]"
_SPLIT_HAN = regex.compile(
    rf"\p{{Han}}(?!{UNSPACED})(?<!{UNSPACED}.)(?:{GAP}{{1,3}}\p{{Han}}(?!{UNSPACED}))+",
    regex.V1,
)
# A quick way to rule that out: all Han is in the wide range, and all of the narrow one is Han.
_MAYBE_SPLIT_HAN = re.compile(
    "{wide}(?<![{narrow}].)[^{narrow}]{{1,3}}{wide}(?![{narrow}])".format(
        wide="[\u2e80-\U0003ffff]", narrow="\u4e00-\u9fff"
    )
)
_GAPS = regex.compile(GAP)
ASCII_WORDS = bytes(
    ord(char.lower() if char.isalnum() or char == "$" else " ") for char in map(chr, range(128))
).ljust(256)


def fold(text: str) -> str:
    """Text without the differences that a reader does not see, or does not care about.

    >>> fold("ＦＲＥＥ pri\u00adze")
    'free prize'
    """
    if text.isascii():
        return text.lower()
    folded = nfkc(_INVISIBLE.sub("", text)).casefold()
    return nfkc(folded)  # case folding can take a letter apart


def nfkc(text: str) -> str:
    """NFKC in linear time. Python orders combining marks by insertion, so long runs are sorted first."""
    if len(text) > _LONG_RUN:
        text = _MANY_MARKS.sub(lambda run: _in_canonical_order(run[0]), text)
    return unicodedata.normalize("NFKC", text)


def _in_canonical_order(marks: str) -> str:
    apart = "".join(unicodedata.normalize("NFKD", mark) for mark in marks)
    runs = groupby(apart, lambda char: unicodedata.combining(char) > 0)
    return "".join(char for _, run in runs for char in sorted(run, key=unicodedata.combining))


def pieces(text: str) -> list[tuple[str, str]]:
    """Each piece of a text as (run, "") for a run in an unspaced script, or ("", token)."""
    return _pieces(_cleaned(text))


def tokenize(text: str) -> list[str]:
    """Words, character pairs, emoji, currency signs and the hosts of links.

    >>> tokenize("iPhone很好用! Only $5 at https://www.example.com/a?b")
    ['iphone', '很好', '好用', 'only', '$', '5', 'at', 'example.com']
    """
    return paired(pieces(text))


def spaced(text: str) -> bytes:
    """The tokens of `tokenize` in UTF-8, with one or more spaces between them.

    No token or link crosses whitespace, so only the stretches that need the patterns are given to them.
    """
    if text.isascii():
        words = _ascii_words(text)
        if not (("/" in text or words.find(b"www ") >= 0) and _LINK_HINT.search(text.lower())):
            return words
    parts = []
    for is_simple, stretches in groupby(_cleaned(text).split(), _is_simple):
        joined = " ".join(stretches)
        parts.append(_ascii_words(joined) if is_simple else " ".join(paired(_pieces(joined))).encode())
    return b" ".join(parts)


def _ascii_words(text: str) -> bytes:
    words = text.encode().translate(ASCII_WORDS)
    return words.replace(b"$", b" $ ") if "$" in text else words


def _is_simple(stretch: str) -> bool:
    return stretch.isascii() and (stretch.isalnum() or not _LINK_HINT.search(stretch))


def _cleaned(text: str) -> str:
    text = fold(text)
    if not text.isascii() and _MAYBE_SPLIT_HAN.search(text):
        return str(_SPLIT_HAN.sub(lambda split: _GAPS.sub("", split[0]), text))
    return text


def _pieces(text: str) -> list[tuple[str, str]]:
    first, *rest = LINK.split(text) if _LINK_HINT.search(text) else (text,)
    found: list[tuple[str, str]] = _TOKEN.findall(first)
    for host, after in zip(rest[::2], rest[1::2], strict=True):
        found.append(("", host))
        found += _TOKEN.findall(after)
    return found


def paired(found: list[tuple[str, str]]) -> list[str]:
    tokens: list[str] = []
    for run, token in found:
        if run:
            tokens += map(operator.add, run, run[1:])
        else:
            tokens.append(token)
    return tokens
