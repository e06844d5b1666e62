"""Ids that a spreadsheet took for numbers and rounded, so that they no longer tell records apart."""

import re
from collections.abc import Iterable

from stream_nb.core.batch import Batch
from stream_nb.core.errors import InvalidRecord
from stream_nb.core.records import Item, Record
from stream_nb.formats.files.names import listed

EXPONENT = re.compile(r"\+(?<=\d[eE]\+)[1-9]\d")  # starts with its rarest character, to search quickly
# A spreadsheet shows a number of 12 digits or more with at most 6 of them, and keeps only the first 15.
_AS_PART = "(?:.*:)?(?:{})(?::.*)?".format  # an id of several fields has colons between them
_SHORTENED = re.compile(_AS_PART(r"\d(?:[.,]\d{1,5})?[eE]\+(?:1[1-9]|[2-9]\d|\d{3})"))
_MAYBE_ROUNDED = re.compile(_AS_PART(r"\d{15}0+(?:[.,]0+)?|\d[.,]\d+[eE]\+[1-9]\d"))
_LONG = re.compile(_AS_PART(r"\d{16,}"))
_SAMPLE = 1000  # records after which a file with no sign of rounding is left alone
_REMEMBERED = 100_000  # ids held while looking for two records that share one


def rounded_ids(items: Iterable[Item], has_exponents: bool) -> str:
    """Some ids that have lost digits, or "". One that only ends in zeros must be shared by two records.

    >>> rounded_ids([Record(id="12e345"), Record(id="5,70E+17")], True)
    "'5,70E+17'"
    """
    contents: dict[str, int] = {}
    found: dict[str, None] = {}
    keeps_digits = False  # some id has more digits than a spreadsheet would have kept
    for count, item in enumerate(items):
        if len(found) == 3 or (count >= _SAMPLE and not has_exponents and (keeps_digits or not contents)):
            break
        if _SHORTENED.fullmatch(name := str(item.id)):
            found[name] = None
        elif not _MAYBE_ROUNDED.fullmatch(name):
            keeps_digits |= bool(_LONG.fullmatch(name))
        elif isinstance(item, Record) and (item.text or item.numeric or item.categorical):
            contents = contents if len(contents) < _REMEMBERED else {}
            content = hash(repr((item.text, item.numeric, item.categorical)))
            if contents.setdefault(name, content) != content and not keeps_digits:
                found[name] = None
    return listed(name for name in found if not (keeps_digits and _LONG.fullmatch(name)))


def shortened(values: Iterable[str]) -> list[str]:
    """
    >>> shortened(["c-17", "4.91E+11", "12e3"])
    ['4.91E+11']
    """
    return sorted(set(filter(_SHORTENED.fullmatch, values)))


def reject_rounded(batch: Batch) -> None:
    """For the part of a pipe that could not be checked beforehand."""
    for at, name in enumerate(batch.ids):
        if isinstance(name, str) and _SHORTENED.fullmatch(name):
            batch[at] = InvalidRecord(
                "invalid_field", f"A spreadsheet has rounded the id {name}.", "id", "no_ids"
            )
