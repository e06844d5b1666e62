"""Under --multi-label too, a model always equals a batch fit on the records in force."""

import uuid

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from stream_nb import Classifier, NothingSelected, StreamNBError
from stream_nb.lifecycle import merge
from stream_nb.store import open_store
from tests.models import assert_batch_fit_of_sets, seeded, with_label_sets
from tests.oracles import Document, posterior

IDS, LABELS = st.integers(0, 4), st.sampled_from("abcd")
SETS = st.lists(LABELS, max_size=3, unique=True)
TEXTS = st.lists(st.sampled_from(["red", "green", "blue", "pink"]), min_size=1, max_size=4).map(" ".join)


class Life(RuleBasedStateMachine):
    """`said` holds each id's feedback in order of date, as (date, kind, labels)."""

    def __init__(self, url, folder):
        super().__init__()
        name, self.folder = f"m{uuid.uuid4().hex}", folder
        options = {"multi_label": True, "likelihood": "bernoulli", "weight_field": "weight"}
        self.nb, self.store = Classifier(url, name, max_staleness=0, **options), open_store(url, name)
        self.said, self.contents, self.names, self.closed, self.clock = {}, {}, {}, set(), 10**9

    def teardown(self):
        self.nb.drop()
        self.nb.close()
        self.store.close()

    def labels(self, id_):
        found = set()
        for _, kind, labels in sorted(self.said[id_]):
            now = {self.names.get(label, label) for label in labels}
            found = {"label": now, "add_labels": found | now, "remove_labels": found - now}[kind]
        return sorted(found)

    def tick(self):
        self.clock += 100
        return self.clock

    @rule(id_=IDS, text=TEXTS, labels=SETS, weight=st.sampled_from([1, 1, 3]))
    def learn(self, id_, text, labels, weight):
        if id_ not in self.said and id_ not in self.closed:
            self.nb.learn(text, labels, id=id_, ts=(date := self.tick()), weight=weight)
            self.said[id_], self.contents[id_] = [(date, "label", labels)], {"text": text, "weight": weight}

    @precondition(lambda self: self.said)
    @rule(
        data=st.data(),
        kind=st.sampled_from(["label", "add_labels", "remove_labels"]),
        labels=SETS,
        late=st.booleans(),
    )
    def correct(self, data, kind, labels, late):
        """Late feedback is dated between the last two. Each piece is sent twice."""
        id_ = data.draw(st.sampled_from(sorted(self.said)))
        said = sorted(self.said[id_])
        date = (said[-1][0] + said[-2][0]) // 2 if late and len(said) > 1 and not self.names else self.tick()
        is_new = all((kind, set(labels)) != (one[1], set(one[2])) for one in said)
        if (labels or kind == "label") and len(said) < 6 and is_new:
            self.nb.learn_many([{"id": id_, kind: labels, "ts": date}] * 2)
            self.said[id_].append((date, kind, labels))

    @precondition(lambda self: self.said and not self.names)
    @rule(data=st.data())
    def revert_one_change(self, data):
        id_ = data.draw(st.sampled_from(sorted(self.said)))
        if later := [one for one in sorted(self.said[id_])[1:] if one[1:] != ("add_labels", [])]:
            self.said[id_].remove(one := data.draw(st.sampled_from(later)))
            self.nb.revert(id=id_, since=one[0], until=one[0] + 0.5)
            self.said[id_].append((one[0], "add_labels", []))  # its date stays taken

    @rule(id_=IDS, for_good=st.booleans())
    def remove(self, id_, for_good):
        if self.said.pop(id_, None):
            self.nb.erase(id=id_) if for_good else self.nb.retract(id_, ts=self.tick())
            self.closed.add(id_)

    @rule(old=LABELS, new=LABELS)
    def merge(self, old, new):
        if old != new and {old, new} <= set(self.nb.classes):
            self.nb.merge_labels(old, new)
            # A removal of either label had its effect before they were one.
            self.said = {id_: [(0, "label", self.labels(id_))] for id_ in self.said}
            self.names = {label: new if now == old else now for label, now in self.names.items()} | {old: new}

    @rule()
    def restart_from_a_snapshot(self):
        self.nb.export(path := self.folder / "model.snapshot")
        self.nb.import_(path, replace=True)

    @rule()
    def rebuild_and_promote(self):
        self.nb.rebuild()
        self.nb.promote()

    @invariant()
    def equals_a_batch_fit(self):
        records = [self.contents[id_] | {"label": self.labels(id_)} for id_ in self.said]
        assert_batch_fit_of_sets(self.store, records)
        for label, share in self.nb.tag("red blue blue").probabilities.items():
            documents = [Document.of(one | {"label": label in one["label"]}) for one in records]
            expected = posterior(documents, Document.of({"text": "red blue blue"}), "bernoulli")
            assert share == pytest.approx(expected[True], abs=1e-9)


