import pytest

from stream_nb.core.errors import StreamNBError
from stream_nb.core.records import Record


@pytest.mark.parametrize(
    "line",
    [
        "__label__billing charged, twice",
        "\ufeff  __label__billing\tcharged, twice \r",
        "charged, twice\t__label__billing",
        "__label__billing __label__billing charged, twice",
    ],
)
def test_the_label_is_taken_out_of_the_line(items, line):
    assert items(f"\n{line}\n".removeprefix("\n" * line.startswith("\ufeff"))) == [
        Record("charged, twice", "billing")
    ]


def test_lines_with_no_label_or_several_or_too_long_are_marked(read):
    lines = ["no label", "__label__a __label__b two", "", "__label__a " + "x" * 95, "__label__b x__label__y"]
    none, two, long, last = read("\n".join(lines), max_record_bytes=100)
    assert none == (1, Record("no label"))
    assert "['a', 'b']" in two[1].message
    assert (long[0], long[1].reason) == (4, "max_record_bytes")
    assert last == (5, Record("x__label__y", "b"))


def test_plain_lines_can_be_tagged(items):
    assert items("one, two\n{three}\n", labelled=False, format="fasttext") == [
        Record("one, two"),
        Record("{three}"),
    ]


def test_a_table_that_holds_such_labels_stays_a_table(items, open_file):
    expected = [Record("hi", "__label__a")]
    assert (
        items("label\ttext\n__label__a\thi\n") == items("__label__a\thi\n", columns="label,text") == expected
    )
    with pytest.raises(StreamNBError, match="--columns"):
        open_file("__label__a,hi there\n")
