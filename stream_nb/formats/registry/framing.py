"""Finding the schema of a key or value, and taking its framing off."""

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
        self._readers: dict[int | str, _ToJson] = {}
        self._unknown_until: dict[int | str, float] = {}

    def json(self, raw: bytes, header: bytes | None = None) -> bytes | InvalidRecord:
        """`header` is the framing, where the producer puts that into one. Plain JSON stays as it is."""
        if header and header.startswith(_BY_GUID) and len(header) == _GUID_END:
            return self._reader(str(uuid.UUID(bytes=header[1:])))(raw)
        framed = header + raw if header and len(header) == _ID_END else raw
        if not is_framed(framed):
            return raw
        return self._reader(int.from_bytes(framed[1:_ID_END], signed=True))(framed[_ID_END:])

    def _reader(self, name: int | str) -> _ToJson:
        if name in self._unknown_until and self._clock() >= self._unknown_until[name]:
            del self._unknown_until[name], self._readers[name]
        if name not in self._readers:
            if len(self._readers) >= _MOST_SCHEMAS:
                self._unknown_until.pop(oldest := next(iter(self._readers)), None)
                del self._readers[oldest]
            try:
                self._readers[name] = self._fetched(name)
            except ValueError as cause:
                self._readers[name] = _refusing(f"Schema {name} cannot be used: {cause}.")
                self._unknown_until[name] = self._clock() + _UNKNOWN_SECONDS
        return self._readers[name]

    def _fetched(self, name: int | str) -> _ToJson:
        schema = None if isinstance(name, int) and name < 0 else self._client.schema(name)
        if schema is None:
            raise ValueError(f"the registry at {self._client.address} does not have it")
        if schema.schema_type == "JSON":
            return bytes
        if schema.schema_type != "AVRO":
            raise ValueError(f"it is of type {schema.schema_type[:20]}, and only AVRO and JSON are read")
        return AvroSchema(self._with_references(schema, set())).json

    def _with_references(self, schema: Schema, seen: set[tuple[str, int]]) -> list[str]:
        texts = []
        for reference in schema.references or ():
            if (reference.subject, reference.version) not in seen:
                seen.add((reference.subject, reference.version))
                texts += self._with_references(self._referred(reference), seen)
        return [*texts, schema.schema]

    def _referred(self, reference: Reference) -> Schema:
        if (schema := self._client.referred(reference)) is None:
            raise ValueError(f"the registry lacks version {reference.version} of {reference.subject!r}")
        return schema


def _refusing(message: str) -> _ToJson:
    return lambda payload: InvalidRecord("unknown_schema", message)
