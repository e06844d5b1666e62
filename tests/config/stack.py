"""The services of docker-compose.yml as child processes: its commands and settings, on loopback."""

import functools
import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import yaml

from tests.services import Process, free_port, program
from tests.services.kafka_broker import format_broker, settings_of
from tests.services.programs import ROOT, compose_command

CONFIG = ROOT / "config"


@functools.cache
def compose():
    """The services, as Docker Compose itself reads them."""
    command = [*compose_command(), "--profile", "demo", "config", "--format", "json"]
    text = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout
    return json.loads(text.replace("$$", "$"))["services"]


class Stack(ExitStack):
    def __init__(self, directory):
        super().__init__()
        self.directory = directory
        self.ports = {port: free_port() for port in ("6379", "8000", "9090", "9092", "9093", "19092")}
        self.targets = {"learner": [], "tagger": [], "api": [f"127.0.0.1:{self.ports['8000']}"]}
        self.http = self.enter_context(httpx.Client(trust_env=False))

    def start(self, name, *more):
        """Start one container's worth of a service. With a health check, see `healthy`."""
        service = compose()[name]
        if name in ("learner", "tagger"):
            self.ports["9464"] = free_port()
            self.targets[name].append(f"127.0.0.1:{self.ports['9464']}")
        command = [self.local(part) for part in service["command"] or ()]
        if name == "kafka":
            settings = {key: self.local(value) for key, value in service["environment"].items()}
            command = format_broker(self.directory, settings_of(settings))
        elif name == "redis":
            command = [program(command[0]), *command[1:], "--bind", "127.0.0.1", "--port", self.ports["6379"]]
        elif name == "prometheus":
            self._configure_prometheus()
            command = [program("prometheus"), *command]
        else:
            command = [*map(self.local, service["entrypoint"] or ["stream-nb"]), *command]
        process = self.enter_context(Process([*command, *more], self.environment(name), self.directory))
        check = [self.local(part) for part in service.get("healthcheck", {}).get("test", ())]
        process.check = ["sh", "-c", check[1]] if check[:1] == ["CMD-SHELL"] else check[1:]
        return process

    def healthy(self, process):
        def passes():
            return not subprocess.run(
                process.check, env=self.environment("api"), capture_output=True
            ).returncode

        process.wait_for(passes, "its health check", timeout=180)
        return process

    def environment(self, name):
        programs = [sys.executable, program("redis-server"), program("wget")]
        path = [*(Path(found).parent for found in programs), os.environ["PATH"]]
        given = {key: self.local(value) for key, value in compose()[name].get("environment", {}).items()}
        return {"PATH": os.pathsep.join(map(str, path)), **given}

    def local(self, text):
        """A container's addresses and paths as they are here."""
        text = re.sub(r"\b(kafka|redis|localhost|0\.0\.0\.0)(?=:\d)|(?<=//)(?=:\d)", "127.0.0.1", text)
        text = re.sub(r"\b\d{4,5}\b", lambda port: str(self.ports.get(port[0], port[0])), text)
        mounts = {mount["target"]: mount["source"] for mount in compose()["demo"]["volumes"]}
        return mounts.get(text) or re.sub(r"(^|=)/(?=etc|var|prometheus)", rf"\1{self.directory}/", text)

    def query(self, expression):
        url = f"http://127.0.0.1:{self.ports['9090']}/api/v1/query"
        return self.http.get(url, params={"query": expression}).raise_for_status().json()["data"]["result"]

    def _configure_prometheus(self):
        """The shipped files, with addresses in place of Compose's DNS and seconds in place of minutes."""
        folder = self.directory / "etc" / "prometheus"
        folder.mkdir(parents=True)
        settings = yaml.safe_load((CONFIG / "prometheus/prometheus.yml").read_text())
        settings["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        for job in settings["scrape_configs"]:
            job.pop("dns_sd_configs", None)
            job["static_configs"] = [{"targets": self.targets[job["job_name"]]}]
        (folder / "prometheus.yml").write_text(yaml.safe_dump(settings))
        rules = (CONFIG / "prometheus/alerts.yml").read_text()
        (folder / "alerts.yml").write_text(re.sub(r"(for: \d+)m", r"\1s", rules))
