"""Selectors: which records a command is about. All that are given must hold."""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, Self

import msgspec
import regex

from stream_nb.core.errors import InvalidRecord, InvalidSetting, NothingSelected, WrongValue, shown
from stream_nb.core.option_values import read_duration, seconds
from stream_nb.core.options import RawOptions, given
from stream_nb.core.records import BY, Label, Provenance, label_key, members, whole_number
from stream_nb.formats import values
from stream_nb.learning.ids import RecordIds
from stream_nb.model.conversion import keys_by_kind
from stream_nb.model.ledger import Content, Labelling
from stream_nb.model.state import Model, read_model
from stream_nb.store.protocol import Store
from stream_nb.text.featurizer import cuts_into_parts, splitter
from stream_nb.text.keys import readable, word_key
from stream_nb.text.v3.tokenizer import blurs

SELECTORS = ("id", "label", "where", "by", "since", "until", "contains")
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u2e80-\ud7af"  # scripts in which a word may touch its neighbours
_SIGN = regex.compile(r"[\p{P}\p{S}]")


class Selection(msgspec.Struct, frozen=True):
    """Times are in epoch microseconds: from `since` on, and before `until`."""

    ids: tuple[str, ...] = ()
    label: Label | None = None
    where: tuple[tuple[str, str], ...] = ()
    since: int | None = None
    until: int | None = None
    contains: str | None = None
    as_given: str = "[]"  # the same for the same selectors, also when a duration means a later time by now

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
        label, by = named.get("label"), [(BY, _word("by", named["by"]))] if "by" in named else []
        return cls(
            tuple(_word("id", one) for one in _listed("id", named.get("id"))),
            label if label is None or isinstance(label, int) else _word("label", label),
            (*map(_condition, _listed("where", named.get("where"))), *by),
            since,
            until,
            _word("contains", named["contains"]) if "contains" in named else None,
            repr(sorted(named.items())),
        )

    @property
    def names(self) -> list[str]:
        """Of the selectors that were given."""
        kinds = {"by" if name == BY else "where" for name, _ in self.where}
        given = {"id": self.ids or None, "label": self.label, "since": self.since, "until": self.until}
        return [
            *kinds,
            *(name for name, one in (given | {"contains": self.contains}).items() if one is not None),
        ]

    @property
    def keys(self) -> list[bytes]:
        """Those under which the ids may be stored."""
        return list(dict.fromkeys(RecordIds(self.ids).spellings))

    @property
    def names_labellings(self) -> bool:
        """Whether it can tell one labelling of a record from another."""
        return bool(self.where) or (self.label, self.since, self.until) != (None, None, None)

    def check(self, verb: str, store: Store, rehearse: Callable[[], object] | None) -> None:
        """Raises before anything changes. Where tokens may leave a doubt, only a rehearsal can meet it."""
        if not (self.ids or self.contains or self.names_labellings):
            raise InvalidSetting(f"Say what to {verb}, with at least one selector: {', '.join(SELECTORS)}.")
        store.check_writable()
        if rehearse and not Matcher(self, read_model(store)).is_sure:
            with suppress(NothingSelected):
                rehearse()


class Matcher:
    """A selection, in the terms of one model. The ids are left to whoever reads the entries.

    Without a record's text, its tokens may match although it never had the phrase. That raises
    `InvalidSetting`, unless the matcher only `lists` and only stemming or stop words leave the doubt.
    """

    def __init__(self, selection: Selection, model: Model, lists: bool = False) -> None:
        self._selection, self._era = selection, model.meta.own_era
        self._label = None if selection.label is None else _class_name(selection.label, model)
        self._model, self._where = model, [(name, whole_number(value)) for name, value in selection.where]
        phrase = selection.contains or ""
        self._words = model.featurizer.words(phrase) if phrase else []
        self._phrase = b" ".join([b"", *map(word_key, self._words), b""])
        self._word, self._in_text = phrase.casefold(), _pattern(phrase.casefold())
        split = splitter(model.settings)(phrase) if phrase else []
        is_refined = bool(phrase) and (split != self._words or model.settings.stem is not None)
        keeps_signs = Counter(_SIGN.findall(phrase)) <= Counter(_SIGN.findall("".join(split)))
        is_blurred = cuts_into_parts(model.settings) and blurs(phrase)
        self.is_sure = keeps_signs and not is_blurred and (lists or not is_refined)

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
        return self._label is None or self._label in (_class_name(one, self._model) for one in members(label))

    def has_meta(self, meta: Provenance | None) -> bool:
        return all(meta and whole_number(meta.get(name, "")) == value for name, value in self._where)

    def has_word(self, content: Content | None) -> bool:
        """As the text, a given token or a categorical value has it, or as the model reads it."""
        if not self._word or content is None:
            return not self._word
        if content.text and self._word in (text := content.text.casefold()) and self._in_text.search(text):
            return True
        words, tokens, fields = keys_by_kind(content, self._era)
        others = map(readable, (*tokens, *fields, *(content.bag.counts or ())))
        if any(self._in_text.search(other.casefold()) for other in others):
            return True
        has_tokens = bool(self._words) and self._phrase in b" ".join([b"", *words, b""])
        if has_tokens and content.text is None and not self.is_sure:
            raise InvalidSetting(
                f"Model {self._model.name!r} cannot tell which records have {self._selection.contains!r}: it "
                f"reads that as {' '.join(self._words)!r}, and they were learned without --keep-text. Search "
                "for plain words with 'stream-nb records --contains', and select the right records by --id."
            )
        return has_tokens and self.is_sure


def _pattern(phrase: str) -> re.Pattern[str]:
    """Finds it where it is no part of a longer word. With signs in it, nor of a longer address or name.

    >>> [bool(_pattern("bob@acme.com").search(text)) for text in ("ask bob@acme.com.", "jim.bob@acme.com")]
    [True, False]
    """
    letter = rf"[^\W{_UNSPACED}]"
    before = rf"(?<!{letter})" if re.match(letter, phrase) else ""
    after = rf"(?!{letter})" if re.match(letter, phrase[-1:]) else ""
    if _SIGN.search(phrase) and " " not in phrase:
        before, after = before and rf"{before}(?<!{letter}[-.+])", after and rf"{after}(?![-.]{letter})"
    return re.compile(before + re.escape(phrase) + after)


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
