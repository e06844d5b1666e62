"""Version 2's tokens, with blobs, ids and long numbers as their shapes, and with disguises undone."""

import re
from functools import lru_cache

from stream_nb.text.v2.tokenizer import spaced
from stream_nb.text.v3.disguises import undisguised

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

_DIGIT = re.compile(rb"[0-9]")
_RUN_OF_A_KIND = re.compile(rb"[0-9]+|[a-z]+")


def prepared(text: str) -> str:
    """The text as version 2 should see it."""
    if b"a" * 36 in text.encode(errors="replace").translate(_RUNS) or "base64," in text or "\nM" in text:
        text = _WHOLE.sub(_stand_in, text)
    return undisguised(text)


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
    if not _DIGIT.search(keys):
        return keys
    return b" ".join([key if key.isalpha() else _shape(key) for key in keys.split()])


def blurs(text: str) -> bool:
    """Whether other texts have the same tokens, as they have for a long number or a disguised word."""
    keys = spaced(text)
    return prepared(text) != text or shaped(keys).split() != keys.split()


def _shape(key: bytes) -> bytes:
    if len(key) < _LONG_NUMBER or not key.isalnum():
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
