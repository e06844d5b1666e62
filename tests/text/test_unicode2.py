"""Version 2 of the `unicode` tokenizer: each way to type a word gives that word's tokens."""

import hashlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_nb import SettingsMismatch
from stream_nb.core.settings import Settings
from stream_nb.text.featurizer import Featurizer
from stream_nb.text.v2.characters import data
from stream_nb.text.v2.tokenizer import spaced, tokenize
from tests.models import seeded, stored_counts
from tests.text.test_unicode import ASCII_PIECES, CASES, OTHER_PIECES, joined

SPACED_PIECES = [*"abZ1 .-_'$@/\n", "  ", " - ", "a b", "c.d.", " e ", ".net", "co.uk", "xn--"]
SCRIPT_PIECES = [*"оЖαΝاَـأıİʙ🅱🇧發发ёι", "\u0301", "\u0307", "\u0378", "ก ", "の "]

SAME = {
    "iptal": ["İptal", "İPTAL", "IPTAL", "I\u0307ptal"],
    "kırık": ["KIRIK", "Kırık", "kirik"],
    "احمد": ["أحمد", "أَحْمَد", "احمـــد", "إحمد", "ا\u0654حمد", "ﺃﺣﻤﺪ"],
    "كتابي": ["کتابی", "كتابى"],
    "مدرسة": ["مدرسه"],
    "שלום": ["שָׁלוֹם"],
    "еще": ["ещё", "ЕЩЁ", "еще\u0301"],
    "καλος": ["καλός", "ΚΑΛΟΣ"],
    "și": ["şi"],
    "जरूर": ["ज़रूर", "\u095bरूर"],
    "2024": ["٢٠٢٤", "۲۰۲۴", "२०२४"],
    "代开发票优惠": ["代開發票優惠", "代 開 發 票 優 惠", "代*开*发*票*优*惠"],
    "里面": ["裡面", "裏面"],
    "むりょう": ["む り ょ う"],
    "bonus": [
        *("b\u043enus", "B\u039f\u039dUS", "bonu\u0455", "ʙᴏɴᴜꜱ", "🅑🅞🅝🅤🅢", "🅱🅾🅽🆄🆂", "𝐛𝐨𝐧𝐮𝐬", "🇧🇴🇳🇺🇸"),
        *("b o n u s", "B.O.N.U.S.", "b-o-n-u-s", "b_o_n_u_s", "b * o * n * u * s", "b\no\nn\nu\ns"),
        *("b \u043e n u s", "b·o·n·u·s", "ｂ　ｏ　ｎ　ｕ　ｓ"),
    ],
    "скидка": ["cкидкa", "с к и д к а"],
    "verify my account": ["v.e.r.i.f.y m.y a.c.c.o.u.n.t", "v e r i f y  m y  a c c o u n t"],
    "get a bonus": ["get a b.o.n.u.s"],
}


@pytest.mark.parametrize(("plain", "typed"), [(plain, typed) for plain in SAME for typed in SAME[plain]])
def test_each_way_to_type_a_word_gives_its_tokens(plain, typed):
    assert tokenize(f"so, {typed}") == ["so", *tokenize(plain)]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        *((text, tokens) for text, tokens in CASES.items()),
        ("сор cop ορο", "сор cop ορο"),  # words in one script keep their letters
        ("año ano schön мой мои", "año ano schön мой мои"),
        ("I'm a cat, plan a b", "i m a cat plan a b"),
        ("1 2 3", "1 2 3"),
        ("🇩🇪🇫🇷", "🇩🇪 🇫🇷"),
        ("https://deals.example.net/x", "deals.example.net example.net"),
        ("example.net", "example.net example net"),
        ("bo@mail.example.net", "bo mail example.net example net"),
        ("http://a.shop.co.uk", "a.shop.co.uk shop.co.uk"),
        ("http://me.github.io", "me.github.io"),
        ("http://10.0.0.1/x", "10.0.0.1"),
        ("http://p\u0430ypal.com", "p\u0430ypal.com"),  # an imitation is another site
    ],
)
def test_version_2_gives_these_tokens(text, tokens):
    assert tokenize(text) == tokens.split()


def test_a_spaced_out_sentence_with_no_word_breaks_still_has_its_words():
    assert {"claim", "your", "bonus", "today"} <= set(tokenize(" ".join("claimyourbonustoday")))


@seeded(600)
@given(
    joined(st.sampled_from(ASCII_PIECES + SPACED_PIECES))
    | joined(st.sampled_from(SPACED_PIECES))
    | joined(st.sampled_from(OTHER_PIECES + SCRIPT_PIECES) | st.characters(codec="utf-8"))
)
def test_the_fast_tokenizer_equals_the_plain_one(text):
    assert [word.decode() for word in spaced(text).split()] == tokenize(text)


@pytest.mark.parametrize(
    ("name", "digest"), [("characters-2.json", "7d96b1a5eb9d2456"), ("suffixes-2.txt", "e7606686fccb2555")]
)
def test_the_tables_that_stored_counts_depend_on_have_not_changed(name, digest):
    assert hashlib.sha256(data(name)).hexdigest()[:16] == digest


def test_turkish_stems_do_not_depend_on_the_dot():
    tokens = Featurizer(Settings(stem="turkish")).tokens
    assert tokens("kitaplarımız KİTAPLARIMIZ kitaplarimiz evlerimiz") == ["kitap", "kitap", "kitap", "ev"]


def test_jieba_and_stop_words_see_folded_text(connect, store, tmp_path):
    (path := tmp_path / "stop.txt").write_text("優惠", "utf-8")
    connect(tokenizer="jieba", stop_words=str(path)).learn("發票优惠", "a")
    assert stored_counts(store).keys() == {"发票"}


@pytest.mark.parametrize(
    ("options", "version", "status"),
    [({}, 3, "ok"), ({"tokenizer_version": 2}, 2, "ok"), ({"tokenizer_version": 1}, 1, "no_evidence")],
)
def test_a_model_keeps_the_version_that_it_was_made_with(connect, options, version, status):
    connect(**options).learn_many(["bonus http://deals.example.net", "notes"], ["spam", "ham"])
    nb = connect()
    asked = ["b o n u s", "b\u043enus", "example.net", "bo@example.net"]
    assert {p.status for p in [*map(nb.tag, asked), *nb.tag_many(asked * 100)]} == {status}
    assert nb.info()["settings"]["tokenizer_version"] == version
    with pytest.raises(SettingsMismatch, match=f"tokenizer_version={version}, not {version % 3 + 1}"):
        connect(tokenizer_version=version % 3 + 1)


def test_any_kind_of_space_parts_two_keys():
    for space in filter(str.isspace, map(chr, range(0x3001))):
        assert spaced(f"é1{space}one{space}two").split() == ["é1".encode(), b"one", b"two"]
