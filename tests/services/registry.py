"""Apicurio Registry, Confluent's serializers on it, and a gateway that adds outages and logins."""

import json
import ssl
import tempfile
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from tests.services import maven
from tests.services.process import Process, free_port

POM = Path(__file__).with_name("registry.xml")
JSON_OBJECT = {"$schema": "http://json-schema.org/draft-07/schema#", "type": "object", "title": "T"}


@contextmanager
def registry_service():
    """The address of a running Apicurio, which keeps its schemas in memory."""
    port, jar = free_port(), next(maven.fetched(POM).glob("*-runner.jar"))
    listening = "-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}"
    with (
        tempfile.TemporaryDirectory(prefix="registry-") as directory,
        Process([*maven.java(), *listening, "-jar", jar], cwd=directory) as server,
    ):
        server.wait_for_output("Listening on", timeout=180)
        yield f"http://127.0.0.1:{port}"


class Registry:
    """`url` is that of Apicurio's Confluent API."""

    def __init__(self, address):
        self.url, self._own_api = f"{address}/apis/ccompat/v6", f"{address}/apis/registry/v2"

    def framing(self, schema, kind="AVRO", subject=None, references=()):
        """Registers a schema, and gives the five bytes that name it.

        Apicurio's own API also takes a faulty one. A reference is the name of a type, and its subject.
        """
        body = {
            "content": schema if kind == "PROTOBUF" else json.dumps(schema),
            "references": [{"name": name, "artifactId": to, "version": "1"} for name, to in references],
        }
        headers = {
            "Content-Type": "application/create.extended+json",
            "X-Registry-ArtifactType": kind,
            "X-Registry-ArtifactId": subject or uuid.uuid4().hex,
        }
        url = f"{self._own_api}/groups/default/artifacts"
        reply = httpx.post(url, content=json.dumps(body), headers=headers, trust_env=False, timeout=60)
        return b"\0" + reply.raise_for_status().json()["contentId"].to_bytes(4)

    def serializer(self, schema, part="value", kind="AVRO"):
        """Gives an object's bytes."""
        client = SchemaRegistryClient({"url": self.url, "timeout": 60})
        described, conf = Schema(json.dumps(schema), kind), {"subject.name.strategy.type": "TOPIC"}
        if kind == "AVRO":
            serialize = AvroSerializer(client, described, conf=conf)
        else:
            serialize = JSONSerializer(described, client, conf=conf)
        context = SerializationContext(uuid.uuid4().hex, MessageField[part.upper()])
        return lambda obj: serialize(obj, context)


class Gateway:
    """Passes requests on to a registry, and can be stopped, fail, or ask for a login.

    `failure` is a status and a body for every request, and `replies` has them by path. `login` is the
    Authorization header that it wants. With `certificates`, clients need one too.
    """

    def __init__(self, registry, certificates=None):
        self.requests, self.replies, self.failure, self.login = [], {}, None, None
        self._registry, self._certificates, self._port = registry, certificates, free_port()
        self.url = f"http{'s' if certificates else ''}://127.0.0.1:{self._port}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self._server = server = ThreadingHTTPServer(("127.0.0.1", self._port), _Handler)
        server.answer = self._answer
        if self._certificates:
            tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self._certificates.ca)
            tls.load_cert_chain(self._certificates.key_and_cert)
            tls.verify_mode = ssl.CERT_REQUIRED
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, path, login):
        self.requests.append(path)
        if self.login and login != self.login:
            return 401, {"error_code": 401, "message": "Unauthorized"}
        if made_up := self.failure or self.replies.get(path):
            return made_up
        reply = httpx.get(self._registry.url + path, trust_env=False, timeout=60)
        return reply.status_code, reply.content


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, body = self.server.answer(self.path, self.headers["Authorization"])
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass


def avro_record(name, **fields):
    """A list of types is a union, whose default is null."""
    described = [
        {"name": field, "type": kind, **({"default": None} if isinstance(kind, list) else {})}
        for field, kind in fields.items()
    ]
    return {"type": "record", "name": name, "fields": described}
