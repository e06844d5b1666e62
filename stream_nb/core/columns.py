"""Objects that all have the same keys, held as one list for each key."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, overload

import msgspec

_encode_lines = msgspec.json.Encoder().encode_lines


class Columns(Sequence[dict[str, Any]]):
    """An object is only built when it is asked for, and the parser mostly asks for whole columns.

    >>> rows = Columns({"id": [1, 2], "text": ["a", None]})
    >>> rows[1], rows[:1].json_lines()
    ({'id': 2, 'text': None}, ['{"id":1,"text":"a"}'])
    """

    def __init__(self, by_name: dict[str, list[Any]]) -> None:
        self.by_name = by_name

    def __len__(self) -> int:
        return len(next(iter(self.by_name.values()), ()))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        rows: list[dict[str, Any]] = [{} for _ in range(len(self))]
        for name, cells in self.by_name.items():
            for row, cell in zip(rows, cells, strict=True):
                row[name] = cell
        return iter(rows)

    @overload
    def __getitem__(self, at: int) -> dict[str, Any]: ...
    @overload
    def __getitem__(self, at: slice) -> "Columns": ...
    def __getitem__(self, at: int | slice) -> "dict[str, Any] | Columns":
        found = {name: cells[at] for name, cells in self.by_name.items()}
        return Columns(found) if isinstance(at, slice) else found

    def json_lines(self) -> list[str]:
        struct = _struct_with(tuple(self.by_name))
        rows = map(struct, *self.by_name.values()) if struct and self.by_name else self
        return _encode_lines(rows).decode().split("\n")[:-1]


@lru_cache(16)
def _struct_with(names: tuple[str, ...]) -> type[msgspec.Struct] | None:
    """Such a struct is built and encoded in half the time of a dict. None if a name needs escaping."""
    keys = {f"_{at}": name for at, name in enumerate(names)}
    try:
        return msgspec.defstruct("Row", list(keys), rename=keys, gc=False)
    except ValueError:
        return None
