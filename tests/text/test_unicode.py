import unicodedata

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from stream_nb.text.v1.tokenizer import spaced, tokenize
from tests.models import seeded, stored_counts

ASCII_PIECES = [
    *("http://", "HTTPS://", "ftp://", "www.", "WWW", "bit.ly/", ".com", ".co/", "user:pw@", ":8080", "://"),
    *("a", "Bc", "x1", "42", "example"),
    *"./?#=-_$@%<>\"',+",
    *" \t\n\r\x0b\x0c\x1c\x1f\x00\x01\x7f",
]
OTHER_PIECES = [
    *("加", "微", "信", "退款", "の", "カ", "ー", "々", "〇", "한", "국어", "ก", "น้ำ", "पैसा", "\U00020000"),
    *("é", "e\u0301", "\u0301", "ß", "İ", "ſ", "K", "ﬁ", "ŉ", "Ａ", "ｗｗｗ．", "／", "½", "™", "´", "٣"),
    *("€", "＄", "❤", "\ufe0f", "👍🏽", "👨\u200d👩", "🇩", "🇪", "1\ufe0f\u20e3", "。", "，"),
    *"\u200b\u00ad\u2060\ufeff\u202e\u180e\x85\xa0\u1680\u2003\u2028\u2029\u3000\x9f",
]


def joined(pieces):
    return st.lists(pieces, max_size=16).map("".join)


@seeded(1500)
@given(
    joined(st.sampled_from(ASCII_PIECES))
    | joined(st.sampled_from(ASCII_PIECES + OTHER_PIECES))
    | joined(st.sampled_from(OTHER_PIECES) | st.characters(codec="utf-8"))
)
@example("see http://a.com/x\x1cy and www.b.org\x85z")
@example("加 微\u3000信 at bit.ly/加微信 now")
def test_the_fast_tokenizer_equals_the_plain_one(text):
    assert [word.decode() for word in spaced(text).split()] == tokenize(text)


@pytest.mark.parametrize("around", ["a{}b", "é{}b", "http://a.com/x{}y", "{}www.a.com{}", "加{}微"])
def test_they_agree_on_every_separator_and_control_character(around):
    odd = [
        c for c in map(chr, range(0x3100)) if c.isascii() or unicodedata.category(c)[:2] in "Zs Zl Zp Cc Cf"
    ]
    for text in (around.replace("{}", character) for character in odd):
        assert [word.decode() for word in spaced(text).split()] == tokenize(text), repr(text)


CASES = {
    "Win a FREE prize, now!": "win a free prize now",
    "ＦＲＥＥ": "free",
    "caf\u00e9": "caf\u00e9",
    "cafe\u0301": "caf\u00e9",
    "Straße STRASSE": "strasse strasse",
    "मेरा पैसा वापस करो": "मेरा पैसा वापस करो",
    "我要退款": "我要 要退 退款",
    "返金して": "返金 金し して",
    "환불해줘": "환불 불해 해줘",
    "ขอคืน": "ขอ อค คื ืน",
    "好": "好",
    "加微信": "加微 微信",
    "加 微 信": "加微 微信",
    "加.微.信": "加微 微信",
    "你好 世界": "你好 世界",
    "iPhone很好": "iphone 很好",
    "pri\u200bze": "prize",
    "pri\u00adze": "prize",
    "\u2764": "\u2764",
    "\u2764\ufe0f": "\u2764",
    "https://example.com/a/b?c=d": "example.com",
    "http://www.Example.com/other#part": "example.com",
    "sent.Then left": "sent then left",
    "£5 or $6": "£ 5 or $ 6",
    " \n...": "",
}


@pytest.mark.parametrize(("text", "tokens"), CASES.items())
def test_version_1_gives_these_tokens(text, tokens):
    assert tokenize(text) == tokens.split()


def test_those_tokens_are_what_is_stored(nb, store):
    nb.learn_many(list(CASES), map(str, range(len(CASES))))
    counts = stored_counts(store)
    for number, tokens in enumerate(CASES.values()):
        stored = {word: row[str(number)][0] for word, row in counts.items() if str(number) in row}
        assert stored == {token: tokens.split().count(token) for token in tokens.split()}
