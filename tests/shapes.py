"""Records of awkward shapes, of any size. On each, some simple way to read it would take quadratic time."""

import json
from itertools import count, islice

_LETTERS = str.maketrans("0123456789", "bcdfghjklm")  # long numbers would all be one shape


def _text(unit, start=""):
    return lambda size: {"text": start + unit * ((size - len(start)) // len(unit.encode()))}


def _numbered(pattern, size):
    return "".join(islice(map(pattern.format, count()), size // len(pattern.format(999_999))))


def _entries(group, value):
    return lambda size: {group: {f"k{n}": value for n in range(size // (12 + len(json.dumps(value))))}}


# By name: the model's feature options, and a function from a size in bytes to a record of about that size.
SHAPES = {
    "digits as ts": ({}, lambda size: {"text": "a", "ts": "1" * size + "x"}),
    "digits as a number": ({}, lambda size: {"numeric": {"n": "1" * size + "x"}}),
    "a long field name": ({}, lambda size: {"counts": {"://token" * (size // 8): -1}}),
    "a long label": ({}, lambda size: {"text": "a", "label": "\u0301\u0316" * (size // 4)}),
    "nested arrays": ({}, lambda size: {"text": "a", "other": [[]] * (size // 4)}),
    "backslashes": ({}, lambda size: {"text": '\\"[' * (size // 5)}),
    "many counts": ({}, _entries("counts", 1)),
    "many numbers": ({}, _entries("numeric", 0.1)),
    "many categories": ({}, _entries("categorical", "a")),
    "many tokens": ({}, lambda size: {"tokens": [""] * (size // 4)}),
    "distinct words": ({"ngrams": 3}, lambda size: {"text": _numbered("w{} ", size).translate(_LETTERS)}),
    "combining marks": ({}, _text("\u0301\u0316", "a")),
    "marks between invisibles": ({}, _text("\u0301\u200b\u0316", "a")),
    "marks that come apart": ({}, _text("\u0f73")),
    "half-width voicing": ({}, _text("\uff9e\u0316")),
    "ligatures": ({}, _text("\ufdfa")),
    "hosts": ({}, _text("www.a-", "é ")),
    "schemes": ({}, _text("http://", "é ")),
    "a long path": ({}, _text("/=加", "http://a")),
    "spaced Han": ({}, _text("加 ")),
    "spaced letters": ({}, _text("a b.c - ")),
    "one spaced word": ({}, _text("a ")),
    "mixed scripts": ({}, _text("a\u043e1")),
    "dotted names": ({}, _text("ab.c-")),
    "halves of flags": ({}, _text("\U0001f1e6")),
    "unknown Han": ({"tokenizer": "jieba"}, _text("丂")),
    "one long word": ({"stem": "tamil"}, _text("ன்")),
    "nested blocks": ({"html": True}, _text("<div>")),
    "open formatting": (
        {"html": True},
        lambda n: {"text": _numbered("<b id={}>", n // 2) + "<p>x" * (n // 8)},
    ),
    "a copied attribute": (
        {"html": True},
        lambda n: {"text": f"<p><b a={'a' * (n - 16_000)}>" + "<p>x" * 4000},
    ),
    "many attributes": ({"html": True}, lambda size: {"text": "<a " + _numbered("a{} ", size) + ">"}),
    "options": ({"html": True}, _text("<option>a", "<select>")),
    "templates": ({"html": True}, _text("<template>")),
    "open comments": ({"html": True}, _text("<!--<script <a b=' <!doctype")),
    "stray end tags": ({"html": True}, _text("<span><div></span></i>")),
    "misnested formatting": ({"html": True}, _text("<b><p><i>x</b>")),
    "reopened formatting": ({"html": True}, _text("<p>x", "<p>" + "<font size=1>" * 100)),
    "nested links": ({"html": True}, _text("<a href=//a.b><table><td>x")),
    "a long host": ({"html": True}, lambda n: {"text": f"<a href=//{'a' * (n // 2)}>" + "x<br>" * (n // 10)}),
    "many rules": (
        {"html": True},
        lambda n: {
            "text": f"<style>{'p .a,.a{top:0}' * (n // 28)}</style>" + _numbered("<p class=a id={}>", n // 2)
        },
    ),
    "a huge tag with many classes": (
        {"html": True},
        lambda n: {"text": f"<style>i{{color:red}}</style><{'x' * (n // 2)} class='{'a ' * (n // 5)}'>word"},
    ),
    "open rules": ({"html": True}, _text("a{(['! ", "<style>")),
    "a long style": ({"html": True}, _text("! ", "<p style='color:")),
    "a long entity": ({"html": True}, _text("0", "&#")),
    "open scripts": ({"html": True}, _text("</script", "<script>")),
}
SHAPES |= {
    f"{name}, version 1": (SHAPES[name][0] | {"tokenizer_version": 1}, SHAPES[name][1])
    for name in (
        *("combining marks", "marks between invisibles", "hosts", "schemes", "a long path", "spaced Han"),
        *(
            "nested blocks",
            "open formatting",
            "a copied attribute",
            "many attributes",
            "options",
            "templates",
        ),
        *("open comments", "open scripts"),
    )
}
