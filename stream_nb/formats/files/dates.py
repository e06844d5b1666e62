"""Dates as people and spreadsheets write them."""

import re
import unicodedata
from contextlib import suppress
from datetime import datetime, timedelta, timezone, tzinfo

LONGEST_VALUE = 80  # characters of a date or number; Unicode normalisation is slow on long text

_ORDERS = ("dmy", "mdy", "ymd")
_EPOCH = re.compile(r"-?\d+(\.\d+)?([eE][+-]?\d+)?", re.ASCII)
_COMPACT = re.compile(r"(?:19|20)\d{12}", re.ASCII)
_NUMERIC = re.compile(r"(?:[a-z]{3,9},? )?(\d{1,4})([-/. ]) ?(\d\d?)\2 ?(\d{1,4})\.?(?:[ T,_]+(.*))?", re.I)
_CJK = re.compile(r"(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일号]")
# A part that a date leaves out would be taken from the default, so two defaults give it away.
_DEFAULTS = (datetime(2000, 1, 1), datetime(2004, 3, 3))


def date_readings(cell: str) -> dict[str, str]:
    """The cell as the parser takes it, under each order of day, month and year in which it is a date.

    >>> date_readings("24/12/2026 6:30 PM")
    {'dmy': '2026-12-24T18:30:00'}
    >>> date_readings("1.2.2026"), date_readings("March 2026")
    ({'dmy': '2026-02-01T00:00:00', 'mdy': '2026-01-02T00:00:00'}, {})
    """
    cell = f"{cell[:8]}T{cell[8:]}" if _COMPACT.fullmatch(cell) else cell
    if _EPOCH.fullmatch(cell) or _is_iso(cell):
        return dict.fromkeys(_ORDERS, cell)
    if len(cell) > LONGEST_VALUE:
        return {}
    text = " ".join(_CJK.sub(r"\1-\2-\3 ", unicodedata.normalize("NFKC", cell)).split())
    if not (match := _NUMERIC.fullmatch(text)):
        return dict.fromkeys(_ORDERS, moment) if (moment := _spelled_out(text)) else {}
    # dateutil's dayfirst is only a hint, so it could not tell that 13/02 rules out the month coming first.
    first, _, second, third, time = match.groups(default="")
    days = {"dmy": (third, second, first), "mdy": (third, first, second), "ymd": (first, second, third)}
    days = dict.fromkeys(_ORDERS, days["ymd"]) if len(first) == 4 else days
    return {order: moment for order, day in days.items() if (moment := _moment(*day, time))}


def spreadsheet_date(cell: str) -> str | None:
    """A spreadsheet's day number from 1982 to 2091, in ISO 8601. As epoch seconds it is on 1 January 1970.

    >>> spreadsheet_date("46380,75"), spreadsheet_date("12")
    ('2026-12-24T18:00:00', None)
    """
    if not re.fullmatch(r"[3-6]\d{4}([.,]\d+)?", cell, re.ASCII):
        return None
    seconds = round(float(cell.replace(",", ".")) * 86400)
    return (datetime(1899, 12, 30) + timedelta(seconds=seconds)).isoformat()


def _is_iso(text: str) -> bool:
    with suppress(ValueError):
        return bool(datetime.fromisoformat(text))
    return False


def _moment(year: str, month: str, day: str, time: str) -> str | None:
    century = "" if len(year) != 2 else "19" if year >= "69" else "20"  # as POSIX has it
    date = f"{century}{year}-{month:0>2}-{day:0>2}"
    if _is_iso(moment := f"{date}T{time or '00:00:00'}"):
        return moment
    return _spelled_out(f"{date} {time}") if _is_iso(date) else None


def _spelled_out(text: str) -> str | None:
    from dateutil import parser  # most files never need it

    # dateutil reads GMT+1 as POSIX does, an hour behind. Browsers and people mean an hour ahead.
    text = re.sub(r"(?:GMT|UTC)(?=[+-]\d)| \([\w ]+\)$", " ", text)
    try:
        first, second = (parser.parse(text, default=day, tzinfos=_zone) for day in _DEFAULTS)
    except (ValueError, OverflowError):
        return None
    named_month_or_iso = re.search(r"[^\W\d]{3}|^\d{4}-", text)
    return first.isoformat() if first == second and named_month_or_iso else None


def _zone(name: str | None, offset: int | None) -> tzinfo | None:
    """Abbreviations such as CST or IST name several zones, so only UTC and offsets are taken."""
    if name and offset is None:
        raise ValueError(name)
    return None if offset is None else timezone(timedelta(seconds=offset))
