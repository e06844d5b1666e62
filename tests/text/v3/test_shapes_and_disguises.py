import base64
import random
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_nb.core.batch import Batch
from stream_nb.core.records import Record
from stream_nb.core.settings import Settings
from stream_nb.text.featurizer import Featurizer
from tests.messages import LEET, in_leet
from tests.models import seeded

NEW, OLD = Featurizer(Settings()), Featurizer(Settings(tokenizer_version=2))
NOISE = random.Random(0).randbytes(3000)
BLOB = base64.b64encode(NOISE).decode()


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        (f'see <img alt="x" src="data:image/png;base64,{BLOB}"> here', "see <blob> here"),
        (f"see ![shot](data:image/png;base64,{BLOB}) here", "see <blob> here"),
        (f"key:\n{base64.encodebytes(NOISE[:2999]).decode()}\nthanks", "key <blob> thanks"),
        (f"sum {NOISE[:200].hex()} ok", "sum <blob> ok"),
        (f"看{BLOB}图", "看 <blob> 图"),
        (
            f"ticket {uuid.UUID(bytes=NOISE[:16])}, {NOISE[:16].hex()} and A7F3C91B",
            "ticket <id> <id> and <id>",
        ),
        ("order #48213907 or ORD-5512345, INV2026001", "order <8-digits> or ord <7-digits> inv <7-digits>"),
        ("订单４８２１３９０７没到", "订单 <8-digits> 没到"),
        ("the c4s1n0 b0nu5 is fr33", "the casino bonus is free"),
        ("C1ICK f0r V!AGRA, ca$h and m0b1le d34l5", "click for viagra cash and mobile deals"),
        ("c4s1n0 mp3 b2b covid19 h1n1 4th 10am $5", "casino mp3 b2b covid19 h1n1 4th 10am $ 5"),
    ],
    ids=lambda value: value[:25],
)
@pytest.mark.parametrize("tokenizer", ["unicode", "jieba"])
def test_shapes_and_disguises(text, tokens, tokenizer):
    found = Featurizer(Settings(tokenizer=tokenizer)).tokens(text)
    assert found == tokens.split() or (tokenizer == "jieba" and "".join(found) == tokens.replace(" ", ""))


@pytest.mark.parametrize(
    "text",
    [
        "mp3 b2b covid19 sha256 i18n k8s 2fa win10 python3 user1 iphone15 3days 150p 1st 4k",
        "error 404 in 2026 cost 1999",
        "room33 node0 eth0 group1",
        "write to b0b@c4sino.example or see https://c4sino.example/fr33?id=12345678",
        "Thanks!See you me@home",
        "/usr/local/lib/python3/site-packages/AbstractSingletonProxyFactory/x",
        "-" * 300 + " " + "a" * 90,
        "我要退款 मेरा पैसा año",
    ],
    ids=lambda text: text[:25],
)
def test_other_text_has_the_tokens_of_version_2(text):
    assert NEW.tokens(text) == OLD.tokens(text)


@pytest.mark.parametrize("spelling", LEET, ids=str)
def test_most_words_of_a_disguised_text_come_back(spelling):
    text = "please call now to claim your free mobile prize because this special offer ends soon"
    found = NEW.tokens(in_leet(text, spelling))
    assert sum(word in found for word in text.split()) >= 0.8 * len(text.split()), found


PIECES = (
    "a", "Zq", "0", "1", "3", "48213", "@", "$", "!", ".", " ", " ", "\n", "\n\n", "> ", "-- \n", "退",
    "款", "é", "\r", "\0",
)  # fmt: skip
PIECES += BLOB[:48], "Subject: ", "From: a@b.example\n", "<p>", "wrote:", "data:;base64,"
TEXTS = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)


@seeded(60)
@given(st.lists(TEXTS, min_size=1, max_size=6), st.sampled_from([{}, {"html": True}, {"ngrams": 2}]))
def test_a_text_has_the_same_parts_and_tokens_in_any_batch(texts, options):
    featurizer = Featurizer(Settings(**options))
    together = featurizer.bags(Batch.of([Record(text) for text in texts * 60]))
    for at, text in enumerate(texts):
        alone = featurizer.bag(Record(text))
        assert together[at].is_like(alone)
        assert together.part(at, at + 1).parts.sizes.tolist() == together.of([alone]).parts.sizes.tolist()
    assert together.parts.sizes.sum() == len(together.matrix.columns)
