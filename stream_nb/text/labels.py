"""Labels that are separate classes, although a person would take them for one."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from stream_nb.core.records import Label, label_key, label_text

_ACCENTS_AND_INVISIBLES = re.compile("[\u0300-\u036f\u00ad\u200b-\u200f\u2060\ufeff'’\"“”„]")
_GAP = r"[\s/\\>|:;,._&»›→·、\-–—]"
# Signs keep their meaning at either end and between digits: C++, A-, >50K and 1.5 are labels of their own.
_BETWEEN_WORDS = re.compile(rf"(?<=[^\W\d_]){_GAP}++(?=[^\W_])|(?<=\d){_GAP}++(?=[^\W\d_])|\s++")
_AT_THE_END = ".,;:!?。、/ "


def look_alike(label: Label, others: Iterable[Label]) -> str | None:
    """A notice, if one of the others differs from the label only in spacing, punctuation or accents.

    >>> look_alike("Billing > Refund", ["Login", "billing/refund"])
    "'Billing > Refund' and 'billing/refund' are two classes. 'stream-nb merge-labels' can make them one."
    >>> look_alike("C++", ["C", "C#"])
    """
    key = label_key(label)
    for other in others:
        if _outline(other) == _outline(label) and label_key(other) != key:
            pair = f"{label_text(label)!r} and {label_text(other)!r}"
            return f"{pair} are two classes. 'stream-nb merge-labels' can make them one."
    return None


@lru_cache(4096, typed=True)  # each new class is compared with all the others
def _outline(label: Label) -> str:
    bare = _ACCENTS_AND_INVISIBLES.sub("", unicodedata.normalize("NFD", label_key(label)))
    return _BETWEEN_WORDS.sub("", bare.rstrip(_AT_THE_END)) or str(label)
