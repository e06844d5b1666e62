"""The records of a JSON text that is not split into lines, each as its own text, in bounded memory."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain

from stream_nb.core.errors import StreamNBError
from stream_nb.formats.files.text import PAUSE, Unit

_MOST_HELD = 2**24  # characters past the size limit in which an element must end, to be rejected on its own
_DEEPEST, _LONGEST_PATH = 1000, 500  # levels and characters, of what lies around the records
# Anything but a string, an object or an array ends with its line or at a comma, and may be a comment.
_START = re.compile(r'["{}\[\]]|[^"{}\[\],:\s][^"{}\[\],\n]*+')
_decode = json.JSONDecoder(strict=False, parse_int=str).raw_decode  # the parser judges the values


class BrokenJson(StreamNBError):
    """Past this point there is no telling where one element ends and the next begins."""


class Walk:
    """Follows the brackets and keys around the records, which stand at a path. Arrays add no step to it."""

    def __init__(self, records_at: str | None) -> None:
        self.records_at, self.has_arrived = records_at, not records_at
        self.open: list[tuple[str, str]] = []  # each open bracket's closing mark, and its path
        self.paths = Counter[str]()  # filled if `records_at` is None. An object in an array is at PATH.*
        self._key: str | None = None

    def crosses(self, mark: str) -> bool:
        """Steps over a bracket, unless it starts a record."""
        closing, path = self._place()
        if mark == closing:
            self.open.pop()
        elif mark in ("[", "{") and (path != self.records_at or (mark == "[" and closing != "]")):
            if len(self.open) == _DEEPEST:
                raise RecursionError
            self.open.append(("]" if mark == "[" else "}", path))
            self._note(f"{path}.*" if (mark, closing) == ("{", "]") else path)
        else:
            return False
        self._key = None
        return True

    def is_record(self, value: object) -> bool:
        """Steps over a key or a whole value."""
        closing, path = self._place()
        if closing == "}" and self._key is None:
            self._key = value if isinstance(value, str) else None
            return False
        self._key = None
        self._note(path)
        return path == self.records_at

    def _place(self) -> tuple[str, str]:
        closing, path = self.open[-1] if self.open else ("", "")
        return closing, path if self._key is None else f"{path}.{self._key}".removeprefix(".")[:_LONGEST_PATH]

    def _note(self, path: str) -> None:
        self.has_arrived |= path == self.records_at
        if self.records_at is None:
            self.paths[path] += 1


def elements(
    chunks: Iterable[str], longest: int, name: str, walk: Walk | None = None
) -> Iterator[Unit | None]:
    r"""Each record's first line and text, cut short past `longest`, and None for a PAUSE.

    >>> [element[:2] for element in elements(['[{"a": "]"},\n {"b"', ': [1]}, 7]'], 80, "a.json")]
    [(1, '{"a": "]"}'), (2, '{"b": [1]}'), (2, '7')]
    >>> [element[1] for element in elements(['{"n": [1], "page": {"of": [2, 3]}}'], 80, "", Walk("page.of"))]
    ['2', '3']
    """
    text, line, tried, walk = "", 1, 0, walk or Walk("")
    for chunk in chain(chunks, [None]):
        text += chunk or ""
        if chunk and len(text) < 2 * tried:
            continue  # Trying a long element again after every chunk would take quadratic time.
        at = 0
        while found := _START.search(text, at):
            line, (at, end) = line + text.count("\n", at, found.start()), found.span()
            may_grow = chunk is not None and len(text) - at <= longest + _MOST_HELD
            try:
                if walk.crosses(found[0]):
                    at = end
                    continue
                value, end = _decode(text, at) if found[0] in '"{[' else (None, end)
            except (json.JSONDecodeError, RecursionError) as error:
                if may_grow:
                    break
                line += text.count("\n", at, getattr(error, "pos", at))
                raise BrokenJson(
                    f"{name}, line {line}: the JSON is broken, cut short, or far past --max-record-bytes "
                    f"({getattr(error, 'msg', 'too deep')}). Mend the file, or wait until it is complete."
                ) from None
            if may_grow and end == found.end() == len(text):
                break
            if walk.is_record(value):
                yield line, text[at:end][: longest + 1], None
            line, at = line + text.count("\n", at, end), end
        else:
            line, at = line + text.count("\n", at), len(text)
        text, tried = text[at:], len(text) - at
        if chunk == PAUSE:
            yield None
    if walk.open:
        raise BrokenJson(f"The array in {name} is never closed. Mend the file, or wait until it is complete.")
    if not walk.has_arrived:
        raise BrokenJson(f"{name} has nothing at {walk.records_at!r}. Check --records-at.")


def paths_in(document: str) -> Counter[str]:
    """How many values stand at each path of a document, or of its start.

    >>> dict(paths_in('{"rows": [{"a": 1}, {"a": 2}, {"b": "cut sho'))
    {'': 1, 'rows': 1, 'rows.*': 3, 'rows.a': 2}
    """
    with suppress(BrokenJson):
        list(elements([document], 0, "", walk := Walk(None)))
    return walk.paths
