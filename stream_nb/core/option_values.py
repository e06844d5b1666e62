"""Readers of options' values as users spell them. Each raises `ValueError` with what it expected."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec

from stream_nb.core.errors import InvalidSetting, WrongValue, shown
from stream_nb.core.records import Label, label_key, label_text

# One threshold, or thresholds by label key.
MinConfidence = float | dict[str, float]
Conditions = tuple[tuple[str, tuple[str, ...]], ...]  # each path with the values that it may have
OTHER_CLASSES = "*"  # the key of the threshold for the classes that are not named

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def seconds(duration: str) -> float:
    """
    >>> seconds("90s"), seconds("1.5h")
    (90.0, 5400.0)
    """
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(ms|s|m|h|d|w)", duration)
    if not match or not float(match[1]):
        raise ValueError("a duration such as 90s, 15m, 12h, 30d or 4w")
    return float(match[1]) * _SECONDS[match[2]]


def read_option(name: str, reader: Callable[[Any], Any], value: Any) -> Any:
    try:
        return reader(value)
    except ValueError as expected:
        raise WrongValue(name, f"{expected}, not {shown(value)}") from None


class OneOf(msgspec.Struct, frozen=True):
    choices: tuple[object, ...]

    def __call__(self, value: Any) -> Any:
        for choice in self.choices:
            if str(choice).lower() == str(value).strip().lower():
                return choice
        raise ValueError(" or ".join(map(str, self.choices)))


def one_of(*choices: object) -> OneOf:
    return OneOf(choices)


class Unless(msgspec.Struct, frozen=True):
    """A reader for which `word` unsets the option."""

    word: str
    read: Callable[[Any], Any]

    def __call__(self, value: Any) -> Any:
        if isinstance(value, str) and value.strip().lower() == self.word:
            return None
        try:
            return self.read(value)
        except ValueError as expected:
            raise ValueError(f"{expected}, or {self.word}") from None


def read_switch(value: Any) -> bool:
    if (word := str(value).strip().lower()) not in ("true", "1", "false", "0"):
        raise ValueError("true or false")
    return word in ("true", "1")


def read_whole(value: Any) -> int:
    digits = str(value).strip()
    if not re.fullmatch(r"[1-9]\d{0,14}|[1-9]\d{0,2}([,_]\d{3}){1,4}", digits):
        raise ValueError("a whole number above 0")
    return int(re.sub("[,_]", "", digits))


def whole_within(low: int, high: int) -> Callable[[Any], int]:
    def read(value: Any) -> int:
        with suppress(ValueError):
            if low <= (number := read_whole(value)) <= high:
                return number
        raise ValueError(f"a whole number from {low:,} to {high:,}")

    return read


def number_within(low: float, high: float) -> Callable[[Any], float]:
    def read(value: Any) -> float:
        with suppress(TypeError, ValueError, OverflowError):
            if low <= (number := float(value)) <= high:
                return number
        raise ValueError(f"a number from {low:g} to {high:g}")

    return read


def read_share(value: Any) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if 0 < (share := float(value)) < 1:
            return share
    raise ValueError("a number above 0 and below 1")


def read_min_confidence(value: Any) -> MinConfidence:
    """
    >>> read_min_confidence("0.8"), read_min_confidence("0.5,Spam=0.99")
    (0.8, {'*': 0.5, 'spam': 0.99})
    """
    read = number_within(0, 1)
    with suppress(ValueError):
        if not (isinstance(value, Mapping) or "=" in str(value)):
            return read(value)
        parts = (part if "=" in part else f"{OTHER_CLASSES}={part}" for part in str(value).split(","))
        pairs = list(value.items() if isinstance(value, Mapping) else (p.rsplit("=", 1) for p in parts))
        named = {label_key(label): read(least) for label, least in pairs}
        if named and len(named) == len(pairs) and "" not in named:
            return named
    raise ValueError("a number from 0 to 1, or one for each of some classes such as spam=0.99,ham=0.6")


def read_rates(value: Any) -> dict[str, float]:
    """
    >>> read_rates("Spam=0.001,abuse=1%")
    {'spam': 0.001, 'abuse': 0.01}
    """
    with suppress(ValueError):
        given = (
            value.items() if isinstance(value, Mapping) else (p.rsplit("=", 1) for p in str(value).split(","))
        )
        pairs = [(label_key(label), str(rate).strip()) for label, rate in given]
        rates = {key: float(rate.removesuffix("%")) / (100 if "%" in rate else 1) for key, rate in pairs}
        if rates and len(rates) == len(pairs) and "" not in rates and all(0 < r < 1 for r in rates.values()):
            return rates
    raise ValueError("a class and a share between 0 and 1, such as spam=0.001")


def read_duration(value: Any) -> str:
    text = f"{value.total_seconds():.3f}s" if hasattr(value, "total_seconds") else str(value).strip().lower()
    seconds(text)
    return text


def read_span(value: Any) -> int | str:
    with suppress(ValueError):
        return read_whole(value)
    try:
        return read_duration(value)
    except ValueError as expected:
        raise ValueError(f"a number of records or {expected}") from None


def read_span_or_all(value: Any) -> int | str:
    return Unless("all", read_span)(value) or "all"


def read_word(value: Any) -> str:
    return str(value).strip().lower()


def read_names(value: Any) -> tuple[str, ...]:
    is_several = isinstance(value, Iterable) and not isinstance(value, str)
    return tuple(map(str, value if is_several else [value]))


def read_columns(value: Any) -> tuple[str, ...]:
    return tuple(map(str.strip, value.split(","))) if value else ()


def read_encoding(value: Any) -> str:
    try:
        "".encode(name := value or "utf-8")
    except LookupError:
        raise ValueError("a name such as cp1252, latin-1 or utf-16") from None
    return name


def read_delimiter(value: Any) -> str | None:
    if value.lower() in ("tab", "\\t"):
        return "\t"
    if value and (len(value) != 1 or value in '"\r\n '):
        raise ValueError("one character, such as ';', or tab")
    return value or None


def read_source(value: Any) -> str:
    if not (isinstance(value, str | PathLike) and str(value).strip() and str(value).isprintable()):
        raise ValueError("a model's name on Hugging Face, or a folder")
    return str(value)


def read_label(value: Any) -> str:
    if not (label := label_text(value).strip()):
        raise ValueError("a label")
    return label


def read_labels(value: Any) -> tuple[Label, ...]:
    parts = value.split(",") if isinstance(value, str) else value if isinstance(value, Iterable) else ()
    labels = tuple(part if isinstance(part, int) else str(part).strip() for part in parts)
    if not labels or "" in labels:
        raise ValueError("labels separated by commas")
    return labels


def read_prior(value: Any) -> str | dict[str, float]:
    if value in ("learned", "uniform"):
        return str(value)
    expected = ValueError("learned, uniform or shares above 0 such as ham=0.9,spam=0.1")
    pairs = value.items() if isinstance(value, Mapping) else [p.rsplit("=", 1) for p in str(value).split(",")]
    try:
        shares = {label_key(label): float(share) for label, share in pairs}
    except (TypeError, ValueError, OverflowError):
        raise expected from None
    if not shares or not all(0 < share < math.inf for share in shares.values()):
        raise expected
    return shares if leaves_a_rest(shares) else normalised(shares)


def leaves_a_rest(shares: Mapping[str, float]) -> bool:
    """Whether a prior's shares sum to less than 1, so that the rest goes to the classes it does not name."""
    return sum(shares.values()) < 1 - 1e-9


