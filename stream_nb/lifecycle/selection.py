"""Selectors: which records a command is about. All that are given must hold."""

import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, Self

import msgspec

from stream_nb.core.errors import InvalidRecord, InvalidSetting, WrongValue, shown
from stream_nb.core.option_values import read_duration, seconds
from stream_nb.core.records import Label, Provenance, label_key, whole_number
from stream_nb.core.settings import RawOptions, given
from stream_nb.formats import values
from stream_nb.learning.ids import RecordIds
from stream_nb.model.conversion import keys_by_kind
from stream_nb.model.ledger import Content, Labelling
from stream_nb.model.state import Model
from stream_nb.text.keys import readable, word_key

SELECTORS = ("id", "label", "where", "since", "until", "contains")
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u2e80-\ud7af"  # scripts in which a word may touch its neighbours


class Selection(msgspec.Struct, frozen=True):
    """Times are in epoch microseconds: from `since` on, and before `until`."""

    ids: tuple[str, ...] = ()
    label: Label | None = None
    where: tuple[tuple[str, str], ...] = ()
    since: int | None = None
    until: int | None = None
    contains: str | None = None
    as_given: str = (
        "[]"  # the same for the same selectors, also when a duration has come to mean a later time
    )

    @classmethod
    def of(cls, options: RawOptions, now: float | None = None) -> Self:
        """Raises `WrongValue`. `now` is in epoch seconds.

        >>> Selection.of({"where": ["agent=bob"], "since": "1m"}, now=100).since
        40000000
        """
        named, now = given(options, SELECTORS), time.time() if now is None else now
        since, until = (_time(name, named.get(name), now) for name in ("since", "until"))
        if since is not None and until is not None and since >= until:
            raise WrongValue("since", f"a time before that of until, not {shown(named['since'])}")
        label = named.get("label")
        return cls(
            tuple(_word("id", one) for one in _listed("id", named.get("id"))),
            label if label is None or isinstance(label, int) else _word("label", label),
            tuple(map(_condition, _listed("where", named.get("where")))),
            since,
            until,
            _word("contains", named["contains"]) if "contains" in named else None,
            repr(sorted(named.items())),
        )

    @property
    def keys(self) -> list[bytes]:
        """Those under which the ids may be stored."""
        return list(dict.fromkeys(RecordIds(self.ids).spellings))

    @property
    def names_labellings(self) -> bool:
        """Whether it can tell one labelling of a record from another."""
        return bool(self.where) or (self.label, self.since, self.until) != (None, None, None)

    def require_any(self, verb: str) -> None:
        if not (self.ids or self.contains or self.names_labellings):
            raise InvalidSetting(f"Say what to {verb}, with at least one selector: {', '.join(SELECTORS)}.")


class Matcher:
    """A selection, in the terms of one model. The ids are left to whoever reads the entries."""

    def __init__(self, selection: Selection, model: Model) -> None:
        self._selection, self._era = selection, model.meta.own_era
        self._label = None if selection.label is None else _class_name(selection.label, model)
        self._model, self._where = model, [(name, whole_number(value)) for name, value in selection.where]
        word = selection.contains or ""
        self._phrase = b" ".join([b"", *map(word_key, model.featurizer.words(word) if word else ()), b""])
        self._word = word.casefold()
        before, after = (rf"(?<![^\W{_UNSPACED}])", rf"(?![^\W{_UNSPACED}])")
        is_spaced = not re.search(f"[{_UNSPACED}]", word)
        self._in_text = re.compile(before * is_spaced + re.escape(self._word) + after * is_spaced)

    def takes(self, labelling: Labelling) -> bool:
        return (
            self.has_label_and_time(labelling)
            and self.has_meta(labelling.meta)
            and self.has_word(labelling.content)
        )

    def has_label_and_time(self, labelling: Labelling) -> bool:
        since, until, label = self._selection.since, self._selection.until, labelling.label
        if (since is not None and labelling.ts < since) or (until is not None and labelling.ts >= until):
            return False
        return self._label is None or (label is not None and _class_name(label, self._model) == self._label)

    def has_meta(self, meta: Provenance | None) -> bool:
        return all(meta and whole_number(meta.get(name, "")) == value for name, value in self._where)

    def has_word(self, content: Content | None) -> bool:
        """As the model reads the word, or as the text, a given token or a categorical value has it."""
        if not self._word or content is None:
            return not self._word
        if content.text and self._word in (text := content.text.casefold()) and self._in_text.search(text):
            return True
        words, tokens, fields = keys_by_kind(content, self._era)
        if self._phrase.strip() and self._phrase in b" ".join([b"", *words, b""]):
            return True
        others = map(readable, (*tokens, *fields, *(content.bag.counts or ())))
        return any(self._in_text.search(other.casefold()) for other in others)


def _class_name(label: Label, model: Model) -> str:
    resolved = model.resolve(label)
    return label_key(resolved) if model.has_class(resolved) else whole_number(label_key(resolved))


def _listed(name: str, value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        listed = list(value.items())
    else:
        listed = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not listed:  # taking it for "any" would select every record
        raise WrongValue(name, "at least one value")
    return [] if value is None else listed


def _word(name: str, value: Any) -> str:
    with suppress(InvalidRecord, UnicodeError):
        if word := values.read_category(name, value):
            word.encode()
            return word
    raise WrongValue(name, f"a word or a number, not {shown(value)}")


def _condition(value: Any) -> tuple[str, str]:
    name, wanted = value if isinstance(value, tuple) and len(value) == 2 else str(value).partition("=")[::2]
    with suppress(WrongValue):
        return _word("where", name), _word("where", wanted)
    raise WrongValue("where", f"NAME=VALUE, such as agent=bob, not {shown(value)}")


def _time(name: str, value: Any, now: float) -> int | None:
    if value is None:
        return None
    with suppress(ValueError):
        return round((now - seconds(read_duration(value))) * 1e6)
    with suppress(InvalidRecord):
        if (moment := values.read_timestamp(name, value)) is not None:
            return moment
    expected = "a time such as 2026-03-01 or 2026-03-01T09:30+01:00, or a duration ago such as 15m or 7d"
    raise WrongValue(name, f"{expected}, not {shown(value)}")
