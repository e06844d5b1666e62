"""Version 2 of --html: the text that a reader sees, the `alt` of images, and the hosts of links.

Stored counts depend on it, so it uses no parser that an upgrade could change, and it keeps positions.
"""

import html
import re
from collections.abc import Iterator
from urllib.parse import unquote

from stream_nb.text.v2.css import Sheet
from stream_nb.text.v2.elements import BLOCKS, OpenElements, Tag, names
from stream_nb.text.v2.looks import Look, styled

# Text, and from where to where the page has it.
Passage = tuple[str, int, int]

# As in the HTML standard, a quote only counts after "=", and whatever is left open runs to the end.
_ATTRIBUTE = re.compile(r"""([^\s/>][^\s/>=]*+)(?:\s*+=\s*+("[^"]*+"?|'[^']*+'?|[^\s>]*+))?""", re.ASCII)
_REST_OF_TAG = r"""(?:[\s/]++|[^\s/>][^\s/>=]*+(?:\s*+=\s*+(?:"[^"]*+"?|'[^']*+'?|[^\s>]*+))?)*+"""
_MARKUP = re.compile(
    r"<(?:!--(?:-?>|.*?(?:--!?>|\Z))"
    rf"|(?P<raw>script|style|title|textarea|xmp|iframe|noembed|noframes)(?![^\s/>])(?P<rest>{_REST_OF_TAG})>?"
    rf"(?P<content>.*?)(?:</(?P=raw)(?![^\s/>]){_REST_OF_TAG}>?|\Z)"
    rf"|(?P<slash>/?)(?P<name>[a-z][^\s/>]*+)(?P<attributes>{_REST_OF_TAG})>?"
    r"|(?:[!?]|/(?!\Z))[^>]*+>?)",
    re.ASCII | re.DOTALL | re.IGNORECASE,
)
_ENTITY = re.compile(r"&(?:#0*+(?P<digits>[0-9]++)|#[xX][0-9a-fA-F]++|[a-zA-Z0-9]{1,32});?")
_MOST_DIGITS = 8  # more make no character, and Python refuses to read thousands
_DOCTYPE = re.compile(r"<!doctype\s+html\s*(?:>|public\s+.-//w3c//dtd\s+xhtml)", re.IGNORECASE)
_HAS_ROOTS = re.compile(r"<(?:style|link|body|html)", re.IGNORECASE)
_HOST = re.compile(
    r"(?:(?:https?:|ftp:|[/\\]{2})[/\\]*+(?:[^/\\?#@]*+@)*+|mailto:[^?@]*+@)([^/\\?#:,<>\s]++)", re.IGNORECASE
)
_IGNORED_IN_URL = dict.fromkeys(map(ord, "\t\n\r"))
_BARE_HEX = re.compile("[0-9a-f]{6}")

_NEVER_SHOWN = names("datalist rp template")
_BREAKS = BLOCKS | names("br img input")
_TAKES_BGCOLOR = names("body marquee table tbody td tfoot th thead tr")
_OWN_LOOK = names("button select textarea")  # these inherit neither size nor colour


def visible_text(page: str) -> str:
    """
    >>> visible_text('fr<i hidden>x</i>ee <a href="//a.example/b"><img alt="Win"></a>').split()
    ['free', 'Win', 'http://a.example']
    """
    return "".join([text for text, _, _ in passages(page)])


def passages(page: str) -> Iterator[Passage]:
    """Hosts come last, since a link may start inside a word. A link with nothing to see has none.

    Each comes once: fifty links to one site are not fifty pieces of evidence.
    """
    links: dict[str, Passage] = {}
    for passage, link in _shown(page):
        yield passage
        if link and (passage[0].strip() or page.startswith("<", passage[1])):  # text, or a picture
            links.setdefault(link[0], link)
    for host, start, end in links.values():
        yield from ((" http://", start, start), (host, start, end))


def _shown(page: str) -> Iterator[tuple[Passage, Passage | None]]:
    """Each passage, and the link that it is in."""
    sheet, body = _roots(page)
    elements = OpenElements(body, quirks=not _DOCTYPE.search(page))
    tags: dict[tuple[str, str], tuple[Tag, str | None]] = {}  # most tags of a page repeat

    def text(start: int, end: int, is_literal: bool = False) -> Iterator[tuple[Passage, Passage | None]]:
        element = elements.around_text()
        if element.look.shows_text or (not element.look.gone and page[start:end].isspace()):
            for passage in [(page[start:end], start, end)] if is_literal else _unescaped(page, start, end):
                yield passage, element.link

    done = 0
    for markup in _MARKUP.finditer(page):
        start, end = markup.span()
        if start > done:
            yield from text(done, start)
        done = end
        name = (markup["name"] or markup["raw"] or "").lower()
        if name in ("", "html", "body") or (markup["raw"] and name not in ("textarea", "xmp")):
            continue
        if markup["slash"]:
            element = elements.close(name)
            if element.tag.breaks and not element.look.gone if element else name in ("p", "br"):
                yield (" ", start, start), None
            continue
        key = name, markup["attributes"] or markup["rest"] or ""
        tag, alt = tags.get(key) or tags.setdefault(key, _read_tag(*key, sheet))
        element = elements.open(tag, start, end, closed=key[1].endswith("/"))
        if tag.breaks and not (element and element.look.gone):
            yield (" ", start, start), None
        if element and alt is not None and element.look.shows_images:
            yield (alt, start, end), element.link
            yield (" ", end, end), None
        if markup["raw"]:
            yield from text(*markup.span("content"), is_literal=name == "xmp")
            elements.close(name)
            yield (" ", end, end), None
    if done < len(page):
        yield from text(done, len(page))


