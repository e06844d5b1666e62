"""A small schema registry that follows the published REST API, and Confluent's own serializers on it."""

import base64
import json
import ssl
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.serialization import MessageField, SerializationContext


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        registry, path = self.server.registry, urlsplit(self.path).path
        registry.requests.append(path)
        if registry.failure:
            return self._reply(*registry.failure)
        if registry.login and self.headers["Authorization"] != f"Basic {registry.login}":
            return self._reply(401, {"error_code": 401, "message": "Unauthorized"})
        if path.startswith("/associations"):
            return self._reply(200, [])
        if found := registry.paths.get(unquote(path)):
            return self._reply(200, found)
        code = {"schemas": 40403, "subjects": 40401}.get(path.split("/")[1], 404)
        return self._reply(404, {"error_code": code, "message": "Not found"})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self._reply(200, self.server.registry.register(unquote(urlsplit(self.path).path.split("/")[2]), body))

    def _reply(self, status, body):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass


class Registry:
    """`failure` is a status and a body for every read. With `certificates`, clients need one too."""

    def __init__(self, certificates=None):
        self.paths, self.requests, self.failure, self.login = {}, [], None, None
        self._certificates, self._port, self._schemas = certificates, 0, []

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self._server = server = ThreadingHTTPServer(("127.0.0.1", self._port), _Handler)
        server.registry, self._port = self, server.server_address[1]
        self.url = f"http{'s' if self._certificates else ''}://127.0.0.1:{self._port}"
        if self._certificates:
            tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self._certificates.ca)
            tls.load_cert_chain(self._certificates.key_and_cert)
            tls.verify_mode = ssl.CERT_REQUIRED
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    def require(self, user, password):
        self.login = base64.b64encode(f"{user}:{password}".encode()).decode()

    def register(self, subject, body):
        body = {name: body[name] for name in ("schema", "schemaType", "references") if body.get(name)}
        if body not in self._schemas:
            self._schemas.append(body)
        number = self._schemas.index(body) + 1
        version = 1 + sum(path.startswith(f"/subjects/{subject}/") for path in self.paths)
        entry = {
            "subject": subject,
            "version": version,
            "id": number,
            "guid": str(uuid.UUID(int=number)),
            **body,
        }
        self.paths[f"/schemas/ids/{number}"] = self.paths[f"/schemas/guids/{entry['guid']}"] = body
        self.paths[f"/subjects/{subject}/versions/{version}"] = entry
        return entry

    def serializer(self, schema, part="value", kind="AVRO", references=(), in_header=False):
        """Gives an object's bytes, and with `in_header` adds to the list of headers that it is given."""
        client = SchemaRegistryClient({"url": self.url})
        described = Schema(json.dumps(schema), kind, list(references))
        conf = {"schema.id.serializer": header_schema_id_serializer} if in_header else {}
        if kind == "AVRO":
            serialize = AvroSerializer(client, described, conf=conf)
        else:
            serialize = JSONSerializer(described, client, conf=conf)
        field = MessageField.KEY if part == "key" else MessageField.VALUE
        return lambda obj, headers=None: serialize(obj, SerializationContext("table", field, headers))


def avro_record(name, **fields):
    """A list of types is a union, whose default is null."""
    described = [
        {"name": field, "type": kind, **({"default": None} if isinstance(kind, list) else {})}
        for field, kind in fields.items()
    ]
    return {"type": "record", "name": name, "fields": described}
