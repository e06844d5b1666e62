"""The layer's features, fit and bytes, each against a plain way to get the same."""

import math
from collections import Counter
from itertools import pairwise
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.svm import LinearSVC

from stream_nb.maths.layer import features, hashes
from stream_nb.maths.layer.features import features_of, features_of_words, shares_of
from stream_nb.maths.layer.fitted import Table
from stream_nb.maths.layer.trial import Problem
from stream_nb.text.bags import Bag, Bags
from tests.models import seeded

WORDS = st.lists(st.text("abé退款ก", min_size=1, max_size=6), max_size=8)


def plain_counts(words, grams):
    """Each feature of a text by name, as the manual lists them."""
    found = Counter([("constant",), *(("word", word) for word in words)])
    found.update(("pair", *pair) for pair in pairwise(words))
    found.update(("character", one) for word in words for one in word if one in "退款ก")
    for padded in (f" {word} " for word in words if grams):
        found.update(("gram", padded[at : at + n]) for n in (3, 4, 5) for at in range(len(padded) - n + 1))
    return found


def bags_of(texts):
    return Bags([" ".join(words).encode() for words in texts])


@seeded(60)
@given(st.lists(WORDS, min_size=1, max_size=4), st.booleans())
def test_features_are_those_of_the_definition(texts, grams):
    """Hashes hide the names, so this compares the products of every two records."""
    plain = [{name: 1 + math.log(n) for name, n in plain_counts(words, grams).items()} for words in texts]
    products = np.array([[sum(a[name] * b.get(name, 0) for name in a) for b in plain] for a in plain])
    lengths = np.sqrt(products.diagonal())
    values = features_of(bags_of(texts), grams).values
    assert (values @ values.T).toarray() == pytest.approx(products / np.outer(lengths, lengths))


@seeded(30)
@given(st.lists(WORDS, min_size=2, max_size=4), st.booleans())
def test_more_words_than_a_hash_has_spare_bits_for_give_the_same_features(texts, grams):
    bags = bags_of(texts)
    for some in (bags, bags.weighed(np.linspace(0.1, 1, len(bags.matrix.columns)))):
        names, values, _ = features_of(some, grams)
        with patch.object(features, "INDEX_BITS", 0):
            found = features_of(some, grams)
        assert found.hashes.tolist() == names.tolist()
        assert found.values.toarray() == pytest.approx(values.toarray())


@seeded(60)
@given(WORDS, st.booleans())
def test_one_text_gets_the_features_that_a_batch_gives_it(words, grams):
    names, values, _ = features_of(bags_of([words]), grams)
    alone = features_of_words([word.encode() for word in words], grams)
    assert dict(zip(*alone, strict=True)) == pytest.approx(dict(zip(names, values.toarray()[0], strict=True)))


@seeded(60)
@given(WORDS, st.booleans(), st.floats(-1e6, 1e6))
def test_the_shares_of_a_sum_add_up_to_it(words, grams, number):
    bags = Bags.of([Bag(" ".join(words).encode(), {b"counted": 3}, {"amount": number})])
    amounts = np.random.default_rng(0).normal(size=len(features_of(bags, grams).hashes))
    shares = shares_of(bags, grams, amounts)
    assert shares.keys.sum() + shares.numbers["amount"] + shares.constant == pytest.approx(amounts.sum())


def test_the_hashes_that_stored_layers_use_never_change():
    word = hashes.of_keys([b"card"])
    found = [word, hashes.mixed(word, word), hashes.of_parts(["退".encode()], False)[1], hashes.CONSTANT]
    found += [hashes.of_parts([b"a"], True)[1], *hashes.of_bins("amount", np.array([-2.5]))]
    assert " ".join(f"{int(one[0]) >> 32:x}" for one in found) == (
        "73f323b1 ab6f9061 9065ae14 f6b3d194 c1ca1524 ff7c6579 301b8181"
    )


@pytest.mark.parametrize("classes", [3, 40])
def test_a_tables_three_ways_to_sum_rows_agree(classes):
    rng = np.random.default_rng(0)
    names, rows = (
        rng.permutation(50).astype(np.uint64),
        sparse.random_array((50, classes), density=0.2, rng=0),
    )
    table, asked, values = Table.of(names, rows.tocsr()), np.arange(40, 60, dtype=np.uint64), rng.random(20)
    by_name = dict(zip(names, rows.toarray(), strict=True))
    expected = sum(value * by_name.get(name, 0) for name, value in zip(asked, values, strict=True))
    assert table.weighted_sum(values, asked) == pytest.approx(expected)
    assert table.product(sparse.csc_array([values]), asked)[0] == pytest.approx(expected)
    assert values @ table.sparse_rows(asked) == pytest.approx(expected)


def test_the_fit_ranks_classes_as_liblinear_does():
    rng = np.random.default_rng(0)
    classes = rng.integers(4, size=1500)
    present = rng.random((1500, 200)) < 0.05 + 0.06 * (np.arange(200) % 4 == classes[:, None])
    present[:, 0] = True  # the constant
    values = sparse.csr_array(present / np.linalg.norm(present, axis=1, keepdims=True))
    problem = Problem(
        values[:1000], np.zeros(200, bool), sparse.csr_array(np.eye(4)[classes[:1000]]), np.ones(1000)
    )
    ours = (values[1000:] @ problem.fit([1.0], lambda share: None)).toarray().argmax(axis=1)
    scaled = (
        present
        * (np.log(1001 / (1 + present[:1000].sum(axis=0))) + 1)
        / np.linalg.norm(present, axis=1)[:, None]
    )
    scaled /= np.sqrt((scaled[:1000] ** 2).sum(axis=1).mean())
    peer = LinearSVC(fit_intercept=False, random_state=0)
    theirs = peer.fit(scaled[:1000], classes[:1000]).predict(scaled[1000:])
    assert np.mean(ours == theirs) > 0.93
    assert np.mean(ours == classes[1000:]) >= np.mean(theirs == classes[1000:]) - 0.01
