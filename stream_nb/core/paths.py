"""Dotted paths into users' objects."""

import re
from collections.abc import Callable, Mapping
from typing import Any

Getter = Callable[[Mapping[str, Any]], Any]

_IN_BRACKETS = re.compile(r"\[(\d*+|\*)\]")
_EACH = "*"


def path_getter(path: str) -> Getter:
    """Reads a dotted path. A field whose own name holds the dots comes first.

    At a list, a number picks one element. Any other step goes into each, and the result is then a list.

    >>> ticket = {"comments": [{"body": "Hello"}, {"file": "a.png"}, {"body": "Thanks"}]}
    >>> path_getter("comments.0.body")(ticket), path_getter("comments.body")(ticket)
    ('Hello', ['Hello', 'Thanks'])
    >>> path_getter("comments[2].body")(ticket), path_getter("comments.*.body")(ticket)
    ('Thanks', ['Hello', 'Thanks'])
    """
    steps = steps_of(path)

    def get(obj: Any) -> Any:
        if len(steps) == 1 or path in obj:
            return obj.get(path)
        for at, step in enumerate(steps):
            if isinstance(obj, list | tuple) and not step.isdecimal():
                return _gathered([obj], steps[at:])
            obj = _child(obj, step)
        return obj

    return get


def steps_of(path: str) -> list[str]:
    """
    >>> steps_of("a[0].b[].c")
    ['a', '0', 'b', '*', 'c']
    """
    return _IN_BRACKETS.sub(lambda index: f".{index[1] or _EACH}", path).split(".")


def _child(obj: Any, step: str) -> Any:
    if isinstance(obj, list | tuple) and step.isdecimal():
        return obj[int(step)] if int(step) < len(obj) else None
    return obj.get(step) if isinstance(obj, Mapping) else None


def _gathered(found: list[Any], steps: list[str]) -> list[Any] | None:
    for step in steps:
        found = found if step.isdecimal() else _flat(found)
        found = found if step == _EACH else [_child(obj, step) for obj in found]
    return [value for value in _flat(found) if value is not None] or None


def _flat(values: list[Any]) -> list[Any]:
    return [one for value in values for one in (value if isinstance(value, list | tuple) else [value])]
