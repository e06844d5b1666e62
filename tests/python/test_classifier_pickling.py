"""Pickling, copying and showing a `Classifier`."""

import copy
import multiprocessing
import pickle
import pickletools
import socket
from concurrent.futures import ProcessPoolExecutor
from operator import methodcaller

import joblib
import numpy as np
import pytest

from stream_nb import Classifier, InvalidSetting, UnknownModel, river, sklearn
from stream_nb.lifecycle.follower import is_behind
from tests.browser import PHONE, fits_the_screen
from tests.models import class_sizes, in_word_order, stored_counts, tally
from tests.services import free_port
from tests.services.redis_servers import RedisServer

TEXTS, LABELS = ["win prize", "lunch noon"], ["spam", "ham"]


class Routed(Classifier):
    queue = None


def through_pickle(nb):
    return pickle.loads(pickle.dumps(nb))


def described(nb):
    info = nb.info()
    return info | {"store": None, "ledger": info["ledger"] | {"oldest_age_seconds": None}}


@pytest.mark.parametrize("duplicate", [through_pickle, copy.deepcopy])
def test_a_model_in_memory_is_copied_whole_and_then_lives_apart(duplicate):
    probes = [one["text"] for one in in_word_order(30, seed=1)]
    with Classifier(await_labels="1h", keep_text=True) as nb:
        nb.learn_many(in_word_order(400))
        nb.tag("w1 w2", id="waits")
        assert nb.info()["tuning"]["layer"]["in_use"]
        with duplicate(nb) as twin:
            assert described(twin) == described(nb)
            assert twin.tag_many(probes, explain=True) == nb.tag_many(probes, explain=True)
            assert list(twin.records()) == list(nb.records())
            assert twin.learn(id="waits", label="a") == tally(learned=1)
            assert twin.learn(id="0-1", label="d") == tally(corrected=1)
            assert twin.verify()["ok"]
        assert (nb.classes, len(list(nb.records(awaiting=True)))) == (["a", "b", "c"], 1)


@pytest.mark.parametrize("lags", [False, True])
def test_the_candidate_and_the_previous_model_come_along(lags):
    with Classifier(ngrams=1, likelihood="multinomial") as nb:
        nb.learn_many([*TEXTS, "more lunch", "lunch again"], [*LABELS, "ham", "ham"])
        nb.rebuild(ngrams=2)
        nb.promote()
        nb.rebuild(ngrams=3, balance="under")
        if lags:
            nb.learn("a late prize draw", "spam")
        with through_pickle(nb) as twin, through_pickle(nb) as other:
            assert described(twin) == described(nb)
            assert is_behind(twin._store.in_role("candidate")) == lags
            assert twin.promote() == nb.promote()
            assert stored_counts(twin._store) == stored_counts(nb._store)
            assert class_sizes(twin.info()) == {"ham": 1, "spam": 1 + lags}
            other.rollback()
            assert (other.info()["settings"]["ngrams"], other.info()["records"]) == (1, 4 + lags)


def test_a_pickle_holds_plain_values_with_the_options_and_a_subclasses_attributes():
    options = {"text_field": iter(["body"]), "only": {"lang": "en"}, "prior": {"spam": 0.9}, "stem": "off"}
    with Routed(model="m", **options, max_staleness=np.float32(1), max_classes=2, no_ids=1) as nb:
        nb.queue = "support"
        nb.learn_many([{"body": text, "lang": "en"} for text in TEXTS], LABELS)
        packed = pickle.dumps(nb)
        assert b"stream_nb." not in packed and packed == pickle.dumps(nb)
        with pickle.loads(packed) as twin:
            assert (type(twin), twin.queue, twin._engine.options) == (Routed, "support", nb._engine.options)
            assert twin.tag({"body": "new", "lang": "en"}).confidence == pytest.approx(0.9)


def test_a_stored_model_is_pickled_as_its_address(store_url, model_name):
    with Classifier(store_url, model_name, ngrams=1, likelihood="multinomial", max_staleness=0) as nb:
        nb.learn_many(TEXTS, LABELS)
        with Classifier(store_url, model_name) as other:
            other.rebuild(ngrams=2)
            other.promote()
        assert nb.tag("win").label == "spam"  # it has followed, away from its own ngrams
        packed = pickle.dumps(nb)
        assert len(packed) < 2000
        with pickle.loads(packed) as twin:
            twin.learn("invoice", "billing")
        assert nb.classes == ["billing", "ham", "spam"]
        nb.drop()
        with pickle.loads(packed) as twin, pytest.raises(UnknownModel):
            twin.info()


@pytest.fixture(scope="module")
def guarded():
    with RedisServer(password="hunter2") as server:
        yield server.url


def in_another_program(monkeypatch):
    monkeypatch.setattr(multiprocessing.current_process(), "authkey", bytes(range(32)))
    for name in ("STREAM_NB_STORE", "STREAM_NB_STORE_FILE"):
        monkeypatch.delenv(name, raising=False)


def test_a_saved_file_holds_no_password_and_the_copy_takes_it_from_the_environment(
    guarded, tmp_path, monkeypatch
):
    nb, stream = Classifier(guarded, "saved"), river.StreamNBClassifier(guarded, "saved")
    fitted = sklearn.StreamNBClassifier(guarded, "saved").fit(TEXTS, LABELS)
    assert stream.predict_one("win") == "spam"
    joblib.dump([nb, fitted, stream, fitted.get_params()], file := tmp_path / "all.joblib")
    assert b"hunter2" not in file.read_bytes()

    in_another_program(monkeypatch)
    with pytest.raises(InvalidSetting, match="Set STREAM_NB_STORE"):
        joblib.load(file)
    monkeypatch.setenv("STREAM_NB_STORE", guarded + "/1")  # which is another store
    with pytest.raises(InvalidSetting, match="Set STREAM_NB_STORE"):
        joblib.load(file)
    monkeypatch.setenv("STREAM_NB_STORE", guarded + "/0")
    nb, fitted, stream, _ = joblib.load(file)
    assert [nb.tag("win").label, *fitted.predict(["win"]), stream.predict_one("win")] == ["spam"] * 3
    assert "hunter2" in fitted.store and "hunter2" not in repr(fitted)


