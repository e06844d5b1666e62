import json
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import chain

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_nb import InvalidRecord
from stream_nb.core.columns import Columns
from stream_nb.core.records import Record
from stream_nb.core.settings import InputFields, Limits
from stream_nb.formats.parsing import RecordParser
from tests.models import seeded

NAMES = st.text("a7 \t\x1c\xa0é\ud800", max_size=5)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | NAMES
VALUES = SCALARS | st.lists(SCALARS, max_size=2) | st.dictionaries(NAMES, SCALARS, max_size=2)
USUAL = st.text("ab ", max_size=9) | NAMES
RARE = ("ts", "tokens", "counts", "numeric", "categorical", "label_source", "retract", "body", "a.b", "a")
OBJECTS = st.builds(
    lambda usual, rare: usual | rare,
    st.fixed_dictionaries({"text": USUAL}, optional={"label": USUAL | SCALARS, "id": USUAL | SCALARS}),
    st.just({}) | st.dictionaries(st.sampled_from((*RARE, "text")), VALUES, max_size=2),
)
FIELDS = [
    {},
    {"text_field": "body"},
    {"text_field": ("text", "body")},
    {"label_field": "a.b"},
    {"id_field": "@key"},
    {"ts_field": "body"},
    {"numeric_field": "body"},
    {"categorical_field": "label"},
]
TIGHT = Limits(max_record_bytes=6, max_label_length=3, max_id_length=2)


def parse_json(raw):
    return RecordParser().parse(RecordParser().decode(raw))


def told(item):
    return (item.reason, item.message, item.field, item.id) if isinstance(item, InvalidRecord) else repr(item)


@seeded(500)
@given(OBJECTS)
def test_the_fast_parser_equals_the_full_one(obj):
    for fields in FIELDS:
        for limits in (Limits(), TIGHT):
            parser = RecordParser(InputFields.of(fields), limits)
            assert told(parser.parse(obj, b"k")) == told(parser.parse_fully(obj, b"k"))


PLAIN = st.fixed_dictionaries({"text": st.just("a b"), "label": st.just("x"), "id": st.sampled_from("78")})
BATCHES = st.builds(
    lambda plain, odd, at: plain[:at] + odd + plain[at:],
    st.lists(PLAIN, min_size=8, max_size=9),
    st.lists(OBJECTS | VALUES, max_size=2),
    st.integers(0, 8),
)


@seeded(300)
@given(BATCHES, st.sampled_from([Limits(), TIGHT]), st.booleans())
def test_parsing_by_column_equals_parsing_each(objects, limits, feedback):
    for fields in (*FIELDS, {"no_ids": True}):
        parser = RecordParser(InputFields.of(fields), limits, feedback=feedback)
        expected = [told(parser.parse_fully(obj, b"k")) for obj in objects]
        assert list(map(told, parser.parse_many(objects, [b"k"] * len(objects)))) == expected


@seeded(200)
@given(BATCHES, st.booleans())
def test_objects_held_as_columns_are_parsed_like_dicts(objects, feedback):
    objects = [obj if isinstance(obj, dict) else {} for obj in objects]
    by_name = {name: [obj.get(name) for obj in objects] for name in dict.fromkeys(chain(*objects))}
    dicts = [{name: obj.get(name) for name in by_name} for obj in objects]
    for fields in (*FIELDS, {"no_ids": True}, {"meta_field": ["label"]}):
        parser = RecordParser(InputFields.of(fields), feedback=feedback)
        expected = [told(parser.parse_fully(obj)) for obj in dicts]
        assert list(map(told, parser.parse_many(Columns(by_name)))) == expected


@seeded(200)
@given(st.lists(st.tuples(USUAL | VALUES, USUAL | VALUES, USUAL | VALUES, VALUES), min_size=1, max_size=3))
def test_columns_are_parsed_like_the_objects_that_they_make(rows):
    for options in (*FIELDS, {"no_ids": True}, {"label_field": "retract"}):
        parser = RecordParser(fields := InputFields.of(options))
        names = fields.text_field[0], fields.label_field, *fields.id_fields, fields.ts_field
        expected = [told(parser.parse_fully(dict(zip(names, row, strict=True)))) for row in rows]
        assert list(map(told, parser.parse_columns(*map(list, zip(*rows, strict=True))))) == expected


