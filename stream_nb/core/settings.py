"""The options of a model, of its records and of files, each declared once. `options` says how."""

import re
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Annotated, Any, Self

import msgspec

from stream_nb.core.errors import WrongValue, shown
from stream_nb.core.option_values import (
    Conditions,
    MinConfidence,
    Unless,
    number_within,
    one_of,
    read_columns,
    read_conditions,
    read_delimiter,
    read_duration,
    read_encoding,
    read_label,
    read_labels,
    read_min_confidence,
    read_names,
    read_prior,
    read_rates,
    read_separator,
    read_share,
    read_source,
    read_span,
    read_span_or_all,
    read_switch,
    read_whole,
    read_word,
)
from stream_nb.core.options import Group, Option, Options, RawOptions, declared, given
from stream_nb.core.records import Label

TOKENIZERS = ("unicode", "whitespace", "jieba")
TOKENIZER_VERSIONS = (1, 2, 3)  # one number covers tokenizer, mail and --html; its output is fixed for good
LIKELIHOODS = ("auto", "multinomial", "complement", "bernoulli", "snownlp", "aode")
WEIGHTINGS = ("count", "binary", "tfidf")
FORMATS = ("jsonl", "json", "csv", "tsv", "parquet", "xlsx", "fasttext", "mail", "lines")
KAFKA_KEY = "@key"  # as the id field: the message's key

_ID_PART = re.compile(r"(?:\\.|[^:])+")
_SHARE_OR_OFF = Unless("off", read_share)

_feature = partial(Option, Group.FEATURES)
_feedback = partial(Option, Group.FEEDBACK)
_scoring = partial(Option, Group.SCORING)
_limit = partial(Option, Group.LIMITS, read=read_whole, shape="N")
_field = partial(Option, Group.FIELDS, shape="NAME")
_fields = partial(_field, read=read_names, repeatable=True)
_file = partial(Option, Group.FILES)


class Settings(Options, frozen=True):
    """What is stored with a model.

    A span is a number of records, a duration such as "30d", or "all". A scoring option that is None is left
    to the likelihood: `auto` tunes it, and the others take the textbook value.
    """

    tokenizer: Annotated[str, _feature("How text is split into words.", one_of(*TOKENIZERS))] = "unicode"
    ngrams: Annotated[int, _feature("Also count runs of up to this many words.", one_of(1, 2, 3))] = 1
    stop_words: Annotated[
        str | None,
        _feature("Leave out a language's common words, or those in a file.", Unless("off", str), "LANG|FILE"),
    ] = None
    stem: Annotated[
        str | None, _feature("Reduce words to their Snowball stems.", Unless("off", read_word), "LANG")
    ] = None
    html: Annotated[
        bool, _feature("Read text as HTML, and keep what is visible.", read_switch, page="text.md#html")
    ] = False
    tokenizer_version: Annotated[
        int, _feature("The tokenizer's rules.", one_of(*TOKENIZER_VERSIONS), page="text.md#versions")
    ] = TOKENIZER_VERSIONS[-1]

    remember: Annotated[
        int | str, _feedback("How long a record can be corrected.", read_span_or_all, "N|DURATION|all")
    ] = "all"
    forget_after: Annotated[
        int | str | None,
        _feedback("Unlearn older records, such as after 30d.", Unless("off", read_span), "N|DURATION"),
    ] = None
    await_labels: Annotated[
        str | None,
        _feedback("Keep tagged records to label by id alone.", Unless("off", read_duration), "DURATION"),
    ] = None
    await_max_bytes: Annotated[
        int, _feedback("The room for those records; the oldest go first.", read_whole, "N", "256 MiB")
    ] = 256 * 2**20
    allowed_labels: Annotated[
        tuple[Label, ...] | None, _feedback("Reject other labels.", Unless("any", read_labels), "A,B")
    ] = None

    likelihood: Annotated[
        str,
        _scoring(
            "The variant of Naive Bayes; auto tunes itself.",
            one_of(*LIKELIHOODS),
            page="how-it-works.md#naive-bayes",
        ),
    ] = "auto"
    weighting: Annotated[
        str | None,
        _scoring("How repeated words count.", Unless("auto", one_of(*WEIGHTINGS)), usual="tuned, or count"),
    ] = None
    alpha: Annotated[
        float | None,
        _scoring("Additive smoothing.", Unless("auto", number_within(1e-12, 1e6)), "A", "tuned, or 1"),
    ] = None
    prior: Annotated[
        str | dict[str, float] | None,
        _scoring("Class shares.", Unless("auto", read_prior), "learned|uniform|a=0.9,b=0.1", "learned"),
    ] = None
    unknown: Annotated[
        str, _scoring("Skip unknown words, or score them as one.", one_of("ignore", "token"))
    ] = "ignore"
    calibrate: Annotated[
        bool | None, _scoring("Calibrate probabilities.", Unless("auto", read_switch), usual="under auto")
    ] = None
    min_confidence: Annotated[
        MinConfidence,
        _scoring(
            "Below this, the status is low_confidence.",
            read_min_confidence,
            "P|a=0.99,b=0.6",
            page="predictions.md#statuses",
        ),
    ] = 0.0
    layer: Annotated[
        str,
        _scoring(
            "Under auto, blend in a linear layer if it helps.",
            one_of("auto", "off"),
            page="how-it-works.md#the-linear-layer",
        ),
    ] = "auto"

    embeddings: Annotated[
        str | None,
        _feature(
            "Also use a sentence model in ONNX, from Hugging Face or a folder.",
            Unless("off", read_source),
            "NAME|FOLDER",
            page="text.md#embeddings",
        ),
    ] = None
    keep_text: Annotated[
        bool, _feedback("Keep each record's text beside its tokens.", read_switch, page="records.md")
    ] = False
    field_pairs: Annotated[
        bool,
        _feature(
            "Count pairs of categories, for --likelihood aode.",
            read_switch,
            page="how-it-works.md#naive-bayes",
        ),
    ] = False
    target_precision: Annotated[
        float | None,
        _scoring(
            "The share of ok answers that must be right.",
            _SHARE_OR_OFF,
            "P",
            page="predictions.md#a-promised-precision",
        ),
    ] = None
    unfamiliar: Annotated[
        float | None,
        _scoring("Flag messages unlike any class, and this share of ordinary ones.", _SHARE_OR_OFF, "SHARE"),
    ] = None
    multi_label: Annotated[
        bool,
        _feature(
            "A record has any number of labels, also none.", read_switch, page="records.md#several-labels"
        ),
    ] = False
    max_false_positives: Annotated[
        dict[str, float] | None,
        _scoring(
            "At most this share of other messages gets that class as an ok answer.",
            Unless("off", read_rates),
            "CLASS=RATE",
            page="predictions.md#a-limit-on-false-positives",
        ),
    ] = None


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
        chosen = given(options, names)
        return cls(Settings.of(chosen), tuple(chosen))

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