@pytest.mark.parametrize(
    "url",
    [
        "redis://127.0.0.1?db=2&pass%77ord=hunter2",
        "rediss://127.0.0.1?ssl_password=a@hunter2",
        "redis+sentinel://ann:a@hunter2@127.0.0.1/main?sentinel_password=hunter2",
        "unix://:hunter2@/no/redis.sock",
        "redis://:a/b?hunter2@127.0.0.1",
    ],
)
def test_no_secret_in_a_url_is_pickled(url):
    packed = pickle.dumps(sklearn.StreamNBClassifier(url))
    assert b"hunter2" not in packed and pickle.loads(packed).store == url


def test_a_url_without_a_secret_needs_no_environment(monkeypatch):
    packed = pickle.dumps(sklearn.StreamNBClassifier(url := "redis://127.0.0.1?db=2&socket_timeout=1"))
    in_another_program(monkeypatch)
    assert pickle.loads(packed).store == url


def test_a_password_is_not_sealed_with_a_key_that_the_program_chose(monkeypatch):
    monkeypatch.setattr(multiprocessing.current_process(), "authkey", b"guess me")
    monkeypatch.delenv("STREAM_NB_STORE", raising=False)
    with pytest.raises(InvalidSetting, match="Set STREAM_NB_STORE"):
        through_pickle(Classifier("redis://:hunter2@127.0.0.1"))


@pytest.mark.slow
def test_spawned_and_loky_pools_get_the_password(guarded, monkeypatch):
    monkeypatch.delenv("STREAM_NB_STORE", raising=False)
    learn = methodcaller("learn_many", TEXTS, LABELS)
    with Classifier(guarded, "pooled") as nb:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(learn, nb).result()
        joblib.Parallel(n_jobs=2, backend="loky")([joblib.delayed(learn)(nb)])
        assert class_sizes(nb.info()) == {"ham": 2, "spam": 2}


def test_pickles_name_only_public_paths():
    stream = river.StreamNBClassifier("sqlite:///:memory:")
    stream.learn_one("win", "spam")
    packed = pickle.dumps([Classifier(), stream, sklearn.StreamNBClassifier().fit(TEXTS, LABELS)])
    strings = {text for _, text, _ in pickletools.genops(packed) if isinstance(text, str)}
    assert {text for text in strings if text.startswith("stream_nb")} == {
        "stream_nb",
        "stream_nb.river",
        "stream_nb.sklearn",
    }


def test_a_relative_path_keeps_pointing_at_the_same_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "elsewhere").mkdir()
    with Classifier("sqlite:///a.db") as nb:
        nb.learn_many(TEXTS, LABELS)
        monkeypatch.chdir("elsewhere")
        with through_pickle(nb) as twin:
            assert twin.tag("win").label == "spam"


def test_a_closed_model_in_memory_is_not_pickled_as_an_empty_one():
    with Classifier("sqlite:///:memory:") as nb:
        nb.learn_many(TEXTS, LABELS)
        copy.copy(nb).learn("invoice", "billing")
        assert through_pickle(nb).classes == ["billing", "ham", "spam"]
    with pytest.raises(pickle.PicklingError, match="closed"):
        pickle.dumps(nb)
    assert repr(nb) == "<Classifier 'default' in memory: closed>"


def test_repr_says_what_is_there(tmp_path):
    with Classifier(url := f"sqlite:///{tmp_path}/a.db", "m") as nb:
        assert repr(nb) == f"<Classifier 'm' in {url}: no such model>" and not list(tmp_path.iterdir())
        nb.learn_many(["a", "b", "c"], ["x\x1by", 7, 7])
        assert repr(nb) == f"<Classifier 'm' in {url}: 3 records in 2 classes (7, 'x\\x1by')>"
    assert "not opened" in repr(object.__new__(Classifier))


def test_a_store_that_is_down_or_silent_is_shown_without_its_password(monkeypatch):
    with Classifier(f"redis://ann:hunter2@127.0.0.1:{free_port()}/0?password=hunter2") as nb:
        for text in (repr(nb), nb._repr_html_()):
            assert "Cannot reach Redis" in text and "hunter2" not in text
    monkeypatch.setattr("stream_nb.python.summary._PATIENCE", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        shown = repr(Classifier(f"redis://:hunter2@{address}"))
    assert shown == f"<Classifier 'default' in redis://{address}: the store does not answer>"


def test_a_notebook_shows_labels_as_text(page):
    labels = ["<img src=x onerror=alert(1)>", "</td><b>$1 & $2", "w" * 128, *(f"team {n}" for n in range(20))]
    with Classifier(ngrams=2) as nb:
        nb.learn_many(["hello"] * 26, labels + labels[:3])
        page.set_viewport_size(PHONE)
        page.set_content(nb._repr_html_())
    text = page.inner_text("body")
    assert all(part in text for part in (*labels[:3], "26 records in 23 classes", "ngrams=2", "And 8 more"))
    assert page.locator("img").count() == 0 and fits_the_screen(page)