def normalised(shares: Mapping[str, float]) -> dict[str, float]:
    total = sum(shares.values())
    return {label: share / total for label, share in shares.items()}


def read_conditions(value: Any) -> Conditions:
    """
    >>> read_conditions(["status=closed", "lang=en", "status=solved"])
    (('lang', ('en',)), ('status', ('closed', 'solved')))
    >>> read_conditions({"status": ["closed", "solved"], "agent": None})
    (('agent', ('',)), ('status', ('closed', 'solved')))
    """
    if isinstance(value, Mapping):
        lists = {path: v if isinstance(v, list | tuple | set) else [v] for path, v in value.items()}
        pairs = [
            (str(path), "" if v is None else str(v)) for path, some in lists.items() for v in some or [None]
        ]
    else:
        given = list(value) if isinstance(value, list | tuple) else [value]
        if not all(isinstance(one, str) and one.find("=") > 0 for one in given):
            raise ValueError("PATH=VALUE, such as status=closed")
        pairs = [(path.strip(), wanted) for path, _, wanted in (one.partition("=") for one in given)]
    return tuple((path, tuple(sorted({v for p, v in pairs if p == path}))) for path in sorted(dict(pairs)))


def report_path(report: str | PathLike[str]) -> Path:
    """Checked before the work, which may be long. The suffix keeps a slip from overwriting data."""
    if (path := Path(report)).suffix.lower() not in (".html", ".htm"):
        raise WrongValue("report", f"a file name that ends in .html, not {shown(str(path))}")
    if not path.parent.is_dir():
        raise WrongValue("report", f"a file in a folder, and {path.parent} does not exist")
    return path


def snapshot_path(file: str | PathLike[str], store: str | None) -> Path:
    if store and Path(file).resolve() == Path(store.removeprefix("sqlite:///")).expanduser().resolve():
        raise InvalidSetting(f"{file} is the store itself. Name another file.")
    return Path(file)


def read_separator(value: Any) -> str:
    """The word "none" says that each cell is one label, however much it looks like a list."""
    if not (isinstance(value, str) and value and value.encode()):
        raise ValueError("some text, such as '#' or ',', or none")
    return value