class Limits(Options, frozen=True):
    """Past a limit, a record is rejected with the limit's name as the reason."""

    max_record_bytes: Annotated[int, _limit("Bytes in a record.")] = 2**20
    max_features: Annotated[int, _limit("Distinct features in a learned record.")] = 50_000
    max_classes: Annotated[int, _limit("Classes in the model.")] = 1_000
    max_fields: Annotated[int, _limit("Numeric and categorical fields in the model.")] = 1_000
    max_label_length: Annotated[int, _limit("Characters in a label.")] = 128
    max_id_length: Annotated[int, _limit("Characters in an id.")] = 512
    max_nesting: Annotated[int, _limit("Depth of JSON.")] = 64


class InputFields(Options, frozen=True):
    """Where a record's parts are found in the user's objects. Each name may be a dotted path.

    `optional` holds the names that only the model asked for. A file or a record may lack those.
    """

    text_field: Annotated[tuple[str, ...], _fields("The text. Several are joined.")] = ("text",)
    label_field: Annotated[str, _field("The label.")] = "label"
    id_fields: Annotated[
        tuple[str, ...], _fields("The id, or one part of it. On a topic, @key is the message's key.")
    ] = msgspec.field(default=("id",), name="id_field")
    ts_field: Annotated[str, _field("When the label was given.")] = "ts"
    numeric_field: Annotated[tuple[str, ...], _fields("A number to use as a feature.")] = ()
    categorical_field: Annotated[tuple[str, ...], _fields("A category to use as a feature.")] = ()
    no_ids: Annotated[bool, _field("Ignore ids: every record counts as a new one.", read_switch)] = False
    weight_field: Annotated[
        str | None, _field("How many times the record counts, from 1 to 1,000.", page="records.md#weights")
    ] = None
    meta_field: Annotated[
        tuple[str, ...], _fields("Keep this field, such as an agent or a customer.", page="records.md")
    ] = ()
    only: Annotated[
        Conditions, _fields("Skip the records without this value.", read=read_conditions, shape="PATH=VALUE")
    ] = ()
    skip_unlabelled: Annotated[bool, _field("Skip records that have no label.", read_switch)] = False
    envelope: Annotated[
        str | None,
        _field(
            "What each message is: a table's change event, or a whole mail.",
            Unless("off", one_of("debezium", "mail")),
            page="kafka.md#change-events-from-debezium",
        ),
    ] = None
    allow_reused_ids: Annotated[
        bool, _field("Go on although ids come again with unrelated text.", read_switch)
    ] = False
    label: Annotated[
        str | None, _field("This label for every record.", read_label, shape="LABEL", flag_only=True)
    ] = None
    label_separator: Annotated[
        str | None,
        _field(
            "What parts several labels in one cell.",
            read=read_separator,
            shape="TEXT",
            page="records.md#several-labels",
        ),
    ] = None
    optional: tuple[str, ...] = ()
    model_has_text: bool = False
    multi_label: bool = False  # whether labels are read as sets

    @classmethod
    def of(cls, options: RawOptions, **others: Any) -> Self:
        fields = super().of(
            options, **{"multi_label": Choices.of(options, ["multi_label"]).values.multi_label} | others
        )
        fields = msgspec.structs.replace(fields, id_fields=tuple(dict.fromkeys(fields.id_fields)) or ("id",))
        return fields.respelled(_within_row) if fields.has_events else fields

    @property
    def has_events(self) -> bool:
        """Whether the objects are a table's change events."""
        return self.envelope == "debezium"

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

    def with_stored(
        self, meta: Iterable[str], numeric: Iterable[str], categorical: Iterable[str], has_text: bool = False
    ) -> Self:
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
            model_has_text=self.model_has_text or has_text,
            meta_field=self.meta_field + meta,
            numeric_field=self.numeric_field + numeric,
            categorical_field=self.categorical_field + categorical,
            optional=self.optional + tuple(n for n in (*meta, *numeric, *categorical) if n not in named),
        )

    def with_those_of(self, other: "InputFields") -> Self:
        """For records that two models are to score."""
        return self.with_stored((), other.numeric_field, other.categorical_field)

    @property
    def may_skip(self) -> bool:
        return bool(self.only or self.skip_unlabelled or self.has_events)

    def respelled(self, spell: Callable[[str], str]) -> Self:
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


