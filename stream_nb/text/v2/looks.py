"""Whether an element's style lets a reader see it, in version 2 of --html.

A value that is not understood counts as visible: to drop text that shows would give spam a place to hide.
"""

import re
from typing import NamedTuple

from stream_nb.text.v2.css import Declarations

# Red, green and blue; or a name that is equal only to itself; or None, which is unknown.
Colour = tuple[int, ...] | str | None
_CLEAR = "transparent"

_USUAL_SIZE = 16.0  # pixels
_UNREADABLE = 2.0  # pixels of a font, or of a box that cuts off its content
_FAINTEST = 0.05  # opacity
_LEAST_CONTRAST = 16  # out of 255, in the channel that differs most
_OFF_SCREEN = 500  # pixels beyond the left or top edge, which no ordinary layout takes back
_WIDEST_SCREEN = 5000

_NUMBER = r"[+-]?(?:\d++\.?\d*+|\.\d++)"
_LENGTH = re.compile(rf"({_NUMBER})([a-z%]*)")
_ABSOLUTE = {"": 1, "px": 1, "pt": 4 / 3, "pc": 16, "in": 96, "cm": 37.8, "mm": 3.78}
_PIXELS = _ABSOLUTE | {"rem": 16, "vw": 10, "vh": 10}  # with the usual font, on a screen of 1,000 pixels
_RELATIVE = {"em": 1, "%": 0.01, "ex": 0.5, "ch": 0.5}
_RELATIVE_SIZES = {"inherit": "1em", "unset": "1em", "smaller": ".83em", "larger": "1.2em"}
# In `font`, a bare number before the size is a weight.
_SIZE_IN_FONT = re.compile(rf"(?<![^\s])(?:{_NUMBER}[a-z%]+|0(?![^\s/])|inherit)")
_SCALED_AWAY = re.compile(r"scale[xy]?\(\s*0(?:\.0+)?\s*[,)]")
_CLIPPED_AWAY = re.compile(
    r"rect\((?:[\s,]*+[01](?:px)?){4}\s*\)|inset\(\s*(?:[5-9]\d|100)%\s*\)|circle\(\s*0(?:px|%)?[\s)]"
)
_NO_OPACITY = re.compile(r"opacity\(\s*0%?\s*\)")

_HEX = re.compile(r"#([0-9a-f]{3,4}|[0-9a-f]{6}|[0-9a-f]{8})")
_NAMED = {
    "black": "#000",
    "white": "#fff",
    "red": "#f00",
    "lime": "#0f0",
    "blue": "#00f",
    "yellow": "#ff0",
    "aqua": "#0ff",
    "cyan": "#0ff",
    "fuchsia": "#f0f",
    "magenta": "#f0f",
    "silver": "#c0c0c0",
    "gray": "#808080",
    "grey": "#808080",
    "maroon": "#800000",
    "green": "#008000",
    "navy": "#000080",
    "olive": "#808000",
    "purple": "#800080",
    "teal": "#008080",
    "snow": "#fffafa",
    "ivory": "#fffff0",
    "whitesmoke": "#f5f5f5",
    "ghostwhite": "#f8f8ff",
    "floralwhite": "#fffaf0",
    "mintcream": "#f5fffa",
    "azure": "#f0ffff",
    "aliceblue": "#f0f8ff",
    "honeydew": "#f0fff0",
    "none": "#0000",
}
_INHERITED = "inherit", "unset", "currentcolor"
_FILLS = "background", "background-color", "background-image"


class Look(NamedTuple):
    """What an element hands down to its content."""

    gone: bool = False  # nothing inside can undo this, unlike all that follows
    invisible: bool = False
    size: float = _USUAL_SIZE
    colour: Colour = (0, 0, 0)
    background: Colour = (255, 255, 255)

    @property
    def shows_images(self) -> bool:
        return not (self.gone or self.invisible)

    @property
    def shows_text(self) -> bool:
        return self.shows_images and self.size > _UNREADABLE and not _blends(self.colour, self.background)


def styled(parent: Look, certain: Declarations, possible: Declarations) -> Look:
    """
    >>> tiny = styled(Look(), (("font-size", "0"),), ())
    >>> [styled(tiny, (("font-size", size),), ()).shows_text for size in ("2em", "12pt")]
    [False, True]
    """
    look = _applied(parent, certain)
    if not possible:
        return look
    other = _applied(parent, certain + possible)
    return Look(
        look.gone and other.gone,
        look.invisible and other.invisible,
        max(look.size, other.size),
        look.colour if look.colour == other.colour else None,
        look.background if look.background == other.background else None,
    )


