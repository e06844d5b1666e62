"""`tag_frame` answers row for row, in a frame of the kind that it was given."""

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from stream_nb import Classifier, InvalidSetting

MESSAGES = pa.table(
    {
        "id": [7, 8, None, 2**60, 11],
        "text": ["win", None, "lunch", "zebra", "win"],
        "lang": ["en", "en", "en", "en", "fr"],
    }
)
KINDS = {
    pa.Table: lambda table: table,
    pa.RecordBatch: lambda table: pa.record_batch([c.combine_chunks() for c in table.columns], table.schema),
    pl.DataFrame: pl.from_arrow,
    pd.DataFrame: lambda table: table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get),
}


@pytest.fixture
def nb():
    with Classifier(only="lang=en") as classifier:
        yield classifier


def teach(nb, labels):
    nb.learn_many([{"text": text, "lang": "en"} for text in ("win", "lunch", "noon")], [*labels, labels[1]])


def types_of(frame):
    return dict(frame.dtypes) if isinstance(frame, pd.DataFrame) else frame.schema


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: f"{kind.__module__}.{kind.__name__}")
@pytest.mark.parametrize("labels", [("spam", "ham"), (5, 3), (True, False)])
def test_rows_equal_tag_many_and_an_empty_frame_has_the_same_types(nb, kind, labels, monkeypatch):
    monkeypatch.setattr("stream_nb.formats.frames._BATCH", 4)
    monkeypatch.setattr("stream_nb.core.bounds._MOST_RECORDS", 3)
    teach(nb, labels)
    tagged, predictions = nb.tag_frame(KINDS[kind](MESSAGES)), nb.tag_many(MESSAGES.to_pylist())
    assert type(tagged) is kind
    assert [one.status for one in predictions] == ["ok", "rejected", "ok", "no_evidence", "skipped"]
    for row, prediction in zip(pa.table(tagged).to_pylist(), predictions, strict=True):
        expected = {"error": None, "reason": None} | prediction.to_dict()
        shares = expected.pop("probabilities")
        expected |= {f"probabilities.{name}": shares.get(name) for name in nb.info()["classes"]}
        assert row == expected and type(row["label"]) is type(prediction.label)
    for rows in (MESSAGES.slice(0, 0), MESSAGES.slice(1, 1), MESSAGES.slice(4)):
        few = nb.tag_frame(KINDS[kind](rows))
        assert (len(few), types_of(few)) == (len(rows), types_of(tagged))


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([3, 3, 1, 1, 0], name="row"),
        pd.MultiIndex.from_arrays([list("aabba"), [1, 1, 2, 2, 1]], names=["id", "label"]),
        pd.date_range("2026-01-01", periods=5, tz="UTC"),
    ],
)
def test_the_pandas_index_is_kept(index):
    frame = KINDS[pd.DataFrame](MESSAGES).set_axis(index)
    with Classifier() as nb:
        teach(nb, ("spam", "ham"))
        for given in (frame, frame["text"], frame.iloc[:0]):
            pd.testing.assert_index_equal(nb.tag_frame(given).index, given.index)
        frame["tag"] = nb.tag_frame(frame)["label"]
    assert frame["tag"].fillna("-").tolist() == ["spam", "-", "ham", "ham", "spam"]


def test_a_column_or_a_stream_gives_a_frame_of_its_library():
    texts = ["win", "lunch"]
    with Classifier() as nb:
        teach(nb, ("spam", 2))
        for given, kind in [
            (pl.Series(texts), pl.DataFrame),
            (pa.array(texts), pa.Table),
            (pa.table({"text": texts}).to_reader(), pa.Table),
        ]:
            tagged = nb.tag_frame(given, probabilities=False)
            assert type(tagged) is kind and pa.table(tagged).column_names[-1] == "reason"
            assert pa.table(tagged)["label"].to_pylist() == ["spam", "2"]  # a column has one type
        with pytest.raises(InvalidSetting, match="Use tag_many"):
            nb.tag_frame(texts)


def test_a_model_that_is_not_there_answers_untrained_and_later_keeps_messages(store_url, model_name):
    with Classifier(store_url, model_name) as nb:
        tagged = nb.tag_frame(MESSAGES)
        assert tagged["status"].to_pylist() == ["untrained", "rejected", *["untrained"] * 3]
        assert (tagged["confidence"].type, tagged["confidence"].null_count) == (pa.float64(), 5)
        nb.create(await_labels="1h")
        teach(nb, ("spam", "ham"))
        nb.tag_frame(MESSAGES)
        assert nb.learn(id=7, label="ham")["learned"] == 1
