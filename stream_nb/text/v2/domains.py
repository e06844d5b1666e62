"""The part of a host's name that its owner registered, by a frozen copy of the Public Suffix List."""

from functools import cache

from stream_nb.text.v2.characters import data
from stream_nb.text.v2.folding import fold_characters

_RESERVED = "example", "test"  # endings for documentation and tests, which the list leaves out
_MOST_LABELS = 9  # more than any rule has, with one to register


def registered(host: str, *, any_ending: bool) -> str:
    """The domain, or "" if there is none. Without `any_ending`, it must end in a real top-level domain.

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
