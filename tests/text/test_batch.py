"""A batch gives the tokens that one text at a time gives."""

import sys
import tracemalloc
import unicodedata

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from stream_nb.text.v2 import batch, folding, tokenizer
from tests import datasets
from tests.models import seeded
from tests.shapes import SHAPES
from tests.text.test_unicode import ASCII_PIECES, OTHER_PIECES
from tests.text.test_unicode2 import SAME, SCRIPT_PIECES, SPACED_PIECES

# Characters that compose, reorder, come apart or vanish, with some that they do it to.
LEANING = [
    *"aeAEιΑᾳᾂǰİßŉẛ<=´¨ͺ…ﬃ㍿㈱\ufdfaㄱㅏ가각\u1100\u1161\u11a8ｶかहनडड़กำຳেேေ ",
    *"\u0301\u0307\u0308\u0316\u0323\u0338\u0344\u0345\u034f\u093c\u094d\u09be\u0bbe\u0e38\u0e48\u0e4d",
    *"\u0f71\u0f72\u0f73\u102e\u1025\u3099\uff9e\u200b\u200d\ufe0f\u3164\u20e3",
]
HAN_AND_GAPS = [*"加微信々〇⺀の한ก\u0e31a1$❤🇩。 .-\0\u200b…"]
LINK_ENDINGS = [".", "/", "a", "Z", "@", "[", "`", "x" * 11, "x" * 12, "w", "Ww", ":", " ", "\n", "\t", "$"]
PIECES = {
    "ascii": ASCII_PIECES + SPACED_PIECES,
    "links": LINK_ENDINGS,
    "spaced": SPACED_PIECES,
    "scripts": SPACED_PIECES + SCRIPT_PIECES,
    "mixed": ASCII_PIECES + OTHER_PIECES + SCRIPT_PIECES,
    "leaning": LEANING + SCRIPT_PIECES,
    "han": HAN_AND_GAPS,
}


@pytest.fixture(autouse=True, scope="module")
def tables_for_any_batch():
    """Small batches would otherwise go down the plain path, and prove nothing."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batch, "_FEWEST_ASCII", (0, 0))
        patch.setattr(batch, "_FEWEST_OTHER", (0, 0))
        yield


def batches(pieces, longest=10):
    return st.lists(st.lists(pieces, max_size=longest).map("".join), max_size=6)


def differing(texts):
    found = zip(texts, batch.spaced_many(texts), strict=True)
    return [text for text, keys in found if keys.split() != list(map(str.encode, tokenizer.tokenize(text)))]


@pytest.mark.parametrize("name", PIECES)
def test_a_batch_has_the_tokens_of_its_texts(name):
    @seeded(150)
    @given(batches(st.sampled_from(PIECES[name])))
    @example(["\u043eŉ", "a b", "c", "a.", "com"])
    @example(["加", "微", "\u0301e", "e", "\u0301", "é www", ".a", "http:/", "/a.b", "", "\0", "é\0é"])
    @example([f"{start}a.{'x' * letters}/b" for start in ("", "é ") for letters in (1, 2, 24, 25)])
    @example([f"加{'.' * gaps}微" for gaps in range(6)])
    def check(texts):
        assert differing(texts) == []

    check()


@seeded(150)
@given(batches(st.sampled_from(ASCII_PIECES + OTHER_PIECES), 5), st.integers(1, 30))
def test_where_the_slices_fall_changes_nothing(texts, size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batch, "_SLICE", size)
        assert differing(texts) == []


@pytest.mark.slow
def test_any_three_characters_that_affect_each_other():
    assert differing([a + b + c for a in LEANING for b in LEANING for c in LEANING]) == []


def test_working_memory_does_not_grow_with_the_batch():
    def beyond_the_result(texts):
        tracemalloc.start()
        result = batch.spaced_many(texts)
        kept, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert len(result) == len(texts)
        return peak - kept

    text = "很好用…" * 500
    assert beyond_the_result([text] * 400) < 1.5 * beyond_the_result([text] * 80)


def test_disguised_words_and_awkward_shapes_keep_their_tokens():
    texts = [record(3000).get("text", "") for _, record in SHAPES.values()]
    assert differing([*texts, *(typed for ways in SAME.values() for typed in ways)]) == []


@pytest.mark.slow
def test_every_character():
    chars = [c for c in map(chr, range(sys.maxunicode + 1)) if unicodedata.category(c) not in "Cn Co Cs"]
    apart = [nfd for char in chars if (nfd := unicodedata.normalize("NFD", char)) != char]
    assert differing([f"a{char}é 加微{char}" for char in chars] + apart) == []


def test_the_blocks_taken_as_uniform_are():
    for block in batch.HAN, batch.HANGUL:
        assert len({batch.kind(chr(code)) for code in block}) == 1
    chars = map(chr, batch.HANGUL)
    assert [c for c in chars if folding.fold_characters(c) != c or batch._leans(c)] == []


def test_ordinary_text_never_reaches_the_plain_path(monkeypatch):
    asked = []
    monkeypatch.setattr(tokenizer, "spaced", asked.append)
    texts = [
        "I'm a fan of www.a.com/b $5",
        "It’s a café…",
        "मेरा पैसा ज़्यादा",
        "น้ำที่นี่",
        "3月5日，發票",
        "Ещё iPhone",
    ]
    batch.spaced_many([*texts, "w i n", "w í n"])
    assert asked == ["w í n"]


@pytest.mark.parametrize("name", ["20news", "sms_spam", "thucnews_titles", "sib200_hin_Deva"])
def test_real_text_keeps_its_tokens(name):
    assert differing([record["text"] for record in datasets.load(name, "test")][:500]) == []
