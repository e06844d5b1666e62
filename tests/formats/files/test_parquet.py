import io
import math
import uuid
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest
from pyarrow.parquet import ParquetFile

from stream_nb.core.errors import Skipped, StreamNBError
from stream_nb.core.records import Record
from tests.writers import parquet

NOON = datetime(2026, 12, 24, 12, tzinfo=UTC)
NOON_US = int(NOON.timestamp()) * 10**6
ONE = {"text": ["hi"], "label": ["a"]}


@pytest.mark.parametrize(
    ("name", "array", "expected"),
    [
        ("id", pa.array([7.0]), 7),
        ("id", pa.array([math.nan]), None),
        ("id", pa.array([2**63 - 1]), 2**63 - 1),
        ("id", pa.array([Decimal("570306133677760513")]), 570306133677760513),
        ("id", pa.array([uuid.UUID(int=1).bytes], pa.uuid()), str(uuid.UUID(int=1))),
        ("label", pa.array([True]), True),
        ("label", pa.array(["b"]).dictionary_encode(), "b"),
        ("label", pa.array([["b"]], pa.large_list(pa.large_string())), "b"),
        ("text", pa.array(["é"], pa.large_string()), "é"),
        ("text", pa.array(["é".encode()]), "é"),
        ("text", pa.array([["a", None, "b\nc"]]), "a\nb\nc"),
        ("ts", pa.array([NOON_US * 1000 + 999], pa.timestamp("ns")), NOON_US),
        ("ts", pa.array([NOON], pa.timestamp("ms", "Asia/Tokyo")), NOON_US),
        ("ts", pa.array([date(2026, 12, 24)]), NOON_US - 12 * 3600 * 10**6),
        ("ts", pa.array(["24.12.2026 12:00"]), NOON_US),
        ("ts", pa.array([None], pa.timestamp("us")), None),
        ("retract", pa.array([True]), True),
        ("counts", pa.array([{"a": 2, "b": None}]), {"a": 2}),
        ("counts", pa.array([[("a", 2)]], pa.map_(pa.string(), pa.int32())), {"a": 2}),
        ("numeric", pa.array([{"a": math.nan, "b": Decimal("1.50")}]), {"b": 1.5}),
        ("numeric", pa.array([{"a": 0.1}], pa.struct({"a": pa.float32()})), {"a": 0.1}),
        ("numeric", pa.array([{"a": 1500}], pa.struct({"a": pa.duration("ms")})), {"a": 1.5}),
    ],
)
def test_a_typed_cell_gives_the_value_that_json_would(items, name, array, expected):
    (record,) = items(parquet(ONE | {name: array}))
    assert (found := getattr(record, name)) == expected and type(found) is type(expected)


def test_a_bad_cell_costs_its_row_only_and_empty_rows_are_passed_over(read):
    texts = pa.array([b"ok", b"\xff", None, b"late", b"two", b"end"]).view(pa.string())
    times = pa.array([0, 0, None, 2**62, 0, 0], pa.timestamp("us"))
    labels = [["a"], ["a"], None, ["a"], ["a", "b"], ["b"]]
    found = read(parquet({"text": texts, "label": labels, "ts": times}, row_group_size=2))
    summary = [(row, item.text if isinstance(item, Record) else item.field) for row, item in found]
    assert summary == [(1, "ok"), (2, "text"), (4, "ts"), (5, "label"), (6, "end")]


def test_paths_reach_into_structs_and_lists(items):
    rows = [
        {"Ticket": {"team": "a"}, "notes": [{"body": "x"}, {"body": "y"}]},
        {"notes": None, "Ticket": {"team": "b"}},
    ]
    first, second = items(parquet(rows), text_field=("notes.body",), label_field="Ticket.team")
    assert (first, second) == (Record("x\ny", "a"), Record(None, "b"))


def test_change_events_are_read(items):
    row = {"id": 1, "text": "hi", "label": "a"}
    events = [{"op": "c", "before": None, "after": row}, {"op": "d", "before": row, "after": None}]
    created, deleted = items(parquet(events), envelope="debezium")
    assert created == Record("hi", "a", 1)
    assert (deleted.id, deleted.retract) == (1, True)


def test_labels_may_start_far_down(items):
    found = items(
        parquet({"text": ["x"] * 5000, "label": [None] * 4999 + ["a"], "o": [1] * 5000}), skip_unlabelled=True
    )
    assert [item for item in found if not isinstance(item, Skipped)] == [Record("x", "a")]


@pytest.mark.parametrize(
    ("index", "ids"),
    [
        (pd.RangeIndex(10, 14, 2, name="id"), [10, 12]),
        (pd.Index(["p", "q"], name="id"), ["p", "q"]),
        (pd.Index([5, 3, 9])[:2], [None, None]),
    ],
)
def test_only_a_named_pandas_index_is_a_column(open_file, index, ids):
    pd.DataFrame({"text": ["x", "y"], "label": ["a", "b"]}, index).to_parquet(buffer := io.BytesIO())
    (batch,) = open_file(buffer.getvalue()).batches()
    assert batch.items.ids == ids
    assert set(batch.original(0)) <= {"id", "text", "label"}


