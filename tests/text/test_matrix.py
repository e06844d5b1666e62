from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from stream_nb.core.records import Record
from stream_nb.core.settings import Settings
from stream_nb.text.bags import Bags
from stream_nb.text.featurizer import Featurizer
from stream_nb.text.keys import namespace, readable, value_key, word_key
from stream_nb.text.matrix import index_plainly, index_with_arrow
from tests.models import seeded

PIECES = [
    b"a",
    b"b",
    b"abcdefg",
    b" ",
    b"  ",
    b"\0",
    b"\x1c",
    b"\x85",
    b"\xa0",
    b"\xf8",
    b"\xff",
    "好".encode(),
]
TOKENS = st.text("ab =\t\n\0\x1c\xa0ÿ好", max_size=3)


@seeded(300)
@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=8).map(b"".join), max_size=10))
def test_indexing_with_arrow_equals_indexing_plainly(texts):
    fast, plain = (
        (sorted(keys), [keys[column] for column in columns], offsets.tolist())
        for keys, columns, offsets in (index_with_arrow(texts), index_plainly(texts))
    )
    assert fast == plain


@seeded(60)
@given(
    st.lists(st.tuples(st.lists(TOKENS, max_size=5), st.dictionaries(TOKENS, st.integers(0, 9))), max_size=5),
    st.sampled_from([1, 1000]),
)
def test_a_matrix_holds_each_records_counts_whatever_the_batch_size(contents, copies):
    contents, bag = contents * copies, Featurizer(Settings()).bag
    matrix = Bags.of(bag(Record(tokens=tokens, counts=more)) for tokens, more in contents).matrix
    keys, counts = matrix.keys, matrix.counts
    found = [{readable(k): n for k, n in zip(keys, row, strict=True) if n} for row in counts.toarray()]
    assert found == [Counter(tokens) + Counter(more) for tokens, more in contents]
    assert counts.nnz == sum(map(len, found))


@seeded(100)
@given(TOKENS, TOKENS)
def test_any_token_or_field_makes_one_key_that_reads_back(first, second):
    word, value = word_key(first), value_key(first, second)
    assert [word, value] == (word + b" " + value).split()
    assert (readable(word), readable(value)) == (first, f"{first}={second}")
    assert not namespace(word)
    assert (namespace(value) == namespace(value_key(second, first))) == (first == second)
