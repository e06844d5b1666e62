"""The life cycle through `Classifier`. tests/lifecycle has the rules themselves."""

from datetime import UTC, datetime, timedelta

import pytest

from stream_nb import Classifier, InvalidRecord, InvalidSetting, NothingSelected, UnknownModel
from tests.models import connect, store

__all__ = ["connect", "store"]

TEXTS, LABELS = ["dog bites man", "man bites dog"], ["usual", "news"]


@pytest.fixture
def nb(connect):
    """It would not look at the store again for an hour, so it sees a change only because it made it."""
    classifier = connect(
        meta_field="agent", ngrams=1, await_labels="1h", likelihood="multinomial", max_staleness=3600
    )
    for at, (text, label) in enumerate(zip(TEXTS, LABELS, strict=True)):
        classifier.learn(text, label, id=at, agent="ann", ts="2026-03-01")
    return classifier


def test_meta_fields_are_keywords_of_learning_and_tagging(nb):
    nb.tag("cat bites dog", id=7, agent="intake")
    assert [(one["id"], one["meta"]) for one in nb.records(awaiting=True)] == [("7", {"agent": "intake"})]
    assert [(one["id"], one["meta"]) for one in nb.records(limit=1)] == [("1", {"agent": "ann"})]
    with pytest.raises(TypeError, match=r"'customer'\. Choose from: .*agent"):
        nb.learn("hi", "news", customer="c-1")


def test_selectors_take_pythons_own_types(nb):
    nb.learn("hello", "news", id="x", agent=7)
    for selectors, expected in [
        ({"id": 0}, "0"),
        ({"id": (0, "x")}, "0x"),
        ({"where": {"agent": 7}}, "x"),
        ({"since": timedelta(minutes=5)}, "x"),
        ({"until": datetime(2026, 3, 2, tzinfo=UTC), "label": "news", "contains": None}, "1"),
    ]:
        assert [one["id"] for one in nb.records(**selectors)] == list(expected), selectors


def test_it_sees_its_own_revert_and_erase_at_once(nb):
    nb.learn(id=0, label="spam", agent="bob")
    assert nb.revert(where={"agent": "bob"}, dry_run=True)["restored"] == 1
    assert nb.erase(id=1, dry_run=True)["erased"] == 1
    assert nb.classes == ["news", "spam"]
    nb.revert(where={"agent": "bob"})
    assert nb.classes == ["news", "usual"]
    nb.erase(id=1)
    assert nb.classes == ["usual"]


@pytest.mark.parametrize("method", ["revert", "erase"])
def test_a_slip_in_the_selectors_never_widens_the_selection(nb, method):
    for selectors, error in [
        ({}, InvalidSetting),
        ({"id": (), "label": "news"}, InvalidSetting),
        ({"where": {}, "label": "news"}, InvalidSetting),
        ({"agent": "bob", "label": "news"}, TypeError),
        ({"label": "other"}, NothingSelected),
    ]:
        with pytest.raises(error):
            getattr(nb, method)(**selectors)
    assert nb.info()["records"] == 2


def test_it_follows_a_switch_whatever_features_it_was_made_with(nb, connect):
    idle = connect(ngrams=1)
    assert nb.rebuild(ngrams=2)["documents"] == 2
    nb.promote()
    for one in (nb, idle):
        assert one.tag("man bites dog").confidence == pytest.approx(0.8)
    nb.learn("cat naps", "usual", id=2)
    version = nb.rollback()["version"]
    assert nb.tag("cat").version == version and nb.info()["vocabulary"] == 5
    with pytest.raises(UnknownModel, match="no previous model"):
        nb.rollback()
    with pytest.raises(TypeError, match="'alpha'"):
        nb.rebuild(alpha=2)


def test_compare_takes_what_learn_many_takes(nb, store):
    nb.rebuild(ngrams=2)
    unseen = [f"{text} today" for text in TEXTS]
    result = nb.compare(unseen, LABELS)
    assert (result["accuracy"], result["difference"]) == ([0.5, 1], 0.5)
    for bad in ({"text": "no label"}, {"text": 5, "label": "news"}):
        records = [{"text": unseen[0], "label": LABELS[0]}, bad]
        with pytest.raises(InvalidRecord, match="At index 1"):
            nb.compare(records)
        assert nb.compare(records, errors="skip", with_=f"{store.model}@candidate")["documents"] == 1
    with pytest.raises(InvalidSetting, match="no texts"):
        nb.compare(labels=LABELS)


def test_the_candidate_opens_for_reading_only(nb, store, store_url):
    nb.rebuild(ngrams=2)
    with Classifier(store_url, f"{store.model}@candidate", ngrams=2) as candidate:
        assert candidate.tag("man bites dog").label == "news"
        assert len(list(candidate.records())) == 2
        for change in (
            lambda: candidate.learn("hi", "news"),
            lambda: candidate.configure(likelihood="multinomial"),
            lambda: candidate.erase(id=0),
            candidate.tune,
            candidate.promote,
        ):
            with pytest.raises(InvalidSetting, match="can only be read"):
                change()
