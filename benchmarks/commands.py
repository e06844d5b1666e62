"""Whole `learn` and `tag` commands on a large file, start-up included, beside a whole scikit-learn script."""

import json
import subprocess
import sys
import tempfile
from itertools import cycle, islice, product
from pathlib import Path

import pyarrow.json
import pyarrow.parquet

from benchmarks.measure import Medians, ratio, seconds, table
from tests.datasets import load
from tests.services import Cli, RedisServer

LINES = 380_000
SCRIPT = (sys.executable, str(Path(__file__).with_name("scikit_script.py")))
PEER = "scikit-learn"


def write_records(path, lines):
    """`ag_news` over and over, each line with an id of its own. Returns the labels."""
    records = load("ag_news", "train")
    with path.open("w", encoding="utf-8") as file:
        for number, record in enumerate(islice(cycle(records), lines)):
            print(
                json.dumps({"id": str(number), "text": record["text"], "label": record["label"]}), file=file
            )
    return sorted({record["label"] for record in records})


def run(command, output):
    with output.open("wb") as file:
        done = subprocess.run(command, stdout=file, stderr=subprocess.PIPE, text=True)
    if done.returncode:
        raise ChildProcessError(done.stderr)


def main(plan):
    lines, figures = plan.size(LINES), Medians()
    with RedisServer() as server, tempfile.TemporaryDirectory() as folder:
        file, output, saved = (Path(folder, name) for name in ("records.jsonl", "output", "model.pickle"))
        labels = write_records(file, lines)
        for number in range(plan.rounds):
            server.client.flushall()
            runs = {("learn", PEER): [*SCRIPT, "learn", file, saved, *labels]}
            runs["tag", PEER] = [*SCRIPT, "tag", file, saved]
            for name, store in (("Redis", server.url), ("SQLite", f"sqlite:///{folder}/{number}.db")):
                runs["learn", name] = Cli().command(
                    "learn", file, "--store", store, "--likelihood", "multinomial"
                )
                runs["tag", name] = Cli().command("tag", file, "--store", store)
            for (step, name), command in runs.items():
                figures.add((step, name), lines / seconds(run, command, output))
                if step == "tag" and (written := output.read_bytes().count(b"\n")) != lines:
                    raise AssertionError(f"{name} tagged {written} of {lines} lines")

    steps = ("learn", "tag")
    rows = [[name, *(f"{figures[step, name]:,.0f}" for step in steps)] for name in (PEER, "Redis", "SQLite")]
    for ours, theirs in (("Redis", PEER), ("SQLite", PEER), ("SQLite", "Redis")):
        ratios = (ratio(figures[step, ours], figures[step, theirs]) for step in steps)
        rows.append([f"**{ours} against {theirs}**", *ratios])
    table(f"Whole commands on {lines:,} lines", ["Records/s", "`learn`", "`tag`"], rows)


def formats(plan):
    """`learn` on the same records as JSON Lines and as Parquet. Each goes first in every other round."""
    lines, figures, stores = plan.size(LINES), Medians(), ("Redis", "SQLite")
    with RedisServer() as server, tempfile.TemporaryDirectory() as folder:
        files = {"JSON Lines": Path(folder, "records.jsonl"), "Parquet": Path(folder, "records.parquet")}
        write_records(files["JSON Lines"], lines)
        # The texts repeat, which a dictionary would turn into an advantage that real files lack.
        records = pyarrow.json.read_json(files["JSON Lines"])
        pyarrow.parquet.write_table(records, files["Parquet"], use_dictionary=["label"])
        output, urls = Path(folder, "output"), (server.url, f"sqlite:///{folder}/model.db")
        for number, (store, url) in product(range(plan.rounds), zip(stores, urls, strict=True)):
            for name in sorted(files, reverse=number % 2):
                options = "--store", url, "--likelihood", "multinomial", "--json"
                command = Cli().command("learn", files[name], *options)
                figures.add((name, store), lines / seconds(run, command, output))
                if (learned := json.loads(output.read_text())["learned"]) != lines:
                    raise AssertionError(f"{learned} of {lines} records were learned from {name}")
                server.client.flushall()
                for part in Path(folder).glob("model.db*"):
                    part.unlink()

    rows = [[name, *(f"{figures[name, store]:,.0f}" for store in stores)] for name in files]
    ratios = (ratio(figures["Parquet", store], figures["JSON Lines", store]) for store in stores)
    rows.append(["**Parquet against JSON Lines**", *ratios])
    table(f"`learn` on {lines:,} records", ["Records/s", *stores], rows)
