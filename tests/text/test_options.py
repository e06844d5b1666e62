import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_nb import Classifier, InvalidSetting, SettingsMismatch
from stream_nb.text.v1.html import visible_text
from tests.models import seeded, stored_counts

PAGE = (
    "<html><head><title>hidden</title><style>p {color: red}</style></head><body><!-- note -->"
    '<p class="big">Fr<b>ee</b> fish &amp; chips</p><p>caf&eacute;<br>open</p><script>steal()</script>'
)


@pytest.mark.parametrize(
    ("options", "text", "features"),
    [
        ({}, "The card, a card", "the|card|a"),
        ({"tokenizer": "whitespace"}, "The card,\ta\u3000card", "The|card,|a|card"),
        ({"ngrams": 2}, "card was lost", "card|was|lost|card was|was lost"),
        ({"ngrams": 3}, "card was lost", "card|was|lost|card was|was lost|card was lost"),
        ({"ngrams": 3}, "card", "card"),
        ({"stop_words": "en"}, "The card was lost", "card|lost"),
        ({"stop_words": "German"}, "Die Karte ist gesperrt", "karte|gesperrt"),
        ({"stem": "english"}, "Charged charges charging", "charg"),
        ({"stem": "english", "stop_words": "en", "ngrams": 2}, "cards were failing", "card|fail|card fail"),
        ({"html": True}, PAGE, "free|fish|chips|café|open"),
        ({"html": True}, "no tags, 1 < 2", "no|tags|1|2"),
        ({"tokenizer": "jieba"}, "我来到北京清华大学，iPhone", "我|来到|北京|清华大学|iphone"),
    ],
)
def test_feature_options_travel_with_the_model(connect, store, options, text, features):
    connect(**options)
    other = connect()
    other.learn(text, "a")
    assert stored_counts(store).keys() == set(features.split("|"))
    other.learn("unrelated", "b")
    assert (other.tag(text).oov_rate, other.tag_many([text])[0].oov_rate) == (0, 0)


def test_tokens_and_counts_are_used_as_given(connect, store):
    nb = connect(stem="english", stop_words="en", ngrams=2)
    nb.learn(label="a", tokens=["The", "the", "New York", "", "the"], counts={"cards": 3, "the": 1, "no": 0})
    times = {"The": 1, "the": 3, "New York": 1, "": 1, "cards": 3}
    assert stored_counts(store) == {token: {"a": (n, 1)} for token, n in times.items()}


def test_a_stop_word_file_is_not_needed_again(connect, store, tmp_path):
    (path := tmp_path / "stop.txt").write_text("\ufeffPlease\n# card\n\nTHANKS\n", "utf-8")
    connect(stop_words=str(path))
    path.unlink()
    connect().learn("please block card thanks", "a")
    assert stored_counts(store).keys() == {"block", "card"}


@pytest.mark.parametrize(
    "options", [{"stem": "klingon"}, {"stop_words": "no-such-list"}, {"ngrams": 4}, {"tokenizer": "bpe"}]
)
def test_a_bad_feature_option_is_named_and_makes_no_model(connect, store, options):
    with pytest.raises(InvalidSetting, match=f"^{next(iter(options))} takes "):
        connect(**options)
    assert store.model not in store.models()


def test_an_option_that_contradicts_the_model_is_refused(connect):
    nb = connect(ngrams=2, stop_words="en")
    connect(ngrams=2, stop_words="english")
    with pytest.raises(SettingsMismatch, match="ngrams=2, not 1"):
        connect(ngrams=1)
    with pytest.raises(SettingsMismatch, match="--stem"):
        nb.configure(stem="english", alpha=0.5)
    assert nb.info()["settings"]["alpha"] is None


def test_a_word_is_not_the_categorical_value_that_it_looks_like():
    with Classifier() as nb:
        nb.learn(label="a", tokens=["channel=email"])
        nb.learn(label="b", categorical={"channel": "email"})
        nb.learn(label="a", categorical={"channel": "phone"})
        assert nb.info()["vocabulary"] == 1
        assert nb.tag(categorical={"other": "email"}).status == "no_evidence"


TAGS = "<p> </p> <br> <table> <td> <script> </script> <template> <svg> <title> <frameset> <!-- & &#0; <a x \0"


@seeded(300)
@given(st.lists(st.sampled_from(TAGS.split()), max_size=10).map("".join))
def test_broken_html_never_hides_the_text_before_it(rest):
    assert visible_text("<div>hello</div>" + rest).split()[0] == "hello"
