"""One record at a time, with default settings: beside River, and beside release 1.1."""

import json
import subprocess
import tempfile
from pathlib import Path

from benchmarks.first_labels import plain
from benchmarks.measure import ROUNDS, Medians, ratio, seconds, table
from benchmarks.peers import River
from stream_nb import Classifier
from tests.services import Cli, RedisServer, released_python

LEARNED, TIMED = 5000, 300  # records before the clock starts, and in each round

# It prints the seconds that one `learn` takes.
ONE_BY_ONE = f"""
import json, sys, time, stream_nb
with open(sys.argv[3]) as file, stream_nb.Classifier(sys.argv[1], sys.argv[2]) as nb:
    records = json.load(file)
    nb.learn_many(records[:{LEARNED}])
    began = time.perf_counter()
    for record in records[{LEARNED}:]:
        nb.learn(record)
    print((time.perf_counter() - began) / {TIMED})
"""


def beside_river(name):
    records, figures, river = plain(name, "train"), Medians(), River([])
    river.learn(records[:LEARNED])
    with Classifier() as nb:
        nb.learn_many(records[:LEARNED])

        def ours(some):
            for record in some:
                nb.tag(record["text"])
                nb.learn(record)

        def theirs(some):
            for record in some:
                river.score([record["text"]])
                river.learn([record])

        for start in range(LEARNED, LEARNED + ROUNDS * TIMED, TIMED):
            for side in ours, theirs:
                figures.add(side, seconds(side, records[start : start + TIMED]) / TIMED)
    return row(f"Tag and then learn in memory, `{name}`", figures[ours], River.name, figures[theirs])


def beside_the_release(url, folder):
    file, figures = Path(folder, "records.json"), Medians()
    file.write_text(json.dumps(plain("ag_news", "train", count=LEARNED + TIMED)))
    sides = {"ours": Cli(), "theirs": Cli(python=released_python("1.1"))}
    for number in range(ROUNDS):
        for side, cli in sides.items():
            figures.add(("learn", side), float(cli.run_python(ONE_BY_ONE, url, f"{side}{number}", file)))
    for _ in range(3 * ROUNDS):
        for side, cli in sides.items():
            command = cli.command("tag", "--store", url, "--model", f"{side}0", "--text", "Oil prices rise")
            figures.add(("tag", side), seconds(subprocess.check_output, command, cwd=folder))
    for job, title in (
        ("learn", "One `learn` on Redis, `ag_news`"),
        ("tag", "`tag --text`, the whole command"),
    ):
        yield row(title, figures[job, "ours"], "Release 1.1", figures[job, "theirs"])


def row(title, ours, peer, theirs):
    return [title, f"{1000 * ours:,.2f}", peer, f"{1000 * theirs:,.2f}", ratio(theirs, ours)]


def main():
    with RedisServer() as server, tempfile.TemporaryDirectory() as folder:
        rows = [*map(beside_river, ("ag_news", "banking77")), *beside_the_release(server.url, folder)]
    table("One record at a time", ["Job", "stream_nb, ms", "Peer", "Its ms", "Speed against it"], rows)
