"""Throughput and latency of `stream-nb serve` on ag_news, with Redis behind it, on loopback.

    python -m benchmarks.api [--seconds 5]

Each client keeps one connection, and sends its next request when the last is answered. /healthz shows what
the client and the HTTP stack allow by themselves.
"""

import argparse
import http.client
import itertools
import re
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import msgspec
import numpy as np

from tests import datasets
from tests.services import Cli, redis_service

MODEL = "/v1/models/bench"
# Route, records per request, clients. Learning comes last, so that tagging meets the same model throughout.
RUNS = [
    ("healthz", 1, 1),
    ("tag", 1, 1),
    ("tag", 1, 8),
    ("tag", 100, 1),
    ("tag", 1000, 1),
    ("learn", 1, 1),
    ("learn", 100, 1),
    ("learn", 1000, 1),
]


def bodies(records: Sequence[dict], size: int) -> list[bytes]:
    """Without ids, so that a record which comes round again is learned again."""
    plain = [{"text": record["text"], "label": record["label"]} for record in records]
    batches = [plain[start : start + size] for start in range(0, len(plain) - size + 1, size)]
    return [msgspec.json.encode(batch[0] if size == 1 else batch) for batch in batches]


def drive(address: str, path: str, requests: Iterator[bytes | None], seconds: float) -> list[float]:
    """The latency of each request that one client gets through in `seconds`."""
    latencies, deadline = [], time.perf_counter() + seconds
    with closing(http.client.HTTPConnection(address, timeout=60)) as connection:
        for body in requests:
            if (started := time.perf_counter()) > deadline:
                break
            connection.request("POST" if body else "GET", path, body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            answer = response.read()
            latencies.append(time.perf_counter() - started)
            if response.status != 200:
                raise RuntimeError(f"{path} answered {response.status}: {answer[:200]!r}")
    return latencies


def main(seconds: float = 5.0) -> None:
    train, test = datasets.load("ag_news", "train"), datasets.load("ag_news", "test")
    with redis_service() as url, Cli() as cli:
        store = ["--store", url, "--model", "bench"]
        cli.run("learn", datasets.path("ag_news.train.jsonl.gz"), *store)
        server = cli.start("serve", "--listen", "127.0.0.1:0", *store)
        address = server.wait_for(lambda: re.search(r"http://([\d.:]+)", server.output))[1]
        drive(address, f"{MODEL}/tag", iter(bodies(test, 100)), 60)  # warms the scorer's cache

        print("| Route | Records a request | Clients | Requests | Requests/s | Records/s | p50 ms | p99 ms |")
        print("|---|---|---|---|---|---|---|---|")
        for route, size, clients in RUNS:
            path, payloads = f"{MODEL}/{route}", bodies(train if route == "learn" else test, size)
            if route == "healthz":
                path, payloads = "/healthz", [None]
            requests, started = itertools.cycle(payloads), time.perf_counter()
            with ThreadPoolExecutor(clients) as pool:
                runs = [pool.submit(drive, address, path, requests, seconds) for _ in range(clients)]
            latencies = np.concatenate([run.result() for run in runs])
            rate = len(latencies) / (time.perf_counter() - started)
            p50, p99 = 1000 * np.percentile(latencies, [50, 99])
            records = "" if route == "healthz" else f"{rate * size:,.0f}"
            counts = f"{size:,} | {clients} | {len(latencies):,}"
            print(f"| `{route}` | {counts} | {rate:,.0f} | {records} | {p50:.2f} | {p99:.2f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=float, default=5.0, help="how long each row is measured")
    main(parser.parse_args().seconds)
