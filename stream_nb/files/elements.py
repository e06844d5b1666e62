"""The elements of a JSON array, or JSON values in a row, cut out of the text without decoding them."""

import re
from collections.abc import Iterable, Iterator

from stream_nb.errors import StreamNBError
from stream_nb.files.text import PAUSE

_IN_STRING = r'(?:[^"\\]++|\\.)*+'
_REST_OF_STRING = re.compile(_IN_STRING, re.DOTALL)
_TO_BRACKET = re.compile(rf'(?:[^"{{}}\[\]]++|"{_IN_STRING}")*+', re.DOTALL)
_BARE_VALUE = re.compile(r'[^"{}\[\],\n]*+')
_BETWEEN = re.compile(r"[\s,]*+")


def elements(chunks: Iterable[str], longest: int, name: str) -> Iterator[tuple[int, str, None] | None]:
    r"""Each element's first line and text, cut short past `longest`, and None for a PAUSE.

    >>> [element[:2] for element in elements(['[{"a": "]"},\n {"b"', ': [1]}, 7]'], 80, "a.json")]
    [(1, '{"a": "]"}'), (2, '{"b": [1]}'), (2, '7')]
    """
    line = first_line = 1
    depth = 0
    in_array = in_string = False
    held: str | None = None  # what earlier chunks had of the current element
    carried = ""
    for chunk in chunks:
        if chunk == PAUSE:
            yield None
            continue
        text, carried = carried + chunk, ""
        at = start = counted = 0
        while at < len(text):
            if held is None:
                start = at = _end(_BETWEEN, text, at)
                if at == len(text):
                    break
                if text[at] == ("]" if in_array else "["):
                    in_array, at = not in_array, at + 1
                    continue
                line, counted = line + text.count("\n", counted, at), at
                first_line, held = line, ""
            if in_string:
                at = _end(_REST_OF_STRING, text, at)
                if text[at : at + 1] != '"':
                    text, carried = text[:at], text[at:]  # a backslash whose other half is yet to come
                    break
                in_string, at = False, at + 1
            elif depth or (at == start and not held and text[at] in '"{[]}'):
                if depth and (at := _end(_TO_BRACKET, text, at)) == len(text):
                    break
                in_string = text[at] == '"'
                depth = max(depth + (text[at] in "{[") - (text[at] in "}]"), 0)
                at += 1
            elif (at := _end(_BARE_VALUE, text, at)) == len(text):
                break
            if not (depth or in_string):
                yield first_line, (held + text[start:at])[: longest + 1], None
                held = None
        if held is not None and len(held) <= longest:
            held += text[start:]
        line += text.count("\n", counted)
    if in_array or in_string or depth:
        raise Unfinished(
            f"{name} ends inside its JSON: a quote or bracket at or before line {first_line} is never "
            "closed. Mend the file, or wait until it is complete."
        )
    if held:
        yield first_line, held[: longest + 1], None


class Unfinished(StreamNBError):
    """Past this point there is no telling where one element ends and the next begins."""


def _end(pattern: re.Pattern[str], text: str, at: int) -> int:
    match = pattern.match(text, at)
    return match.end() if match else at
