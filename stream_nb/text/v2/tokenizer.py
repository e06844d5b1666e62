"""The `unicode` tokenizer, version 2. Stored counts depend on it: a change of output is a new version."""

import operator
import re
from collections.abc import Iterator
from functools import cache

from stream_nb.text.v2.characters import FLAG_HALF, INSIDE, LETTER, SPACES, START, SYMBOL, UNSPACED, data
from stream_nb.text.v2.folding import fold, fold_characters
from stream_nb.text.v2.spaced_out import joined, with_letters_joined

# All these patterns are for stand-ins. No token crosses whitespace, but words in a row are taken in one step.
_WORDS = rf"[{START}][{INSIDE}]*+(?: [{START}][{INSIDE}]*+)*+"
_TOKEN = re.compile(rf"({UNSPACED}{{2,}})|{_WORDS}|{FLAG_HALF}{{2}}|[{UNSPACED}{SYMBOL}$]")
_HOST_PART = rf"[{INSIDE}\-]{{1,63}}"
_LINK = (
    rf"(?:(?:https?|ftp)://(?:[{INSIDE}_.:%+\-]{{1,128}}@)?(?:www\.)?|(?<![{INSIDE}.\-])(?:www\."
    # Without a scheme or "www.", only a slash tells a link from a missing space: bit.ly/x
    r"|(?=(?:[a-z0-9\-]{1,63}+\.){1,8}[a-z]{2,24}+/)))"
    rf"(?P<host>{_HOST_PART}(?:\.{_HOST_PART})*+)(?::[0-9]+)?"
    rf'(?:[/?#](?:(?<=[/=]){UNSPACED}+|[^\0- \x7f<>"{UNSPACED}])*+)?'
)
# Words with dots between them may be a domain, or may only lack a space. So they stay words too.
# DNS allows a label 63 characters. The bounds also keep a failed match from taking long.
_LABEL = rf"[{INSIDE}][{INSIDE}\-]{{0,62}}+"
_NAME = (
    rf"(?<![{INSIDE}])(?<![{INSIDE}][.\-])"
    rf"(?P<name>(?:{_LABEL}\.){{1,12}}(?!https?://)(?:xn--)?[{LETTER}][{INSIDE}]{{1,62}}+)(?![{INSIDE}@])"
)
# The first part only saves time: inside a word, nothing but a scheme can start.
_PLACE = re.compile(rf"(?<![{INSIDE}](?!ht|ft))(?:{_LINK}|{_NAME})")
# Whatever `_PLACE` matches has one of these, or "://".
_DOT = re.compile(rf"\.(?:[{LETTER}][{INSIDE}]|(?<=www\.))")
_HINT_AND_REST = re.compile(rf"[.:](?:(?<=\.)[{LETTER}][{INSIDE}]|(?<=www\.)|(?<=:)//)[^\0- ]*")

_RESERVED = "example", "test"  # endings for documentation and tests, which the list leaves out
_MOST_LABELS = 9  # more than any rule has, with one to register

ASCII_WORDS = bytes(
    ord(char.lower() if char.isalnum() or char == "$" else " ") for char in map(chr, range(128))
).ljust(256)
# In ASCII text, two other bytes stand for a host's dots and hyphens while the rest turn into spaces.
_KEPT_DOT, _KEPT_HYPHEN = "\x80", "\x81"
WORDS_AND_HOSTS = ASCII_WORDS[:128] + b".-" + ASCII_WORDS[130:]


def pieces(text: str) -> list[tuple[str, str]]:
    """Each piece as (run, "") for a run in an unspaced script, or else ("", tokens with spaces between)."""
    text, shape = joined(fold(text))
    for space in SPACES:  # between words in a row, where the stand-ins have a plain one
        text = text.replace(space, " ")
    found: list[tuple[str, str]] = []

    def add_words(start: int, end: int) -> None:
        for match in _TOKEN.finditer(shape, start, end):
            piece = text[match.start() : match.end()]
            found.append((piece, "") if match.lastindex else ("", piece))

    done = 0
    for match in _places(shape):
        start, end, names = _names(match, text)
        add_words(done, start)
        found += [("", name) for name in names]
        done = end
    add_words(done, len(text))
    return found


