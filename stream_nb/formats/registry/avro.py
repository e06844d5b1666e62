"""Avro values to JSON, each under the schema that wrote it. So any change of schema is followed."""

import io
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec

from stream_nb.core.errors import InvalidRecord, import_extra
from stream_nb.formats.debezium import LONGEST_DECIMAL

_LENIENT = "stream_nb."  # starts the name of a logical type that `_converted` reads
_encode = msgspec.json.Encoder(decimal_format="number").encode


class AvroSchema:
    """`texts` are the schema's references, and last the schema. Raises `ValueError` if it cannot be used."""

    def __init__(self, texts: Sequence[str]) -> None:
        fastavro = import_extra("fastavro", "avro", "Reading Avro")
        readers = fastavro.read.LOGICAL_READERS
        for name in [name for name in readers if _LENIENT not in name]:
            readers[name.replace("-", f"-{_LENIENT}", 1)] = partial(_converted, readers[name])
        self._named: dict[str, Any] = {}
        try:
            *references, own = (_for_reading(msgspec.json.decode(text)) for text in texts)
            for reference in references:
                fastavro.parse_schema(reference, self._named)
            # Only a record remembers the types that it refers to. One with a single field adds no bytes.
            whole = {"type": "record", "name": "StreamNbWhole", "fields": [{"name": "value", "type": own}]}
            self._schema = fastavro.parse_schema(whole, self._named)
            self._is_recursive = False
            self._takes_bytes(self._schema, (), {})
        except Exception as error:  # fastavro has no one type for a schema that it cannot parse
            raise ValueError(str(error)[:200]) from None
        # The compiled reader overflows the stack on a long chain of records, and takes the process with it.
        reader = import_extra("fastavro._read_py", "avro", "Reading Avro") if self._is_recursive else fastavro
        self._read = reader.schemaless_reader

    def json(self, payload: bytes) -> bytes | InvalidRecord:
        """Times come out in ISO 8601, and bytes in Base64."""
        stream = io.BytesIO(payload)
        try:
            value = _encode(self._read(stream, self._schema, None)["value"])
        except RecursionError:
            return InvalidRecord("max_nesting", "The value is nested too deeply.")
        except Exception as error:  # nor for bytes that do not fit it
            cause = str(error)[:100] or "it ends too soon"
            return InvalidRecord("invalid_avro", f"The value does not fit its Avro schema ({cause}).")
        if stream.read(1):
            return InvalidRecord("invalid_avro", "The value is longer than its Avro schema allows.")
        return value

    def _takes_bytes(self, schema: Any, within: tuple[str, ...], known: dict[str, bool]) -> bool:
        """Whether each value of this type is at least a byte long. Also notes a type that holds itself."""
        if isinstance(schema, str):
            self._is_recursive |= schema in within
            if schema in self._named and schema not in (*within, *known):
                return self._takes_bytes(self._named[schema], within, known)
            return known.get(schema, schema != "null")
        if isinstance(schema, list):
            return bool([self._takes_bytes(branch, within, known) for branch in schema])
        if schema["type"] in ("record", "error"):
            inner = (*within, schema["name"])
            sizes = [self._takes_bytes(field["type"], inner, known) for field in schema["fields"]]
            return known.setdefault(schema["name"], any(sizes))
        if schema["type"] == "array" and not self._takes_bytes(schema["items"], within, known):
            # Ten bytes could then stand for a list of 2^63 elements.
            raise ValueError("it has an array whose elements take no bytes")
        if schema["type"] == "map":
            self._takes_bytes(schema["values"], within, known)
        return bool(schema["type"] != "null" and schema.get("size") != 0)


def _for_reading(schema: Any) -> Any:
    """With lenient logical types, and without defaults, which play no part here and often do not fit."""
    if isinstance(schema, list):
        return list(map(_for_reading, schema))
    if not isinstance(schema, dict):
        return schema
    parts = {name: _for_reading(part) for name, part in schema.items() if name != "default"}
    return parts | ({"logicalType": f"{_LENIENT}{parts['logicalType']}"} if "logicalType" in parts else {})


def _converted(convert: Callable[..., object], value: object, schema: Any, *more: object) -> object:
    """A column that no option names must not cost a message. Options refuse the object that stands for it."""
    if not (isinstance(value, bytes) and len(value) > LONGEST_DECIMAL):
        with suppress(ArithmeticError, ValueError, KeyError, TypeError, struct.error):
            return convert(value, schema, *more)
    return value if isinstance(value, str) else {"unreadable": schema["logicalType"].removeprefix(_LENIENT)}
