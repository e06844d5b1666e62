import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from stream_nb import InvalidSetting, SettingsMismatch, StreamNBError, UnknownModel
from stream_nb.core.settings import Choices
from stream_nb.lifecycle.configure import configure_model
from stream_nb.lifecycle.merge import merge_labels
from stream_nb.lifecycle.prune import prune
from stream_nb.lifecycle.snapshot import export_snapshot
from stream_nb.lifecycle.verify import verify
from stream_nb.model.creation import create_model
from stream_nb.model.state import read_model
from stream_nb.store.protocol import Commit
from tests.models import Watched, assert_batch_fit, made_up, stored_table


def test_a_model_is_made_once(store):
    create_model(store, Choices.of({"ngrams": 2}))
    with pytest.raises(StreamNBError, match="exists"):
        create_model(store, Choices.of({}))
    assert read_model(store).settings.ngrams == 2


def test_learners_that_make_a_model_at_once_share_it(connect, store):
    batches = [made_up(5, seed=seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda nb, batch: nb.learn_many(batch), [connect() for _ in batches], batches))
    assert_batch_fit(store, [record for batch in batches for record in batch])


def test_tagging_and_looking_make_no_model(connect, store):
    nb = connect(alpha=0.5)
    assert nb.tag("hello").status == nb.tag_many(["hello"])[0].status == "untrained"
    with pytest.raises(UnknownModel, match=store.model):
        nb.info()
    assert store.model not in store.models()


@pytest.mark.parametrize(
    "newer",
    [{"format": 4, "settings": "laid out anew"}, {"settings": {"tokenizer_version": 99}}],
    ids=["format", "tokenizer"],
)
def test_a_model_from_a_newer_release_is_refused_and_left_alone(nb, connect, store, tmp_path, newer):
    nb.learn_many(made_up(10))
    nb.tag("w0")
    head = read_model(store).head
    meta = json.dumps(json.loads(head.meta) | newer).encode()
    store.apply(Commit(generation=head.cursor.generation, time=0, writes={"state": {b"meta": meta}}))
    before = stored_table(store, "state")
    for call in (
        lambda: nb.tag("w0"),
        lambda: nb.learn("w0", "a"),
        lambda: connect().tag_many(["w0"]),
        lambda: connect().learn("w0", "a"),
        lambda: nb.configure(alpha=2),
        nb.info,
        lambda: prune(store, min_count=2),
        lambda: merge_labels(store, "a", "b"),
        lambda: verify(store),
        lambda: export_snapshot(store, tmp_path / "snapshot"),
    ):
        with pytest.raises(StreamNBError, match=r"newer\. Upgrade"):
            call()
    assert stored_table(store, "state") == before


def test_configure_changes_only_what_is_given_and_can_unset_it(nb):
    def changed():
        return {name: value for name, value in nb.info()["settings"].items() if value != defaults[name]}

    defaults = nb.info()["settings"]
    nb.configure(alpha="0.5", remember="50,000", await_labels=timedelta(hours=1))
    nb.configure(forget_after="30D", calibrate=False, allowed_labels=[1, " b "])
    assert changed() == {
        "alpha": 0.5,
        "remember": 50_000,
        "await_labels": "3600.000s",
        "forget_after": "30d",
        "calibrate": False,
        "allowed_labels": [1, "b"],
    }
    nb.configure(alpha="auto", forget_after="off", await_labels="off", calibrate="auto", allowed_labels="any")
    assert changed() == {"remember": 50_000}


def test_two_changes_of_settings_at_once_both_hold(nb, store):
    watched = Watched(store)
    watched.before_commit = lambda: nb.configure(alpha=0.5)
    settings = configure_model(watched, Choices.of({"min_confidence": 0.7})).settings
    assert (settings.alpha, settings.min_confidence) == (0.5, 0.7)


@pytest.mark.parametrize("store_url", [None])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("alpha", [0, -1, "nan", "much"]),
        ("likelihood", ["gaussian"]),
        ("weighting", ["idf"]),
        ("prior", ["flat", "a=0,b=1", "a=x", {}, {"a": float("inf")}]),
        ("min_confidence", [1.1, -0.1]),
        ("remember", [0, -5, 1.5, "1,5", "0s", "5 years", True]),
        ("forget_after", [0, "all"]),
        ("await_labels", [100, "soon"]),
        ("allowed_labels", ["", "a,,b", [], 5]),
    ],
)
def test_a_bad_setting_is_named_and_nothing_is_stored(store, name, values):
    version = create_model(store, Choices.of({})).version
    for value in values:
        with pytest.raises(InvalidSetting, match=f"^{name} takes "):
            configure_model(store, Choices.of({"unknown": "token", name: value}))
    assert read_model(store).version == version


def test_feedback_options_must_agree_with_the_model(connect):
    connect(forget_after=100)
    connect(forget_after="100")
    with pytest.raises(SettingsMismatch, match=r"forget_after=100, not 5.*configure"):
        connect(forget_after=5)


def test_info_describes_the_classes_and_their_most_telling_words(nb, store):
    nb.learn_many(["the win win prize", "the win", "the lunch", "the lunch noon"], ["spam"] * 2 + ["ham"] * 2)
    info = json.loads(json.dumps(nb.info(top=3)))
    assert (info["model"], info["format"], info["documents"], info["vocabulary"]) == (store.model, 3, 4, 5)
    assert info["classes"] == {
        "ham": {"documents": 2, "tokens": 5, "top_words": ["lunch", "noon"]},
        "spam": {"documents": 2, "tokens": 6, "top_words": ["win", "prize"]},
    }