@seeded(200)
@given(
    st.lists(
        st.sampled_from([b"{}", b"[[1]]", b"[[[1]]]", b'"[[[["', b"{", b"", b"\xef\xbb\xbf7", b"1" * 20])
    )
)
def test_decoding_many_equals_decoding_each(raws):
    parser, raws = RecordParser(limits=Limits(max_record_bytes=19, max_nesting=2)), [b"1"] * 8 + raws
    assert list(map(told, parser.decode_many(raws))) == [told(parser.decode(raw)) for raw in raws]


@seeded(200)
@given(OBJECTS)
def test_json_is_parsed_like_the_object_that_it_spells(obj):
    try:
        raw = json.dumps(obj, allow_nan=False, ensure_ascii=False).encode()
    except ValueError:  # NaN, or half a surrogate pair
        assert parse_json(json.dumps(obj).encode()).reason == "invalid_json"
    else:
        assert told(parse_json(raw)) == told(RecordParser().parse_fully(obj))


@pytest.mark.parametrize(
    "ts",
    [
        "2024-03-01T00:00:00Z",
        "2024-03-01 05:30:00+05:30",
        "2024-03-01",
        "20240301",
        1709251200,
        1709251200000,
        " 1709251200.0 ",
        np.int64(1709251200),
        date(2024, 3, 1),
        datetime(2024, 3, 1),
        datetime(2024, 3, 1, tzinfo=UTC),
        np.datetime64("2024-03-01T00:00:00.000000000"),
        pd.Timestamp("2024-03-01 01:00", tz="Europe/Berlin"),
    ],
    ids=repr,
)
def test_every_spelling_of_a_time_is_the_same_moment(ts):
    assert RecordParser().parse({"text": "a", "ts": ts}).ts == 1709251200 * 10**6


@pytest.mark.parametrize(
    ("obj", "field"),
    [
        ({"text": 5}, "text"),
        ({"text": b"bytes"}, "text"),
        ({"label": 1.5}, "label"),
        ({"label": ["a", "b"]}, "label"),
        ({"label": float("nan")}, "label"),
        ({"id": True}, "id"),
        ({"ts": "yesterday"}, "ts"),
        ({"ts": 1e30}, "ts"),
        ({"ts": float("nan")}, "ts"),
        ({"ts": True}, "ts"),
        ({"tokens": "a b"}, "tokens"),
        ({"tokens": ["a", 1]}, "tokens"),
        ({"counts": [1, 2]}, "counts"),
        ({"counts": {"a": -1}}, "counts.a"),
        ({"counts": {"a": 0.5}}, "counts.a"),
        ({"counts": {"a": True}}, "counts.a"),
        ({"counts": {"a": 10**9 + 1}}, "counts.a"),
        ({"numeric": {"x": float("nan")}}, "numeric.x"),
        ({"numeric": {"x": float("-inf")}}, "numeric.x"),
        ({"numeric": {"x": "Infinity"}}, "numeric.x"),
        ({"numeric": {"x": 10**400}}, "numeric.x"),
        ({"numeric": {"x": True}}, "numeric.x"),
        ({"categorical": {"x": ["a", "b"]}}, "categorical.x"),
        ({"label_source": "robot"}, "label_source"),
        ({"retract": "perhaps"}, "retract"),
    ],
)
def test_a_bad_value_is_rejected_with_its_field(obj, field):
    error = RecordParser().parse({"id": "7", **obj})
    assert (error.reason, error.field, error.id) == ("invalid_field", field, None if field == "id" else "7")
    assert field in error.message


@pytest.mark.parametrize(
    "raw",
    [b"", b"{", b"\xff", b'"text"', b"[]", b"null", b'{"id": %b}' % (b"9" * 5000), b"[" * 100_000],
    ids=lambda raw: repr(raw[:10]),
)
def test_what_is_no_record_is_rejected_and_does_not_raise(raw):
    assert isinstance(parse_json(raw), InvalidRecord)


