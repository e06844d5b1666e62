"""How a feature is spelled as the key of its row.

A key is UTF-8 in which bytes that UTF-8 never uses stand in for whitespace. So any token can be a key, and a
list of keys is just bytes with spaces between them.
"""

from collections.abc import Sequence
from itertools import compress, count, repeat
from operator import le

TEXT = b""  # the namespace of words; each categorical field has its own
# The namespace of a sentence vector's dimensions. No field has it: in a name, 0xFE only ever stands alone.
VECTOR = b"\xff\xfeembedding\xff"
PAIRS = b"\xff\xfepair\xff"  # likewise, that of all the rows of --field-pairs
PARTS = b"\xff\xfepart\xff"  # and that of the rows which count the messages that had a paragraph
WHOLES = b"\xff\xfewhole\xff"  # and of those which count the records that had just some content

_WHITESPACE, _STAND_INS = b" \t\n\r\x0b\x0c", b"\xf8\xf9\xfa\xfb\xfc\xfd"
_ESCAPE, _UNESCAPE = bytes.maketrans(_WHITESPACE, _STAND_INS), bytes.maketrans(_STAND_INS, _WHITESPACE)
BETWEEN_WORDS = b" ".translate(_ESCAPE)  # in an n-gram
_EMPTY = b"\xfe"
_FIELD = b"\xff"


def word_key(token: str) -> bytes:
    return token.encode().translate(_ESCAPE) or _EMPTY


def field_namespace(field: str) -> bytes:
    return _FIELD + word_key(field) + _FIELD


def value_key(field: str, value: str) -> bytes:
    return field_namespace(field) + word_key(value)


def namespace(key: bytes) -> bytes:
    return key[: key.index(_FIELD, 1) + 1] if key.startswith(_FIELD) else TEXT


def field_columns(keys: Sequence[bytes]) -> dict[bytes, list[int]]:
    """Where the categorical values are among `keys`, by namespace."""
    columns: dict[bytes, list[int]] = {}
    if _FIELD in b"".join(keys):
        space, found = _FIELD * 2, list[int]()  # neighbours tend to share one
        for column in compress(count(), map(le, repeat(_FIELD), keys)):
            if not keys[column].startswith(space):
                found = columns.setdefault(space := namespace(keys[column]), [])
            found.append(column)
    return columns


def field_name(namespace: bytes) -> str:
    return readable(namespace[1:-1])


def readable(key: bytes) -> str:
    """
    >>> readable(word_key("new york")), readable(value_key("channel", "email"))
    ('new york', 'channel=email')
    """
    return key.removeprefix(_FIELD).replace(_FIELD, b"=").translate(_UNESCAPE, _EMPTY).decode()