class FileOptions(Options, frozen=True, kw_only=True):
    """How files are read. What is None is worked out from each file."""

    fields: InputFields = InputFields()
    limits: Limits = Limits()
    format: Annotated[str | None, _file("The kind of file.", one_of(*FORMATS), usual="by its content")] = None
    sheet: Annotated[str | None, _file("A workbook's sheet.", str, "NAME|N", "the one with the columns")] = (
        None
    )
    records_at: Annotated[
        str | None,
        _file(
            "The path of the array of records in a JSON document. '.' is the document itself.", str, "PATH"
        ),
    ] = None
    encoding: Annotated[str, _file("Such as cp1252, latin-1, utf-16 or gb18030.", read_encoding, "NAME")] = (
        "utf-8"
    )
    columns: Annotated[
        tuple[str, ...], _file("Names for a table with no header, such as label,text.", read_columns, "A,B")
    ] = ()
    delimiter: Annotated[
        str | None, _file("What separates columns.", read_delimiter, "CHAR", "comma, semicolon, tab or |")
    ] = None
    decimal: Annotated[
        str | None,
        _file("The decimal mark, where the file leaves it open (1,234).", one_of("point", "comma")),
    ] = None
    date_order: Annotated[
        str | None, _file("The order in a date, where it is open (01/02/2026).", one_of("dmy", "mdy", "ymd"))
    ] = None
    label_from_folder: Annotated[
        bool, _file("A file's label is the name of its folder or mailbox.", read_switch, flag_only=True)
    ] = False
    rejects: Annotated[
        str | None, _file("Keep rejected records here, to mend them and learn that file.", str, "FILE")
    ] = None


class ModelOptions(msgspec.Struct, frozen=True, kw_only=True):
    """How one process uses a model.

    A new model stores `stored`. An existing one must agree with it, apart from what `scoring` names: those
    settings hold for this process only.
    """

    stored: Choices = Choices()
    scoring: Choices = Choices()
    initial: Choices = Choices()  # a new model stores these too, and an existing one may differ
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


STORED_OPTIONS = tuple(declared(Settings))
FEATURE_OPTIONS = tuple(declared(Settings, Group.FEATURES))
FEEDBACK_OPTIONS = tuple(declared(Settings, Group.FEEDBACK))
SCORING_OPTIONS = tuple(declared(Settings, Group.SCORING))
LIMIT_OPTIONS = tuple(declared(Limits))
INPUT_OPTIONS = tuple(declared(InputFields))
