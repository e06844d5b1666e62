"""Kafka messages to objects and ids, whatever framing and envelope they come in."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from stream_nb.core.batch import Batch
from stream_nb.core.errors import InvalidRecord
from stream_nb.core.records import label_text
from stream_nb.formats.debezium import TOMBSTONE, unwrapped
from stream_nb.formats.parsing import RecordParser
from stream_nb.formats.registry.client import RegistryClient
from stream_nb.formats.registry.framing import Unframer, is_framed
from stream_nb.kafka.client.messages import Incoming
from stream_nb.kafka.dead_letters import REPLAYED_FOR

_FRAMED = "The {} starts with the five bytes of a schema registry's framing. Give the registry's URL."


class Unpacked(NamedTuple):
    """One entry each for every message that was not passed over."""

    messages: list[Incoming]
    objects: list[object]
    items: Batch


class Unpacker:
    """`reader` is this worker's name in the header of a replayed message, which only that worker reads."""

    def __init__(self, parser: RecordParser, registry: str | None, reader: str, *, feedback: bool) -> None:
        self._parser, self._reader, self._fields = parser, reader.encode(), parser.fields
        self._unframer = Unframer(RegistryClient(registry)) if registry else None
        self._reads_nulls = feedback and (parser.ids_are_keys or bool(parser.fields.envelope))

    def unpack(self, fetched: Sequence[Incoming]) -> Unpacked:
        """Raises `RegistryUnavailable`."""
        messages = [
            message
            for message in fetched
            if (message.value is not None or self._reads_nulls)
            and (not message.headers or self._is_ours(message))
        ]
        objects = self._objects(messages)
        keys = None
        if self._parser.ids_are_keys:
            keys = [self._id_in_key(message, objects, at) for at, message in enumerate(messages)]
        items = self._parser.parse_many(objects, keys)
        for at, error in () if self._unframer else items.rejects():
            if error.reason == "invalid_json" and is_framed(messages[at].value or b""):
                items[at] = InvalidRecord("invalid_json", _FRAMED.format("value"), option="schema_registry")
        return Unpacked(messages, objects, items)

    def _is_ours(self, message: Incoming) -> bool:
        wanted = _header(message, REPLAYED_FOR)
        return wanted is None or self._reader.startswith(wanted)

    def _objects(self, messages: list[Incoming]) -> list[object]:
        raws: list[Any] = [b"null" if message.value is None else message.value for message in messages]
        faults = {}
        for at, message in enumerate(messages) if self._unframer else ():
            if message.value is not None:
                raws[at] = self._unframed(message, message.value, "value")
                if isinstance(raws[at], InvalidRecord):
                    faults[at], raws[at] = raws[at], b"null"
        objects = self._parser.decode_many(raws)
        for at, fault in faults.items():
            objects[at] = fault
        for at, message in enumerate(messages) if self._reads_nulls else ():
            if self._fields.envelope:
                objects[at] = self._with_deleted_row(message, objects[at])
            elif message.value is None:
                objects[at] = {"retract": True}
        return objects

    def _unframed(self, message: Incoming, raw: bytes, part: str) -> bytes | InvalidRecord:
        if not self._unframer or len(raw) > self._parser.limits.max_record_bytes:
            return raw
        return self._unframer.json(raw, _header(message, f"__{part}_schema_id") if message.headers else None)

    def _with_deleted_row(self, message: Incoming, obj: object) -> object:
        """A tombstone, and a delete from some databases, name their row only in the key."""
        event = {"op": TOMBSTONE, "before": None} if unwrapped(obj) is None else unwrapped(obj)
        if not (isinstance(event, dict) and event.get("op") in ("d", TOMBSTONE) and not event.get("before")):
            return obj
        if isinstance(key := self._key(message), InvalidRecord):
            return key
        # A bare key is the primary key's value, which an --id-field of another name need not be.
        return event | {"before": key if isinstance(key, Mapping) else {"id": key}}

    def _key(self, message: Incoming) -> object:
        """The key's value. One that is neither framed nor an object in JSON is text."""
        if not message.key:
            return None
        if not self._unframer and self._fields.envelope and is_framed(message.key):
            return InvalidRecord("invalid_field", _FRAMED.format("key"), "@key", "schema_registry")
        if isinstance(raw := self._unframed(message, message.key, "key"), InvalidRecord):
            return raw
        if raw is not message.key or (self._fields.envelope and raw.startswith((b"{", b'"'))):
            return unwrapped(self._parser.decode(raw))
        with suppress(UnicodeError):
            return raw.decode()
        return InvalidRecord("invalid_field", "The key is not valid Unicode.", "@key")

    def _id_in_key(self, message: Incoming, objects: list[object], at: int) -> bytes | None:
        """A key of several columns gives their values, joined by /. A fault replaces the object."""
        if not (self._unframer or self._fields.envelope):
            return message.key
        if isinstance(key := self._key(message), InvalidRecord):
            objects[at] = objects[at] if isinstance(objects[at], InvalidRecord) else key
            return None
        parts = key.values() if isinstance(key, Mapping) else [key]
        return "/".join(map(_id_part, parts)).encode()


def _id_part(value: object) -> str:
    if value is None or isinstance(value, str | int):
        return "" if value is None else label_text(value)
    return msgspec.json.encode(value).decode()


def _header(message: Incoming, name: str) -> bytes | None:
    return next((value for key, value in reversed(message.headers) if key == name), None)
