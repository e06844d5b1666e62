"""Which records the selectors of `records`, `revert` and `erase` mean."""

import pytest

from stream_nb import InvalidRecord, InvalidSetting, NothingSelected
from tests.models import assert_batch_fit, stored_table

TEXTS = {
    "x7": "see https://shop.example.com/users/x7.",
    "x70": "see https://shop.example.com/users/x70",
    "cart": "see https://shop.example.com/cart",
    "bob": "write to Bob@acme.com, please",
    "jim": "write to jim.bob@acme.com",
    "uk": "write to bob@acme.com.uk",
    "cpp": "it needs C++ too",
    "plan": "we have a plan C",
}
PHRASES = {"https://shop.example.com/users/x7": "x7", "bob@acme.com": "bob", "C++": "cpp"}


def ids(records):
    return sorted(record["id"] for record in records)


def learn_texts(nb):
    nb.learn_many({"id": name, "text": text, "label": "a"} for name, text in TEXTS.items())


def test_a_phrase_selects_only_the_records_that_have_that_text(nb):
    nb.configure(keep_text=True)
    learn_texts(nb)
    for phrase, name in PHRASES.items():
        assert ids(nb.records(contains=phrase)) == [name]
        assert nb.erase(contains=phrase)["erased"] == 1
    assert ids(nb.records()) == sorted(TEXTS.keys() - PHRASES.values())


@pytest.mark.parametrize("command", ["erase", "revert"])
def test_where_the_tokens_cannot_tell_it_stops_before_anything_changes(nb, store, command):
    learn_texts(nb)
    nb.tag("bob@acme.com", id="awaits")
    nb.configure(keep_text=True)
    nb.learn_many({"id": n, "text": " ".join(PHRASES), "label": "a"} for n in range(5))
    before = stored_table(store, "ledger")
    for phrase in PHRASES:
        with pytest.raises(InvalidSetting, match=r"cannot tell.*--keep-text.*--id"):
            getattr(nb, command)(contains=phrase)
    assert stored_table(store, "ledger") == before
    with pytest.raises(NothingSelected):
        getattr(nb, command)(contains="eve@other.org")
    assert ids(nb.records(contains="jim bob")) == ["jim"]


def test_a_stem_finds_records_to_list_but_not_to_erase(connect):
    nb = connect(stem="english")
    nb.learn_many([{"id": 1, "text": "he runs", "label": "a"}])
    assert ids(nb.records(contains="running")) == ["1"]
    with pytest.raises(InvalidSetting, match="cannot tell"):
        nb.erase(contains="running")


def test_a_records_meta_fields_stay_with_it_and_a_labels_with_that_label(nb):
    nb.learn("charged twice", "billing", id=1, customer="c17", agent="ann")
    for number in range(12):
        nb.learn(id=1, label=f"team{number}", agent="bob")
        assert [one["meta"] for one in nb.records(where={"customer": "c17"})] == [
            {"customer": "c17", "agent": "bob"}
        ]
    nb.learn(id=1, label="account")
    assert [one["meta"] for one in nb.records()] == [{"customer": "c17"}]
    assert nb.revert(where={"agent": "ann"}) == {"restored": 0, "retracted": 0, "superseded": 1}
    assert nb.erase(where={"customer": "c17"})["erased"] == 1


@pytest.mark.parametrize("text", ["my card was charged twice", "the parcel never arrived"])
def test_tagging_does_not_change_what_a_learned_record_is_or_whose(nb, store, text):
    nb.learn("my card was charged twice", "billing", id=1, customer="c17")
    nb.tag(text, id=1, customer="c99")
    nb.learn(id=1, label="fraud")
    assert_batch_fit(store, [{"text": "my card was charged twice", "label": "fraud"}])
    assert ids(nb.records(where={"customer": "c17"})) == ["1"]
    assert not [*nb.records(where={"customer": "c99"}), *nb.records(awaiting=True)]
    with pytest.raises(NothingSelected):
        nb.erase(where={"customer": "c99"})


@pytest.mark.parametrize(
    ("text", "customer", "learned"),
    [
        ("the parcel never arrived", "c17", "my card was charged twice"),
        ("my card was charged twice today", "c99", "my card was charged twice"),
        ("my card was charged twice today", None, "my card was charged twice today"),
    ],
)
def test_only_an_edit_takes_the_place_of_an_awaiting_message(nb, store, caplog, text, customer, learned):
    nb.tag("my card was charged twice", id=1, customer="c17")
    nb.tag(text, id=1, customer=customer)
    assert ("had it first" in caplog.text) == (text != learned)
    nb.learn(id=1, label="billing")
    assert_batch_fit(store, [{"text": learned, "label": "billing"}])
    assert ids(nb.records(where={"customer": "c17"})) == ["1"]


def test_with_reused_ids_allowed_the_latest_message_awaits_but_the_record_is_not_its_customers(nb, connect):
    nb.learn("my card was charged twice", "billing", id=1, customer="c17")
    tagger = connect(allow_reused_ids=True)
    for number in (1, 2):
        tagger.tag("cannot log in", id=number, customer="c42")
        tagger.tag("the parcel never arrived", id=number, customer="c99")
    assert [one["tokens"][0] for one in nb.records(awaiting=True, where={"customer": "c99"})] == ["the"]
    nb.erase(where={"customer": "c99"})
    assert (ids(nb.records()), ids(nb.records(awaiting=True))) == (["1"], [])


def test_a_record_does_not_take_the_meta_fields_of_another_message_that_had_its_id(nb):
    nb.tag("the parcel never arrived", id=1, customer="c99")
    nb.learn("my card was charged twice", "billing", id=1)
    assert [one["meta"] for one in nb.records()] == [{}]


def test_processes_that_were_not_told_of_a_meta_field_keep_it_too(nb, connect):
    nb.tag("the parcel never arrived", id=1, customer="c17")
    connect().learn({"id": 2, "text": "charged twice", "label": "billing", "customer": "c17"})
    connect().tag({"id": 3, "text": "cannot log in", "customer": "c17"})
    assert nb.erase(where={"customer": "c17"})["erased"] == 3


def test_an_evicted_id_cannot_be_labelled_through_its_awaiting_message(nb):
    nb.configure(remember=2)
    nb.tag("charged twice", id=1)
    nb.learn(id=1, label="billing")
    nb.learn_many(["cannot log in", "new password"], ["account", "account"])
    with pytest.raises(InvalidRecord, match="unknown_id"):
        nb.learn(id=1, label="fraud")
    assert nb.info()["records"] == 3


def test_a_records_meta_fields_count_also_if_they_arrive_after_a_later_label(nb):
    nb.learn("charged twice", "fraud", id=1, ts="2024-02-01")
    nb.learn("charged twice", "billing", id=1, ts="2024-01-01", customer="c17")
    assert ids(nb.records(where={"customer": "c17"}, label="fraud")) == ["1"]


def test_the_names_that_a_model_stores_are_bounded(nb, connect):
    nb.learn("hello", "a")
    with pytest.raises(InvalidSetting, match="over 2 field names"):
        connect(meta_field="third", max_fields=2).learn("hello", "a")