def tokenize(text: str) -> list[str]:
    """Words, character pairs, emoji, currency signs, the hosts of links, and domains.

    >>> tokenize("iPhone很好用! F R E E at https://deals.example.com/a?b or bo@example.org")
    ['iphone', '很好', '好用', 'free', 'at', 'deals.example.com', 'example.com', 'or', 'bo', 'example.org', \
'example', 'org']
    """
    return " ".join(paired(pieces(text))).split()


def spaced(text: str) -> bytes:
    """The tokens of `tokenize` in UTF-8, with one or more spaces between them."""
    if not text.isascii():
        return " ".join(paired(pieces(text))).encode()
    text = text.lower()
    text = with_letters_joined(text, text)
    if _DOT.search(text) or "://" in text:
        text = _with_names(text, _places(text))
    words = text.encode("latin-1").translate(WORDS_AND_HOSTS)
    return words.replace(b"$", b" $ ") if "$" in text else words


def paired(found: list[tuple[str, str]]) -> list[str]:
    tokens: list[str] = []
    for run, token in found:
        tokens += map(operator.add, run, run[1:]) if run else (token,)
    return tokens


def with_hosts(text: str) -> str:
    """Lower-case ASCII with its hosts and domains written out, ready for `WORDS_AND_HOSTS`."""
    return _with_names(text, _PLACE.finditer(text))


def _with_names(text: str, places: Iterator[re.Match[str]]) -> str:
    parts, done = list[str](), 0
    for match in places:
        start, end, names = _names(match, text)
        parts += text[done:start], " ".join(names).replace(".", _KEPT_DOT).replace("-", _KEPT_HYPHEN)
        done = end
    return " ".join([*parts, text[done:]])


def _places(shape: str) -> Iterator[re.Match[str]]:
    """The matches of `_PLACE`, which is slow, and so is only tried between the spaces around a hint."""
    done = 0
    for hint in _HINT_AND_REST.finditer(shape):
        start = max(done, shape.rfind(" ", done, hint.start()))
        done = hint.end()
        yield from _PLACE.finditer(shape, start, done)


def _names(place: re.Match[str], text: str) -> tuple[int, int, list[str]]:
    """From where to where the text gives way to tokens that name a site, and those tokens."""
    start, end = place.span()
    if place.lastgroup == "host":
        host = text[place.start("host") : place.end("host")]
        domain = registered(host, any_ending=True)
        return start, end, [host, domain] if domain and domain != host else [host]
    domain = registered(text[start:end], any_ending=text[start - 1 : start] == "@")
    at = end - len(domain) if domain else start  # just before its own words
    return at, at, [domain] if domain else []


def registered(host: str, *, any_ending: bool) -> str:
    """The part of a host's name that its owner registered, by a frozen Public Suffix List, or "".

    Without `any_ending`, it must end in a real top-level domain.

    >>> [registered(host, any_ending=False) for host in ("a.shop.co.uk", "co.uk", "sent.then")]
    ['shop.co.uk', '', '']
    """
    rules, tails = _rules()
    suffix = host[host.rfind(".") + 1 :]
    if suffix not in tails and (not any_ending or suffix.isdigit()):
        return ""
    labels = host.rsplit(".", _MOST_LABELS)
    public = 1  # labels in the longest rule that matches
    for count in range(2, len(labels) + 1):
        if suffix not in tails:
            break
        longer = f"{labels[-count]}.{suffix}"
        if longer in rules or (f"*.{suffix}" in rules and f"!{longer}" not in rules):
            public = count
        suffix = longer
    return ".".join(labels[-public - 1 :]) if len(labels) > public else ""


@cache
def _rules() -> tuple[frozenset[str], frozenset[str]]:
    """The rules, and each ending that a longer rule has or that is a top-level domain."""
    lines = [line for line in data("suffixes-2.txt").decode().splitlines() if not line.startswith("//")]
    rules = frozenset(line if line.isascii() else fold_characters(line) for line in (*lines, *_RESERVED))
    tails = {rule.partition(".")[2] or rule for rule in rules}
    for tail in list(tails):
        while tail := tail.partition(".")[2]:
            tails.add(tail)
    return rules, frozenset(tails)
