import json

from hypothesis import example, given
from hypothesis import strategies as st

from stream_nb.core.columns import Columns
from tests.models import seeded

NAMES = st.lists(st.text('a_0"\\\n é', max_size=3), min_size=1, max_size=3, unique=True)
CELLS = st.none() | st.integers(-9, 9) | st.text(max_size=3) | st.lists(st.just({"a": "\n"}), max_size=1)


@seeded(100)
@given(NAMES, st.lists(st.tuples(CELLS, CELLS, CELLS), max_size=3))
@example(["_1", "_0"], [(1, 2, 3)])
def test_columns_give_the_objects_and_the_json_of_their_rows_under_any_names(names, rows):
    objects = [dict(zip(names, row, strict=False)) for row in rows]
    columns = Columns({name: [obj[name] for obj in objects] for name in names})
    assert list(columns) == [columns[at] for at in range(len(columns))] == objects
    assert list(columns[1:]) == objects[1:]
    assert columns.json_lines() == [json.dumps(o, ensure_ascii=False, separators=(",", ":")) for o in objects]
