"""Finding the schema of a key or value through a registry's REST API, and taking its framing off."""

import base64
import math
import ssl
import time
import uuid
from collections.abc import Callable
from http import HTTPStatus
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.parse import parse_qsl, quote, unquote, urlsplit
from urllib.request import Request, urlopen

import msgspec

from stream_nb.core.errors import InvalidRecord, InvalidSetting, StreamNBError
from stream_nb.formats.registry.avro import AvroSchema

_BY_ID, _BY_GUID = b"\0", b"\1"  # the first byte, before four bytes of id or sixteen of GUID
_ID_END, _GUID_END = 5, 17
_UNKNOWN_SECONDS = 2.0  # for which the lack of a schema is believed: it may just have been registered
_MOST_SCHEMAS = 1000  # that are cached
_TIMEOUT_SECONDS = 5
_TLS_SETTINGS = ("ssl_cafile", "ssl_certfile", "ssl_keyfile")  # named as in --kafka-option
_NOT_FOUND_CODES = (40401, 40402, 40403)  # the registry's own, for a subject, a version and a schema
_REFUSALS = (400, 404, 405, 422, 501)
_FORM = "--schema-registry takes a URL such as https://USER:PASSWORD@HOST:8081"

_ToJson = Callable[[bytes], bytes | InvalidRecord]


class RegistryUnavailable(StreamNBError):
    """Pause and retry; no message is at fault."""


class Reference(msgspec.Struct, frozen=True):
    subject: str
    version: int


class Schema(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str = "AVRO"
    references: list[Reference] | None = None


class _Failure(msgspec.Struct):
    error_code: int


class RegistryClient:
    """The URL may hold a login, or a bearer token as a password with no user. Its query names TLS files."""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url.strip())
            is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_sound = False
        # An @ further on is the end of a login that holds a / ? or #, and must not be sent as a path.
        if not is_sound or parts.fragment or "@" in parts.path + parts.query:
            raise InvalidSetting(f"{_FORM}. In a password, write / ? and # as %2F, %3F and %23.")
        self.address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
        user, password = unquote(parts.username or ""), parts.password or ""
        basic = base64.b64encode(f"{user}:{unquote(password)}".encode()).decode()
        token = quote(unquote(password), safe="+/=")  # so that it cannot end its header
        self._login = f"Basic {basic}" if user else token and f"Bearer {token}"
        self._tls = _tls_context(parts.scheme, dict(parse_qsl(parts.query, keep_blank_values=True)))

    def schema(self, name: int | str) -> Schema | None:
        """By its id or GUID. None if the registry says that it has no such schema."""
        return self._schema(f"/schemas/{'ids' if isinstance(name, int) else 'guids'}/{name}")

    def referred(self, to: Reference) -> Schema | None:
        return self._schema(f"/subjects/{quote(to.subject, safe='')}/versions/{to.version}?deleted=true")

    def _schema(self, path: str, is_up: bool = False) -> Schema | None:
        status, body = self._get(path)
        if status == HTTPStatus.OK and (schema := _decoded(body, Schema)):
            return schema  # type: ignore[no-any-return]
        failure = _decoded(body, _Failure)
        if status == HTTPStatus.NOT_FOUND and failure and failure.error_code in _NOT_FOUND_CODES:
            return None
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise StreamNBError(
                f"The schema registry at {self.address} refused the login (HTTP {status}). "
                "Check USER:PASSWORD@ or :TOKEN@ in --schema-registry."
            )
        # A registry says this of a request that it does not know, such as one for a GUID. But so does a proxy
        # while the registry is down, so it counts only if it is said again after a sign of life.
        if status in _REFUSALS and (is_up or _decoded(self._get("/schemas/types")[1], list[str])):
            return None if is_up else self._schema(path, is_up=True)
        raise self._unavailable(f"HTTP {status}, with no schema")

    def _get(self, path: str) -> tuple[int, bytes]:
        accepted = "application/vnd.schemaregistry.v1+json, application/json"
        request = Request(self.address + path, headers={"Accept": accepted})
        if self._login:
            request.add_unredirected_header("Authorization", self._login)
        try:
            try:
                with urlopen(request, timeout=_TIMEOUT_SECONDS, context=self._tls) as reply:
                    return reply.status, reply.read()
            except HTTPError as refusal:
                with refusal:
                    return refusal.code, refusal.read()
        except (OSError, HTTPException) as error:
            cause = error.reason if isinstance(error, URLError) else error
            if isinstance(cause, ssl.SSLCertVerificationError):
                raise StreamNBError(
                    f"The certificate of the schema registry at {self.address} is not trusted "
                    f"({cause.verify_message}). Add ?ssl_cafile=FILE to --schema-registry."
                ) from None
            raise self._unavailable(str(cause) or type(cause).__name__) from None

    def _unavailable(self, cause: str) -> RegistryUnavailable:
        return RegistryUnavailable(
            f"The schema registry at {self.address} is not available ({cause}). "
            "Check that it is running, and --schema-registry."
        )


