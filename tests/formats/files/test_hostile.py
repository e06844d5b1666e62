"""Files that nobody would write. At these sizes, reading in quadratic time would take many minutes."""

import os
import threading
from contextlib import suppress
from itertools import chain, repeat

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from stream_nb.core.errors import StreamNBError
from stream_nb.core.records import Record
from stream_nb.core.settings import FileOptions
from stream_nb.formats.files import RecordFile
from stream_nb.formats.files.elements import elements
from stream_nb.formats.files.rows import Dialect, rows

MARKS = "a" + "\u0301\u0316" * 250_000  # Unicode normalisation sorts these by insertion


@pytest.mark.parametrize(
    "row",
    ['"x" y' + ',"a' * 300_000, f"a,b,{MARKS},", f"a,b,,{MARKS}", "a,b," + "1 " * 500_000 + "x,"],
    ids=["quotes that never close", "marks as a number", "marks as a time", "endless number"],
)
def test_a_row_at_the_size_limit_costs_only_itself(items, row):
    bad, good = items(f"label,text,n,ts\n{row}\nham,fine,,\n", numeric_field=("n",))
    assert not isinstance(bad, Record)
    assert good == Record("fine", "ham")


def test_a_key_at_the_size_limit_is_passed_over(items):
    assert items(f'{{"{MARKS}": 1, "Text": "a", "label": "b"}}', "a.jsonl") == [Record("a", "b")]


def test_lines_that_each_open_a_quote_are_each_rejected():
    found = rows(enumerate(['a","b'] * 50_000, 1), Dialect(",", 2), 2**20)
    assert [row[0] for row in found] == list(range(1, 50_001))


def test_what_a_pipe_sends_after_the_check_is_rejected_on_its_own(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    checked = threading.Event()

    def write():
        with path.open("wb", buffering=0) as pipe:
            pipe.write(b"id,label,text\n1,a,one\n")
            checked.wait(60)
            pipe.write(b"5.70E+17,a,two\n3,a,caf\xe9\n4,a,four")

    threading.Thread(target=write, daemon=True).start()
    file = RecordFile(str(path), FileOptions(), labelled=True)
    checked.set()
    found = [getattr(item, "option", None) or item.text for batch in file.batches() for item in batch.items]
    assert found == ["one", "no_ids", "encoding", "four"]


pieces = st.sampled_from([*'"",,;\t\n\n []{}:\\a1\0\ufeff\r', "text", "label", '"text":', "1,234", "1/2/26"])
noise = st.lists(pieces, max_size=25).map("".join)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], deadline=None, derandomize=True)
@given(st.sampled_from(["", "label,text,ts\n", "text\tlabel\n", "[", '{"text":"a"}\n']), noise)
@example("", "\ufeff")
def test_any_text_is_read_or_refused_with_a_message(open_file, start, rest):
    with suppress(StreamNBError):
        for batch in open_file(start + rest, "data", labelled=None).batches():
            assert None not in batch.items
            for index in range(len(batch.items)):
                batch.original(index)


@settings(deadline=None, derandomize=True, max_examples=300)
@given(st.lists(st.text('",\t a', max_size=6).map("a{}".format), max_size=8), st.sampled_from(",\t"))
def test_every_line_is_in_exactly_one_row(lines, delimiter):
    found = rows(enumerate(lines, 1), Dialect(delimiter, 2), 1000)
    assert "\n".join(raw for _, raw, _ in found) == "\n".join(lines)


def test_an_element_that_never_ends_is_refused_without_being_held_whole():
    endless = chain(['[\n{"text": "'], repeat("word " * 20))
    with pytest.raises(StreamNBError, match=r"line 2.*--max-record-bytes"):
        list(elements(endless, 1000, "a.json"))
