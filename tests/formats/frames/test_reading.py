"""pandas, Polars and Arrow frames give what the same records give as dicts."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest

from stream_nb import Classifier, InvalidSetting
from tests.changes import Table, with_schema
from tests.models import class_sizes, made_up, stored_counts, tally

NOON = datetime(2026, 3, 1, 12, tzinfo=timezone(timedelta(hours=2)))
KINDS = {
    "arrow": lambda table: table,
    "arrow batch": lambda table: table.combine_chunks().to_batches()[0],
    "arrow stream": lambda table: table.to_reader(max_chunksize=3),
    "polars": pl.from_arrow,
    "pandas": lambda table: table.to_pandas(),
    "pandas, nullable": lambda table: table.to_pandas().convert_dtypes(),
    "pandas on arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
}


@pytest.fixture(params=KINDS)
def kind(request):
    return KINDS[request.param]


def table_of(records):
    return pa.Table.from_struct_array(pa.array(records))


def learned(records, labels=None, **options):
    """All that learning leaves behind. An undated record would have the time of its commit."""
    with Classifier(likelihood="multinomial", **options) as nb:
        result, info = nb.learn_many(records, labels, errors="skip"), nb.info()
        kept = [
            one | {"ts": one["ts"][:10] <= "2026-03-31" and one["ts"], "history": 0} for one in nb.records()
        ]
        return result, repr(nb.classes), info["classes"], info["fields"], stored_counts(nb._store), kept


def test_the_usual_columns_with_gaps(kind):
    records = [
        {"id": at, "text": one["text"], "label": at % 3, "ts": NOON + timedelta(microseconds=at), "x": b"?"}
        for at, one in enumerate(made_up(40))
    ]
    for at, name in enumerate(("id", "text", "label", "ts"), 5):
        del records[at][name]
    expected = learned(records)
    assert expected[:2] == (tally(learned=38, rejected=2), "[0, 1, 2]")
    assert learned(kind(table_of(records))) == expected


def test_lists_structs_and_every_field_option(kind):
    records = [
        {
            "id": "a",
            "ticket": {"subject": "card lost", "comments": [{"body": "help"}, {"file": "a.png"}]},
            "label": ["billing"],
            "amount": 2.5,
            "vip": True,
            "times": 3,
            "agent": "ann",
            "counts": {"x": 2},
        },
        {"id": "b", "tokens": ["New York"], "label": ["travel"], "counts": {"y": 1}, "numeric": {"age": 4.0}},
        {"id": "c", "ticket": {"subject": "late"}, "label": [], "vip": False},
        {"id": "d", "ticket": {"subject": "late"}, "label": ["travel"], "label_source": "auto"},
        {"id": "e", "categorical": {"via": "chat"}, "label": ["travel"]},
        {"id": "e", "retract": True},
    ]
    options = {
        "text_field": ["ticket.subject", "ticket.comments.body"],
        "numeric_field": "amount",
        "categorical_field": "vip",
        "weight_field": "times",
        "meta_field": "agent",
    }
    expected = learned(records, **options)
    assert expected[0] == tally(learned=4, retracted=1, rejected=1)
    assert learned(kind(table_of(records)), **options) == expected


def test_nan_categories_decimals_and_nanoseconds(kind):
    table = pa.table(
        {
            "id": pa.array([Decimal(10**20 + 1), Decimal(7), None], pa.decimal128(30, 0)),
            "text": pa.array(["win", "lunch", "win"]).dictionary_encode(),
            "label": [1.0, 2.0, np.nan],
            "ts": pa.array([1_700_000_000_000_001_999, 86_400 * 10**9, None], pa.timestamp("ns")),
        }
    )
    records = [
        {"id": 10**20 + 1, "text": "win", "label": 1, "ts": 1_700_000_000_000_001},
        {"id": 7, "text": "lunch", "label": 2, "ts": "1970-01-02"},
        {"text": "win"},
    ]
    for options in ({}, {"categorical_field": "text"}):  # in columns, and row by row
        expected = learned(records, skip_unlabelled=True, **options)
        assert expected[0] == tally(learned=2, skipped=1)
        assert learned(kind(table), skip_unlabelled=True, **options) == expected
    assert learned(kind(table))[1:] == learned(records)[1:]


def test_only_reads_a_column_that_nothing_else_does(kind):
    records = [
        one | {"state": {"name": ["open", "closed", None][at % 3]}} for at, one in enumerate(made_up(30))
    ]
    expected = learned(records, only={"state.name": ["closed", None]})
    assert expected[0] == tally(learned=20, skipped=10)
    assert learned(kind(table_of(records)), only={"state.name": ["closed", None]}) == expected


@pytest.mark.parametrize("wrap", [lambda event: event, with_schema], ids=["bare", "wrapped"])
def test_change_events_keep_their_nulls(kind, wrap):
    source = Table(seed=3, full=True)
    source.change(150, ids=15)
    events = [wrapped for _, event in source.events if (wrapped := wrap(event))]
    options = {"envelope": "debezium", "text_field": "body", "label_field": "team"}
    found = learned(kind(table_of(events)), **options)
    assert found == learned(events, **options)
    assert found[0]["retracted"] > 5 and found[4] == learned(source.labelled())[4]


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA, pd.NaT, np.float32("nan"), np.datetime64("NaT", "s")])
def test_each_gap_in_a_column_of_objects_is_missing(gap):
    columns = {"text": ["a", "b"], "label": ["x", gap], "id": [gap, 1], "size": [gap, 1], "ts": [gap, gap]}
    frame = pd.DataFrame(columns, dtype=object).assign(tokens=[gap, gap], numeric=[{"n": gap}, gap])
    result, _, _, fields, *_ = learned(frame, numeric_field="size", skip_unlabelled=True)
    assert (result, fields["numeric"]) == (tally(learned=1, skipped=1), [])


@pytest.mark.parametrize(
    "column",
    [
        pd.Series,
        pd.Index,
        pd.Categorical,
        pd.array,
        pl.Series,
        pa.array,
        lambda cells: pa.chunked_array([cells[:1], cells[1:]]),
        lambda cells: pa.chunked_array(
            [pa.array(some).dictionary_encode() for some in (cells[:1], cells[1:])]
        ),
        lambda cells: pl.Series(cells, dtype=pl.Object),
        lambda cells: pa.chunked_array(pl.Series(cells, dtype=pl.Categorical if "lunch" in cells else None)),
        lambda cells: np.array(cells, object),
    ],
)
def test_texts_and_labels_can_be_columns(column):
    texts, labels = ["win prize", None, "lunch", "noon"], [1, 1, 0, None]
    expected = learned(texts, labels)
    assert expected[0] == tally(learned=2, rejected=2)
    assert learned(column(texts), column(labels)) == expected


def test_labels_can_be_a_frame_of_one_column_and_must_match_in_number(kind):
    frame = table_of([{"text": "a", "label": "unused"}, {"text": "b", "label": "unused"}])
    assert learned(kind(frame), kind(pa.table({"y": ["p", "q"]})))[1] == "['p', 'q']"
    with pytest.raises(InvalidSetting, match="frame of 2 columns"):
        learned(["a", "b"], kind(frame))
    for labels in (["p"], ["p", "q", "r"]):
        with pytest.raises(InvalidSetting, match="labels"):
            learned(kind(frame), iter(labels))


def test_arrows_maps_uuids_and_nested_nanoseconds():
    key = UUID(int=7)
    table = pa.table(
        {
            "id": pa.array([key.bytes], pa.uuid()),
            "counts": pa.array([[("win", 2)]], pa.map_(pa.string(), pa.int8())),
            "log": pa.array([[{"at": 1001}]], pa.list_(pa.struct({"at": pa.timestamp("ns", "UTC")}))),
            "label": ["spam"],
        }
    )
    moment = datetime(1970, 1, 1, microsecond=1, tzinfo=UTC)
    record = {"id": str(key), "counts": {"win": 2}, "label": "spam", "ts": moment}
    assert learned(table, ts_field="log.0.at") == learned([record])


def test_a_frame_longer_than_a_step_is_read_to_its_end(kind, monkeypatch):
    monkeypatch.setattr("stream_nb.formats.frames._BATCH", 4)
    with Classifier() as nb:
        nb.learn_many(kind(pa.table({"text": list("abcdefghij")})), pa.array([0] * 9 + [1]))
        assert class_sizes(nb.info()) == {"0": 9, "1": 1}


def test_every_method_that_takes_records_takes_a_frame(kind):
    records = made_up(150)
    with Classifier(likelihood="multinomial") as nb:
        nb.learn_many(made_up(60, seed=1))
        nb.rebuild(ngrams=2)
        for call in (nb.tag_many, nb.evaluate, nb.compare, lambda some: nb.predict_proba(some).tolist()):
            assert call(kind(table_of(records))) == call(records)
        picked = nb.suggest(kind(table_of(records)))  # with an element of chance
        assert len(picked) == 20 and all(
            {name: one[name] for name in records[0]} in records for one in picked
        )


def test_a_lazy_frame_is_told_what_to_do():
    table = pa.table({"text": ["a"], "label": ["b"]})
    with pytest.raises(InvalidSetting, match=r"\.collect\(\)"):
        learned(pl.from_arrow(table).lazy())
    with pytest.raises(InvalidSetting, match="InMemoryDataset is not read directly"):
        learned(pyarrow.dataset.dataset(table))


def test_polars_does_not_need_pandas():
    script = """if True:
        import sys
        class NoPandas:
            def find_spec(self, name, path, target=None):
                if name == "pandas":
                    raise ModuleNotFoundError(name)
        sys.meta_path.insert(0, NoPandas())
        import polars as pl
        from stream_nb import Classifier
        times = pl.Series([1, 2], dtype=pl.Datetime("ns", "Asia/Tokyo"))
        frame = pl.DataFrame({"text": ["win", "lunch"], "label": ["spam", "ham"], "ts": times})
        nb = Classifier()
        nb.learn_many(frame.to_arrow())
        print(*nb.tag_frame(frame)["label"])
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "spam ham\n"
