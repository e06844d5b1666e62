"""Matching the fields that were asked for with the columns or keys that a file has."""

import re
import unicodedata
from collections.abc import Iterable, Sequence, Set
from typing import Any

import msgspec

from stream_nb.core.settings import InputFields

# Fields that no option renames.
FEEDBACK_FIELDS = ("label_source", "retract")
CONTENT_FIELDS = ("tokens", "counts", "numeric", "categorical")
DEFAULT_FIELDS = frozenset({"text", "label", "id", "ts", *FEEDBACK_FIELDS})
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
    """Each field that is read, and the option that names it. A meta field may also have another part."""
    flags = {
        **dict.fromkeys(fields.text_field, "--text-field"),
        fields.label_field: "--label-field",
        **dict.fromkeys(fields.id_fields, "--id-field"),
        fields.ts_field: "--ts-field",
        **dict.fromkeys(fields.numeric_field, "--numeric-field"),
        **dict.fromkeys(fields.categorical_field, "--categorical-field"),
        **({fields.weight_field: "--weight-field"} if fields.weight_field else {}),
    }
    others = dict.fromkeys(fields.meta_field, "--meta-field") | dict.fromkeys(dict(fields.only), "--only")
    return flags | {name: flag for name, flag in others.items() if name not in flags}


def without_meta(fields: InputFields) -> InputFields:
    return msgspec.structs.replace(fields, meta_field=())


def as_spelled(fields: InputFields, keys: list[str]) -> InputFields:
    def spelled(name: str) -> str:
        return keys[found[0]] if (found := matches(name, keys)) else name

    return fields.respelled(spelled)


def content_of(fields: InputFields) -> set[str]:
    return {*fields.text_field, *fields.numeric_field, *fields.categorical_field}


def names_read(fields: InputFields, labelled: bool | None) -> list[str]:
    feedback = {fields.label_field, fields.ts_field, fields.weight_field, *FEEDBACK_FIELDS}
    unread = feedback if labelled is False else set()
    unread |= set(fields.id_fields if fields.no_ids else ())
    unread -= {*content_of(fields), *fields.meta_field, *dict(fields.only)}
    return [name for name in (*flags_of(fields), *FEEDBACK_FIELDS) if name not in unread]


def numbers_read(fields: InputFields, labelled: bool | None) -> list[str]:
    weight = [fields.weight_field] if fields.weight_field and labelled is not False else []
    return list(dict.fromkeys([*fields.numeric_field, *weight]))


def listed(names: Iterable[str]) -> str:
    shown = [repr(name if len(name) <= 30 else name[:27] + "...") for name in names if name.strip()]
    return ", ".join(shown[:12]) + (f" and {len(shown) - 12} more" if len(shown) > 12 else "")


def is_prose(cell: str) -> bool:
    return len(cell.split()) > 2 or len(cell.encode(errors="replace")) > 40


def lacking_columns(
    columns: list[str], found: Set[str], fields: InputFields, labelled: bool | None, has_prose: bool
) -> str:
    """What is wrong with a file in which only the fields `found` have a column, or "".

    With `has_prose`, an unread column looks like the text, so the file is no list of labels by id.
    """
    flags = flags_of(fields)
    needed = (set(names_read(fields, labelled)) - DEFAULT_FIELDS).union(fields.meta_field, dict(fields.only))
    needed.difference_update(fields.optional)
    if len(fields.id_fields) > 1 and not fields.no_ids:
        needed.update(fields.id_fields)
    if labelled and "retract" not in found:
        needed.add(fields.label_field)
    is_by_id = labelled is not False and found >= {*fields.id_fields} and not (fields.no_ids or has_prose)
    if found.isdisjoint({*content_of(fields), *CONTENT_FIELDS}) and not is_by_id:
        needed.update(fields.text_field)
    if not (missing := [name for name in flags if name in needed and name not in found]):
        return ""
    return (
        f"has no column named {' or '.join(map(repr, missing))}; it has {listed(columns)}. "
        f"Choose with {' and '.join(dict.fromkeys(map(flags.__getitem__, missing)))}"
    )


def identities_of(roles: Sequence[tuple[str, str, Any]], fields: InputFields) -> list[list[tuple[str, Any]]]:
    """From each field that is read, its option and its place: what makes a file one set of records.

    The first is the file's now. The others are those that it had before the model came to store more fields.
    """
    selection = {"--only": fields.only, "--envelope": fields.envelope}
    chosen = [(flag, repr(value)) for flag, value in selection.items() if value]
    gained = [name for name in fields.optional if any(name == role[0] for role in roles)]
    return [
        sorted((flag, place) for name, flag, place in roles if name not in gained[known:]) + chosen
        for known in range(len(gained), -1, -1)
    ]
