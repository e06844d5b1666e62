"""Throughput and latency of `stream-nb serve` on ag_news, with Redis behind it, on loopback.

Each client keeps one connection, and sends its next request when the last is answered. One thread drives them
all over plain sockets, so that the load takes little of the machine. `echo` is a bare application on
the same server, which gets the same requests.
"""

import itertools
import re
import selectors
import socket
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

import msgspec
import numpy as np

from benchmarks.measure import ROUNDS, Medians, table
from tests import datasets
from tests.services import Cli, Process, redis_service

MODEL = "/v1/models/bench"
_HEAD = b"POST %b HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
_LENGTH = re.compile(rb"content-length: (\d+)\r\n.*?(?<=\r\n)\r\n", re.DOTALL)


def bodies(records: Sequence[dict], size: int) -> list[bytes]:
    """Without ids, so that a record which comes round again is learned again."""
    plain = [{"text": record["text"], "label": record["label"]} for record in records]
    batches = [plain[start : start + size] for start in range(0, len(plain) - size + 1, size)]
    return [msgspec.json.encode(batch[0] if size == 1 else batch) for batch in batches]


def port_of(server: Process) -> int:
    return int(server.wait_for(lambda: re.search(r"http://[\d.]+:(\d+)", server.output))[1])


def drive(port: int, path: str, payloads: Iterable[bytes], clients: int, seconds: float) -> list[float]:
    """The latency of each request that the clients get through in `seconds`."""
    requests = itertools.cycle([_HEAD % (path.encode(), len(body)) + body for body in payloads])
    latencies, sent, received = [], {}, {}
    with ExitStack() as stack:
        selector = stack.enter_context(selectors.DefaultSelector())

        def ask(client: socket.socket) -> None:
            sent[client], received[client] = time.perf_counter(), b""
            client.sendall(next(requests))

        deadline = time.perf_counter() + seconds
        for _ in range(clients):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            selector.register(client, selectors.EVENT_READ)
            ask(client)
        while sent:
            if not (ready := selector.select(60)):
                raise TimeoutError(f"{path} did not answer.")
            for (client, *_), _ in ready:
                if not (data := client.recv(2**16)):
                    raise ConnectionError(f"{path} closed the connection.")
                reply = received[client] = received[client] + data
                if not (head := _LENGTH.search(reply)) or len(reply) < head.end() + int(head[1]):
                    continue
                if not reply.startswith(b"HTTP/1.1 200"):
                    raise RuntimeError(f"{path} answered {reply[:600]!r}")
                latencies.append((now := time.perf_counter()) - sent.pop(client))
                if now < deadline:
                    ask(client)
    return latencies


def main(seconds: float = 3.0) -> None:
    train, test = datasets.load("ag_news", "train"), datasets.load("ag_news", "test")
    bare = [sys.executable, "-m", "benchmarks.echo"]
    with redis_service() as url, Cli() as cli, Process(bare, cwd=Path(__file__).parents[1]) as echo:
        store = ["--store", url, "--model", "bench"]
        cli.run("learn", datasets.path("ag_news.train.jsonl.gz"), *store)
        port = port_of(cli.start("serve", "--listen", "127.0.0.1:0", *store))
        places = {route: (port, f"{MODEL}/{route}") for route in ("tag", "learn")}
        places["echo"] = port_of(echo), "/echo"
        drive(*places["tag"], bodies(test, len(test)), 1, 0)  # warms the scorer's cache

        def measured(route: str, size: int, clients: int) -> list[object]:
            payloads, figures = bodies(train if route == "learn" else test, size), Medians()
            for _, asked in itertools.product(range(ROUNDS), ["echo"] * (clients > 1) + [route]):
                latencies = drive(*places[asked], payloads, clients, seconds if clients > 1 else seconds / 2)
                figures.add(asked, len(latencies) * clients / sum(latencies))
                figures.add((asked, "p99"), 1000 * np.percentile(latencies, 99))
            share = f"{figures[route] / figures['echo']:.0%}" if clients > 1 else ""
            rate, p99 = figures[route] * size, figures[route, "p99"]
            return [f"`{route}`", f"{size:,}", clients, f"{rate:,.0f}", f"{p99:.0f}", share]

        # Learning comes last, so that tagging meets the same model throughout.
        runs = itertools.product(("tag", "learn"), ((1, 1), (1, 8), (1000, 1)))
        header = ["Route", "Records a request", "Clients", "Records/s", "p99 ms", "Against the echo"]
        table("One `serve` process on `ag_news`", header, (measured(route, *load) for route, load in runs))
