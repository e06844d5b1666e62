"""The elements of a JSON array, or JSON values in a row, each as its own text."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from stream_nb.core.errors import StreamNBError
from stream_nb.formats.files.text import PAUSE, Unit

_MOST_HELD = 2**24  # characters past the size limit in which an element must end, to be rejected on its own
# Anything but a string, an object or an array ends with its line or at a comma, and may be a comment.
_START = re.compile(r'["{}\[\]]|[^"{}\[\],\s][^"{}\[\],\n]*+')
_decode = json.JSONDecoder(strict=False, parse_int=str).raw_decode  # the parser judges the values


class BrokenJson(StreamNBError):
    """Past this point there is no telling where one element ends and the next begins."""


def elements(chunks: Iterable[str], longest: int, name: str) -> Iterator[Unit | None]:
    r"""Each element's first line and text, cut short past `longest`, and None for a PAUSE.

    >>> [element[:2] for element in elements(['[{"a": "]"},\n {"b"', ': [1]}, 7]'], 80, "a.json")]
    [(1, '{"a": "]"}'), (2, '{"b": [1]}'), (2, '7')]
    """
    text, line, in_array, tried = "", 1, False, 0
    for chunk in chain(chunks, [None]):
        text += chunk or ""
        if chunk and len(text) < 2 * tried:
            continue  # Trying a long element again after every chunk would take quadratic time.
        at = 0
        while found := _START.search(text, at):
            line, (at, end) = line + text.count("\n", at, found.start()), found.span()
            may_grow = chunk is not None and len(text) - at <= longest + _MOST_HELD
            if found[0] == ("]" if in_array else "["):
                in_array, at = not in_array, end
                continue
            try:
                end = _decode(text, at)[1] if found[0] in '"{[' else end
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
            yield line, text[at:end][: longest + 1], None
            line, at = line + text.count("\n", at, end), end
        else:
            line, at = line + text.count("\n", at), len(text)
        text, tried = text[at:], len(text) - at
        if chunk == PAUSE:
            yield None
    if in_array:
        raise BrokenJson(f"The array in {name} is never closed. Mend the file, or wait until it is complete.")
