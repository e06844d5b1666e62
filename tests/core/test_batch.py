from hypothesis import given
from hypothesis import strategies as st

from stream_nb import InvalidRecord
from stream_nb.core.batch import Batch
from stream_nb.core.records import Record
from tests.models import seeded

ITEMS = st.lists(
    st.sampled_from(
        [
            Record("a", "x", 1, 5),
            Record(""),
            Record("a", auto=True),
            Record(id=2, retract=True),
            Record(tokens=["a"]),
            InvalidRecord("invalid_json", "No."),
        ]
    ),
    max_size=6,
)


@seeded(200)
@given(ITEMS, ITEMS, st.slices(8))
def test_a_batch_behaves_like_the_list_of_its_items(first, second, some):
    batch, items = Batch.joined([Batch.of(first), Batch.of(second)]), first + second
    assert list(batch) == items == [batch[at] for at in range(-len(items), 0)]
    assert list(batch[some]) == items[some]
    assert batch.ids == [item.id for item in items]


def test_a_step_is_bounded_by_records_and_by_characters_but_never_empty():
    batch = Batch.of([Record("a" * 50), Record("bb"), Record(tokens=["c" * 7]), Record("d"), Record("e")])
    assert [len(batch.step(start, 3, 10)) for start in range(5)] == [1, 2, 3, 2, 1]
