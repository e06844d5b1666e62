"""Version 2 of --html keeps what a reader sees, and only that."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_nb.core.settings import Settings
from stream_nb.text.featurizer import Featurizer
from stream_nb.text.v1 import html
from stream_nb.text.v2.html import visible_text
from tests import datasets
from tests.models import seeded
from tests.text.test_linear_time import SOUP

tokens = Featurizer(Settings(html=True)).tokens

HIDING = [
    *("display:none", "DISPLAY : None !important; display:block", r"display:/**/n\6f ne", "display&#58;none"),
    *("visibility:hidden", "visibility:collapse", "content-visibility:hidden"),
    *("opacity:0", "opacity:.01", "opacity:0%", "filter:opacity(0)"),
    *("font-size:0", "font-size:0.0pt", "font-size:1px", "font-size:.01em", "font-size:1%", "font:0/0 a"),
    *("color:#fff", "color:#FEFEFE", "color:white", "color:rgb(255 255 255)", "color:transparent"),
    *("color:rgba(0,0,0,0)", "color:#0000", "background:#000", "color:plum;background-color:plum"),
    *("height:0;overflow:hidden", "max-height:0px;overflow-y:hidden", "width:1px;overflow:hidden"),
    *("position:absolute;left:-9999px", "position:fixed;top:-100em", "position:absolute;left:9999px"),
    *("text-indent:-9999px", "margin-left:-5000px", "transform:scale(0)", "clip-path:inset(100%)"),
    "position:absolute;clip:rect(0 0 0 0)",
]
SHOWING = [
    *("display:none;display:block", "opacity:.5", "font-size:8px", "font:bold 400 12px/0 a", "line-height:0"),
    *("font-size:calc(1px + 1em)", "color:#ccc", "color:#fff;background:#036", "height:0", "left:-9999px"),
    *("color:#fff;background:url(a.png)", "color:#fff;text-shadow:0 0 2px #000", "margin-left:-20px"),
    *("color:#fff;position:absolute", "content:';display:none;'", "mso-hide:all", "transform:scale(0.9)"),
]


@pytest.mark.parametrize("style", HIDING + SHOWING)
def test_a_style_hides_text_or_does_not_wherever_it_is_given(style):
    expected = ["win", "now"] if style in HIDING else ["win", "some", "notes", "now"]
    pages = [f'<div style="{style}">']
    if "&" not in style:
        pages += [
            f'<style>p, .a{{{style}}}</style><div class="b a">',
            f"<div id=a><style>div#a{{{style}}}</style>",
        ]
    for page in pages:
        assert tokens(f"win {page}some <b>notes</b></div> now") == expected, page


@pytest.mark.parametrize(
    "page",
    [
        "fr<span hidden>no</span>ee",
        "fr<div hidden>no</div>ee",
        "fr<span style='font-size:0'>no</span>ee",
        "fr<div style='display:inline'>ee</div>",
        "<template><p>no</template><dialog>no</dialog><iframe>no</iframe><!-- no -->free",
        "<font color=FFFFFF>no</font>free",
        "<body bgcolor=black text=white>free <font color=#000>no</font>",
        "<table bgcolor=navy><td><font color=white>free</font><td bgcolor=white><font color=white>no",
        "<table background=a.png><td><font color=white>free",
        "<link rel=stylesheet href=a.css><p style=color:#fff>free",
        "<body style=display:none>free",
        # Text that sets its own size, colour or visibility.
        "<div style=font-size:0>no<p style=font-size:14px>free</p><p style=font-size:2em>no</div>",
        "<div style=font-size:0>no<font size=2>free</font></div>",
        "<style>.a{font-size:1rem}</style><div style=font-size:0>no<p class=a>free",
        "<div style=font-size:0><table><td>free",
        "<!doctype html>free<div style=font-size:0><table><td>no",
        "<div style=visibility:hidden>no<p style=visibility:visible>free",
        "<font color=white>no<a href=#a>free</a>",
        "free<div style=display:none><p style=display:block>no",
        # Which rule wins.
        "<style>#a{display:block} .a{display:none}</style><p id=a class=a>free<p class=a>no",
        "<style>.a{display:none}</style><p class=a style=display:block>free",
        "<style>.a{display:none!important}</style>free<p class=a style=display:block>no",
        "<style>@media screen{.a{display:none}}</style>free<p class=a>no",
        "<style>@media print{.a{display:none}}</style><p class=a>free",
        "<style media=print>}.a{display:none}</style><p class=a>free",
        "<style>.a{display:none} @media (max-width:9in){.a{display:block}}</style><p class=a>free",
        "<style>.b .a{display:none} p:hover{opacity:0}</style><p class=a>free",
        "<style>div > p{font-size:9pt}</style><div style=font-size:0>no<p>free",
        "<!-- <style>p{display:none}</style> --><p>free",
        # Where a hidden element ends.
        "<p hidden>no<p>free",
        "<ul><li hidden>no<ul><li>no</ul><li>free",
        "<table><tr hidden><td>no<tr><td hidden>no<td>free",
        "<table hidden>free<td>no",
        "<td hidden>free",
        "<img hidden>free",
        "<svg><g style=display:none /></svg>free",
        "free<div hidden/>no",
        "<div><span hidden>no</div>free",
        "<div hidden><div>no</div>no<table><td></div>no</table></div>free",
        "<p><font color=white>no<p>no</font>free",
        "<b hidden>no<p>no</b>free",
        "<span hidden><p>no</span>no</p></span>free",
    ],
)
def test_only_what_shows_is_kept(page):
    assert tokens(page) == ["free"]


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        (
            '<a href="https://a.example.net/x"><img alt="Win &amp; save"></a>',
            "win save a.example.net example.net",
        ),
        ("<a href=//example.net><img src=a.png></a>", "example.net"),
        ("fr<a href='HTTP://bank.com@www.%65xample.net:80/'>e<b>e</b></a>", "free example.net"),
        ("<a href='mailto:bo@example.net?subject=x'>write</a>", "write example.net"),
        ("<map><area href=http://example.net alt=win></map>", "win example.net"),
        ("<p style=font-size:0><a href=http://example.net><img alt=win></a>", "win example.net"),
        ("<a href=//example.net/1>a</a>b <a href=//example.net/2>cd</a>", "ab cd example.net"),
        ("<a href=/page>here</a> <a href=javascript:x()>too</a>", "here too"),
        ("<a href=http://example.net> </a><a href=http://example.org hidden>no</a>", ""),
        ("<a href=http://example.net><img alt=no width=1 height=1><img alt=no hidden></a>", ""),
    ],
)
def test_links_and_pictures_that_show_are_evidence(page, expected):
    assert tokens(page) == expected.split()


def test_hidden_words_do_not_change_a_prediction(connect):
    nb = connect(html=True)
    nb.learn_many(["<p>win a prize", "<p>meeting notes attached"], ["spam", "ham"])
    stuffed = "<p>win<div style=display:none>" + "meeting notes " * 20
    assert nb.tag(stuffed).probabilities == nb.tag("<p>win").probabilities


def test_version_1_still_reads_hidden_words_and_no_links():
    page = "<a href=http://example.net><img alt=win></a><p hidden>notes"
    assert Featurizer(Settings(html=True, tokenizer_version=1)).tokens(page) == ["notes"]


def test_an_entity_in_xmp_stays_as_typed():
    assert tokens("<xmp>a&amp;b</xmp><textarea>c&amp;d") == ["a", "amp", "b", "c", "d"]


def test_numbers_of_any_length_are_read():
    digits = "9" * 5000
    page = (
        f"&#{'0' * 5000}97;&#{digits};&#x{digits};<p style='font-size:{digits}px;color:rgb({digits},0,0)'>b"
    )
    assert tokens(page) == ["a", "b"]


@seeded(500)
@given(st.lists(st.sampled_from(SOUP), max_size=12).map("".join))
def test_tag_soup_with_no_styles_keeps_the_characters_that_a_full_parser_finds(page):
    ours, parsed = (sorted("".join(read(page).split())) for read in (visible_text, html.parsed_text))
    assert ours == parsed


def test_real_mail_keeps_nearly_all_of_its_words():
    pages = [r["text"] for r in datasets.load("spamassassin", "all") if r["text"].count("<") > 100][::4]
    pairs = [(set(html.visible_text(page).split()), set(visible_text(page).split())) for page in pages]
    assert sum(len(old & new) for old, new in pairs) > 0.99 * sum(len(old) for old, _ in pairs)
