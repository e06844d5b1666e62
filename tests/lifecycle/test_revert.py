import pytest

from stream_nb.core.errors import InvalidSetting, NothingSelected
from stream_nb.lifecycle.expiry import Expiry
from stream_nb.lifecycle.revert import revert
from stream_nb.lifecycle.selection import Selection
from stream_nb.model.state import read_model
from tests.models import Watched, assert_batch_fit, made_up, stored_table, tally


def taken_back(store, dry_run=False, **selectors):
    return tuple(revert(store, Selection.of(selectors), dry_run).values())


def by(agent, records, **changes):
    return [record | {"agent": agent} | changes for record in records]


@pytest.mark.parametrize("dated", [False, True])
def test_one_persons_labels_are_taken_back_and_a_replay_does_not_undo_that(nb, connect, store, dated, caplog):
    nb = connect(meta_field="agent", allow_reused_ids=True)
    good, spoiled = by("ann", made_up(30)), by("bob", made_up(40)[20:], label="wrong", text="vandal")
    feedback = [record | {"ts": 1e9 + at} if dated else record for at, record in enumerate(good + spoiled)]
    nb.learn_many(feedback)
    assert taken_back(store, dry_run=True, where="agent=bob") == (10, 10, 0)
    assert "wrong" in nb.classes
    assert taken_back(store, where="agent=bob") == (10, 10, 0)
    assert_batch_fit(store, good)
    assert nb.learn_many(feedback)["duplicates"] == 50
    assert_batch_fit(store, good)
    assert "was reverted" in caplog.text
    assert nb.learn(spoiled[0] | {"ts": "2100-01-01"})["corrected"] == 1


def test_the_result_does_not_depend_on_the_order_of_arrival(nb, store):
    ann, bob = (
        {"id": 1, "text": who, "label": who, "agent": who, "ts": ts} for who, ts in (("ann", 1), ("bob", 2))
    )
    nb.learn_many([bob, ann])
    assert taken_back(store, where="agent=bob") == (1, 0, 0)
    assert_batch_fit(store, [ann])


def test_a_selected_label_that_was_replaced_cannot_come_back_later(nb, store):
    first, second, third = ({"id": 1, "text": "hi", "label": who, "agent": who} for who in "abc")
    nb.learn_many([first, second, third])
    assert taken_back(store, where="agent=b") == (0, 0, 1)
    assert taken_back(store, id=1) == (1, 0, 0)
    assert_batch_fit(store, [first])
    assert taken_back(store, id=1) == (0, 1, 0)
    assert_batch_fit(store, [])


def test_nothing_from_before_a_retraction_comes_back(nb, store):
    nb.learn_many([{"id": 1, "text": "old", "label": "a"}, {"id": 1, "retract": True}])
    nb.learn("new", "b", id=1)
    assert taken_back(store, label="b") == (0, 1, 0)
    assert_batch_fit(store, [])


def test_an_id_can_go_back_and_forth_between_automatic_and_human_and_is_forgotten_once(nb, store, listed):
    automatic = {"id": 1, "text": "hi there", "label": "a", "label_source": "auto"}
    nb.learn(automatic)
    for label in "bc":
        nb.learn(id=1, label=label)
        assert taken_back(store, id=1) == (1, 0, 0)
        assert_batch_fit(store, [automatic])
        assert [record["label_source"] for record in listed()] == ["auto"]
    nb.configure(forget_after="1h")
    Expiry(store).expire(now=2**52)
    assert_batch_fit(store, [])


def test_a_killed_run_is_finished_by_the_next_and_takes_one_label_from_each(nb, store):
    records = [record | {"text": record["text"] + " common"} for record in made_up(2500)]
    nb.learn_many(records)
    nb.learn_many({"id": record["id"], "label": "wrong"} for record in records)
    dying = Watched(store)
    dying.after_commit = lambda: 1 / 0
    with pytest.raises(ZeroDivisionError):
        taken_back(dying, contains="common")
    assert 0 < taken_back(store, contains="common")[0] < 2500
    assert_batch_fit(store, records)


@pytest.mark.parametrize(("selectors", "error"), [({}, InvalidSetting), ({"label": "x"}, NothingSelected)])
def test_no_selector_and_no_match_change_nothing(nb, store, selectors, error):
    nb.learn_many(made_up(5))
    before = read_model(store).version
    with pytest.raises(error, match="selector"):
        taken_back(store, **selectors)
    assert read_model(store).version == before


def test_a_label_that_a_retraction_cut_off_is_not_there_to_take_back(nb, store):
    nb.learn({"id": "x", "text": "first", "label": "a", "agent": "bob"})
    nb.retract("x")
    nb.learn({"id": "x", "text": "second", "label": "b", "agent": "ann"})
    with pytest.raises(NothingSelected):
        taken_back(store, where="agent=bob")


@pytest.mark.parametrize("later_date", [False, True])
def test_learning_everything_again_leaves_only_the_changed_labels_to_revert(nb, store, listed, later_date):
    records = [one | ({"ts": "2020-01-01"} if later_date else {}) for one in made_up(300)]
    nb.learn_many(records)
    before, moment = listed(), store.read({}).now
    again = [one | ({"ts": moment + 1} if later_date else {}) for one in records]
    again[:3] = [one | {"label": "changed"} for one in again[:3]]
    assert nb.learn_many(again) == tally(corrected=3, duplicates=297)
    assert listed()[:297] == before[:297]
    assert taken_back(store, since=moment) == (3, 0, 0)
    assert_batch_fit(store, records)


def test_a_label_that_came_back_does_not_take_the_place_of_its_first_time(nb, store):
    for day, label in enumerate(["ham", "spam", "ham"], 1):
        nb.learn("lunch", label, id=1, ts=f"2020-01-0{day}")
    assert taken_back(store, since="2020-01-02") == (1, 0, 0)
    assert nb.classes == ["ham"]


def test_the_first_label_outlasts_any_number_of_corrections(nb, store):
    nb.learn("lunch", "ham", id=1, agent="ann")
    nb.learn_many({"id": 1, "label": f"junk{number}", "agent": "bob"} for number in range(20))
    assert taken_back(store, where="agent=bob") == (1, 0, 0)
    assert nb.classes == ["ham"]


def test_reverting_a_change_of_text_brings_the_earlier_text_back(nb, store):
    nb.learn("card charged twice", "billing", id=1)
    nb.learn(edit := {"text": "card charged thrice", "label": "billing", "id": 1})
    assert taken_back(store, id=1) == (1, 0, 0)
    assert nb.learn(edit) == tally(duplicates=1)
    assert_batch_fit(store, [{"text": "card charged twice", "label": "billing"}])
    assert nb.learn("card charged again", "billing", id=1) == tally(corrected=1)


def test_a_record_whose_only_label_was_reverted_can_be_labelled_by_id(nb, store, listed):
    nb.learn("card charged twice", "spam", id=1, customer="c17")
    assert taken_back(store, id=1) == (0, 1, 0)
    assert nb.learn(id=1, label="billing") == tally(learned=1)
    assert_batch_fit(store, [{"text": "card charged twice", "label": "billing"}])
    assert listed()[0]["meta"] == {"customer": "c17"}


def test_a_retraction_destroys_the_text_that_a_revert_has_kept(nb, store):
    nb.learn("zwicky", "spam", id=1)
    taken_back(store, id=1)
    nb.retract(1)
    assert b"zwicky" not in stored_table(store, "ledger")[b"1"]
