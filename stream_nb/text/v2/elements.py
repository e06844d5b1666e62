"""The open elements of a page, in version 2 of --html. Each tag takes constant time, on average.

The HTML standard's parser can take quadratic time. This follows those of its rules that decide where a style
ends in real mail: end tags that are implied or ignored, misnested formatting, and text between table cells.
"""

from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

from stream_nb.text.v2.css import Declarations
from stream_nb.text.v2.looks import Look, styled


def names(spaced: str) -> frozenset[str]:
    return frozenset(spaced.split())


_HEADINGS = names("h1 h2 h3 h4 h5 h6")
_ENDS_PARAGRAPH = _HEADINGS | names(
    "address article aside blockquote center dd details dialog dir div dl dt fieldset figcaption figure "
    "footer form header hgroup hr li listing main menu nav ol p pre section summary table ul xmp"
)
_CELLS = names("caption td th")
_SECTIONS = names("tbody tfoot thead")
_TABLE_PARTS = _CELLS | _SECTIONS | {"tr"}
_BETWEEN_CELLS = _SECTIONS | {"table", "tr"}
_WALLS = _CELLS | names("applet marquee object table template")  # an end tag does not reach past these
BLOCKS = _ENDS_PARAGRAPH | _TABLE_PARTS | names("button legend option select textarea")
_FORMATTING = names("a b big code em font i nobr s small strike strong tt u")
_VOID = names("area base basefont bgsound br col colgroup embed frame head hr img input link meta source wbr")
_ENDED_BY = {"li": ("li",), "dd": ("dd", "dt"), "dt": ("dd", "dt"), "option": ("option",)}
# Misnested formatting is carried over this many elements at most. The standard has no limit.
_MOST_REOPENED = 4
_MOST_REOPENED_IN_PAGE = 10_000

_styled = lru_cache(1024)(styled)


class Tag(NamedTuple):
    name: str
    certain: Declarations = ()
    possible: Declarations = ()
    breaks: bool = False  # whether it starts a new line or cell. Any other may stand inside a word
    host: str = ""


class Element(NamedTuple):
    tag: Tag
    look: Look
    link: tuple[str, int, int] | None  # the host of the link that it is in, and where that tag stands
    # Depths of the nearest wall, block, and block that shields a list item, counting the element itself.
    wall: int = 0
    block: int = 0
    shield: int = 0


class OpenElements:
    def __init__(self, body: Look, *, quirks: bool) -> None:
        self._stack = [Element(Tag("body"), body, None)]
        self._depths = defaultdict[str, list[int]](list)
        self._cut_short: list[Element] = []  # formatting that a block's end closed, and that goes on after it
        self._reopened = 0
        self._quirks = quirks

    def around_text(self) -> Element:
        while self._cut_short:
            element = self._cut_short.pop()
            self._reopened += 1
            if self._reopened <= _MOST_REOPENED_IN_PAGE:
                self._push(element.tag, element.link)
        return self._parent("")

    def open(self, tag: Tag, start: int, end: int, *, closed: bool) -> Element | None:
        """The new element, or None if a browser ignores the tag. `closed` is for one that ends in "/>"."""
        name = tag.name
        if name in _TABLE_PARTS:
            if not self._depth("table"):
                return None
            outer = ("tr", *_SECTIONS) if name in _CELLS else _SECTIONS if name == "tr" else ()
            self._pop_to(max(map(self._depth, ("table", *outer))) + 1)
            self._cut_short.clear()
        elif name in BLOCKS:
            self._end_implied(name)
        else:
            if name == "a":
                self.close("a")
            self.around_text()
        element = self._push(tag, (tag.host, start, end) if tag.host else None)
        is_foreign = closed and (self._depth("svg") or self._depth("math"))
        is_empty_form = name == "form" and self._stack[-2].tag.name in _BETWEEN_CELLS
        if name in _VOID or is_foreign or is_empty_form:
            self._pop()
        return element

    def close(self, name: str) -> Element | None:
        """The element that an end tag closes, if any."""
        for at, element in enumerate(self._cut_short):
            if element.tag.name == name:
                return self._cut_short.pop(at)
        depth = max(map(self._depth, _HEADINGS)) if name in _HEADINGS else self._depth(name)
        top, is_table = self._stack[-1], name in _TABLE_PARTS or name == "table"
        if not depth or depth < (self._depth("table") if is_table else 0 if name == "template" else top.wall):
            return None
        element = self._stack[depth]
        if depth >= top.block or name in BLOCKS or name in _WALLS:
            self._pop_to(depth)
            if is_table:
                self._cut_short.clear()
        elif name in _FORMATTING:  # the blocks inside it stay open, without it
            inner = self._stack[depth + 1 :][:_MOST_REOPENED]
            self._pop_to(depth)
            self._cut_short.clear()
            for kept in inner:
                self._push(kept.tag, kept.link if kept.tag.host else None)
        else:
            return None
        return element

    def _end_implied(self, name: str) -> None:
        for other in _ENDED_BY.get(name, ()):
            if self._depth(other) >= self._stack[-1].shield:
                self.close(other)
        if name in _ENDS_PARAGRAPH and not (name == "table" and self._quirks):
            self.close("p")
        last = self._stack[-1].tag.name
        if name in _HEADINGS and last in _HEADINGS:
            self._pop()
        elif name == "table" and last in _BETWEEN_CELLS:
            self.close("table")

    def _depth(self, name: str) -> int:
        """Of the innermost open element with that name, or 0."""
        depths = self._depths.get(name)
        return depths[-1] if depths else 0

    def _parent(self, name: str) -> Element:
        """What stands between a table's cells is shown before the table."""
        top = self._stack[-1]
        if top.tag.name in _BETWEEN_CELLS and name not in _TABLE_PARTS:
            return self._stack[self._depth("table") - 1]
        return top

    def _push(self, tag: Tag, link: tuple[str, int, int] | None) -> Element:
        name, top, depth, parent = tag.name, self._stack[-1], len(self._stack), self._parent(tag.name)
        look = parent.look
        if name == "table" and self._quirks:  # with no doctype, a table does not inherit these
            look = look._replace(size=Look().size, colour=self._stack[0].look.colour)
        is_block = name in BLOCKS or name in _WALLS
        element = Element(
            tag,
            _styled(look, tag.certain, tag.possible) if tag.certain or tag.possible else look,
            link or parent.link,
            depth if name in _WALLS else top.wall,
            depth if is_block else top.block,
            depth if is_block and name not in ("address", "div", "p") else top.shield,
        )
        self._stack.append(element)
        self._depths[name].append(depth)
        return element

    def _pop(self) -> Element:
        element = self._stack.pop()
        self._depths[element.tag.name].pop()
        return element

    def _pop_to(self, depth: int) -> None:
        """Closes the element at that depth, and all inside it."""
        while len(self._stack) > depth:
            element = self._pop()
            is_inside = len(self._stack) > depth
            if is_inside and element.tag.name in _FORMATTING and len(self._cut_short) < _MOST_REOPENED:
                self._cut_short.append(element if element.tag.host else element._replace(link=None))
