import pytest

from stream_nb import InvalidRecord
from stream_nb.core.records import Record
from stream_nb.evaluation.runs import numbered, progressive
from stream_nb.lifecycle.verify import verify
from stream_nb.model import counters
from stream_nb.model.state import read_model
from tests.cli.conftest import nb as shell
from tests.models import assert_batch_fit, made_up, stored_counts, storing

__all__ = ["shell"]


def test_a_field_called_weight_is_read_only_where_the_option_names_it(nb, store):
    nb.learn_many([record | {"weight": 80.5} for record in made_up(20)])
    assert_batch_fit(store, made_up(20))


@pytest.mark.parametrize("size", [3, 20], ids=["one by one", "by column"])
def test_a_weight_is_found_along_a_dotted_path(connect, store, size):
    records = made_up(size)
    connect(weight_field="by.n").learn_many([record | {"by": {"n": 4}} for record in records])
    assert_batch_fit(store, [record | {"weight": 4} for record in records])


def test_the_largest_counts_stay_exact_and_a_larger_weight_by_id_is_refused(connect, store):
    nb = connect(weight_field="n")
    nb.learn_many({"id": at, "counts": {"a": 10**6 + at}, "label": "x", "n": 999} for at in range(1, 100))
    with pytest.raises(InvalidRecord, match="weight of 1,000 must be at most 1,000,000,000"):
        nb.learn({"id": 1, "label": "x", "n": 1000})
    nb.learn_many({"id": at, "retract": True} for at in range(2, 100))
    assert stored_counts(store) == {"a": {"x": (999 * (10**6 + 1), 999)}}


def test_an_awaited_message_takes_the_weight_that_comes_with_its_label(connect, store):
    nb = connect(weight_field="n", await_labels="1d")
    nb.tag({"id": 1, "text": "a", "n": 9})
    nb.learn({"id": 1, "label": "x", "n": 3})
    assert_batch_fit(store, [{"text": "a", "label": "x", "weight": 3}])


def test_evicted_records_stay_learned_with_their_weights(connect, store):
    records = [record | {"weight": 1 + at} for at, record in enumerate(made_up(10, fields=True))]
    (nb := connect(weight_field="weight", remember=6)).learn_many(records)
    assert nb.info()["ledger"]["evicted"] == 1 + 2 + 3 + 4
    assert_batch_fit(store, records)


def test_verify_finds_a_wrong_surplus(connect, store):
    connect(weight_field="n").learn("a", "x", weight=5)
    store.apply(read_model(store).commit(counters={counters.SURPLUS: 1}))
    assert verify(store) == ["The total 'surplus::' is 5, but the ledger gives 4."]


@pytest.mark.parametrize(
    "table",
    [
        "label,Times,text\nx,3,a\nx,3.0,b, c\ny,,a\ny,NULL,b\ny,2.5,a\n",
        "label;times;text\nx;3;a\nx;3,0;b, c\ny; ;a\ny;#N/A;b\ny;2,5;a\n",
    ],
)
def test_a_table_has_weights_as_a_spreadsheet_writes_them(shell, store, tmp_path, table):
    (path := tmp_path / "in.csv").write_text(table)
    where = "--store", store.url, "--model", store.model
    assert "not '2.5'" in shell("learn", path, "--weight-field", "times", *where, code=3).stderr
    assert stored_counts(store) == {
        "a": {"x": (3, 3), "y": (1, 1)},
        "b": {"x": (3, 3), "y": (1, 1)},
        "c": {"x": (3, 3)},
    }
    assert "4 records that weigh 8 in 2 classes" in shell("info", *where).stdout


def test_a_progressive_run_learns_weights_and_steps_by_records():
    rows = [("a", "x", 1), ("a", "x", 1), ("a", "y", 1000), ("a", "y", 1000), ("b", "z", 1000), ("b", "z", 1)]
    cases = numbered(Record(text, label, weight=weight) for text, label, weight in rows)
    summary = progressive(cases, storing({"likelihood": "multinomial"})).summary()
    assert summary["statuses"]["ok"] == {"documents": 2, "accuracy": 1.0}
