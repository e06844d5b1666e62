"""Frozen settings, and the reading of options as users spell them."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, Self

import msgspec

from stream_nb.core.errors import WrongValue, shown
from stream_nb.core.option_values import (
    Conditions,
    MinConfidence,
    number_within,
    one_of,
    read_conditions,
    read_duration,
    read_labels,
    read_min_confidence,
    read_option,
    read_prior,
    read_source,
    read_span,
    read_whole,
    share_between,
    unless,
)
from stream_nb.core.records import Label

# Options as a user typed them, by their Python names. None means "not given". Each entrance turns them into
# the frozen structs below, and nothing behind an entrance sees this type.
RawOptions = Mapping[str, Any]

TOKENIZERS = ("unicode", "whitespace", "jieba")
TOKENIZER_VERSIONS = (1, 2)  # one number covers the tokenizer and --html; its output is fixed for good
LIKELIHOODS = ("auto", "multinomial", "complement", "bernoulli", "snownlp", "aode")
WEIGHTINGS = ("count", "binary", "tfidf")
UNKNOWNS = ("ignore", "token")
ENVELOPES = ("debezium",)
KAFKA_KEY = "@key"  # as the id field: the message's key
_ID_PART = re.compile(r"(?:\\.|[^:])+")

FEATURE_OPTIONS = (
    "tokenizer",
    "ngrams",
    "stop_words",
    "stem",
    "html",
    "tokenizer_version",
    "embeddings",
    "field_pairs",
)
FEEDBACK_OPTIONS = (
    "remember",
    "forget_after",
    "await_labels",
    "await_max_bytes",
    "allowed_labels",
    "keep_text",
)
SCORING_OPTIONS = (
    "likelihood",
    "weighting",
    "alpha",
    "prior",
    "unknown",
    "calibrate",
    "min_confidence",
    "layer",
    "target_precision",
    "unfamiliar",
)


class Settings(msgspec.Struct, frozen=True):
    """What is stored with a model.

    A span is a number of records, a duration such as "30d", or "all". A scoring option that is None is left
    to the likelihood: `auto` tunes it, and the others take the textbook value.
    """

    tokenizer: str = "unicode"
    ngrams: int = 1
    stop_words: str | None = None
    stem: str | None = None
    html: bool = False
    tokenizer_version: int = TOKENIZER_VERSIONS[-1]

    remember: int | str = "all"
    forget_after: int | str | None = None
    await_labels: str | None = None
    await_max_bytes: int = 256 * 2**20
    allowed_labels: tuple[Label, ...] | None = None

    likelihood: str = "auto"
    weighting: str | None = None
    alpha: float | None = None
    prior: str | dict[str, float] | None = None
    unknown: str = "ignore"
    calibrate: bool | None = None
    min_confidence: MinConfidence = 0.0
    layer: str = "auto"

    embeddings: str | None = None
    keep_text: bool = False
    field_pairs: bool = False
    target_precision: float | None = None
    unfamiliar: float | None = None


class Choices(msgspec.Struct, frozen=True):
    """Those settings that a user has given. The other fields of `values` hold defaults, and mean nothing.

    >>> Choices.of({"remember": "50,000", "alpha": None}).over(Settings(alpha=0.5)).remember
    50000
    """

    values: Settings = Settings()
    names: tuple[str, ...] = ()

    @classmethod
    def of(cls, options: RawOptions, names: Iterable[str] = Settings.__struct_fields__) -> Self:
        """Raises `WrongValue`."""
        checked = {
            name: read_option(name, _READERS[name], value) for name, value in given(options, names).items()
        }
        return cls(Settings(**checked), tuple(checked))

    @classmethod
    def all_of(cls, settings: Settings) -> Self:
        return cls(settings, Settings.__struct_fields__)

    def only(self, names: Collection[str]) -> "Choices":
        return Choices(self.values, tuple(name for name in self.names if name in names))

    def without(self, names: Collection[str]) -> "Choices":
        return Choices(self.values, tuple(name for name in self.names if name not in names))

    def but(self, later: "Choices") -> "Choices":
        """These and the later ones, which prevail."""
        return Choices(later.over(self.values), self.without(later.names).names + later.names)

    def over(self, settings: Settings) -> Settings:
        """`settings`, with the given ones in their place."""
        return msgspec.structs.replace(settings, **{name: getattr(self.values, name) for name in self.names})


class Limits(msgspec.Struct, frozen=True):
    """Past a limit, a record is rejected with the limit's name as the reason."""

    max_record_bytes: int = 2**20
    max_features: int = 50_000
    max_classes: int = 1_000
    max_fields: int = 1_000
    max_label_length: int = 128
    max_id_length: int = 512
    max_nesting: int = 64

    @classmethod
    def of(cls, options: RawOptions) -> "Limits":
        return cls(
            **{name: read_option(name, read_whole, options[name]) for name in given(options, LIMIT_OPTIONS)}
        )