@pytest.mark.slow
def test_a_model_always_equals_a_batch_fit_on_the_sets_in_force(store_url, tmp_path):
    run_state_machine_as_test(lambda: Life(store_url, tmp_path), settings=seeded(20, stateful_step_count=25))


@pytest.fixture
def tags(connect):
    return connect(multi_label=True, meta_field="agent")


def label_of(nb, id_):
    return next(nb.records(id=id_))["label"]


def test_two_people_who_each_add_a_label_keep_theirs_and_each_can_take_theirs_back(tags, connect):
    tags.learn("refund and parcel", ["billing"], id=1)
    tags.learn(id=1, add_labels=["late"], agent="ann", ts="2100-01-02")
    connect().learn({"id": 1, "add_labels": ["urgent"], "agent": "bob", "ts": "2100-01-01"})
    assert label_of(tags, 1) == ["billing", "late", "urgent"]
    tags.revert(where={"agent": "bob"})
    assert label_of(tags, 1) == ["billing", "late"]
    with pytest.raises(NothingSelected):
        tags.revert(id=1, label="billing", since="2099-01-01")


def test_more_changes_than_the_history_keeps_all_hold(tags):
    tags.learn("many tags", [], id=1)
    for label in (labels := list("abcdefghijklmnop")):
        tags.learn(id=1, add_labels=[label])
    assert label_of(tags, 1) == labels


@pytest.mark.parametrize("how", ["awaited", "automatic"])
def test_a_first_change_starts_from_the_models_own_answer(tags, how):
    tags.configure(await_labels="1d")
    tags.learn_many(with_label_sets(200))
    served = tags.tag("ab ac bb bc", id="t").labels
    assert sorted(served) == ["a", "b"]
    if how == "automatic":
        tags.learn("ab ac bb bc", served, id="t", label_source="auto")
    tags.learn(id="t", add_labels=["c"], remove_labels=["a"])
    tags.learn(id="t", label=["d"], label_source="auto")
    assert label_of(tags, "t") == ["b", "c"]


def test_an_interrupted_merge_is_finished_by_the_next_and_counts_each_record_once(tags, store, monkeypatch):
    tags.learn_many(records := with_label_sets(60))
    with monkeypatch.context() as patch:
        patch.setattr(merge, "_count_once", lambda store: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            tags.merge_labels("a", "b")
    both = next(one for one in records if {"a", "b"} <= set(one["label"]))
    tags.retract(both["id"])
    tags.merge_labels("a", "b")
    merged = [one | {"label": sorted({label.replace("a", "b") for label in one["label"]})} for one in records]
    assert_batch_fit_of_sets(store, [one for one in merged if one["id"] != both["id"]])


def test_removing_a_label_does_not_remove_the_one_that_it_is_later_merged_into(tags):
    tags.learn_many(["refund", "payment"], [["a"], ["b"]])
    tags.learn("refund a payment", ["a", "b"], id=1)
    tags.learn(id=1, remove_labels=["a"])
    tags.merge_labels("a", "b")
    tags.learn(id=1, add_labels=["c"])
    assert label_of(tags, 1) == ["b", "c"]


def test_forgetting_and_pruning_count_each_record_once(connect, store):
    nb, records = connect(multi_label=True, forget_after=30), with_label_sets(120)
    nb.learn_many([*records, {"text": "once", "label": ["a", "b", "c"]}])
    assert_batch_fit_of_sets(store, [*records[-29:], {"text": "once", "label": ["a", "b", "c"]}])
    nb.prune(min_count=2)
    assert nb.tag("once").status == "no_evidence"
    assert nb.verify()["ok"]


def test_labels_are_not_merged_once_records_have_left_the_ledger(connect):
    nb = connect(multi_label=True, remember=20)
    nb.learn_many(with_label_sets(120))
    with pytest.raises(StreamNBError, match="would count twice"):
        nb.merge_labels("a", "b")
    assert nb.merge_labels("a", "renamed")["label"] == "renamed"
    assert nb.verify()["ok"]