def test_missing_values_are_left_out_and_others_converted():
    record = RecordParser().parse(
        {
            "label": np.int64(3),
            "id": 7.0,
            "tokens": np.array(["a", "b"]),
            "counts": {"a": np.int32(2), 5: 1.0},
            "numeric": {"a": None, "b": " ", "c": "1.5e1", "d": np.float32(0.5), "e": Decimal("2.5")},
            "categorical": {"a": None, "b": "", "c": np.True_, "d": 3.0, "e": " Web "},
            "something": "else",
        }
    )
    expected = Record(label=3, id=7, tokens=["a", "b"], counts={"a": 2, "5": 1})
    expected.numeric, expected.categorical = (
        {"c": 15.0, "d": 0.5, "e": 2.5},
        {"c": "true", "d": "3", "e": "Web"},
    )
    assert repr(record) == repr(expected)


def test_fields_are_found_by_dotted_paths():
    fields = InputFields(("subject", "parts.0.body"), "meta.team", ("a.b",), numeric_field=("meta.size",))
    obj = {"subject": "hi", "parts": [{"body": "there"}], "meta": {"team": "x", "size": 2}, "a.b": 1}
    assert RecordParser(fields).parse(obj) == Record("hi\nthere", "x", 1, numeric={"meta.size": 2})


def test_a_kafka_key_is_the_id_only_where_the_options_say_so():
    raws, keys = [b'{"text": "a"}'] * 10, [b"7"] * 10
    assert RecordParser().parse_many(RecordParser().decode_many(raws), keys).ids == [None] * 10
    assert (
        RecordParser(InputFields(id_fields=("@key",))).parse_many(RecordParser().decode_many(raws), keys).ids
        == ["7"] * 10
    )


def test_nesting_is_limited_and_brackets_in_text_do_not_count():
    def nested(depth):
        return b'{"text": "%b", "x": %b}' % (b'\\"[' * 100, b"[" * (depth - 1) + b"]" * (depth - 1))

    assert parse_json(nested(64)).text == '"[' * 100
    assert parse_json(nested(65)).reason == "max_nesting"


def test_an_id_of_several_fields_is_unambiguous_and_can_be_taken_apart():
    fields = InputFields.of({"id_field": ["tenant", "ticket"]})
    pieces = ["a", "a:", ":a", "a:a", "a\\", "\\:", ":", "\\", "a\nb", "a\\\nb", "7"]
    objects = [{"tenant": one, "ticket": other, "text": "hi"} for one in pieces for other in pieces]
    ids = RecordParser(fields).parse_many(objects).ids
    assert len(set(ids)) == len(objects)
    assert [{**fields.id_values(id_), "text": "hi"} for id_ in ids] == objects


def test_an_id_of_several_fields_is_whole_or_absent():
    parser = RecordParser(InputFields.of({"id_field": ["@key", "ticket"]}))
    assert parser.parse({"ticket": 7.0, "text": "hi"}, b"acme").id == "acme:7"
    assert parser.parse({"text": "hi"}).id is None
    assert "ticket is part of the id" in str(parser.parse({"text": "hi"}, b"acme"))


def test_names_that_the_model_stores_are_read_where_a_record_has_them():
    fields = InputFields(numeric_field=("size",)).with_stored(["agent"], ["price"], ["plan", "size"])
    parse = RecordParser(fields).parse
    record = parse({"text": "hi", "agent": "ann", "price": 3, "plan": "pro", "size": 2})
    assert (record.meta, record.numeric) == ({"agent": "ann"}, {"price": 3, "size": 2})
    assert record.categorical == {"plan": "pro"}
    assert parse({"text": "hi"}) == RecordParser().parse({"text": "hi"})
    assert parse({"categorical": {"plan": "free"}, "plan": {"id": 4}}).categorical == {"plan": "free"}


def test_a_standard_name_that_an_option_names_has_only_that_meaning():
    fields = InputFields(label_field="retract", numeric_field=("tokens",), categorical_field=("counts",))
    record = RecordParser(fields).parse({"text": "hi", "retract": "yes", "tokens": 12, "counts": "twice"})
    assert record == Record("hi", "yes", numeric={"tokens": 12}, categorical={"counts": "twice"})