class InputFields(msgspec.Struct, frozen=True):
    """Where a record's parts are found in the user's objects. Each name may be a dotted path.

    `optional` holds the names that only the model asked for. A file or a record may lack those.
    """

    text_field: tuple[str, ...] = ("text",)
    label_field: str = "label"
    id_fields: tuple[str, ...] = msgspec.field(default=("id",), name="id_field")
    ts_field: str = "ts"
    numeric_field: tuple[str, ...] = ()
    categorical_field: tuple[str, ...] = ()
    no_ids: bool = False
    weight_field: str | None = None
    meta_field: tuple[str, ...] = ()
    only: Conditions = ()
    skip_unlabelled: bool = False
    envelope: str | None = None
    allow_reused_ids: bool = False
    optional: tuple[str, ...] = ()

    @classmethod
    def of(cls, options: RawOptions) -> "InputFields":
        fields = given(options, INPUT_OPTIONS)
        for name in given(
            fields, ("text_field", "id_field", "numeric_field", "categorical_field", "meta_field")
        ):
            fields[name] = (fields[name],) if isinstance(fields[name], str) else tuple(fields[name])
        for name, read in ("only", read_conditions), ("envelope", unless("off", one_of(*ENVELOPES))):
            if name in fields:
                fields[name] = read_option(name, read, fields[name])
        if "id_field" in fields:
            fields["id_fields"] = fields.pop("id_field")
        return cls(**fields).respelled(_within_row) if fields.get("envelope") else cls(**fields)

    @property
    def id_field(self) -> str:
        return self.id_fields[0]

    def id_values(self, record_id: Label | None) -> dict[str, Label | None]:
        """The fields from which the parser makes this id.

        >>> InputFields(id_fields=("tenant", "ticket")).id_values(joined_id(["a:b", 17]))
        {'tenant': 'a:b', 'ticket': '17'}
        """
        if len(self.id_fields) == 1 or record_id is None:
            return dict.fromkeys(self.id_fields, record_id)
        parts = [re.sub(r"\\(.)", r"\1", part) for part in _ID_PART.findall(str(record_id))]
        if len(parts) != len(self.id_fields):
            raise WrongValue("id", f"{':'.join(self.id_fields)}, not {shown(record_id)}")
        return dict(zip(self.id_fields, parts, strict=True))

    def with_stored(self, meta: Iterable[str], numeric: Iterable[str], categorical: Iterable[str]) -> Self:
        """With the names that a model stores. One that is given here keeps the kind that it is given."""
        features = {*self.numeric_field, *self.categorical_field}
        meta = tuple(name for name in meta if name not in self.meta_field)
        numeric = tuple(name for name in numeric if name not in features)
        categorical = tuple(name for name in categorical if name not in features)
        named = {*features, *self.meta_field, *self.text_field, *self.id_fields, *dict(self.only)}
        named |= {self.label_field, self.ts_field, self.weight_field or ""}
        named -= {"text", "label", "id", "ts"}  # read without being asked for
        return msgspec.structs.replace(
            self,
            meta_field=self.meta_field + meta,
            numeric_field=self.numeric_field + numeric,
            categorical_field=self.categorical_field + categorical,
            optional=self.optional + tuple(n for n in (*meta, *numeric, *categorical) if n not in named),
        )

    @property
    def may_skip(self) -> bool:
        return bool(self.only or self.skip_unlabelled or self.envelope)

    def respelled(self, spell: Callable[[str], str]) -> "InputFields":
        """With each path as `spell` gives it."""
        names = (name for name in self.__struct_fields__ if "_field" in name or name == "optional")
        paths = {name: getattr(self, name) for name in names}
        return msgspec.structs.replace(
            self,
            only=tuple((spell(path), wanted) for path, wanted in self.only),
            **{k: spell(v) if isinstance(v, str) else tuple(map(spell, v)) for k, v in paths.items() if v},
        )


