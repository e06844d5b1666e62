"""The ways around quadratic time give the words that the plain ways give."""

import random
import string
import sys
import tracemalloc
import unicodedata

import jieba
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_nb import Classifier, InvalidRecord
from stream_nb.core.records import Record
from stream_nb.core.settings import Settings
from stream_nb.text import bags
from stream_nb.text.featurizer import Featurizer
from stream_nb.text.v1.html import parsed_text, simplified, visible_text
from stream_nb.text.v2 import html
from stream_nb.text.v2.folding import nfkc
from tests import datasets
from tests.models import seeded

MARKS = "\u0301\u0316\u0323\u0345\u0f73\u0f72\u0344\uff9e\u093e\u0bbe\u0bc6"


@seeded(50)
@given(st.sampled_from(["", "a", "ệ", "ｶ", "ᾂ"]), st.text(MARKS, min_size=1, max_size=12))
def test_long_runs_of_marks_normalise_as_in_python(base, marks):
    text = f"{base}{marks * (600 // len(marks))}{base}{marks}"
    assert nfkc(text) == unicodedata.normalize("NFKC", text)


SOUP = [
    *[
        "a",
        "b",
        "é",
        "&am",
        "p;",
        "&amp;",
        "<",
        ">",
        "/",
        "=",
        "'",
        '"',
        "<p>",
        "</p>",
        "<b>",
        "</b>",
        "</div>",
        "<div>",
        "<br/>",
        "<table>",
        "<tr>",
        "<td>",
        "</table>",
        "<li>",
    ],
    *[
        "<!--",
        "-->",
        "<!-->",
        "<?x",
        "</",
        "<a",
        "<i/",
        "<P>",
        "<script>",
        "</script>",
        "<STYLE>",
        "</style",
        "<title>",
        "</title>",
        "<xmp>",
        "</xmp>",
    ],
    *["<textarea>", "</textarea>", "<template>", "</template>", "<!DOCTYPE html>", " ", " x=", '<a b="c>d">'],
]


@seeded(500)
@given(st.lists(st.sampled_from(SOUP), max_size=12).map("".join))
def test_bare_tags_leave_the_words_of_any_tag_soup(page):
    assert parsed_text(simplified(page, nested=True)).split() == parsed_text(page).split()


def test_bare_tags_leave_the_words_of_real_mail():
    pages = [r["text"] for r in datasets.load("spamassassin", "all") if r["text"].count("<") > 100]
    assert len(pages) > 300
    assert [page for page in pages if visible_text(page).split() != parsed_text(page).split()] == []


def test_a_very_large_page_keeps_its_words():
    row = '<tr><td class="a">fr<b>ee</b><td>fish &amp; chips<script>x()</script><template>no</template></tr>'
    assert visible_text(f"<table>{row * 1000}</table>").split() == ["free", "fish", "&", "chips"] * 1000


def test_a_blob_is_not_stemmed_and_the_words_around_it_are():
    blob = "x" * 2000 + "ing"
    assert Featurizer(Settings(stem="english")).tokens(f"cards {blob} failed") == ["card", blob, "fail"]


def test_jieba_cuts_a_long_sentence_whole_and_loses_nothing_of_a_long_unknown_one():
    tokens = Featurizer(Settings(tokenizer="jieba")).tokens
    sentence = "他来到了网易杭研大厦" * 300
    assert tokens(sentence) == list(jieba.cut(sentence))
    assert "".join(tokens("丂" * 2500)) == "丂" * 2500


def peak_bytes(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "style", ["", "i{{color:red}}", "{tag}.c7{{color:red}}"], ids=["none", "other", "its own"]
)
def test_a_tag_with_a_huge_name_and_many_classes_takes_room_in_proportion(style):
    tag, classes = "x" * 20_000, " ".join(f"c{number}" for number in range(5000))
    page = f'<style>{style.format(tag=tag)}</style><{tag} class="{classes}">shown'
    text, peak = peak_bytes(lambda: html.visible_text(page))
    assert text == "shown"
    assert peak < 50 * len(page)


@pytest.mark.parametrize("letters", ["abcdefghijklmnopqrstuvwxyz", "абвгдежзиклмн"])
def test_the_stretches_of_spaced_out_letters_cost_no_python_each(letters):
    rng, lines = random.Random(0), []
    text = "é " + "  ".join(" ".join(rng.choices(letters, k=200)) for _ in range(50))
    keys, peak = peak_bytes(lambda: Featurizer(Settings()).bag(Record(text)).keys)
    assert len(keys.split()) > 45_000
    assert peak < 40 * len(keys)

    def trace(frame, event, _):
        lines.append(event)
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        Featurizer(Settings()).bag(Record(text))
    finally:
        sys.settrace(before)
    assert len(lines) < 12 * len(text)


def test_spaced_out_letters_past_the_limit_are_rejected_before_their_tokens_are_indexed(monkeypatch):
    rng, vectorize = random.Random(0), bags.vectorize
    text = "  ".join(" ".join(rng.choices(string.ascii_lowercase, k=200)) for _ in range(650))

    def only_short(texts, counted):
        assert sum(map(len, texts)) < 100
        return vectorize(texts, counted)

    monkeypatch.setattr(bags, "vectorize", only_short)
    with Classifier() as nb:
        nb.learn_many([{"text": "offer", "label": "spam"}, {"text": "meeting", "label": "ham"}])
        with pytest.raises(InvalidRecord, match="over 50,000 distinct features"):
            nb.learn(text, "spam")
        long, short = nb.tag_many([text, "offer"])
    assert (long.status, short.label) == ("rejected", "spam")
    assert "over 500,000 distinct features" in long.error
