"""Labels and ids that need no conversion, which the parser's fast paths take as they are."""

from types import NoneType
from typing import Any


def is_plain(name: object, longest: int) -> bool:
    if type(name) is str:
        return 0 < len(name) <= longest and name.strip() is name and (name.isascii() or name.isprintable())
    return type(name) is int and 0 <= name < 10**18 and longest >= 18


def odd_names(names: list[Any], longest: int) -> set[int]:
    """Where a column of labels or ids has something that is neither plain nor None."""
    kinds = set(map(type, names))
    if kinds <= {NoneType}:
        return set()
    if kinds == {str} and all(names) and max(map(len, names)) <= longest:
        joined = "".join(names)
        if (joined.isascii() or joined.isprintable()) and list(map(str.strip, names)) == names:
            return set()
    return {at for at, name in enumerate(names) if not (name is None or is_plain(name, longest))}
