"""The Python API: the ways to hand records over, errors, staleness and threads."""

import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from stream_nb import Classifier, InvalidRecord, InvalidSetting, UnknownModel
from stream_nb.store import open_store
from tests.models import assert_batch_fit, class_sizes, made_up, tally

TEXTS, LABELS = ["win prize", "lunch noon", "lunch"], [1, 0, 0]
FRAME = pd.DataFrame({"text": TEXTS, "label": LABELS}, index=[9, 9, 3])


@pytest.fixture
def nb():
    with Classifier() as classifier:
        yield classifier


@pytest.mark.parametrize(
    "arguments",
    [
        lambda: (TEXTS, LABELS),
        lambda: (iter(TEXTS), iter(LABELS)),
        lambda: (np.array(TEXTS), np.array(LABELS)),
        lambda: (np.array(TEXTS, object), np.array(LABELS, np.float32)),
        lambda: (FRAME["text"], FRAME["label"]),
        lambda: (FRAME[["text"]], FRAME["label"].astype("category")),
        lambda: (FRAME,),
        lambda: (FRAME.convert_dtypes(),),
        lambda: (FRAME.convert_dtypes(dtype_backend="pyarrow"),),
        lambda: (FRAME.to_dict("records"),),
        lambda: ([row for _, row in FRAME.iterrows()],),
    ],
)
def test_records_can_come_in_any_usual_container(nb, arguments):
    assert nb.learn_many(*arguments()) == tally(learned=3)
    assert nb.info()["classes"] == {"0": {"documents": 2, "tokens": 3}, "1": {"documents": 1, "tokens": 2}}
    assert repr([prediction.label for prediction in nb.tag_many(arguments()[0])]) == "[1, 0, 0]"


def test_in_a_frame_nan_means_missing():
    frame = pd.DataFrame(
        {
            "subject": ["win", None, "lunch", "noon"],
            "body": ["prize", "offer", np.nan, "today"],
            "team": ["spam", "spam", "ham", None],
            "key": [1, np.nan, 3, 4],
            "when": pd.to_datetime(["2024-01-01", None, "2024-01-03", None]),
            "size": [1.0, np.nan, 3.0, 4.0],
            "via": pd.Categorical(["sms", None, "mail", "sms"]),
            "tokens": [["x"], None, np.array(["y"]), None],
        }
    )
    fields = {"label_field": "team", "id_field": "key", "ts_field": "when", "text_field": ["subject", "body"]}
    with Classifier(**fields, numeric_field="size", categorical_field=["via"]) as nb:
        assert nb.learn_many(frame, errors="skip") == tally(learned=3, rejected=1)
        assert nb.info()["classes"] == {
            "ham": {"documents": 1, "tokens": 2},
            "spam": {"documents": 2, "tokens": 4},
        }
        assert nb.info()["fields"] == {"numeric": ["size"], "categorical": ["via"]}
        assert repr([prediction.id for prediction in nb.tag_many(frame)]) == "[1, None, 3, 4]"
        assert nb.tag_many([frame.iloc[1]]) == nb.tag_many(["offer"])
        assert nb.learn(label="ham", id="1", ts="2023-12-31") == tally(duplicates=1)
        assert nb.learn(label="ham", id="1", ts="2024-01-02") == tally(corrected=1)


def test_a_long_frame_is_read_to_its_end(nb):
    frame = pd.DataFrame({"text": "word", "label": np.arange(10_050) >= 10_000, "other": np.nan})
    nb.learn_many(frame)
    assert class_sizes(nb.info()) == {"false": 10_000, "true": 50}


def test_a_gap_in_a_column_of_texts_is_a_record_without_content(nb):
    nb.learn_many(TEXTS, LABELS)
    column = pd.Series(["win", None])
    assert nb.tag_many(column) == nb.tag_many(column.to_frame("text"))


