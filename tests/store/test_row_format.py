from hypothesis import given
from hypothesis import strategies as st

from stream_nb.store.row_format import decode_row, decode_rows, encode_rows
from tests.models import seeded

NUMBERS = st.sampled_from([1, 7, *(256**width + step for width in range(1, 7) for step in (-1, 0))])
ROWS = st.tuples(st.integers(1, 2**48 - 1), st.lists(st.tuples(NUMBERS, NUMBERS, NUMBERS), max_size=3))


def spelled(created, classes):
    numbers = [number for entry in classes for number in entry]
    if not numbers:
        return b""
    width = (max(numbers).bit_length() + 7) // 8
    return (
        bytes([width])
        + created.to_bytes(6, "little")
        + b"".join(n.to_bytes(width, "little") for n in numbers)
    )


@seeded(200)
@given(st.lists(ROWS, max_size=5))
def test_rows_of_any_width_read_the_same_in_a_batch_as_singly_and_are_written_back_alike(rows):
    values = [spelled(*row) for row in rows]
    created, counts = decode_rows(values)
    assert created.tolist() == [version if classes else 0 for version, classes in rows]
    assert list(zip(*counts, strict=True)) == [
        (at, *entry) for at, row in enumerate(rows) for entry in row[1]
    ]
    assert encode_rows(created, counts) == values
    for value, (version, classes) in zip(values, rows, strict=True):
        assert not value or decode_row(value) == [version, *(n for entry in classes for n in entry)]
