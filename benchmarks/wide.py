"""Peak memory and the longest hold of Redis with 1,000 classes, through the real commands. Needs Linux.

    python -m benchmarks.wide [--scale 1] [--no-kafka]

Memory is the largest resident size of the command's process. A hold is the longest command, script or
transaction; under a millisecond it shows as 0. Figures at a scale under 1 only show that the benchmark runs.
"""

import argparse
import http.client
import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from benchmarks.api import port_of
from benchmarks.measure import WATCH_HOLDS, Plan, forget_holds, longest_hold, table
from tests import datasets, wide
from tests.services import Cli, Process, RedisServer, kafka_service
from tests.services.topics import Topics

# A child's figure starts at the size of its parent, so a small process stands between.
_WITH_PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)
IDLE_SECONDS = 20

Row = list[str]


class Bench:
    def __init__(self, cli: Cli, redis: RedisServer, folder: Path, plan: Plan) -> None:
        self.cli, self.redis, self.size = cli, redis, plan.size
        self.classes = max(2, plan.size(wide.CLASSES))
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
        count = self.size(140_000)
        return f"one text of {count:,} distinct words", {"text": wide.distinct_words(count)}

    def long_records(self) -> list[dict]:
        """One in six is 12 KB of real text, and the model chooses its likelihood by tuning on them."""
        text = " ".join(record["text"] for record in datasets.load("20news", "train")[:5_000])
        return wide.lessons(self.classes) + [
            {"text": text[number * 12_000 :][:12_000], "label": f"class{number % self.classes}"}
            for number in range(self.size(200))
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

    name = f"`learn`: {bench.size(200)} records of 12 KB, with tuning"
    yield bench.command(name, "long", "learn", bench.file(bench.long_records()))

    shared = wide.distinct_words(300)
    file = bench.file(one | {"text": f"{one['text']} {shared}"} for one in wide.lessons(bench.classes))
    yield bench.command("`learn`: all classes share 300 words", "shared", "learn", file)
    yield bench.command(f"`prune --keep {bench.classes}` on that", "shared", "prune", "--keep", bench.classes)

    chance = random.Random(0)
    measured = [
        one | {"numeric": {f"field{number}": chance.gauss(0, 1) for number in range(20)}}
        for one in wide.lessons(bench.classes) * 3
    ]
    yield bench.command("`learn`: 20 numeric fields", "numeric", "learn", bench.file(measured))
    one_record = bench.file(measured[:1])
    yield bench.command("`learn`: one more such record", "numeric", "learn", one_record)
    yield bench.command("`tag`: one such record", "numeric", "tag", one_record)


def requests(bench: Bench) -> Iterator[Row]:
    counts = bench.size(5_000), bench.size(70_000)
    arrays = [(f"{count:,} one-word records", [{"text": "hi"}] * count) for count in counts]
    for name, body in (bench.many_words(), *arrays):
        with bench.serve() as server:
            port = port_of(server)
            bench.begin()
            post(port, "/v1/models/plain/tag", body)
            yield bench.row(f"`POST /tag`: {name}", wide.peak_bytes(server))


def idle_models(bench: Bench) -> Iterator[Row]:
    count, seconds = bench.size(300), bench.size(IDLE_SECONDS)
    with bench.serve() as server:
        for number in range(count):
            post(port_of(server), f"/v1/models/small{number}/learn", wide.lessons(2))
        time.sleep(3)  # for the upkeep that the learning left
        bench.begin()
        before = _cpu_seconds(server)
        time.sleep(seconds)
        share = (_cpu_seconds(server) - before) / seconds
        yield bench.row(f"`serve`: {count} idle models take {share:.1%} of a core", wide.peak_bytes(server))


def workers(bench: Bench) -> Iterator[Row]:
    (name, record), count = bench.many_words(), bench.size(20_000)
    backlog = [{"text": "hi there"}] * count
    runs = [
        (f"`worker tag`: {name}", "plain", [record], ["tag"]),
        (f"`worker tag`: {count:,} two-word messages", "plain", backlog, ["tag"]),
        ("The same with `--top 1`", "plain", backlog, ["tag", "--top", 1]),
        ("`worker learn`: the records of 12 KB, with tuning", "streamed", bench.long_records(), ["learn"]),
    ]
    with kafka_service() as brokers, Topics(brokers) as topics:
        for title, model, messages, role in runs:
            topics.send(topic := topics.create(), messages)
            output = ["--output-topic", topics.create()] if role[0] == "tag" else []
            source = ["--brokers", brokers, "--topic", topic, "--group", topic, "--until-idle", 0]
            yield bench.command(title, model, "worker", *role, *source, *output)


def _cpu_seconds(process: Process) -> float:
    user, system = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def main(scale: float = 1.0, kafka: bool = True) -> None:
    with RedisServer(**WATCH_HOLDS) as redis, Cli() as cli, tempfile.TemporaryDirectory() as folder:
        bench = Bench(cli, redis, Path(folder), Plan(scale=scale))
        cli.run("learn", bench.file(wide.lessons(bench.classes)), *bench.where("plain"))
        rows = itertools.chain(
            commands(bench), requests(bench), idle_models(bench), workers(bench) if kafka else ()
        )
        table(f"With {bench.classes:,} classes", ["Steps", "Peak MB", "Longest hold, ms", "Seconds"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--scale", type=float, default=1.0, help="of the classes, records and words")
    parser.add_argument("--no-kafka", dest="kafka", action="store_false", help="leave out the workers")
    main(**vars(parser.parse_args()))
