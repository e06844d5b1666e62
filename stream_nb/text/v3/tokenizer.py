"""Version 2's tokens, with blobs, ids and long numbers as their shapes, and with disguises undone."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from stream_nb.text.v2.tokenizer import spaced
from stream_nb.text.v3.disguises import hints, undisguised

BLOB, ID = b"<blob>", b"<id>"
_LONG_NUMBER, _LONGEST_NUMBER = 5, 20  # digits. Years, prices and error codes have fewer

# Words that stand for a shape while version 2 reads the text.
_BLOB_WORD, _ID_WORD = "9blob9blob9", "9id9id9"
_BASE64 = r"[A-Za-z0-9+/_-]"
_RUN = rf"{_BASE64}{{40,}}+(?:\r?\n[ >]{{0,8}}+{_BASE64}{{40,}}+)*+"
_LAST_LINE = rf"(?:\r?\n[ >]{{0,8}}+{_BASE64}{{1,39}}+(?==|[\"')]|\r?\n\r?\n|\r?\n?\Z))?=*"
_DATA = rf"data:[\w/+.-]{{0,100}};base64,\s?(?:{_RUN}{_LAST_LINE}|{_BASE64}*+=*)"
_WHOLE = re.compile(
    rf"(?P<data><img\s[^<>]{{0,200}}?{_DATA}[^<>]{{0,200}}+>|!\[[^\[\]]{{0,100}}+\]\({_DATA}|{_DATA})"
    r"|(?<![\w./=?&%#+-])(?:(?P<id>[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}(?!\w))"
    rf"|(?P<run>{_RUN}){_LAST_LINE})"
    r"|(?P<uuencoded>^M[ -`]{60}(?:\r?\nM[ -`]{60})++$)",
    re.ASCII | re.MULTILINE,
)
_CHANGE_OF_CASE = re.compile("[a-z0-9][A-Z]")
_HEX = re.compile(r"[0-9a-fA-F\s]++")
# In a copy of the text, "a" stands for each character of Base64, so that a plain search finds a long run.
_RUNS = bytes(ord("a" if re.match(_BASE64, chr(code)) else " ") for code in range(256))

_SHORTEST_RUN = 36  # of such characters in an id or a blob
_LONG_RUN = re.compile(b"a" * _SHORTEST_RUN + b"a*")
_UUENCODED = re.compile(r"\nM[ -`]{60}")

# Each token that has a shape has this. It runs on to the token's end.
_CODE = re.compile(rb"[0-9](?:[0-9]{4}|(?<=[a-zA-Z].)|[a-zA-Z])\S*+")
_TOGETHER_FROM = 50  # texts; with fewer, NumPy costs more than it saves
_RUN_OF_A_KIND = re.compile(rb"[0-9]+|[a-z]+")
_Text = TypeVar("_Text", str, bytes)


def prepared(text: str) -> str:
    """The text as version 2 should see it."""
    encoded = text.encode(errors="replace")
    runs = (encoded[run.start() : run.end()] for run in _LONG_RUN.finditer(encoded.translate(_RUNS)))
    if any(run.strip(b"+/_-") for run in runs) or "base64," in text or _UUENCODED.search(text):
        text = _WHOLE.sub(_stand_in, text)
    return undisguised(text)


def prepared_many(texts: list[str]) -> list[str]:
    """`prepared` of each. One look at all of them finds the few that can change."""
    if len(texts) < _TOGETHER_FROM or "base64," in (joined := " ".join(texts)) or "\n" in joined:
        return list(map(prepared, texts))
    if joined.isascii():
        codes = np.frombuffer(joined.encode(), np.uint8)
    else:
        codes = np.frombuffer(joined.encode("utf-32-le", "surrogatepass"), np.uint32)
    # Such a run covers a whole block of half its length.
    size = _SHORTEST_RUN // 2
    in_runs = np.frombuffer(
        joined.encode("ascii", "replace").translate(_RUNS), f"S{size}", len(joined) // size
    )
    return _changed(prepared, texts, np.append(hints(codes), size * np.flatnonzero(in_runs == b"a" * size)))


def _changed(change: Callable[[_Text], _Text], texts: list[_Text], places: NDArray[np.intp]) -> list[_Text]:
    """Changes those texts that have one of these places, as they are counted with a space after each text."""
    ends, texts = np.cumsum(np.fromiter(map(len, texts), np.int64, len(texts)) + 1), list(texts)
    for at in set(ends.searchsorted(places, "right").tolist()):
        texts[at] = change(texts[at])
    return texts


def _stand_in(found: re.Match[str]) -> str:
    if (run := found["run"]) and not _is_encoded(run):
        return found[0]
    return f" {_ID_WORD if found['id'] else _BLOB_WORD} "


def _is_encoded(run: str) -> bool:
    """A path, a long name and a ruled line are not."""
    if len(run) > 200:
        return bool(_CHANGE_OF_CASE.search(run, 0, 2000) or _HEX.fullmatch(run))
    return len(_CHANGE_OF_CASE.findall(run)) * 8 > len(run) and sum(map(str.isdigit, run)) > 1


def shaped(keys: bytes) -> bytes:
    """From version 2's tokens of a `prepared` text, with spaces between them.

    >>> shaped(b"order 48213907 ref a7f3c91b call07700900123 mp3 2026").decode()
    'order <8-digits> ref <id> call <11-digits> mp3 2026'
    """
    parts, end = list[bytes](), 0
    for code in _CODE.finditer(keys):
        start = max(keys.rfind(b" ", end, code.start()), end - 1) + 1
        parts += keys[end:start], b" ".join(map(_shape, keys[start : (end := code.end())].split()))
    return b"".join([*parts, keys[end:]])


def shaped_many(keys: list[bytes]) -> list[bytes]:
    """`shaped` of each, likewise."""
    if len(keys) < _TOGETHER_FROM:
        return list(map(shaped, keys))
    text = np.frombuffer(b" ".join([*keys, b"    "]), np.uint8)
    digits = np.flatnonzero(text - np.uint8(ord("0")) < 10)
    before, after = ((text[digits + step] | 32) - np.uint8(ord("a")) < 26 for step in (-1, 1))
    long = digits[:-4][digits[4:] - digits[:-4] == 4]
    return _changed(shaped, keys, np.append(digits[before | after], long))


def blurs(text: str) -> bool:
    """Whether other texts have the same tokens, as they have for a long number or a disguised word."""
    keys = spaced(text)
    return prepared(text) != text or shaped(keys).split() != keys.split()


def _shape(key: bytes) -> bytes:
    if len(key) < _LONG_NUMBER or not key.isalnum() or key.isalpha():
        return key
    return _shape_of_code(key) if len(key) < 100 else BLOB


@lru_cache(1024)
def _shape_of_code(key: bytes) -> bytes:
    if key in (_BLOB_WORD.encode(), _ID_WORD.encode()):
        return BLOB if key == _BLOB_WORD.encode() else ID
    runs = _RUN_OF_A_KIND.findall(key)
    digits = sum(len(run) for run in runs if run.isdigit())
    if len(runs) > 2:
        is_id = digits >= _LONG_NUMBER or len(key) >= (6 if len(runs) > 3 else 10 if digits > 2 else 16)
        return ID if is_id else key
    if digits < _LONG_NUMBER:
        return key
    number = b"<%d-digits>" % min(digits, _LONGEST_NUMBER)
    return b" ".join(number if run.isdigit() else run for run in runs)