def joined_id(parts: Iterable[Label]) -> str:
    """An id of several fields. Different parts never give the same id."""
    return ":".join(str(part).replace("\\", "\\\\").replace(":", "\\:") for part in parts)


def _within_row(path: str) -> str:
    """A path into a change event may be given from the top of the message, too."""
    whole = path.removeprefix("payload.")
    return whole.removeprefix("after.") if whole.startswith(("after.", "source.")) or whole == "op" else path


class ModelOptions(msgspec.Struct, frozen=True, kw_only=True):
    """How one process uses a model.

    A new model stores `stored`. An existing one must agree with it, apart from what `scoring` names: those
    settings hold for this process only.
    """

    stored: Choices = Choices()
    scoring: Choices = Choices()
    fields: InputFields = InputFields()
    limits: Limits = Limits()
    max_staleness: float = 0.0
    cache_size: int = 100_000

    @classmethod
    def of(cls, options: RawOptions, *, stored: Iterable[str], own: Iterable[str] = ()) -> Self:
        """`stored` and `own` name the options that go to the model, and those that hold for this process."""
        return cls(
            stored=Choices.of(options, stored),
            scoring=Choices.of(options, own),
            fields=InputFields.of(options),
            limits=Limits.of(options),
            **given(options, ("max_staleness", "cache_size")),
        )


STORED_OPTIONS = Settings.__struct_fields__
LIMIT_OPTIONS = Limits.__struct_fields__
INPUT_OPTIONS = tuple(name for name in InputFields.__struct_encode_fields__ if name != "optional")


def needs_format_2(settings: Settings) -> bool:
    """Whether release 1.0 would drop or misread one of these settings."""
    uses = settings.layer != "auto", settings.embeddings, settings.field_pairs, settings.keep_text
    decides = settings.target_precision, settings.unfamiliar, isinstance(settings.min_confidence, dict)
    return any(uses) or any(decides)


def given(options: RawOptions, names: Iterable[str]) -> dict[str, Any]:
    """Those of the named options that have a value. A repeatable flag that was left out is ()."""
    values = {name: options.get(name) for name in names}
    return {
        name: value
        for name, value in values.items()
        if value is not None and not (isinstance(value, tuple) and not value)
    }


_READERS: dict[str, Callable[[Any], Any]] = {
    "tokenizer": one_of(*TOKENIZERS),
    "ngrams": one_of(1, 2, 3),
    "stop_words": unless("off", str),
    "stem": unless("off", lambda value: str(value).strip().lower()),
    "html": one_of(True, False),
    "tokenizer_version": one_of(*TOKENIZER_VERSIONS),
    "embeddings": unless("off", read_source),
    "field_pairs": one_of(True, False),
    "remember": lambda value: unless("all", read_span)(value) or "all",
    "forget_after": unless("off", read_span),
    "await_labels": unless("off", read_duration),
    "await_max_bytes": read_whole,
    "allowed_labels": unless("any", read_labels),
    "keep_text": one_of(True, False),
    "likelihood": one_of(*LIKELIHOODS),
    "weighting": unless("auto", one_of(*WEIGHTINGS)),
    "alpha": unless("auto", number_within(1e-12, 1e6)),
    "prior": unless("auto", read_prior),
    "unknown": one_of(*UNKNOWNS),
    "calibrate": unless("auto", one_of(True, False)),
    "min_confidence": read_min_confidence,
    "target_precision": unless("off", share_between(0, 1)),
    "unfamiliar": unless("off", share_between(0, 1)),
    "layer": one_of("auto", "off"),
}
