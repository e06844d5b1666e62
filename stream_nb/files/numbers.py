"""Numbers as spreadsheets write them: decimal commas, grouped digits, currency signs."""

import re
import unicodedata

MISSING = frozenset({"", "-", "?", "na", "n/a", "#n/a", "null", "none", "\\n"})

_PLAIN = re.compile(r"-?(?:\d+|0\.\d+|\d+\.(?:\d\d?|\d{4,}))", re.ASCII)
_SIGNED = re.compile(r"([+-]?)([\d.,' ]+?)([eE][+-]?\d+)?(-?)", re.ASCII)
_MARKS = {"point": (".", ","), "comma": (",", ".")}
_SHAPES = {
    name: re.compile(
        rf"(\d*|[1-9]\d{{0,2}}(?:[{group}' ]\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}})(?:[{mark}](\d*))?", re.ASCII
    )
    for name, (mark, group) in _MARKS.items()
}


def number_readings(cell: str) -> dict[str, str]:
    """The cell as a plain number, under each decimal mark with which it is one.

    >>> number_readings("1.234,5"), number_readings("1,234"), number_readings("12 kg")
    ({'comma': '1234.5'}, {'point': '1234', 'comma': '1.234'}, {})
    """
    if _PLAIN.fullmatch(cell):
        return {"point": cell} if "." in cell else {"point": cell, "comma": cell}
    text = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("’", "'")
    text = "".join(char for char in text if unicodedata.category(char) != "Sc").strip()
    match = _SIGNED.fullmatch(re.sub(r"^\((.*)\)$", r"-\1", text))
    if not match or (match[1] and match[4]):
        return {}
    sign, digits, exponent = match[1] or match[4], match[2].strip(), match[3] or ""
    readings = {}
    for name, shape in _SHAPES.items():
        parts = shape.fullmatch(digits)
        if not parts or not (parts[1] or parts[2]):
            continue
        whole = re.sub(r"\D", "", parts[1])
        if whole == parts[1] or not (exponent or _MARKS[name][0] in parts[1]):
            readings[name] = sign + whole + (f".{parts[2]}" if parts[2] else "") + exponent
    return readings
