"""Users' objects to checked records. A bad one comes back as its error, and keeps its place in the batch."""

from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import filterfalse, repeat
from types import NoneType
from typing import Any

import msgspec

from stream_nb.core.batch import Batch
from stream_nb.core.columns import Columns
from stream_nb.core.errors import InvalidRecord, Reason, shown
from stream_nb.core.paths import Getter, path_getter, steps_of
from stream_nb.core.records import (
    Change,
    Item,
    Label,
    Labels,
    LabelSet,
    Provenance,
    Record,
    label_set,
    members,
)
from stream_nb.core.settings import KAFKA_KEY, InputFields, Limits, joined_id
from stream_nb.formats import labels, values
from stream_nb.formats.debezium import ChangeEvents, Row
from stream_nb.formats.json_shape import depth, most_brackets
from stream_nb.formats.screening import Rules
from stream_nb.formats.values import Entries, Reader, is_plain, odd_names

_COLUMNS_FROM = 8  # records; fewer are checked faster one by one
_decode_json = msgspec.json.Decoder().decode
_OTHER_CONTENT = frozenset({"tokens", "counts", "numeric", "categorical"})
_OTHER_FEEDBACK = frozenset({"label_source", "retract", *labels.CHANGES})


class RecordParser:
    """Without `feedback` it reads messages to tag, of which only the content and the id play a part."""

    def __init__(
        self, fields: InputFields | None = None, limits: Limits | None = None, *, feedback: bool = True
    ) -> None:
        self._feedback = feedback
        self._rare_fields = _OTHER_CONTENT | _OTHER_FEEDBACK if feedback else _OTHER_CONTENT
        self.fields = fields = fields or InputFields()
        may_skip = fields.has_events or fields.only or (fields.skip_unlabelled and feedback)
        screen = ChangeEvents if fields.has_events else Rules
        self._screen = screen(fields, feedback).screened if may_skip else None
        self._weight = path_getter(fields.weight_field or "")
        if feedback and fields.weight_field:
            self._rare_fields |= {fields.weight_field, steps_of(fields.weight_field)[0]}
        self.limits = limits or Limits()
        self.ids_are_keys = KAFKA_KEY in fields.id_fields and not fields.no_ids
        self._texts = [(name, path_getter(name)) for name in fields.text_field]
        self._numeric = [(name, path_getter(name)) for name in fields.numeric_field]
        self._categorical = [(name, path_getter(name)) for name in fields.categorical_field]
        self._meta = [(name, path_getter(name)) for name in fields.meta_field]
        self._ids = [] if fields.no_ids else [(name, path_getter(name)) for name in fields.id_fields]
        self._reads_lists = feedback and bool(fields.multi_label or fields.label_separator)
        self._label, self._ts = labels.label_getter(fields), path_getter(fields.ts_field)
        if fields.label is not None:
            self._label = lambda obj: None if self._retracts(obj) else fields.label
        names = (*fields.text_field, fields.label_field, *fields.id_fields, fields.ts_field)
        # Standard names that an option has given another meaning, as `--numeric-field tokens` does.
        self._renamed = (_OTHER_CONTENT | _OTHER_FEEDBACK).intersection(
            (*names, *fields.numeric_field, *fields.categorical_field, fields.weight_field)
        )
        flat = len(names) == 4 and KAFKA_KEY not in names and not any("." in n or "[" in n for n in names)
        flat &= fields.label_field != labels.ANNOTATIONS
        # Where the usual record has its parts. None stands for a part that is not read.
        self._flat_names: tuple[str | None, ...] | None = None
        if flat and not (self._numeric or self._categorical or fields.label):
            label, ts = (fields.label_field, fields.ts_field) if feedback else (None, None)
            self._flat_names = (fields.text_field[0], label, None if fields.no_ids else names[2], ts)

    def parse_many(self, objects: Sequence[object], keys: Sequence[bytes | None] | None = None) -> Batch:
        """The same as `parse` on each object and its Kafka key, but mostly a column at a time."""
        if not (self._flat_names and len(objects) >= _COLUMNS_FROM):
            return Batch.of(list(map(self.parse, objects, keys or repeat(None))))
        text_name, label_name, id_name, ts_name = self._flat_names
        objects = list(map(self._screen, objects)) if self._screen else objects
        dicts: Sequence[Any] = objects
        if not isinstance(objects, Columns) and set(map(type, objects)) != {dict}:
            dicts = [obj if type(obj) is dict else {} for obj in objects]
        names = set(dicts.by_name) if isinstance(dicts, Columns) else set().union(*dicts)

        def column(name: str | None) -> list[Any]:
            if name is None or name not in names:
                return [None] * len(dicts)
            if isinstance(dicts, Columns):
                return dicts.by_name[name].copy()
            return list(map(dict.get, dicts, repeat(name)))

        batch = Batch(column(text_name), column(label_name), column(id_name), column(ts_name))
        unusual = self._unusual(batch)
        if not names.isdisjoint(self._rare_fields):
            unusual.update(at for at, obj in enumerate(dicts) if not self._rare_fields.isdisjoint(obj))
        for at, obj in enumerate(dicts) if self._meta else ():
            try:
                if meta := self._provenance(obj):
                    batch.metas[at] = meta
            except (InvalidRecord, ValueError):
                unusual.add(at)
        for at in unusual:
            batch[at] = self.parse_fully(objects[at])
        return batch

    def parse_columns(self, *columns: list[Any] | None) -> Batch:
        """Takes texts, and then labels, ids and times, as far as there are any."""
        fields = self.fields
        names = fields.text_field[0], fields.label_field, fields.id_fields[0], fields.ts_field
        named = zip(names, columns, strict=False)
        return self.parse_many(Columns({name: cells for name, cells in named if cells is not None}))

    def decode_many(self, raws: Sequence[bytes]) -> list[object]:
        """The same as `decode` on each."""
        if len(raws) < _COLUMNS_FROM or max(map(len, raws)) > self.limits.max_record_bytes:
            return list(map(self.decode, raws))
        if most_brackets(raws) <= self.limits.max_nesting:
            with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                return list(map(_decode_json, raws))
        return list(map(self.decode, raws))

    def _unusual(self, batch: Batch) -> set[int]:
        """Converts the times of an unchecked batch, and returns the rows that need a closer look."""
        limits, texts = self.limits, batch.texts
        unusual = (
            self._read_lists(batch) if self._reads_lists else odd_names(batch.labels, limits.max_label_length)
        )
        unusual |= odd_names(batch.ids, limits.max_id_length)
        if set(map(type, texts)) != {str} or not self._all_fit(texts):
            unusual |= {at for at, text in enumerate(texts) if type(text) is not str or not self._fits(text)}
        if set(map(type, batch.times)) != {NoneType}:
            for at, moment in enumerate(batch.times):
                try:
                    batch.times[at] = values.read_timestamp("", moment)
                except InvalidRecord:
                    unusual.add(at)
        return unusual

    def _read_lists(self, batch: Batch) -> set[int]:
        """Converts the labels, each distinct value once, and returns the rows that it could not."""
        unusual, known = set(), dict[str, Labels | None]()
        for at, value in enumerate(batch.labels):
            try:
                if not isinstance(value, str | list):
                    batch.labels[at] = self._labels(value)
                else:
                    name = repr(value)
                    batch.labels[at] = (
                        known[name] if name in known else known.setdefault(name, self._labels(value))
                    )
            except (ValueError, RecursionError):
                unusual.add(at)
        return unusual

    def _all_fit(self, texts: list[str]) -> bool:
        if max(map(len, texts)) > self.limits.max_record_bytes // 4:  # a character has up to four bytes
            return False
        try:
            deque(map(str.encode, filterfalse(str.isascii, texts)), maxlen=0)
        except UnicodeError:
            return False
        return True

    def decode(self, raw: bytes) -> object:
        """A JSON value, or the `InvalidRecord` that says why there is none."""
        if len(raw) > self.limits.max_record_bytes:
            return self._past("max_record_bytes", "The record", "bytes")
        if raw.count(b"[") + raw.count(b"{") > self.limits.max_nesting < depth(raw):
            return self._past("max_nesting", "The JSON", "levels of nesting")
        try:
            return msgspec.json.decode(raw.removeprefix(b"\xef\xbb\xbf"))
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            return InvalidRecord("invalid_json", f"Not valid JSON in UTF-8 ({error}).")

    def parse(self, obj: object, key: bytes | None = None) -> Item:
        """
        >>> RecordParser().parse({"text": "hello", "label": " ham "}).label
        'ham'
        >>> print(RecordParser().parse({"counts": {"a": -1}}))
        invalid_field: counts.a must be a whole number from 0 to 1,000,000,000, not -1.
        """
        obj = self._screen(obj) if self._screen else obj
        if type(obj) is dict and self._flat_names and not self._meta and self._rare_fields.isdisjoint(obj):
            text_name, label_name, id_name, ts_name = self._flat_names
            text, label, id_, limits = obj.get(text_name), obj.get(label_name), obj.get(id_name), self.limits
            # The usual record needs no conversion, and is the same as `parse_fully` would make it.
            if (
                type(text) is str
                and (len(text) <= limits.max_record_bytes if text.isascii() else self._fits(text))
                and ts_name not in obj
                and (label is None or (is_plain(label, limits.max_label_length) and not self._reads_lists))
                and (id_ is None or is_plain(id_, limits.max_id_length))
            ):
                return Record(text, label, id_)
        return self.parse_fully(obj, key)

    def parse_fully(self, obj: object, key: bytes | None = None) -> Item:
        if isinstance(obj, InvalidRecord):
            return obj
        if not isinstance(obj, Mapping):
            return InvalidRecord("invalid_record", f"A record must be an object, not {shown(obj)}.")
        record = obj.record if isinstance(obj, Row) else Record()
        try:
            self._fill(record, obj, key)
            return record
        except InvalidRecord as error:
            error.id = record.id
            return error.with_traceback(None)
        except UnicodeError:
            return InvalidRecord("invalid_field", "A label, id, token or field name is not valid Unicode.")
        except ValueError:  # Python refuses to write an integer of thousands of digits
            return InvalidRecord("invalid_field", "A label, id or category is a number with too many digits.")

    def _fits(self, text: str) -> bool:
        try:
            return len(text.encode()) <= self.limits.max_record_bytes
        except UnicodeError:
            return False

    def _fill(self, record: Record, obj: Mapping[str, Any], key: bytes | None) -> None:
        fields = self.fields
        record.id = self._id(obj, key)
        texts = [values.read_text(name, text) for name, get in self._texts if (text := get(obj)) is not None]
        record.text = "\n".join(texts) if texts else None
        standard = {name: obj[name] for name in obj.keys() - self._renamed} if self._renamed else obj
        if self._feedback:
            self.label(record, obj)
            record.ts = values.read_timestamp(fields.ts_field, self._ts(obj))
            record.auto = values.is_auto(standard.get("label_source"))
            record.retract = values.read_flag("retract", standard.get("retract"))
            if fields.weight_field:
                record.weight = values.read_weight(fields.weight_field, self._weight(obj))
        record.meta = self._provenance(obj) if self._meta else None
        size = len(record.text.encode()) if record.text else 0
        if self._numeric or self._categorical or not _OTHER_CONTENT.isdisjoint(standard):
            record.tokens = values.read_tokens(standard.get("tokens"))
            record.counts = values.read_entries("counts", standard, values.read_count)
            record.numeric = values.read_entries("numeric", standard, values.read_number)
            record.categorical = values.read_entries("categorical", standard, values.read_category)
            is_bare = not record.has_content
            record.numeric = self._with_named(record.numeric, obj, self._numeric, values.read_number)
            record.categorical = self._with_named(
                record.categorical, obj, self._categorical, values.read_category
            )
            if is_bare and self._labels_by_id(record):
                record.numeric = record.categorical = None
            parts = (record.tokens, record.counts, record.numeric, record.categorical)
            size += sum(len(msgspec.json.encode(part)) for part in parts if part)
        if size > self.limits.max_record_bytes:
            raise self._past("max_record_bytes", "The record", "bytes")

    def label(self, record: Record, obj: Mapping[str, Any]) -> None:
        """Gives the record the object's label, or its change of labels. Raises `ValueError`."""
        record.label, record.change = self._labels(self._label(obj)), None
        if not obj.keys().isdisjoint(labels.CHANGES):
            given = (None if name in self._renamed else obj.get(name) for name in labels.CHANGES)
            self._change(record, *map(self._set, labels.CHANGES, given))

    def _labels(self, value: Any) -> Labels | None:
        fields = self.fields
        if fields.multi_label:
            return self._set(fields.label_field, value)
        value = self._set(fields.label_field, value) if fields.label_separator else value
        return self._name(
            fields.label_field, labels.sole_label(fields.label_field, value), "max_label_length"
        )

    def _set(self, field: str, value: Any) -> LabelSet | None:
        if (given := labels.listed(value, self.fields.label_separator)) is None:
            return None
        if len(given) > self.limits.max_classes:
            raise self._past("max_classes", field, "labels", field)
        names = (self._name(field, one, "max_label_length") for one in given)
        return label_set(name for name in names if name is not None)

    @staticmethod
    def _change(record: Record, add: LabelSet | None, remove: LabelSet | None) -> None:
        if not (add or remove):
            return
        change = Change(add or (), remove or ())
        if Change(remove=change.remove).applied_to(change.add) != change.add:
            raise InvalidRecord(
                "invalid_field", "add_labels and remove_labels have a label in common.", "label"
            )
        record.change = change if record.label is None else None
        record.label = change.applied_to(members(record.label))

    def _retracts(self, obj: Mapping[str, Any]) -> bool:
        return "retract" not in self._renamed and values.read_flag("retract", obj.get("retract"))

    def _labels_by_id(self, record: Record) -> bool:
        """A field that only the model has named must not take the place of the text that an id has."""
        names = {*(record.numeric or ()), *(record.categorical or ())}
        is_by_id = self._feedback and record.id is not None and self.fields.model_has_text
        return is_by_id and names.issubset(self.fields.optional)

    def _with_named(
        self, entries: Entries, obj: Mapping[str, Any], named: list[tuple[str, Getter]], read: Reader
    ) -> Entries:
        """A named field takes the place of an entry of that name, unless only the model has named it."""
        for name, get in named:
            is_given = entries and name in entries and name in self.fields.optional
            if not is_given and (value := read(name, get(obj))) is not None:
                entries = entries or {}
                entries[name] = value
        return entries

    def _id(self, obj: Mapping[str, Any], key: bytes | None) -> Label | None:
        parts = {}
        for name, get in self._ids:
            given = (key or b"").decode() if name == KAFKA_KEY else get(obj)
            if isinstance(part := self._name(name, given, "max_id_length"), bool):
                raise values.wrong(name, "a string or an integer", part)
            if part is not None:
                parts[name] = part
        if not parts or len(self._ids) == 1:
            return next(iter(parts.values()), None)
        if missing := [name for name, _ in self._ids if name not in parts]:
            raise InvalidRecord("invalid_field", f"{missing[0]} is part of the id, and is empty.", missing[0])
        return self._name("The id", joined_id(parts.values()), "max_id_length")

    def _provenance(self, obj: Mapping[str, Any]) -> Provenance | None:
        meta = {}
        for name, get in self._meta:
            if (value := values.read_category(name, get(obj))) is not None:
                meta[name] = str(self._name(name, value, "max_id_length"))
        return meta or None

    def _name(self, field: str, value: Any, limit: Reason) -> Label | None:
        """A label or an id. A blank one is missing."""
        if type(value) is not str:
            value = values.scalar(values.sole(field, value))
        if isinstance(value, str):
            value = value.strip() or None
        if value is None:
            return None
        if not isinstance(value, str | int):
            raise values.wrong(field, "a string or an integer", value)
        if isinstance(value, int) and not -(2**63) <= value < 2**63:
            value = str(value)
        if len(str(value)) > getattr(self.limits, limit):
            raise self._past(limit, field, "characters", field)
        str(value).encode()
        name: Label = value
        return name

    def _past(self, limit: Reason, what: str, unit: str, field: str | None = None) -> InvalidRecord:
        return InvalidRecord(limit, f"{what} has over {getattr(self.limits, limit):,} {unit}.", field, limit)
