"""Labels as tools write them: lists, cells with a separator, and Label Studio's annotations."""

import ast
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import msgspec

from stream_nb.core.errors import InvalidRecord, shown
from stream_nb.core.paths import Getter, path_getter
from stream_nb.core.records import label_key
from stream_nb.core.settings import InputFields

CHANGES = "add_labels", "remove_labels"
ANNOTATIONS = "annotations"  # where a task of Label Studio's has its labels
DOCCANO, NO_SEPARATOR = "#", "none"

_SEPARATORS = "#|;,、，；"
_QUOTED = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\""""
_PRINTED = re.compile(rf"[\[({{](?:\s*+(?:{_QUOTED}),?)*+\s*+[\])}}]")  # as Python and NumPy print a list
_LONGEST_CELL = 100_000  # characters


def label_getter(fields: InputFields) -> Getter:
    get = path_getter(fields.label_field)
    return (lambda obj: _annotated(get(obj))) if fields.label_field == ANNOTATIONS else get


def _annotated(annotations: Any) -> Any:
    """The choices in the last annotation that was not skipped. Without one, the task has no label yet."""
    if not (isinstance(annotations, list) and all(isinstance(one, Mapping) for one in annotations)):
        return annotations
    results = [one.get("result") for one in annotations if not one.get("was_cancelled")]
    if not (results and isinstance(results[-1], list)):
        return None
    values = (one.get("value") for one in results[-1] if isinstance(one, Mapping))
    return [choice for value in values if isinstance(value, Mapping) for choice in _choices(value) or ()]


def _choices(value: Mapping[str, Any]) -> list[Any] | None:
    return choices if isinstance(choices := value.get("choices"), list) else None


def listed(value: Any, separator: str | None) -> list[Any] | None:
    """The labels in a value, unchecked. None if it is missing.

    >>> [listed(value, "#") for value in ("C##sql", "['a', 'b']", '{"choices": ["a"]}', "[]", "#", " ")]
    [['C#', 'sql'], ['a', 'b'], ['a'], [], [], None]
    """
    if isinstance(value, str) and separator != NO_SEPARATOR:
        value = _in_cell(value.strip(), separator)
    if getattr(value, "ndim", 0) == 1:
        value = value.tolist()
    if isinstance(value, Mapping) and (choices := _choices(value)) is not None:
        return choices
    if isinstance(value, list | tuple | set | frozenset):
        return list(value)
    return None if value is None or (isinstance(value, str) and not value.strip()) else [value]


def _in_cell(cell: str, separator: str | None) -> Any:
    if cell.startswith(("[", "{", "(")) and len(cell) <= _LONGEST_CELL:
        with suppress(msgspec.DecodeError, RecursionError, UnicodeError):
            return msgspec.json.decode(cell)
        with suppress(SyntaxError, ValueError):
            if _PRINTED.fullmatch(cell):
                return list(map(ast.literal_eval, re.findall(_QUOTED, cell)))
    if not (cell and separator):
        return cell
    if separator == DOCCANO:  # C# and F# keep theirs
        return re.split("#(?=[^#])", cell) if cell.strip("#") else []
    return cell.split(separator)


def sole_label(field: str, value: Any) -> Any:
    """For a model without --multi-label. Labelling tools export one label as a list of one."""
    if isinstance(value, Mapping):
        value = _choices(value) or value
    if not isinstance(value, list | tuple):
        return value
    if len(value) > 1:
        raise needs_multi_label(f"{field} is a list of {len(value):,}, {shown(value)}", field)
    return value[0] if value else None


def needs_multi_label(fault: str, field: str = "label") -> InvalidRecord:
    message = f"{fault}, and this model takes one label a record."
    return InvalidRecord("invalid_field", message, field, "multi_label")


def joined_label(labels: Collection[str]) -> tuple[str, str | None] | None:
    """A label that is surely several, and their separator, if it is not printed as a list.

    >>> joined_label(["billing", "billing#late", "late"]), joined_label(["a|b", "a|c", "Food, drink", "food"])
    (('billing#late', '#'), None)
    """
    alone = set(map(label_key, labels))
    for label in sorted(labels):
        if len(listed(label, None) or ()) > 1:
            return label, None
        for separator in filter(label.__contains__, _SEPARATORS):
            parts = set(map(label_key, label.split(separator))) - {""}
            if len(parts) > 1 and parts <= alone:
                return label, separator
    return None