@pytest.mark.parametrize(
    "ids", [pa.array([570306133677760513.0]), pa.array([2.0**25], pa.float32()), ["5.70E+17"]]
)
def test_ids_that_have_lost_digits_stop_learning_but_not_tagging(open_file, items, ids):
    content = parquet(ONE | {"id": ids})
    with pytest.raises(StreamNBError, match=r"rounded.*--no-ids"):
        open_file(content)
    assert items(content, no_ids=True) == [Record("hi", "a")]
    assert items(content, labelled=False)[0].text == "hi"


@pytest.mark.parametrize(
    ("columns", "options", "words"),
    [
        ({"body": ["x"], "label": ["a"]}, {}, "'text'.*'body'.*--text-field"),
        ({"id": [1], "body": ["see you at noon"], "label": ["a"]}, {}, "--text-field"),
        ({"text": ["x"]}, {}, "--label-field"),
        (ONE, {"numeric_field": ("size",)}, "'size'.*--numeric-field"),
    ],
)
def test_a_missing_column_is_named_with_its_option(open_file, columns, options, words):
    with pytest.raises(StreamNBError, match=words):
        open_file(parquet(columns), **options)


def test_a_damaged_or_encrypted_file_is_refused_before_any_row_is_used(open_file):
    table = {"text": [f"row {at}" for at in range(9000)], "label": ["a"] * 9000}
    whole = parquet(table, row_group_size=1000, compression="none", write_page_checksum=True)
    for damaged in (whole[:-20], whole.replace(b"row 8500", b"row 85oo")):
        with pytest.raises(StreamNBError, match=r"damaged or unfinished Parquet.*again\.\Z"):
            open_file(damaged)
    with pytest.raises(StreamNBError, match="is encrypted"):
        open_file(b"PARE" + whole[4:-4] + b"PARE")


def test_text_that_starts_like_parquet_is_text(items):
    assert items("PAR1,text,label\n1,hi,a\n") == [Record("hi", "a")]


def test_a_long_value_that_is_stored_once_does_not_make_one_huge_block(open_file):
    file = open_file(
        parquet({"text": pa.array(["x" * 100_000] * 100).dictionary_encode(), "label": ["a"] * 100})
    )
    assert max(sum(map(len, raws)) for _, raws, _ in file.blocks()) < 2**21


@pytest.mark.parametrize(
    "moment", [datetime(9999, 12, 31, 23, 59, 59), datetime(1, 1, 1), datetime(2026, 12, 24)]
)
def test_an_int96_time_keeps_its_year(open_file, moment):
    table = ONE | {"ts": [moment], "history": [[{"until": moment}]]}
    (batch,) = open_file(parquet(table, use_deprecated_int96_timestamps=True, store_schema=False)).batches()
    assert batch.items[0].ts == (moment - datetime(1970, 1, 1)) // timedelta(microseconds=1)
    assert batch.original(0)["history"] == [{"until": moment.isoformat()}]


def test_an_int96_time_keeps_its_nanoseconds_where_all_fit(open_file):
    table = ONE | {"ts": pa.array([1], pa.timestamp("ns"))}
    (batch,) = open_file(parquet(table, use_deprecated_int96_timestamps=True)).batches()
    assert batch.original(0)["ts"] == "1970-01-01T00:00:00.000000001"


def repeating(rows, kind):
    """A column of one long value that the file stores once, and the options that write it so."""
    value = pa.array(["x" * 900_000])
    once = pa.DictionaryArray.from_arrays([None] + [0] * (rows - 1), value)
    if kind == "deltas":
        column = pa.chunked_array([value] * rows)
        return column, {
            "use_dictionary": False,
            "column_encoding": "DELTA_BYTE_ARRAY",
            "data_page_size": 2**30,
        }
    lists = pa.ListArray.from_arrays([0, *range(rows)], once[1:])
    return {"plain": once, "typed": once, "lists": lists}[kind], {"store_schema": kind == "typed"}


@pytest.fixture
def decoded(monkeypatch):
    """The bytes of each batch that Arrow hands over."""
    sizes, real = [], ParquetFile.iter_batches

    def counting(*args, **options):
        for batch in real(*args, **options):
            sizes.append(batch.nbytes)
            yield batch

    monkeypatch.setattr(ParquetFile, "iter_batches", counting)
    return sizes


@pytest.mark.parametrize(
    ("kind", "rows"), [("plain", 5000), ("typed", 5000), ("lists", 5000), ("deltas", 200)]
)
def test_an_unread_column_that_repeats_a_long_value_is_left_out(open_file, decoded, kind, rows):
    column, options = repeating(rows, kind)
    table = {"text": ["hi"] * rows, "label": ["a"] * rows, "note": ["kept"] * rows, "blob": column}
    file = open_file(parquet(table, compression="zstd", **options))
    (batch,) = file.batches(rows)
    assert list(batch.items) == [Record("hi", "a")] * rows
    assert batch.original(1) == {"text": "hi", "label": "a", "note": "kept"}
    assert "leaving out 'blob'" in file.layout.notices[0]
    assert max(decoded) < 2**26
    assert sum(decoded) < 2**27


@pytest.mark.parametrize("kind", ["plain", "lists"])
def test_a_text_that_repeats_a_long_value_is_read_a_few_rows_at_a_time(open_file, decoded, kind):
    column, options = repeating(100, kind)
    file = open_file(parquet({"text": column}, **options), labelled=False)
    assert sum(len(item.text or "") for batch in file.batches() for item in batch.items) == 99 * 900_000
    assert max(decoded) < 2**25 + 2**20
