from collections import Counter

import pytest

from stream_nb.core.settings import Settings
from stream_nb.text.featurizer import Featurizer
from stream_nb.web import highlight


def marked(text, weights, stop_list=(), **settings):
    featurizer = Featurizer(Settings(**settings), stop_list)
    counts = Counter(featurizer.tokens(text))
    features = [{"feature": f, "kind": "word", "count": counts[f], "weight": w} for f, w in weights.items()]
    found = highlight.marked(text, {"features": features}, featurizer)["highlights"]
    return [(text[h["start"] : h["end"]], h["weight"]) for h in found]


@pytest.mark.parametrize(
    ("text", "weights", "settings", "expected"),
    [
        ("A cat, a CATalogue, a Cat", {"cat": 4}, {}, [("cat", 2), ("Cat", 2)]),
        ("😀 ＦＲＥＥ pri\u00adze", {"free": 1, "prize": -1}, {}, [("ＦＲＥＥ", 1), ("pri\u00adze", -1)]),
        ("我要退款", {"要退": 1, "退款": 2}, {}, [("要", 1), ("退", 3), ("款", 2)]),
        ("很好用 ok 好", {"好": 1}, {}, [("好", 1)]),
        ("哈哈哈", {"哈哈": 2}, {}, [("哈", 1), ("哈", 2), ("哈", 1)]),
        ("iPhone很好", {"iphone": 1, "很好": 2}, {}, [("iPhone", 1), ("很好", 2)]),
        ("加 微 信", {"微信": 1}, {}, [("微 信", 1)]),
        ("मेरा पैसा वापस", {"पैसा": 1}, {}, [("पैसा", 1)]),
        ("win https://a.example/win $5", {"win": 1, "a.example": 2, "$": 3}, {},
         [("win", 1), ("https://a.example/win", 2), ("$", 3)]),
        ("½ price", {"price": 1}, {}, [("price", 1)]),
        ("Charged for charges", {"charg": 2}, {"stem": "english"}, [("Charged", 1), ("charges", 1)]),
        ("good, not good", {"not good": -2}, {"ngrams": 2}, [("not", -2), ("good", -2)]),
        ("lost the card", {"lost card": 1}, {"ngrams": 2, "stop_list": ["the"]}, [("lost", 1), ("card", 1)]),
        ('<a id="free">fr<b>ee</b></a>', {"free": 1}, {"html": True}, [("fr<b>ee", 1)]),
        ("<style>b{}</style><b>b</b>", {"b": 1}, {"html": True}, [("b", 1)]),
        ("我的快递，快递员没送", {"快递": 2}, {"tokenizer": "jieba"}, [("快递", 1), ("快递", 1)]),
        ("a,b A,b", {"A,b": 1}, {"tokenizer": "whitespace"}, [("A,b", 1)]),
    ],
)  # fmt: skip
@pytest.mark.parametrize("version", [1, 2])
def test_features_are_found_as_they_were_written(text, weights, settings, expected, version):
    assert marked(text, weights, tokenizer_version=version, **settings) == expected


@pytest.mark.parametrize(
    ("text", "feature", "settings", "expected"),
    [
        ("so İPTAL ok", "iptal", {}, ["İPTAL"]),
        ("so أَحْمَد ok", "احمد", {}, ["أَحْمَد"]),
        ("代開發票", "发票", {}, ["發票"]),
        ("a b\u043enus, ʙᴏɴᴜꜱ", "bonus", {}, ["b\u043enus", "ʙᴏɴᴜꜱ"]),
        ("so 🅲🅾🅽🅶🆁🅰🆃🆄🅻🅰🆃🅴 ok", "congratulate", {}, ["🅲🅾🅽🅶🆁🅰🆃🆄🅻🅰🆃🅴"]),
        ("b o n u s  b o n u s", "bonus", {}, ["b o n u s", "b o n u s"]),
        ("to v.e.r.i.f.y, verify", "verify", {}, ["v.e.r.i.f.y", "verify"]),
        ("v.e.r.i.f.y m.y a.c.c.o.u.n.t m.y", "my", {}, ["m.y", "m.y"]),
        ("c l a i m y o u r b o n u s n o w, bonus", "bonus", {}, ["b o n u s", "bonus"]),
        (" ".join("abcdefghij" * 30) + " win", "win", {}, ["win"]),
        ("so c h a r g e d", "charg", {"stem": "english"}, ["c h a r g e d"]),
        ("http://a.example.net/x bo@example.net", "example.net", {},
         ["http://a.example.net/x", "example.net"]),
        ("<p hidden>Win</p>WIN &#87;in", "win", {"html": True}, ["WIN", "&#87;in"]),
        ('<img src="win.png" alt="To WIN">', "win", {"html": True}, ["WIN"]),
        ('<a href="//a.Example.net/x">go</a> on', "example.net", {"html": True}, ["a.Example.net"]),
    ],
)  # fmt: skip
def test_disguised_words_are_found_as_they_were_typed(text, feature, settings, expected):
    assert [typed for typed, _ in marked(text, {feature: 1}, **settings)] == expected


def test_only_the_start_of_a_huge_text_is_marked():
    assert len(marked("word " * 100_000, {"word": 1})) == 2_000


def test_a_character_in_two_pairs_names_both_with_the_weights_of_the_explanation():
    pairs = [{"feature": "要退", "weight": 1.0}, {"feature": "退款", "weight": 4.0}]
    features = [pair | {"kind": "word", "count": count} for pair, count in zip(pairs, (1, 2), strict=True)]
    found = highlight.marked("要退款，退款", {"features": features}, Featurizer(Settings()), True)[
        "highlights"
    ]
    assert [one["features"] for one in found] == [pairs[:1], pairs, pairs[1:], pairs[1:]]
