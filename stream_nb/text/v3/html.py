"""Version 2's visible text, in the lines and quotes that a reader sees."""

import re

from stream_nb.text.v2.html import passages

_TAG = re.compile(r"<(/?)([a-zA-Z][a-zA-Z0-9]*)")
_IN_A_LINE = frozenset({"td", "th", "img", "area", "input", "button", "select", "option"})
_HAS_LINES = re.compile(r"<(?:br|p|div|table|li|html|body)\b", re.IGNORECASE)
_SPACES = str.maketrans("\r\n", "  ")


def visible_text(page: str) -> str:
    r"""Text without markup for its lines keeps its own.

    >>> visible_text("<p>It\nbroke.</p><blockquote>Try<br>again.</blockquote>").split("\n")
    ['It broke.', '', '> Try', '> again.']
    """
    lines, line = list[str](), list[str]()
    quotes = preformatted = 0
    has_lines = bool(_HAS_LINES.search(page))

    def end_line(and_paragraph: bool) -> None:
        if text := "".join(line).strip():
            lines.append("> " + text.replace("\n", "\n> ") if quotes else text)
        if (and_paragraph or not text) and lines and lines[-1]:
            lines.append("")
        line.clear()

    for text, start, end in passages(page):
        tag = _TAG.match(page, start) if start == end and text == " " else None
        if (
            start == end and text == " http://" and (has_lines or "\n" in page)
        ):  # the hosts of links come last
            if not (line and line[0] == text):
                end_line(and_paragraph=True)
            quotes = 0
        if not tag or (name := tag[2].lower()) in _IN_A_LINE:
            line.append(text.translate(_SPACES) if has_lines and not preformatted else text)
            continue
        end_line(and_paragraph=name != "br")
        step = -1 if tag[1] else 1
        quotes = max(0, quotes + step * (name == "blockquote"))
        preformatted = max(0, preformatted + step * (name == "pre"))
    end_line(and_paragraph=False)
    return "\n".join(lines).rstrip()
