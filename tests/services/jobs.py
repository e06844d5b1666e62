"""Running `serve` and the workers from any installation, and reading them over HTTP."""

import json
from collections.abc import Iterable
from typing import Any

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.services.process import Cli, free_port

# A group member that died is replaced in seconds.
_SHORT_SESSION = ("--kafka-option", "session_timeout_ms=3000", "--kafka-option", "heartbeat_interval_ms=300")


def jsonl(records: Iterable[dict]) -> str:
    return "".join(json.dumps(record) + "\n" for record in records)


class Job:
    """`serve` or `worker ROLE` with its `options`, on a free port. It ends when `cli` does."""

    def __init__(self, cli: Cli, command: str, *options: object) -> None:
        address = f"127.0.0.1:{free_port()}"
        listen = ["--listen"] if command == "serve" else [*_SHORT_SESSION, "--metrics-listen"]
        self._url = f"http://{address}"
        self.process = cli.start(*command.split(), *options, *listen, address)
        self.process.wait_for(
            lambda: self.request("/readyz").is_success, "readiness", ignoring=httpx.HTTPError
        )

    def request(self, path: str, body: Any = None, method: str | None = None) -> httpx.Response:
        method = method or ("GET" if body is None else "POST")
        return httpx.request(method, self._url + path, json=body, trust_env=False, timeout=60)

    def metrics(self) -> list[Any]:
        """The product's own metric families."""
        families = text_string_to_metric_families(self.request("/metrics").raise_for_status().text)
        return [family for family in families if family.name.startswith("stream_nb_")]

    def total(self, name: str) -> float:
        samples = [sample for family in self.metrics() for sample in family.samples]
        return sum(sample.value for sample in samples if sample.name == f"stream_nb_{name}")
