"""Kafka messages to objects and records, whatever framing and envelope they come in."""

from collections.abc import Sequence
from typing import Any

from stream_nb.core.batch import Batch
from stream_nb.core.errors import InvalidRecord
from stream_nb.core.records import Record
from stream_nb.core.services import WorkerSettings
from stream_nb.formats.debezium import Keyed, id_in, key_of
from stream_nb.formats.mail import mail_object
from stream_nb.formats.parsing import RecordParser
from stream_nb.formats.registry.schemas import RegistryClient, Unframer, is_framed
from stream_nb.kafka.client.messages import Incoming, header_of
from stream_nb.kafka.dead_letters import REPLAYED_FOR, first_rejected

_FRAMED = "The {} starts with the five bytes of a schema registry's framing. Give the registry's URL."
# Messages, objects and items, with one entry each for every message that was not passed over.
Unpacked = tuple[list[Incoming], list[object], Batch]


class Unpacker:
    """`reader` is this worker's name in the header of a replayed message, which only that worker reads."""

    def __init__(self, settings: WorkerSettings, reader: str, learns: bool, is_routed: bool = False) -> None:
        url, fields = settings.schema_registry, settings.model_options.fields
        self._unframer = Unframer(RegistryClient(url)) if url else None
        self._has_mail = fields.envelope == "mail"
        self._has_events, self._names_ids = fields.has_events, settings.names_ids or fields.no_ids
        self._reader, self._learns, self._is_routed = reader.encode(), learns, is_routed

    def unpack(self, fetched: Sequence[Incoming], parser: RecordParser) -> Unpacked:
        """Raises `RegistryUnavailable`."""
        reads_nulls = self._learns and (parser.ids_are_keys or self._has_events)
        messages = [
            message
            for message in fetched
            if (message.value is not None or reads_nulls) and (not message.headers or self._is_ours(message))
        ]
        objects = self._objects(messages, parser)
        items = self._items(messages, objects, parser)
        for at, error in () if self._unframer else items.rejects():
            if error.reason == "invalid_json" and is_framed(messages[at].value or b""):
                items[at] = InvalidRecord("invalid_json", _FRAMED.format("value"), option="schema_registry")
        for at in [at for at, message in enumerate(messages) if message.headers] if self._learns else ():
            if (arrived := first_rejected(messages[at])) and isinstance(record := items[at], Record):
                record.arrived = arrived
                items[at] = record
        return messages, objects, items

    def _is_ours(self, message: Incoming) -> bool:
        wanted = header_of(message, REPLAYED_FOR)
        if wanted and self._is_routed:  # it names one of the route's models, which the router checks
            return self._reader.partition(b"/")[2].startswith(wanted.partition(b"/")[2])
        return wanted is None or self._reader.startswith(wanted)

    def _objects(self, messages: list[Incoming], parser: RecordParser) -> list[object]:
        null = b"null" if self._has_events else b'{"retract": true}'
        raws: list[Any] = [null if message.value is None else message.value for message in messages]
        if self._has_mail:
            return [self._mail(message, raw, parser) for message, raw in zip(messages, raws, strict=True)]
        if not self._unframer:
            return parser.decode_many(raws)
        for at, message in enumerate(messages):
            if message.value is not None:
                raws[at] = self._unframed(message, message.value, "value", parser)
        return [raw if isinstance(raw, InvalidRecord) else parser.decode(raw) for raw in raws]

    def _mail(self, message: Incoming, raw: bytes, parser: RecordParser) -> object:
        """No mail begins with a brace, so a label by id can come on the same topic, as JSON."""
        if raw.startswith(b"{"):
            return parser.decode(raw)
        obj, name = mail_object(raw, parser.fields), parser.fields.label_field
        if isinstance(obj, dict) and (label := header_of(message, name)):
            obj[name] = label.decode(errors="replace")
        return obj

    def _items(self, messages: list[Incoming], objects: list[object], parser: RecordParser) -> Batch:
        if not (self._has_events or (self._unframer and parser.ids_are_keys)):
            return parser.parse_many(objects, [one.key for one in messages] if parser.ids_are_keys else None)
        given, ids = [], []
        for message, obj in zip(messages, objects, strict=True):
            key = self._key(message, parser)
            if parser.ids_are_keys:
                is_faulty = isinstance(key, InvalidRecord)
                obj = key if is_faulty and not isinstance(obj, InvalidRecord) else obj
                ids.append(None if is_faulty or (id_ := id_in(key)) is None else str(id_).encode())
            given.append(Keyed(obj, key, self._names_ids) if self._has_events else obj)
        return parser.parse_many(given, ids or None)

    def _unframed(self, message: Incoming, raw: bytes, part: str, parser: RecordParser) -> Any:
        if not self._unframer or len(raw) > parser.limits.max_record_bytes:
            return raw
        return self._unframer.json(raw, header_of(message, f"__{part}_schema_id"))

    def _key(self, message: Incoming, parser: RecordParser) -> object:
        """The key's value, or an `InvalidRecord`. One that is neither framed nor JSON is text."""
        if not message.key:
            return None
        if not self._unframer and is_framed(message.key):
            return InvalidRecord("invalid_field", _FRAMED.format("key"), "@key", "schema_registry")
        if isinstance(raw := self._unframed(message, message.key, "key", parser), InvalidRecord):
            return raw
        try:
            is_json = raw is not message.key or (self._has_events and raw.startswith((b"{", b'"')))
            return key_of(parser.decode(raw)) if is_json else raw.decode()
        except InvalidRecord as error:
            return error
        except UnicodeError:
            return InvalidRecord("invalid_field", "The key is not valid Unicode.", "@key")
