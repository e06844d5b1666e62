"""Finding the schema of a key or value, and taking its framing off."""

import math
import time
import uuid
from collections.abc import Callable

from stream_nb.core.errors import InvalidRecord
from stream_nb.formats.registry.avro import AvroSchema
from stream_nb.formats.registry.client import Reference, RegistryClient, Schema

_BY_ID, _BY_GUID = b"\0", b"\1"  # the first byte, before four bytes of id or sixteen of GUID
_ID_END, _GUID_END = 5, 17
_UNKNOWN_SECONDS = 2.0  # for which the lack of a schema is believed: it may just have been registered
_MOST_SCHEMAS = 1000  # that are cached

_ToJson = Callable[[bytes], bytes | InvalidRecord]


def is_framed(raw: bytes) -> bool:
    """No JSON in UTF-8 starts like this."""
    return raw.startswith(_BY_ID) and len(raw) >= _ID_END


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
