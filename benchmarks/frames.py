"""Learning and tagging data frames, against the same records as dicts."""

from datetime import UTC, datetime, timedelta
from itertools import cycle, islice

import polars as pl
import pyarrow as pa

from benchmarks.measure import Medians, ratio, seconds, table
from stream_nb import Classifier
from tests.datasets import load

RECORDS = 100_000


def main(plan):
    size, figures, start = plan.size(RECORDS), Medians(), datetime(2026, 1, 1, tzinfo=UTC)
    dicts = [
        {"id": at, "text": one["text"], "label": one["label"], "ts": start + timedelta(seconds=at)}
        for at, one in enumerate(islice(cycle(load("ag_news", "train")), size))
    ]
    arrow = pa.Table.from_pylist(dicts)
    held = {"Dicts": dicts, "pandas": arrow.to_pandas(), "Polars": pl.from_arrow(arrow), "Arrow": arrow}
    for _ in range(plan.rounds):
        for name, records in held.items():
            with Classifier(likelihood="multinomial") as nb:
                figures.add((name, "learn"), size / seconds(nb.learn_many, records))
                tag = nb.tag_many if records is dicts else nb.tag_frame
                figures.add((name, "tag"), size / seconds(tag, records))
    steps = ("learn", "tag")
    rows = [
        [
            name,
            *(f"{figures[name, step]:,.0f}" for step in steps),
            *(ratio(figures[name, step], figures["Dicts", step]) for step in steps),
        ]
        for name in held
    ]
    header = ["Records/s", "`learn_many`", "`tag_frame`, or `tag_many`", "Learning against dicts", "Tagging"]
    table(f"{size:,} records with ids and times, in memory", header, rows)
