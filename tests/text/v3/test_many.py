"""Looking at many texts at once gives what looking at each does."""

import re

from hypothesis import given
from hypothesis import strategies as st

from stream_nb.text.bags import Bags
from stream_nb.text.parts import Parts
from stream_nb.text.v3 import disguises, tokenizer
from tests.models import seeded

PIECES = [
    *"ab1@$!0 .é退_ŋ5", "fr33", "ca$h", "  ", "12345", "x7f3c91b", "QWxhZGRpbjpvcGVuIHNlc2FtZQ9" * 2,
    "-" * 40, "123e4567-e89b-12d3-a456-426614174000",
]  # fmt: skip
TEXTS = st.lists(st.lists(st.sampled_from(PIECES), max_size=8).map("".join), min_size=1, max_size=6)


@seeded(200)
@given(TEXTS, st.sampled_from(["", "", "\nM", "data:a/b;base64,QQ=="]))
def test_preparing_many_texts_equals_preparing_each(texts, rare):
    texts = [*texts * 50, rare]
    assert tokenizer.prepared_many(texts) == list(map(tokenizer.prepared, texts))


@seeded(200)
@given(TEXTS)
def test_every_disguised_word_has_a_hint(texts):
    def readings(words):
        return [word.span() for word in words if disguises._reading(word[0].lower())]

    text = "\n".join(texts)
    assert readings(disguises._words(text)) == readings(disguises._WORD.finditer(text))


@seeded(200)
@given(TEXTS)
def test_shaping_many_equals_shaping_each_token(texts):
    keys = [tokenizer.spaced(text) for text in texts] * 50
    plain = [b" ".join(map(tokenizer._shape, one.split())).split() for one in keys]
    assert [one.split() for one in tokenizer.shaped_many(keys)] == plain


KEYS = st.lists(st.sampled_from([b"a", b"bc", b" ", b"  ", b"\n", b"\t", b"\0", b"\xf8"]), max_size=6).map(
    b"".join
)


@seeded(200)
@given(st.lists(KEYS, min_size=1, max_size=5))
def test_the_rows_of_many_contents_equal_each_ones(keys):
    bags = Bags(keys * 20)
    assert [bags.wholes.keys[at] for at in bags.wholes.columns] == [bag.row_key for bag in bags]


@seeded(100)
@given(st.lists(KEYS, min_size=1, max_size=5))
def test_the_parts_of_unmarked_bags_equal_those_that_are_looked_for(keys):
    keys = [re.sub(rb"[\n\t]", b" ", one) for one in keys]
    assert list(map(list, Bags(keys).parts)) == list(map(list, Parts.of(keys)))
