import json

from hypothesis import given
from hypothesis import strategies as st

from stream_nb.formats import json_shape
from tests.models import seeded

TEXT = st.text('[]{},"\\a', max_size=6)
VALUES = st.recursive(
    st.integers(0, 9) | TEXT,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(TEXT, inner, max_size=3),
)


def nesting(value):
    inside = list(value.values()) if isinstance(value, dict) else value
    return 1 + max(map(nesting, inside), default=0) if isinstance(inside, list) else 0


@seeded(200)
@given(st.lists(VALUES, min_size=1, max_size=5), st.sampled_from([1, 2, 7, 1000]))
def test_the_shape_is_that_of_the_decoded_value_wherever_chunks_end(monkeypatch, array, chunk):
    monkeypatch.setattr(json_shape, "_CHUNK", chunk)
    raw = json.dumps(array).encode()
    assert (json_shape.array_length(raw), json_shape.depth(raw)) == (len(array), nesting(array))
