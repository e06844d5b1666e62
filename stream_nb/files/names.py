"""Matching the fields that were asked for with the columns or keys that a file has."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from stream_nb.settings import InputFields

# Fields that no option renames.
FEEDBACK_FIELDS = ("label_source", "retract")
_LONGEST_NAME = 1000  # a longer cell is text, on which Unicode normalisation can take quadratic time


def folded(name: str) -> str:
    """
    >>> folded(" Label Source: "), folded("# LABEL_SOURCE"), folded("labelSource")
    ('labelsource', 'labelsource', 'labelsource')
    """
    if len(name) > _LONGEST_NAME:
        return name
    return re.sub(r"[\s_\u200b-]+", "", unicodedata.normalize("NFKC", name)).strip("#:*").casefold() or name


def matches(name: str, present: Sequence[str]) -> list[int]:
    """Where `name` is: as spelled if it can be, and otherwise without regard to case and spaces."""
    exact = [index for index, other in enumerate(present) if other.strip() == name]
    return exact or [index for index, other in enumerate(present) if folded(other) == folded(name)]


def flags_of(fields: InputFields) -> dict[str, str]:
    """Each field that is read, and the option that names it."""
    return {
        **dict.fromkeys(fields.text_field, "--text-field"),
        fields.label_field: "--label-field",
        fields.id_field: "--id-field",
        fields.ts_field: "--ts-field",
        **dict.fromkeys(fields.numeric_field, "--numeric-field"),
        **dict.fromkeys(fields.categorical_field, "--categorical-field"),
    }


def listed(names: Iterable[str]) -> str:
    shown = [repr(name if len(name) <= 30 else name[:27] + "...") for name in names if name.strip()]
    return ", ".join(shown[:12]) + (f" and {len(shown) - 12} more" if len(shown) > 12 else "")
