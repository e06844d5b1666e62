"""Version 1 of --html: the text of a page, without its markup.

Building a page's tree can take time and memory that grow with the square of its size: each tag may walk all
the open ones, and each paragraph may copy every open <b> with its attributes. So a page that is not small is
parsed without attributes, and a very large one also without nesting. Neither changes a sound page's words.
"""

import html
import re

from selectolax.lexbor import LexborHTMLParser

_HIDDEN = ["script", "style", "template", "title"]
# Tags that start a new line or cell. Any other may stand inside a word: fr<b>ee</b>.
_BREAKS = (
    "address,article,aside,blockquote,br,button,caption,center,dd,details,div,dl,dt,fieldset,figcaption,"
    "figure,footer,form,h1,h2,h3,h4,h5,h6,header,hr,img,input,legend,li,main,nav,ol,option,p,pre,section,"
    "summary,table,td,textarea,th,tr,ul"
)
_BREAK_NAMES = frozenset(_BREAKS.split(","))

# Up to these sizes, the worst page takes the parser about a fifth of a second.
_SMALL_TAGS, _SMALL_CHARACTERS = 100, 10_000
_MOST_NESTED_TAGS = 5_000

_NOTHING = "<!---->"  # unlike an empty string, it cannot join two halves of an entity
# As in the HTML standard, a quote only counts after "=", and whatever is left open runs to the end.
_ATTRIBUTE = r"""[^\s/>][^\s/>=]*+(?:\s*+=\s*+(?:"[^"]*+"?|'[^']*+'?|[^\s>]*+))?"""
_REST_OF_TAG = rf"(?:\s++|/(?!>)|{_ATTRIBUTE})*+"
_MARKUP = re.compile(
    r"<!--(?:-?>|.*?(?:--!?>|\Z))"
    rf"|<(?P<raw>script|style|title|textarea|xmp|iframe|noembed|noframes)(?![^\s/>]){_REST_OF_TAG}/?>?"
    rf"(?P<content>.*?)(?:</(?P=raw)(?![^\s/>]){_REST_OF_TAG}/?>?|\Z)"
    rf"|<(?P<slash>/?)(?P<name>[a-z][^\s/>]*+){_REST_OF_TAG}(?P<end>/?>)?"
    r"|(?P<doctype><!doctype[^<>]*+>)|<(?:[!?]|/(?!\Z))[^>]*+>?|(?P<alone><)",
    re.ASCII | re.DOTALL | re.IGNORECASE,
)


def visible_text(page: str) -> str:
    """
    >>> visible_text("<p>fr<b>ee</b></p><p>fish &amp; chips</p><script>x()</script>").split()
    ['free', 'fish', '&', 'chips']
    """
    tags = page.count("<")
    if tags > _SMALL_TAGS or len(page) > _SMALL_CHARACTERS:
        page = simplified(page, nested=tags <= _MOST_NESTED_TAGS)
    return parsed_text(page)


def parsed_text(page: str) -> str:
    tree = LexborHTMLParser(page)
    tree.strip_tags(_HIDDEN)
    for node in tree.css(_BREAKS):
        node.insert_before(" ")
        node.insert_after(" ")
    return tree.text()


def simplified(page: str, *, nested: bool) -> str:
    """The page with bare tags. Every other "<" is escaped, so the parser finds no tag that this did not.

    >>> simplified('<p class="a>b">1 < 2</p>', nested=True), simplified("<p>1<b>2</b></p>", nested=False)
    ('<p>1 &lt; 2</p>', ' 1<!---->2<!----> ')
    """

    def replacement(markup: re.Match[str]) -> str:
        if name := markup["name"]:
            if markup["end"] and (nested or name.lower() == "template"):
                return f"<{markup['slash']}{name}{markup['end']}"
            return " " if name.lower() in _BREAK_NAMES else _NOTHING
        if (raw := (markup["raw"] or "").lower()) == "textarea":
            return f" {markup['content'].replace('<', '&lt;')} "
        if raw and raw not in _HIDDEN:
            return _NOTHING + html.escape(markup["content"]) + _NOTHING
        return markup["doctype"] or ("&lt;" if markup["alone"] else _NOTHING)

    return _MARKUP.sub(replacement, page)
