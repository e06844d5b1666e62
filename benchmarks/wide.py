"""Peak memory and the longest hold of Redis with 1,000 classes, through the real commands. Needs Linux.

Memory is the largest resident size of the command's process. A hold is the longest command, script or
transaction; under a millisecond it shows as 0.
"""

import http.client
import itertools
import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from benchmarks.api import port_of
from benchmarks.measure import WATCH_HOLDS, forget_holds, longest_hold, table
from tests import datasets, wide
from tests.services import Cli, Process, RedisServer

# A child's figure starts at the size of its parent, so a small process stands between.
_WITH_PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)

Row = list[str]


class Bench:
    def __init__(self, cli: Cli, redis: RedisServer, folder: Path) -> None:
        self.cli, self.redis = cli, redis
        self._files = (folder / f"{number}.jsonl" for number in itertools.count())
        self._began = 0.0

    def file(self, records: Iterable[dict]) -> Path:
        path = next(self._files)
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
        return path

    def where(self, model: str) -> list[str]:
        return ["--store", self.redis.url, "--model", model]

    def begin(self) -> None:
        forget_holds(self.redis.client)
        self._began = time.perf_counter()

    def row(self, name: str, peak_bytes: int) -> Row:
        hold, seconds = longest_hold(self.redis.client), time.perf_counter() - self._began
        return [name, f"{peak_bytes / 1e6:,.0f}", f"{hold:.0f}", f"{seconds:.1f}"]

    def command(self, name: str, model: str, *arguments: object) -> Row:
        self.begin()
        command = [sys.executable, "-c", _WITH_PEAK, *self.cli.command(*arguments, *self.where(model))]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise ChildProcessError(f"{name}: {done.stderr[-2000:]}")
        return self.row(name, int(done.stdout) * 1024)

    def serve(self) -> Process:
        return self.cli.start("serve", "--listen", "127.0.0.1:0", *self.where("plain"))

    def many_words(self) -> tuple[str, dict]:
        count = 140_000
        return f"one text of {count:,} distinct words", {"text": wide.distinct_words(count)}

    def long_records(self) -> list[dict]:
        """One in six is 12 KB of real text, and the model chooses its likelihood by tuning on them."""
        text = " ".join(record["text"] for record in datasets.load("20news", "train")[:5_000])
        return wide.lessons(wide.CLASSES) + [
            {"text": text[number * 12_000 :][:12_000], "label": f"class{number % wide.CLASSES}"}
            for number in range(200)
        ]


def post(port: int, path: str, body: object) -> None:
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=600)) as connection:
        connection.request("POST", path, json.dumps(body).encode(), {"Content-Type": "application/json"})
        reply = connection.getresponse()
        if reply.status != 200:
            raise RuntimeError(f"{path} answered {reply.status}: {reply.read(300)!r}")
        while reply.read(2**20):
            pass


def commands(bench: Bench) -> Iterator[Row]:
    name, record = bench.many_words()
    yield bench.command(f"`tag`: {name}", "plain", "tag", bench.file([record]))

    name = "`learn`: 200 records of 12 KB, with tuning"
    yield bench.command(name, "long", "learn", bench.file(bench.long_records()))

    shared = wide.distinct_words(300)
    file = bench.file(one | {"text": f"{one['text']} {shared}"} for one in wide.lessons(wide.CLASSES))
    yield bench.command("`learn`: all classes share 300 words", "shared", "learn", file)
    yield bench.command(f"`prune --keep {wide.CLASSES}` on that", "shared", "prune", "--keep", wide.CLASSES)

    chance = random.Random(0)
    measured = [
        one | {"numeric": {f"field{number}": chance.gauss(0, 1) for number in range(20)}}
        for one in wide.lessons(wide.CLASSES)
    ]
    yield bench.command("`learn`: 20 numeric fields", "numeric", "learn", bench.file(measured))


def requests(bench: Bench) -> Iterator[Row]:
    for name, body in (bench.many_words(), ("10,000 one-word records", [{"text": "hi"}] * 10_000)):
        with bench.serve() as server:
            port = port_of(server)
            bench.begin()
            post(port, "/v1/models/plain/tag", body)
            yield bench.row(f"`POST /tag`: {name}", wide.peak_bytes(server))


def main() -> None:
    with RedisServer(**WATCH_HOLDS) as redis, Cli() as cli, tempfile.TemporaryDirectory() as folder:
        bench = Bench(cli, redis, Path(folder))
        cli.run("learn", bench.file(wide.lessons(wide.CLASSES)), *bench.where("plain"))
        header = ["Step", "Peak MB", "Longest hold of Redis, ms", "Seconds"]
        table(f"With {wide.CLASSES:,} classes", header, itertools.chain(commands(bench), requests(bench)))