def _roots(page: str) -> tuple[Sheet, Look]:
    """The style sheets and the look of the body, which hold for the whole page wherever they stand."""
    styles, roots, look = [], dict[str, str](), Look()
    for markup in _MARKUP.finditer(page) if _HAS_ROOTS.search(page) else ():
        name = "" if markup["slash"] else (markup["name"] or markup["raw"] or "").lower()
        if name == "style":
            styles.append((_attributes(markup["rest"]).get("media", ""), markup["content"]))
        elif name in ("html", "body"):
            roots.setdefault(name, markup["attributes"])
        elif name == "link" and "stylesheet" in markup["attributes"].lower():
            look = Look(background=None)  # a sheet that is not here may paint anything
    sheet = Sheet(styles)
    for name in ("html", "body"):
        tag, _ = _read_tag(name, roots.get(name, ""), sheet)
        look = styled(look, tag.certain, tag.possible)
    # A page that hides its whole body shows it again with a script.
    return sheet, look._replace(gone=False, invisible=False)


def _read_tag(name: str, source: str, sheet: Sheet) -> tuple[Tag, str | None]:
    """The tag, and its `alt` if it is a picture that is large enough to see."""
    given = _attributes(source)
    selectors = [f".{word}" for word in given.get("class", "").lower().split()]
    selectors += [f"#{given['id'].lower()}"] if "id" in given else []
    certain, possible = sheet.declarations(name, selectors, given.get("style", ""))
    certain = (*_implied_style(name, given), *certain)
    style = dict(certain)
    display = style.get("display", "none")
    breaks = name in _BREAKS if display == "none" or name in ("br", "img") else display != "inline"
    url = given.get("href", "").translate(_IGNORED_IN_URL).strip() if name in ("a", "area") else ""
    host = unquote(found[1]) if (found := _HOST.match(url)) else ""
    alt = None
    if name in ("img", "area") or (name == "input" and given.get("type", "").lower() == "image"):
        sides = {style.get(side, given.get(side, "")).removesuffix("px") for side in ("width", "height")}
        alt = None if sides & {"0", "1"} else given.get("alt", "").strip()
    return Tag(name, certain, possible, breaks or name == "area", host), alt


def _implied_style(name: str, given: dict[str, str]) -> Iterator[tuple[str, str]]:
    """What the tag and its attributes say, as CSS that any real rule overrides."""
    if "hidden" in given or name in _NEVER_SHOWN or (name == "dialog" and "open" not in given):
        yield "display", "none"
    if name in _OWN_LOOK or (name == "font" and given.get("size")):
        yield "font-size", "medium"  # even size=0 is readable
    if name in _OWN_LOOK or (name == "a" and "href" in given):
        yield "color", "initial"
    if colour := given.get({"font": "color", "body": "text"}.get(name, "")):
        yield "color", _as_css(colour)
    if name in _TAKES_BGCOLOR and given.get("bgcolor"):
        yield "background-color", _as_css(given["bgcolor"])
    if name in _TAKES_BGCOLOR and given.get("background"):
        yield "background-image", "url()"


def _as_css(colour: str) -> str:
    colour = colour.strip().lower()[:20]
    if colour in ("none", "transparent"):  # browsers do not read these as CSS does
        return "initial"
    return f"#{colour}" if _BARE_HEX.fullmatch(colour) else colour


def _attributes(source: str) -> dict[str, str]:
    """Of two with one name, the first counts."""
    found = {}
    for name, value in reversed(_ATTRIBUTE.findall(source)):
        value = value[1:].removesuffix(value[0]) if value.startswith(('"', "'")) else value
        found[name.lower()] = _ENTITY.sub(_character, value) if "&" in value else value
    return found


def _unescaped(page: str, start: int, end: int) -> Iterator[Passage]:
    for entity in _ENTITY.finditer(page, start, end):
        yield page[start : entity.start()], start, entity.start()
        yield _character(entity), *entity.span()
        start = entity.end()
    yield page[start:end], start, end


def _character(entity: re.Match[str]) -> str:
    return html.unescape(f"&#{entity['digits'][:_MOST_DIGITS]};" if entity["digits"] else entity[0])
