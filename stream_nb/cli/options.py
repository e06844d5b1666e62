"""Groups of options that commands share, each a decorator.

An option that was left out is None, or () if it is repeatable, as `settings.RawOptions` has it.
"""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import click

from stream_nb.cli.command import Option
from stream_nb.core.errors import WrongValue, flag
from stream_nb.core.settings import (
    ENVELOPES,
    LIKELIHOODS,
    TOKENIZERS,
    UNKNOWNS,
    WEIGHTINGS,
    Choices,
    InputFields,
    Limits,
    RawOptions,
)

F = TypeVar("F", bound=Callable[..., Any])
Spec = tuple[str, dict[str, Any]]

FORMATS = ("jsonl", "json", "csv", "tsv", "parquet", "xlsx", "fasttext")


def _group(heading: str, *specs: Spec) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for name, attributes in reversed(specs):
            function = click.option(name, cls=Option, heading=heading, **attributes)(function)
        return function

    return decorate


def _option(name: str, metavar: str | None, help: str, **attributes: Any) -> Spec:
    return name, {"metavar": metavar, "help": help, **attributes}


def _choice(name: str, choices: tuple[str, ...], help: str) -> Spec:
    return _option(name, "|".join(choices), help, type=click.Choice(choices, case_sensitive=False))


def _checked(read: Callable[[RawOptions], object], name: str, value: Any) -> object:
    try:
        return read({name: value})
    except WrongValue as error:
        # As a usage error, it also says whether the value came from the environment or a file.
        raise click.BadParameter(f"expected {error.expected}.") from None


def _stored(name: str, metavar: str | None, help: str, **attributes: Any) -> Spec:
    """An option that `settings` reads. It is checked here too, before any store or file is touched."""

    def check(ctx: click.Context, param: click.Parameter, value: Any) -> Any:
        _checked(Choices.of, param.name, value)
        return value

    return _option(name, metavar, help, callback=check, **(attributes or {"type": click.UNPROCESSED}))


def _check_fields(ctx: click.Context, param: click.Parameter, value: Any) -> Any:
    _checked(InputFields.of, param.name, value)
    return value


def _limit(name: str, help: str) -> Spec:
    def check(ctx: click.Context, param: click.Parameter, value: Any) -> int | None:
        return None if value is None else int(getattr(_checked(Limits.of, name, value), name))

    return _option(flag(name), "N", f"{help}  [default: {getattr(Limits(), name):,}]", callback=check)


def listen_address(ctx: click.Context, param: click.Parameter, value: str | None) -> tuple[str, int] | None:
    if value is None:
        return None
    match = re.fullmatch(r"([\w.-]+|\[[\w:.%]+\]):(\d{1,5})", value.strip())
    if not match or int(match[2]) > 65535:
        raise click.BadParameter(
            "It takes HOST:PORT, such as 127.0.0.1:9100, or 0.0.0.0:9100 in a container."
        )
    return match[1].strip("[]"), int(match[2])


json_option = _group("Options", _option("--json", None, "Print the result as JSON.", is_flag=True))


def switch(*names: str, help: str) -> Callable[[F], F]:
    """One that only a flag can turn on."""
    return click.option(*names, cls=Option, is_flag=True, flag_only=True, help=help)


