import pytest

from stream_nb import Classifier
from stream_nb.core.errors import InvalidSetting, StreamNBError, UnknownModel
from stream_nb.core.settings import Choices
from stream_nb.lifecycle import follower
from stream_nb.lifecycle.rebuild import rebuild
from stream_nb.lifecycle.verify import verify
from stream_nb.monitoring.describe import describe
from stream_nb.store import open_store
from tests.models import class_sizes, in_word_order, made_up, stored_counts, stored_table

RECORDS = [
    {"id": 1, "text": "The <b>cards</b> were charged twice, 我要退款", "label": "billing"},
    {"id": 2, "text": "the running İzmir shops", "tokens": ["Given token", "running"], "label": "other"},
    {
        "id": 3,
        "text": "a b",
        "categorical": {"via": "chat", "day": "mon"},
        "numeric": {"n": 2},
        "label": "other",
    },
    {"id": 4, "counts": {"the": 2}, "label": "billing"},
    {"tokens": ["only", "tokens"], "label": "billing"},
]
FROM_TOKENS = [
    ({}, {"ngrams": 3}),
    ({"ngrams": 3}, {"ngrams": 2}),
    ({"ngrams": 2}, {"stop_words": "en", "stem": "english"}),
    ({"stop_words": "en", "stem": "english"}, {"ngrams": 2}),
    ({"tokenizer_version": 1}, {"field_pairs": True}),
]
FROM_TEXT = [
    ({}, {"html": True}),
    ({"ngrams": 2}, {"tokenizer": "whitespace"}),
    ({"tokenizer_version": 1}, {"tokenizer_version": 2}),
    ({"stem": "english"}, {"stem": "off"}),
    ({"stop_words": "en"}, {"stop_words": "off"}),
    ({"stem": "english"}, {"stop_words": "en"}),
]


def counts_of_a_new_model(folder, records, **options):
    with Classifier(url := f"sqlite:///{folder}/new.db", **options) as nb, open_store(url) as store:
        nb.learn_many(records)
        return stored_counts(store)


@pytest.mark.parametrize(
    ("old", "changes", "keep_text"),
    [*((*case, False) for case in FROM_TOKENS), *((*case, True) for case in FROM_TEXT)],
)
def test_the_candidate_equals_a_new_model_with_those_settings(
    connect, store, tmp_path, old, changes, keep_text
):
    connect(**old, keep_text=keep_text).learn_many(RECORDS)
    assert rebuild(store, Choices.of(changes))["documents"] == 5
    candidate = store.in_role("candidate")
    assert stored_counts(candidate) == counts_of_a_new_model(tmp_path, RECORDS, **old | changes)
    assert verify(candidate) == []


@pytest.mark.parametrize(("old", "changes"), FROM_TEXT)
def test_without_text_it_names_what_the_tokens_do_not_allow(connect, store, old, changes):
    connect(**old).learn_many(RECORDS)
    option = "--" + next(iter(changes)).replace("_", "-")
    with pytest.raises(InvalidSetting, match=f"Changing {option} takes .* 3 records"):
        rebuild(store, Choices.of(changes))
    assert describe(store)["candidate"] is describe(store)["unfinished"] is None
    (notice,) = rebuild(store, Choices.of(changes), partial=True)["notices"]
    assert notice.startswith("3 records") and option in notice


def test_it_keeps_labels_by_id_alone_positions_awaiting_messages_and_other_settings(nb, store, listed):
    nb.configure(min_confidence=0.7, remember=5000)
    nb.learn_many(made_up(20))
    nb.tag_many([{"id": "labelled", "text": "x y"}, {"id": "waiting", "text": "y z"}])
    nb.learn_many([{"id": "labelled", "label": "new", "agent": "ann"}, {"id": "0-1", "label": "c"}])
    store.put(nb._engine.model.head.cursor.generation, "positions", {b"kafka/t/0": b"5"})
    rebuild(store, Choices.of({"ngrams": 2}))
    candidate = store.sibling(f"{store.model}@candidate")
    assert describe(candidate)["settings"] == describe(store)["settings"] | {"ngrams": 2}
    assert stored_table(candidate, "positions") == {b"kafka/t/0": b"5"}
    assert (listed(of=candidate), listed(awaiting=True, of=candidate)) == (listed(), listed(awaiting=True))
    assert stored_counts(candidate)["x y"] == {"new": (1, 1)}


def test_the_candidate_is_tuned_can_be_read_and_dropped_and_not_changed(connect, store, store_url):
    connect().learn_many(in_word_order(200))
    rebuild(store, Choices.of({"ngrams": 2}))
    assert describe(store)["candidate"]["bytes"] > 200 * 100
    with Classifier(store_url, f"{store.model}@candidate") as shadow:
        assert (shadow.tag("m3 m2 m1 m0").label, shadow.info()["tuning"]["layer"]["records"]) == ("b", 200)
        for change in (lambda: shadow.learn("hi", "a"), lambda: shadow.configure(alpha=2), shadow.tune):
            with pytest.raises(InvalidSetting, match="can only be read"):
                change()
    assert store.sibling(f"{store.model}@candidate").drop()
    assert (describe(store)["candidate"], describe(store)["documents"]) == (None, 200)


def test_a_ledger_that_lacks_records_is_refused_unless_partial(nb, store):
    nb.configure(remember=30)
    nb.learn_many(made_up(100))
    with pytest.raises(StreamNBError, match=r"70 records .* --partial"):
        rebuild(store, Choices())
    assert rebuild(store, Choices(), partial=True)["documents"] == 30
    assert verify(store.in_role("candidate")) == []


@pytest.mark.parametrize(("way", "size"), [("over", 70), ("under", 9)])
def test_balancing_gives_all_classes_one_size_and_loses_no_record(nb, store, listed, way, size):
    sizes = {"a": 70, "b": 21, "c": 9}
    nb.learn_many({"id": f"{c}{n}", "text": f"w{n}", "label": c} for c in sizes for n in range(sizes[c]))
    rebuild(store, Choices(), way)
    candidate = store.in_role("candidate")
    assert class_sizes(describe(candidate)) == dict.fromkeys(sizes, size)
    assert (len(listed(of=candidate)), verify(candidate)) == (100, [])


def test_a_killed_rebuild_leaves_the_last_candidate_and_the_next_clears_up(nb, store, monkeypatch):
    nb.learn_many(made_up(30))
    rebuild(store, Choices.of({"ngrams": 2}))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(follower.Copier, "copy", lambda *_: 1 / 0)
        rebuild(store, Choices.of({"ngrams": 3}))
    assert describe(store)["candidate"]["features"]["ngrams"] == 2
    rebuild(store, Choices.of({"ngrams": 3}))
    assert (describe(store)["candidate"]["features"]["ngrams"], describe(store)["unfinished"]) == (3, None)
    store.drop()
    with pytest.raises(UnknownModel):
        describe(store.in_role("candidate"))


def test_classes_that_have_left_the_ledger_are_named_and_promote_needs_partial(nb):
    nb.configure(remember=20)
    nb.learn_many(made_up(20, labels=["fax", "telex"]) + made_up(20, seed=1))
    assert "lacks the classes 'fax', 'telex'" in nb.rebuild(partial=True)["notices"][-1]
    with pytest.raises(StreamNBError, match=r"'fax', 'telex'.*--partial"):
        nb.promote()
    assert "fax" in nb.classes
    nb.promote(partial=True)
    assert nb.classes == ["a", "b", "c"]
