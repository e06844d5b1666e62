"""A stand-in for a Docker engine: a Unix socket with the part of its API that testcontainers calls.

It runs what a container was asked to run, with the settings that it was given, as a local process.
"""

import json
import re
import socketserver
import tempfile
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler
from pathlib import Path

from tests.services import Process, free_port, program
from tests.services.kafka_broker import format_broker, settings_of


class Engine(ExitStack):
    def __init__(self):
        super().__init__()
        # Not pytest's folder, whose path can be too long for a socket's.
        self.directory = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.socket = self.directory / "docker.sock"
        self.created = []  # the body of each request to create a container; its index is the container's id
        self.running = {}
        server = self.enter_context(socketserver.ThreadingUnixStreamServer(str(self.socket), _Handler))
        server.engine = self
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.callback(server.shutdown)

    def answer(self, method, path, body):
        match method, re.sub(r"^/v[\d.]+|\?.*", "", path).split("/")[1:]:
            case "GET", ["_ping"]:
                return "OK"
            case "GET", ["version"]:
                return {"ApiVersion": "1.44"}
            case "GET", ["images", *_]:
                return {"Id": "sha256:0"}
            case "POST", ["containers", "create"]:
                self.created.append(json.loads(body))
                return {"Id": str(len(self.created) - 1)}
            case "POST", ["containers", id, "start"]:
                command = self._command(self.created[int(id)])
                self.running[id] = self.enter_context(Process(command, cwd=self.directory))
                return ""
            case "GET", ["containers", id, "json"]:
                status = "exited" if id in self.running and not self.running[id].running else "running"
                return {"Id": id, "State": {"Status": status}, "Config": {"Tty": True}}
            case "GET", ["containers", id, "logs"]:
                return self.running[id].output
            case "DELETE", ["containers", id]:
                self.running.pop(id).kill()
                return ""
        raise NotImplementedError(f"{method} {path}")

    def _command(self, container):
        ((inner, (outer,)),) = container["HostConfig"]["PortBindings"].items()
        if container["Image"].startswith("redis:"):
            name, *arguments = container["Cmd"]
            return [program(name), *arguments, "--bind", "127.0.0.1", "--port", outer["HostPort"]]
        # A container has its own ports and disk. Only those differ from what it was given.
        settings = settings_of(dict(variable.split("=", 1) for variable in container["Env"]))
        ports = {port: str(free_port()) for port in re.findall(r":(\d+)", settings["listeners"])}
        ports[inner.removesuffix("/tcp")] = outer["HostPort"]
        for name in ("listeners", "advertised.listeners", "controller.quorum.voters"):
            settings[name] = re.sub(r"(?<=:)\d+", lambda port: ports.get(port[0], port[0]), settings[name])
        settings["listeners"] = re.sub(r"//(0\.0\.0\.0)?:", "//127.0.0.1:", settings["listeners"])
        return format_broker(self.directory, settings | {"log.dirs": self.directory / "data"})


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = self.server.engine.answer(self.command, self.path, body)
        self.send_response(200)
        self.end_headers()
        self.wfile.write((reply if isinstance(reply, str) else json.dumps(reply)).encode())

    do_POST = do_DELETE = do_GET

    def log_message(self, *_):
        pass
