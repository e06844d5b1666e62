from collections import Counter

import pytest

from stream_nb.features.featurizer import Featurizer
from stream_nb.settings import Settings
from stream_nb.web.highlight import highlights


def marked(text, weights, stop_list=(), **settings):
    featurizer = Featurizer(Settings(**settings), stop_list)
    counts = Counter(featurizer.tokens(text))
    features = [{"feature": f, "kind": "word", "count": counts[f], "weight": w} for f, w in weights.items()]
    whitespace = settings.get("tokenizer") == "whitespace"
    found = highlights(text, features, featurizer.tokens, html="html" in settings, whitespace=whitespace)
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
def test_features_are_found_as_they_were_written(text, weights, settings, expected):
    assert marked(text, weights, **settings) == expected


def test_only_the_start_of_a_huge_text_is_marked():
    assert len(marked("word " * 100_000, {"word": 1})) == 2_000
