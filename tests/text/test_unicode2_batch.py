"""In version 2 as well, a batch gives the tokens that one text at a time gives."""

import dataclasses
import sys
import unicodedata

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from stream_nb.text import batch_tokenizer, code_points
from stream_nb.text.v1.batch import UNIFORM_BLOCKS
from stream_nb.text.v2 import batch, folding, tokenizer
from tests import datasets
from tests.models import seeded
from tests.shapes import SHAPES
from tests.text.test_unicode import ASCII_PIECES, OTHER_PIECES
from tests.text.test_unicode2 import SAME, SCRIPT_PIECES, SPACED_PIECES
from tests.text.test_unicode_batch import HAN_AND_GAPS, LEANING, LINK_ENDINGS, batches
from tests.text.test_unicode_batch import tables_for_any_batch as tables_for_any_batch

PIECES = {
    "ascii": ASCII_PIECES + SPACED_PIECES,
    "links": LINK_ENDINGS,
    "spaced": SPACED_PIECES,
    "scripts": SPACED_PIECES + SCRIPT_PIECES,
    "mixed": ASCII_PIECES + OTHER_PIECES + SCRIPT_PIECES,
    "leaning": LEANING + SCRIPT_PIECES,
    "han": HAN_AND_GAPS,
}


def differing(texts):
    found = zip(texts, batch.spaced_many(texts), strict=True)
    return [text for text, keys in found if keys.decode().split() != tokenizer.tokenize(text)]


@pytest.mark.parametrize("name", PIECES)
def test_a_batch_has_the_tokens_of_its_texts(name):
    @seeded(150)
    @given(batches(st.sampled_from(PIECES[name])))
    @example(["\u043eŉ", "a b", "c", "a.", "com"])
    def check(texts):
        assert differing(texts) == []

    check()


def test_disguised_words_and_awkward_shapes_keep_their_tokens():
    texts = [record(3000).get("text", "") for _, record in SHAPES.values()]
    assert differing([*texts, *(typed for ways in SAME.values() for typed in ways)]) == []


@pytest.mark.slow
def test_every_character():
    chars = [c for c in map(chr, range(sys.maxunicode + 1)) if unicodedata.category(c) not in "Cn Co Cs"]
    assert differing([f"a{char}é 加微{char}" for char in chars]) == []


def test_the_blocks_taken_as_uniform_are():
    for block in UNIFORM_BLOCKS:
        assert len({batch.kind(chr(code)) for code in block}) == 1
    for block in batch.UNCHANGED_BLOCKS:
        chars = map(chr, block)
        assert [c for c in chars if folding.fold_characters(c) != c or code_points._leans(c)] == []


def test_ordinary_text_never_reaches_the_plain_path():
    asked = []
    rules = dataclasses.replace(batch._tokenizer()._rules, plain=asked.append)
    texts = [
        "I'm a fan of www.a.com/b $5",
        "It’s a café…",
        "मेरा पैसा ज़्यादा",
        "น้ำที่นี่",
        "3月5日，發票",
        "Ещё iPhone",
    ]
    batch_tokenizer.BatchTokenizer(rules).spaced([*texts, "w i n", "w í n"])
    assert asked == ["w í n"]


@pytest.mark.parametrize("name", ["20news", "sms_spam", "thucnews_titles", "sib200_hin_Deva"])
def test_real_text_keeps_its_tokens(name):
    assert differing([record["text"] for record in datasets.load(name, "test")][:500]) == []