def _applied(parent: Look, declarations: Declarations) -> Look:
    if parent.gone or not declarations:
        return parent
    _, invisible, size, colour, background = parent
    style = dict(declarations)
    for name, value in declarations:
        if name == "visibility" and value not in _INHERITED:
            invisible = value in ("hidden", "collapse")
        elif name in ("font", "font-size"):
            size = _font_size(name, value, parent.size)
        elif name == "color":
            colour = parent.colour if value in _INHERITED else _colour(value)
        elif name in _FILLS and (name, value) != ("background-image", "none"):
            fill = _CLEAR if value in _INHERITED else _colour(value)
            background = parent.background if fill == _CLEAR else fill
    # Text that is laid over something else, or has a shadow, can be read in any colour.
    is_laid_over = style.get("position") in ("absolute", "fixed") and not style.keys() & _FILLS
    if is_laid_over or "(" in style.get("background-image", "") or style.get("text-shadow", "none") != "none":
        background = None
    return Look(_is_gone(style), invisible, size, colour, background)


def _is_gone(style: dict[str, str]) -> bool:
    def pixels(*names: str) -> list[float]:
        found = (_length(style[name], _USUAL_SIZE, percent=10) for name in names if name in style)
        return [length for length in found if length is not None]

    is_placed = style.get("position") in ("absolute", "fixed", "relative")
    shifts = pixels("text-indent", "margin-left", "margin-top", *(("left", "top") if is_placed else ()))
    is_cut = style.get("overflow", "visible") != "visible"
    cutting_sides = pixels("height", "width", "max-height", "max-width") if is_cut else []
    return bool(
        style.get("display") == "none"
        or style.get("content-visibility") == "hidden"
        or _share(style.get("opacity", "1")) <= _FAINTEST
        or any(0 <= side <= _UNREADABLE for side in cutting_sides)
        or any(shift <= -_OFF_SCREEN for shift in shifts)
        or (is_placed and any(abs(shift) >= _WIDEST_SCREEN for shift in pixels("left", "right")))
        or style.get("scale") == "0"
        or _SCALED_AWAY.search(style.get("transform", ""))
        or _NO_OPACITY.search(style.get("filter", ""))
        or _CLIPPED_AWAY.match(style.get("clip-path", ""))
        or (is_placed and _CLIPPED_AWAY.match(style.get("clip", "")))
    )


def _length(value: str, em: float, percent: float) -> float | None:
    """In pixels, given those of 1em and of 1%."""
    if not (found := _LENGTH.fullmatch(value)):
        return None
    number, unit = float(found[1]), found[2]
    if unit in _RELATIVE:
        return number * (percent if unit == "%" else em * _RELATIVE[unit])
    return number * _PIXELS[unit] if unit in _PIXELS else None


def _font_size(name: str, value: str, inherited: float) -> float:
    if name == "font":
        value = found[0] if (found := _SIZE_IN_FONT.search(value)) else ""
    size = _length(_RELATIVE_SIZES.get(value, value), inherited, inherited / 100)
    return _USUAL_SIZE if size is None or size < 0 else size


def _share(value: str, whole: float = 1) -> float:
    """A number as a share of `whole`, or a percentage. Anything else is 1."""
    found = _LENGTH.fullmatch(value)
    return min(float(found[1]) / (100 if found[2] else whole), 1) if found and found[2] in ("", "%") else 1


def _colour(value: str) -> Colour:
    """
    >>> _colour("#fe0"), _colour("rgb(100%, 0, 51)"), _colour("rgba(0,0,0,0)"), _colour("url(a.png)")
    ((255, 238, 0), (255, 0, 51), 'transparent', None)
    """
    value = _NAMED.get(value, value)
    if found := _HEX.fullmatch(value):
        digits = found[1] if len(found[1]) > 4 else "".join(digit * 2 for digit in found[1])
        shares = [byte / 255 for byte in bytes.fromhex(digits)]
    elif value.startswith("rgb") and len(parts := re.findall(rf"{_NUMBER}%?", value)) in (3, 4):
        shares = [max(_share(part, whole), 0) for part, whole in zip(parts, (255, 255, 255, 1), strict=False)]
    else:
        return value if value.isalpha() and value != "initial" else None
    alpha = shares[3] if shares[3:] else 1
    if alpha <= _FAINTEST:
        return _CLEAR
    return tuple(round(255 * share) for share in shares[:3]) if alpha == 1 else None


def _blends(colour: Colour, background: Colour) -> bool:
    if isinstance(colour, tuple) and isinstance(background, tuple):
        return all(abs(a - b) < _LEAST_CONTRAST for a, b in zip(colour, background, strict=True))
    # Clear text over a picture or a gradient is usually cut out of it, with `background-clip`.
    return background is not None and colour in (_CLEAR, background)
