"""The `unicode` tokenizer, version 1. Stored counts depend on it: a change of output is a new version."""

import re

import regex

from stream_nb.text.v2.folding import nfkc
from stream_nb.text.v2.tokenizer import ASCII_WORDS, paired

# Scripts that do not put spaces around words, or (Hangul) glue particles onto them.
_UNSPACED = (
    r"[[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
    r"&&[\p{L}\p{M}\p{Nl}]--[\p{Inherited}\u02bc]]"
)
_START = rf"[[\p{{L}}\p{{N}}]--{_UNSPACED}]"
_INSIDE = rf"[[\p{{L}}\p{{N}}\p{{M}}]--{_UNSPACED}]"
_SYMBOL = r"[\p{Extended_Pictographic}\p{Sc}]"
_HOST_PART = rf"[{_INSIDE}\-]{{1,63}}"
_PATH = rf"(?:[/?#](?:(?<=[/=]){_UNSPACED}+|[\S--{_UNSPACED}--[<>\"\p{{Cc}}]])*)?"

_LINK = regex.compile(
    rf"(?:(?:https?|ftp)://(?:[\w.:%+\-]{{1,128}}@)?(?:www\.)?|(?<![{_INSIDE}.\-])www\."
    # Without a scheme or "www.", only a slash tells a link from a missing space: bit.ly/x
    rf"|(?<![{_INSIDE}.\-])(?=(?:[a-z0-9\-]{{1,63}}\.){{1,8}}[a-z]{{2,24}}/))"
    rf"({_HOST_PART}(?:\.{_HOST_PART})*)(?::\d+)?{_PATH}",
    regex.V1,
)
_LINK_HINT = re.compile(r"://|www\.|\.[a-z]{2,24}/")
_TOKEN = regex.compile(
    rf"({_UNSPACED}{{2,}})"
    rf"|({_START}{_INSIDE}*|{_UNSPACED}|\p{{Regional_Indicator}}{{2}}|{_SYMBOL})",
    regex.V1,
)
_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}+")
_GAP = r"[^\p{L}\p{N}\p{Sc}\p{Extended_Pictographic}]"
_SPLIT_HAN = regex.compile(
    rf"\p{{Han}}(?!{_UNSPACED})(?<!{_UNSPACED}.)(?:{_GAP}{{1,3}}\p{{Han}}(?!{_UNSPACED}))+",
    regex.V1,
)
_GAPS = regex.compile(_GAP)


def fold(text: str) -> str:
    """Text without the differences that a reader does not see, or does not care about.

    >>> fold("ＦＲＥＥ pri\u00adze")
    'free prize'
    """
    if text.isascii():
        return text.lower()
    folded = nfkc(_INVISIBLE.sub("", text)).casefold()
    return nfkc(folded)  # case folding can take a letter apart


def pieces(text: str) -> list[tuple[str, str]]:
    """Each piece of a text as (run, "") for a run in an unspaced script, or ("", token)."""
    text = _SPLIT_HAN.sub(lambda split: _GAPS.sub("", split[0]), fold(text))
    first, *rest = _LINK.split(text) if _LINK_HINT.search(text) else (text,)
    found: list[tuple[str, str]] = _TOKEN.findall(first)
    for host, after in zip(rest[::2], rest[1::2], strict=True):
        found.append(("", host))
        found += _TOKEN.findall(after)
    return found


def tokenize(text: str) -> list[str]:
    """Words, character pairs, emoji, currency signs and the hosts of links.

    >>> tokenize("iPhone很好用! Only $5 at https://www.example.com/a?b")
    ['iphone', '很好', '好用', 'only', '$', '5', 'at', 'example.com']
    """
    return paired(pieces(text))


def spaced(text: str) -> bytes:
    """The tokens of `tokenize` in UTF-8, with one or more spaces between them."""
    if text.isascii() and not _LINK_HINT.search(text.lower()):
        return text.encode().translate(ASCII_WORDS).replace(b"$", b" $ ")
    return " ".join(tokenize(text)).encode()
