"""Reading records with the fields that the model stores, whatever this process was told."""

import time

from msgspec.structs import astuple, replace

from stream_nb.core.errors import InvalidSetting, StoreUnavailable, UnknownModel
from stream_nb.core.settings import ModelOptions
from stream_nb.formats.parsing import RecordParser
from stream_nb.learning.committer import Committer, give_up
from stream_nb.model.creation import update
from stream_nb.model.meta import Fields
from stream_nb.model.state import Model
from stream_nb.store.protocol import Store


class Parsers:
    """Safe to share between threads."""

    def __init__(self, store: Store, options: ModelOptions) -> None:
        self._store, self._options, self._reader = store, options, Committer(store, give_up)
        self._made: tuple[tuple[Fields, bool, bool], tuple[RecordParser, RecordParser]] | None = None
        self._read_at = 0.0

    def within(self, seconds: float) -> tuple[RecordParser, RecordParser]:
        """For feedback, and for messages to tag. Raises `StoreUnavailable` only if it has never asked."""
        made = self._made
        if made and time.monotonic() < self._read_at + seconds:
            return made[1]
        now = time.monotonic()
        try:
            model, _ = self._reader.read({})
            stored = model.meta.fields, model.vocabulary > 0, model.settings.multi_label
        except UnknownModel:
            stored, now = (
                (Fields(), False, self._options.initial.but(self._options.stored).values.multi_label),
                0,
            )
        except StoreUnavailable:
            if not made:
                raise
            stored, now = made[0], time.monotonic()  # or each caller would wait for the store in turn
        if not made or made[0] != stored:
            names, has_text, multi_label = stored
            fields = self._options.fields.with_stored(names.meta, names.numeric, names.categorical, has_text)
            fields, limits = replace(fields, multi_label=multi_label), self._options.limits
            made = stored, (RecordParser(fields, limits), RecordParser(fields, limits, feedback=False))
        self._made, self._read_at = made, now
        return made[1]

    def store_names(self, seen: Model, own: Fields) -> None:
        """To be called before anything is stored that has these fields."""
        if (names := seen.meta.fields.plus(own)) != seen.meta.fields:
            if max(map(len, astuple(names))) > (most := self._options.limits.max_fields):
                raise InvalidSetting(
                    f"Model {seen.name!r} would have over {most:,} field names (--max-fields)."
                )
            update(
                self._store,
                lambda model, now: model.commit(now, model.meta.but(fields=model.meta.fields.plus(own))),
            )
            self._read_at = 0.0