def test_pandas_is_not_needed():
    script = """if True:
        import sys
        from stream_nb import Classifier
        nb = Classifier()
        nb.learn_many(["win", "lunch"] * 100, ["spam", "ham"] * 100)
        print(nb.tag_many(["win"] * 100)[0].label, {"pandas", "sklearn"} & sys.modules.keys())
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "spam set()\n"


@pytest.mark.parametrize(
    "arguments",
    [("one text", "label"), ({"text": "a", "label": "b"},), (TEXTS, LABELS[:2]), (iter(TEXTS), [1])],
)
def test_a_muddled_call_is_refused_before_anything_is_learned(nb, arguments):
    with pytest.raises(InvalidSetting):
        nb.learn_many(*arguments)
    assert nb.info()["documents"] == 0


def test_a_mistyped_keyword_is_named(nb):
    for call in (Classifier, nb.configure, nb.tag, nb.learn):
        with pytest.raises(TypeError, match="'alhpa'"):
            call(alhpa=1)
    with pytest.raises(InvalidSetting, match="'ignore'"):
        nb.learn("a", "b", errors="ignore")


def test_a_bad_record_raises_and_says_how_far_learning_got(nb):
    records = [*made_up(2500), {"text": 5, "label": "a", "id": "bad"}, *made_up(5, seed=1)]
    with pytest.raises(InvalidRecord, match="At index 2500") as raised:
        nb.learn_many(records)
    learned = nb.info()["documents"]
    assert f"The first {learned} records were committed" in raised.value.__notes__[0]
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (copy.reason, copy.field, copy.id) == ("invalid_field", "text", "bad")
    assert nb.learn_many(records, errors="skip") == tally(
        learned=2505 - learned, duplicates=learned, rejected=1
    )


def test_half_an_emoji_does_not_cost_the_message(nb):
    nb.learn_many(["win \ud83d", "lunch"], ["spam", "ham"])
    assert nb.tag("\ude00 win").label == "spam"


def test_classifiers_in_memory_are_apart_and_leave_no_file(nb, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Classifier() as other:
        other.learn_many(TEXTS, LABELS)
    assert (nb.info()["documents"], list(tmp_path.iterdir())) == (0, [])


def test_own_writes_are_seen_at_once_and_others_within_max_staleness(store_url, model_name):
    with (
        Classifier(store_url, model_name, max_staleness=3600, likelihood="multinomial") as patient,
        Classifier(store_url, model_name, max_staleness=0) as eager,
    ):

        def labels():
            return patient.tag("win").label, eager.tag("win").label

        patient.learn_many(["win", "lunch"], ["spam", "ham"])
        assert labels() == ("spam", "spam")
        patient.learn("win win win", "ham", id=1)
        assert labels() == ("ham", "ham")
        eager.retract(1)
        assert labels() == ("ham", "spam")
        patient.configure(prior="ham=0.99,spam=0.01")
        assert (patient.tag("win").version, *labels()) == (eager.info()["version"], "ham", "ham")


def test_a_dropped_model_is_untrained_and_learning_says_so_before_it_starts_anew(store_url, model_name):
    with Classifier(store_url, model_name, max_staleness=0) as nb, open_store(store_url, model_name) as store:
        nb.learn_many(TEXTS, LABELS)
        assert nb.tag("win").label == 1
        store.drop()
        assert nb.tag("win").status == nb.tag_many(["win"])[0].status == "untrained"
        with pytest.raises(UnknownModel):
            nb.learn("win", "a")
        nb.learn_many(["win", "lunch"], ["a", "b"])
        assert (nb.tag("win").label, nb.classes) == ("a", ["a", "b"])


def test_threads_can_share_one_classifier_and_each_answer_is_of_one_version(store_url, model_name):
    def learn(number):
        for turn in range(25):
            nb.learn_many(pair(f"{number}-{turn}"))
            assert nb.tag(tokens=[f"{number}-{turn}"]).oov_rate == 0

    def pair(token):
        return [{"tokens": ["win", token], "label": "spam"}, {"tokens": ["lunch", token], "label": "ham"}]

    def tag(one):
        while not done.is_set():
            prediction = nb.tag("win") if one else nb.tag_many(["win", "lunch"])[0]
            pairs = prediction.version
            assert prediction.probabilities["spam"] == pytest.approx((pairs + 1) / (pairs + 2), abs=1e-12)
            done.wait(0.0001)

    done = threading.Event()
    with Classifier(store_url, model_name, likelihood="multinomial", cache_size=4) as nb:
        nb.learn_many(pair("first"))
        with ThreadPoolExecutor(5) as pool:
            taggers = [pool.submit(tag, one) for one in (True, False)]
            try:
                list(pool.map(learn, range(3)))
            finally:
                done.set()
        assert [tagger.result() for tagger in taggers] == [None, None]
    tokens = ["first", *(f"{number}-{turn}" for number in range(3) for turn in range(25))]
    with open_store(store_url, model_name) as store:
        assert_batch_fit(store, [record for token in tokens for record in pair(token)])


def test_closing_ends_the_thread_that_expires_records():
    before = set(threading.enumerate())
    with Classifier(forget_after="1h") as nb:
        nb.learn("win", "spam")
        (thread,) = set(threading.enumerate()) - before
    assert not thread.is_alive()