class Unframer:
    """A registered schema never changes, so each is fetched once. Raises `RegistryUnavailable`."""

    def __init__(self, client: RegistryClient, clock: Callable[[], float] = time.monotonic) -> None:
        self._client, self._clock = client, clock
        self._readers: dict[int | str, tuple[_ToJson, float]] = {}  # each with the time when it expires

    def json(self, raw: bytes, header: bytes | None = None) -> bytes | InvalidRecord:
        """`header` is the framing, where the producer puts that into one. Plain JSON stays as it is."""
        if header and header.startswith(_BY_GUID) and len(header) == _GUID_END:
            return self._reader(str(uuid.UUID(bytes=header[1:])))(raw)
        framed = header + raw if header and len(header) == _ID_END else raw
        if not is_framed(framed):
            return raw
        return self._reader(int.from_bytes(framed[1:_ID_END], signed=True))(framed[_ID_END:])

    def _reader(self, name: int | str) -> _ToJson:
        if name not in self._readers or self._clock() >= self._readers[name][1]:
            if len(self._readers) >= _MOST_SCHEMAS:
                del self._readers[next(iter(self._readers))]
            try:
                self._readers[name] = self._fetched(name), math.inf
            except ValueError as cause:
                why = f"Schema {name} cannot be used: {cause}."
                expires = self._clock() + _UNKNOWN_SECONDS
                self._readers[name] = (lambda _: InvalidRecord("unknown_schema", why)), expires
        return self._readers[name][0]

    def _fetched(self, name: int | str) -> _ToJson:
        schema = None if isinstance(name, int) and name < 0 else self._client.schema(name)
        if schema is None:
            raise ValueError(f"the registry at {self._client.address} does not have it")
        if schema.schema_type == "JSON":
            return bytes
        if schema.schema_type != "AVRO":
            raise ValueError(f"it is of type {schema.schema_type[:20]}, and only AVRO and JSON are read")
        return AvroSchema(self._with_references(schema, set())).json

    def _with_references(self, schema: Schema, seen: set[Reference]) -> list[str]:
        texts = []
        for to in schema.references or ():
            if to not in seen:
                seen.add(to)
                if (referred := self._client.referred(to)) is None:
                    raise ValueError(f"the registry lacks version {to.version} of {to.subject!r}")
                texts += self._with_references(referred, seen)
        return [*texts, schema.schema]


def is_framed(raw: bytes) -> bool:
    """No JSON in UTF-8 starts like this."""
    return raw.startswith(_BY_ID) and len(raw) >= _ID_END


def _decoded(body: bytes, kind: Any) -> Any:
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None


def _tls_context(scheme: str, settings: dict[str, str]) -> ssl.SSLContext | None:
    if settings.keys() - set(_TLS_SETTINGS):
        raise InvalidSetting(f"{_FORM}, and after a ? only {', '.join(_TLS_SETTINGS)}.")
    if scheme != "https":
        if settings:
            raise InvalidSetting("The ssl_ settings in --schema-registry need an https:// URL.")
        return None
    try:
        context = ssl.create_default_context(cafile=settings.get("ssl_cafile"))
        if "ssl_certfile" in settings or "ssl_keyfile" in settings:
            certificate, key = settings.get("ssl_certfile", ""), settings.get("ssl_keyfile")
            context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise InvalidSetting(
            f"Cannot read the TLS files of --schema-registry: {error.strerror or error}. Give PEM files."
        ) from None
    return context
