"""Migrating a model that release 1.1 has learned: how long it takes, and how long it holds Redis."""

import itertools
import json
import tempfile
import time
from pathlib import Path

from benchmarks.measure import WATCH_HOLDS, forget_holds, longest_hold, table
from stream_nb.model.migrations.documents import FORMAT
from stream_nb.model.migrations.runner import migrate
from stream_nb.model.state import read_model
from stream_nb.store import open_store
from tests import datasets
from tests.services import Cli, RedisServer, released_python


def _migrated(server, url, path, records):
    with Cli(python=released_python("1.1")) as release:
        load = release.start(
            "learn", path, "--store", url, "--meta-field", "agent", "--likelihood", "multinomial"
        )
        assert load.wait(3600) == 0, load.output
    with open_store(url) as store:
        forget_holds(server.client)
        began = time.monotonic()
        migrate(store)
        seconds, model = time.monotonic() - began, read_model(store)
    assert (model.meta.format, model.meta.migrating, model.records) == (FORMAT, (), records)
    return f"{seconds:.1f}", f"{longest_hold(server.client):.0f}" if url == server.url else ""


def main(records=100_000):
    source = itertools.islice(itertools.cycle(datasets.load("ag_news", "train")), records)
    with tempfile.TemporaryDirectory() as folder, RedisServer(**WATCH_HOLDS) as server:
        # They have no dates, so every entry is rewritten.
        with (path := Path(folder, "records.jsonl")).open("w", encoding="utf-8") as file:
            for number, one in enumerate(source):
                record = {"id": number, "text": one["text"], "label": one["label"], "agent": number % 50}
                file.write(json.dumps(record) + "\n")
        stores = {"Redis": server.url, "SQLite": f"sqlite:///{folder}/old.db"}
        table(
            f"Migrating {records:,} `ag_news` records from format 2",
            ["Store", "Seconds", "Longest hold of Redis, ms"],
            ((name, *_migrated(server, url, path, records)) for name, url in stores.items()),
        )
