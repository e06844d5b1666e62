"""Whatever is sent, a record is parsed or rejected, and a setting is read or refused."""

import json
from contextlib import suppress

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from stream_nb import Classifier, InvalidRecord, InvalidSetting
from stream_nb.cli.console import redact
from stream_nb.core.records import Record
from stream_nb.core.settings import STORED_OPTIONS, Choices, InputFields
from stream_nb.formats.parsing import RecordParser
from tests.models import seeded

ODD = [
    "",
    " ",
    "1.0",
    "-0.0",
    "1e400",
    "nan",
    "٣",
    "²",
    "0001-01-01T00:00+23:59",
    "9999-12-31",
    "auto",
    "\ud800",
]
SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.sampled_from([-(2**63), 10**18, 10**400]),
    st.floats(),
    st.sampled_from(ODD),
    st.text(max_size=5),
)
KEYS = st.sampled_from(ODD) | st.text(max_size=3)
VALUES = st.recursive(
    SCALARS, lambda v: st.lists(v, max_size=3) | st.dictionaries(KEYS, v, max_size=3), max_leaves=4
)
FIELDS = (
    "text",
    "label",
    "id",
    "ts",
    "label_source",
    "retract",
    "tokens",
    "counts",
    "numeric",
    "categorical",
)
RECORDS = st.dictionaries(st.sampled_from(FIELDS), VALUES, max_size=3)


@seeded(100)
@example([{"counts": {"\ud800": None}}])
@given(st.lists(RECORDS, min_size=1, max_size=3))
def test_any_object_is_learned_tagged_or_rejected(changes):
    records = [{"id": 1, "text": "a", "label": "x"} | change for change in changes]
    with Classifier() as nb:
        nb.learn_many(["a", "b"], ["x", "y"])
        assert sum(nb.learn_many(records, errors="skip").values()) == len(records)
        for prediction in nb.tag_many(records, explain=True):
            json.dumps(prediction.to_dict(), allow_nan=False, ensure_ascii=False).encode()


@seeded(500)
@given(
    st.lists(
        st.sampled_from([*(bytes([b]) for b in b'{}[]",:\\1e-.\xff '), b'"ts":', b'"a":', b"9" * 5000]),
        max_size=12,
    )
)
def test_any_bytes_are_a_record_or_a_reject(parts):
    parser = RecordParser(InputFields(text_field=("a.0.b",), numeric_field=("a",)))
    for raw in (b"".join(parts), b'{"id":' + b"".join(parts) + b"}"):
        assert isinstance(parser.parse(parser.decode(raw)), Record | InvalidRecord)


@seeded(500)
@given(st.sampled_from(STORED_OPTIONS), VALUES | st.text("0123456789.,=_ adhms", max_size=8))
def test_any_setting_is_read_or_refused(name, value):
    with suppress(InvalidSetting):
        assert Choices.of({name: value}).names in ((name,), ())


def test_an_integer_too_long_to_print_is_rejected_in_any_field():
    for field in FIELDS:
        assert RecordParser().parse({field: 10**5000}).reason == "invalid_field"
    with pytest.raises(InvalidSetting, match="a huge int"):
        Choices.of({"alpha": 10**5000})


def test_a_very_long_word_in_a_message_is_redacted():
    assert redact("://token" * 200_000 + " redis://u:p@h").endswith("token redis://***@h")
