"""Reads as much of CSS as version 2 of --html needs, in one pass. A change of output is a new version.

A rule is *certain* if its selector is a tag, a class or an id, or a tag with one of the others. Any other
rule, and any rule for some screens only, may or may not apply. It can then reveal text, but never hide it.
"""

import re
from collections.abc import Iterable, Iterator

Declarations = tuple[tuple[str, str], ...]  # properties and values, the strongest last

_PROPERTIES = {
    *("display", "visibility", "content-visibility", "opacity", "filter", "font", "font-size"),
    *("color", "background", "background-color", "background-image", "text-shadow"),
    *("overflow", "height", "width", "max-height", "max-width", "clip", "clip-path", "transform", "scale"),
    *("position", "left", "right", "top", "margin-left", "margin-top", "text-indent"),
}
_ALIASES = {"overflow-x": "overflow", "overflow-y": "overflow"}
_LONGEST_VALUE = 200  # characters; the rest of a longer one is an image's data or the like

_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|<!--|-->", re.DOTALL)
_ESCAPE = re.compile(r"\\(?:([0-9a-f]{1,6})\s?|([a-z]))")
_DECLARATION = re.compile(r"""(?:[^;("']++|\([^)]*+\)?|"[^"]*+"?|'[^']*+'?)++""")
_IMPORTANT = re.compile(r"!\s*+important\s*+\Z")
_BLOCK = re.compile(r"([^{}]*+)([{}]|\Z)")
_CERTAIN = re.compile(r"\*|[\w-]*+(?:[.#][\w-]++)?")
_TAG_AND_NAME = re.compile(r"([\w-]++)([.#].+)")
_NOT_A_KEY = re.compile(r"\[[^\]]*+\]?|\([^)]*+\)?|:[\w-]*+")
_KEY = re.compile(r"[.#]?[\w-]++")
_EVERY_SCREEN = re.compile(r"@media\s++(?:only\s++)?(?:all|screen)")
_INLINE = 1000  # the specificity of a style attribute

# By property: whether it is important, its specificity, its place in the page, and its value.
_Ranked = dict[str, tuple[bool, int, int, str]]


class Sheet:
    """A page's style sheets. Rules are merged by selector, so an element costs the same however many."""

    def __init__(self, sources: Iterable[tuple[str, str]]) -> None:
        """Each source is the `media` of a <style> and its content."""
        self._certain: dict[str, _Ranked] = {}
        self._with_tag: dict[str, dict[str, _Ranked]] = {}  # those of them with a tag and a name, by both
        self._possible: dict[str, _Ranked] = {}
        self._place = 0
        for media, source in sources:
            for selectors, body, always in _rules(_cleaned(source), media.lower().strip()):
                self._add(selectors, self._ranked(body), always)

    def declarations(self, tag: str, names: list[str], style: str) -> tuple[Declarations, Declarations]:
        """Those that apply to an element, and those that may. `names` are its ".class" and "#id"."""
        own = self._with_tag.get(tag, {})
        certain: _Ranked = {}
        possible: _Ranked = {}
        for key in ("*", tag, *names) if self._certain or self._possible else ():
            _merge(certain, self._certain.get(key, {}))
            _merge(certain, own.get(key, {}))
            _merge(possible, self._possible.get(key, {}))
        _merge(certain, self._ranked(_cleaned(style)), _INLINE)
        # Short of a style attribute, a possible rule may be the more specific one.
        for name in possible.keys() & certain.keys():
            if certain[name][:2] > (possible[name][0], _INLINE - 1):
                del possible[name]
        return _in_order(certain), _in_order(possible)

    def _add(self, selectors: str, ranked: _Ranked, always: bool) -> None:
        for selector in map(str.strip, selectors.split(",")) if ranked else ():
            if always and selector and _CERTAIN.fullmatch(selector):
                specificity = 100 * ("#" in selector) + 10 * ("." in selector) + selector[0].isalpha()
                _merge(rules := self._certain.setdefault(selector, {}), ranked, specificity)
                if both := _TAG_AND_NAME.fullmatch(selector):
                    self._with_tag.setdefault(both[1], {})[both[2]] = rules
            else:
                last = re.split(r"[\s>+~]", _NOT_A_KEY.sub("", selector))[-1]
                _merge(self._possible.setdefault(["*", *_KEY.findall(last)][-1], {}), ranked)

    def _ranked(self, body: str) -> _Ranked:
        found: _Ranked = {}
        for declaration in _DECLARATION.findall(body):
            name, _, value = declaration.partition(":")
            name = _ALIASES.get(name.strip(), name.strip())
            value, important = _IMPORTANT.subn("", value)
            if name in _PROPERTIES and (value := value.strip()[:_LONGEST_VALUE]):
                self._place += 1
                _merge(found, {name: (bool(important), 0, self._place, value)})
        return found


def _merge(into: _Ranked, ranked: _Ranked, specificity: int = 0) -> None:
    for name, (important, so_far, place, value) in ranked.items():
        entry = important, so_far + specificity, place, value
        into[name] = max(into.get(name, entry), entry)


def _in_order(ranked: _Ranked) -> Declarations:
    return tuple((name, ranked[name][-1]) for name in sorted(ranked, key=ranked.__getitem__))


def _cleaned(source: str) -> str:
    r"""
    >>> _cleaned(r"DISPLAY:/**/n\6f ne")
    'display: none'
    """
    plain = _COMMENT.sub(" ", source.lower())
    return _ESCAPE.sub(lambda found: found[2] or chr(min(int(found[1], 16), 0xFFFD)), plain)


def _rules(source: str, media: str) -> Iterator[tuple[str, str, bool]]:
    """Each rule's selectors and declarations, and whether it holds on every screen."""
    blocks = [("", media in ("", "all", "screen"))]  # the head of each open one, and if it always holds
    for text, brace in _BLOCK.findall(source):
        head, always = blocks[-1]
        if brace == "{":
            inner = text.rpartition(";")[2].strip()
            if inner.startswith("@"):
                always = always and bool(_EVERY_SCREEN.fullmatch(inner))
            blocks.append((inner, always and head[:1] in ("", "@")))
        elif len(blocks) > 1:
            blocks.pop()
            if not head.startswith("@"):
                yield head, text, always