def _selector(name: str, metavar: str, help: str, repeatable: bool = False) -> Spec:
    def once(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> str | None:
        if len(values) > 1:  # letting the last one count would select other records than were meant
            raise click.UsageError(f"{name} can be given only once.")
        return values[0] if values else None

    return _option(name, metavar, help, multiple=True, flag_only=True, callback=None if repeatable else once)


selector_options = _group(
    "Selectors (all must hold; never taken from the environment or a file)",
    _selector("--id", "ID", "The record's id. Repeat it for any of several.", repeatable=True),
    _selector("--label", "LABEL", "The label."),
    _selector("--where", "NAME=VALUE", "A field that --meta-field kept. Repeatable.", repeatable=True),
    _selector(
        "--since", "TIME", "Labelled then or later: such as 2026-03-01T09:30Z, or 2h for that long ago."
    ),
    _selector("--until", "TIME", "Labelled before then."),
    _selector("--contains", "WORD", "A word or phrase in the record."),
)

_weight = _option(
    "--weight-field", "NAME", "How many times the record counts: a whole number from 1 to 1,000."
)
weight_option = _group("Fields", _weight)

input_options = _group(
    "Fields of a record (columns, or dotted paths in JSON)",
    _option("--text-field", "NAME", "The text. Repeat to join several.  [default: text]", multiple=True),
    _option("--label-field", "NAME", "The label.  [default: label]"),
    _option(
        "--id-field", "NAME", "The id; on a topic, @key is the message's key.  [default: id]", multiple=True
    ),
    _option(
        "--allow-reused-ids",
        None,
        "Go on although ids come again with unrelated text.",
        is_flag=True,
        default=None,
    ),
    _option("--no-ids", None, "Ignore ids: every record counts as a new one.", is_flag=True, default=None),
    _option("--ts-field", "NAME", "When the label was given.  [default: ts]"),
    _weight,
    _option(
        "--meta-field", "NAME", "Keep this field with the label, such as an agent. Repeatable.", multiple=True
    ),
    _option("--numeric-field", "NAME", "A number to use as a feature. Repeatable.", multiple=True),
    _option("--categorical-field", "NAME", "A category to use as a feature. Repeatable.", multiple=True),
    _option(
        *("--only", "PATH=VALUE", "Skip the records without this value. Repeatable."),
        multiple=True,
        callback=_check_fields,
    ),
    _option("--skip-unlabelled", None, "Skip records that have no label.", is_flag=True, default=None),
    _choice("--envelope", ENVELOPES, "Read change events: a delete retracts, and fields name the columns."),
)

file_options = _group(
    "Files",
    _choice("--format", FORMATS, "The kind of file.  [default: by its content]"),
    _option("--sheet", "NAME|N", "A workbook's sheet.  [default: the one that has the columns]"),
    _option("--records-at", "PATH", "The records are the array at this path of a JSON document."),
    _option("--encoding", "NAME", "Such as cp1252, latin-1, utf-16 or gb18030.  [default: utf-8]"),
    _option("--columns", "A,B", "Column names for a table that has no header, such as label,text."),
    _option("--delimiter", "CHAR", "What separates columns.  [default: comma, semicolon, tab or |]"),
    _choice("--decimal", ("point", "comma"), "The decimal mark, where the file leaves it open (1,234)."),
    _choice("--date-order", ("dmy", "mdy", "ymd"), "The order in a date, where it is open (01/02/2026)."),
    _option("--rejects", "FILE", "Keep rejected records here, to mend them and learn that file."),
)

_features = (
    _stored("--tokenizer", "|".join(TOKENIZERS), "How text is split into words.  [default: unicode]"),
    _stored("--ngrams", "1|2|3", "Also count runs of up to this many words.  [default: 1]"),
    _stored(
        "--stop-words", "LANG|FILE|off", "Leave out a language's common words, or those listed in a file."
    ),
    _stored("--stem", "LANG|off", "Reduce words to their Snowball stems."),
    _stored("--html/--no-html", None, "Read text as HTML, and keep what is visible.", default=None),
    _stored(
        "--field-pairs/--no-field-pairs",
        None,
        "Count pairs of categories, for --likelihood aode.",
        default=None,
    ),
    _stored("--tokenizer-version", "1|2", "1 makes a model that release 1.0 can open too.  [default: 2]"),
    _stored(
        "--embeddings", "NAME|FOLDER|off", "Also use a sentence model in ONNX, from Hugging Face or a folder."
    ),
)

feature_options = _group("Features (once the model exists, only `rebuild` changes them)", *_features)
new_feature_options = _group(
    "Features (those that are left out stay as the model has them)",
    *((name, spec | {"help": spec["help"].partition("  [default")[0]}) for name, spec in _features),
)

embeddings_option = _group(
    "Options", _stored("--embeddings", "FOLDER", "A local copy of the model's sentence model.")
)

feedback_options = _group(
    "Feedback (stored with the model)",
    _stored("--remember", "N|DURATION|all", "How long a record can be corrected.  [default: all]"),
    _stored("--forget-after", "N|DURATION|off", "Unlearn older records, such as after 30d.  [default: off]"),
    _stored("--await-labels", "DURATION|off", "Keep tagged records to label by id alone.  [default: off]"),
    _stored("--await-max-bytes", "N", "The room for those records; the oldest go first.  [default: 256 MiB]"),
    _stored(
        "--keep-text/--no-keep-text", None, "Keep each record's text, and not only its tokens.", default=None
    ),
    _stored("--allowed-labels", "A,B|any", "Reject every other label.  [default: any]"),
)

scoring_options = _group(
    "Scoring",
    _stored(
        "--likelihood", "|".join(LIKELIHOODS), "The variant of Naive Bayes.  [default: auto, self-tuned]"
    ),
    _stored("--weighting", "|".join(WEIGHTINGS), "How repeated words count.  [default: tuned, or count]"),
    _stored("--alpha", "A", "Additive smoothing.  [default: tuned, or 1]"),
    _stored("--prior", "learned|uniform|a=0.9,b=0.1", "The classes' shares.  [default: learned]"),
    _stored("--unknown", "|".join(UNKNOWNS), "Skip unknown words, or score them as one.  [default: ignore]"),
    _stored(
        "--calibrate/--no-calibrate", None, "Calibrate probabilities.  [default: under auto]", default=None
    ),
    _stored("--layer", "auto|off", "Blend in a linear layer where that helps, under auto.  [default: auto]"),
    _stored("--min-confidence", "P|a=0.99,b=0.6", "Below this, the status is low_confidence.  [default: 0]"),
    _stored("--target-precision", "P|off", "Set thresholds so that this share of ok answers is right."),
    _stored("--unfamiliar", "SHARE|off", "Flag messages unlike any class, and this share of ordinary ones."),
)

limit_options = _group(
    "Limits (past one, the record is rejected)",
    _limit("max_record_bytes", "Bytes in a record."),
    _limit("max_features", "Distinct features in a learned record."),
    _limit("max_classes", "Classes in the model."),
    _limit("max_fields", "Numeric and categorical fields in the model."),
    _limit("max_label_length", "Characters in a label."),
    _limit("max_id_length", "Characters in an id."),
    _limit("max_nesting", "Depth of JSON."),
)
