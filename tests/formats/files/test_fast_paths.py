"""Whole blocks and columns give what one line and one record at a time give."""

import csv
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stream_nb.core.errors import InvalidRecord
from stream_nb.core.settings import InputFields, Limits, ModelOptions
from stream_nb.engine.engine import Engine
from stream_nb.engine.files import FileLearning, OneModel
from stream_nb.formats.files import rows, text
from stream_nb.formats.files.spelling import Spelling
from stream_nb.formats.parsing import RecordParser
from stream_nb.store import open_store

quick = settings(suppress_health_check=list(HealthCheck), deadline=None, derandomize=True, max_examples=60)


def comparable(value):
    return (value.reason, value.message, value.id) if isinstance(value, InvalidRecord) else value


@settings(quick, max_examples=300)
@given(st.lists(st.text('a,"" ', min_size=1, max_size=8), max_size=5), st.booleans())
def test_one_csv_reader_for_all_lines_gives_what_a_new_one_would(lines, spaced):
    split = rows._strict(",", spaced)
    for line in lines:
        try:
            cells = next(csv.reader([line], strict=True, skipinitialspace=spaced))
        except csv.Error as error:
            cells = "open" if "end of data" in str(error) else "broken"
        assert split(line) == cells


CSV = ["1,a,one", '2,b,"two, ""é"""', ",a,none", "NULL, b ,x", "3,#N/A,x", "4,a,x,y", "5", "", '6,a,"open']
CSV += ['7,a,"two\nlines"', "id,label,text", "8,a," + "x" * 99]
OBJECTS = [
    {"id": 1, "text": "é", "label": "a"},
    {"text": "x", "label": " b"},
    {"text": 5},
    [],
    {"id": "1", "retract": 1},
]
OBJECTS += [
    {"tokens": ["t"], "label": 1},
    {"text": "x", "label": "a", "ts": "24/12/2026"},
    {"text": "x" * 99},
]
JSON = [*map(json.dumps, OBJECTS), "", "{", ' {"text": "x", "label": "a"},']


def files(start, odd):
    lines = st.lists(st.sampled_from(odd[:2] * 6 + odd), min_size=10, max_size=30)
    return lines.map(lambda some: "\n".join([start, *some, ""]))


def learned(file):
    """Everything that a file gives, and the position that it leaves in a new model."""
    engine = Engine(open_store(None, "m"), ModelOptions.of({}, stored=()))
    engine.create()
    rejects, read = [], []

    def watch(batches):
        for batch in batches:
            originals = map(batch.original, range(len(batch.items)))
            read.extend(zip(batch.lines, batch.raws, map(comparable, batch.items), originals, strict=True))
            yield batch

    def reject(batch, index, error):
        rejects.append((batch.lines[index], error.reason))

    learning = FileLearning(file, OneModel(engine), again=False, reject=reject, notice=print)
    learning.run(watch)
    stored = engine.positions(list(learning._stored))
    positions = {name: one and json.loads(one) | {"run": "a random name"} for name, one in stored.items()}
    return read, sorted(set(rejects)), sorted(file.layout.notices), positions


@quick
@given(files("id,label,text\n0,a,x", CSV) | files(JSON[0], JSON))
def test_a_file_gives_the_same_records_rejects_and_position_as_one_record_at_a_time(open_file, content):
    fast = learned(open_file(content, "data", max_record_bytes=90))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "_CHUNK", 7)
        patch.setattr("stream_nb.engine.files.BATCH_SIZE", 1)
        patch.setattr(RecordParser, "parse", RecordParser.parse_fully)
        assert learned(open_file(content, "data", max_record_bytes=90)) == fast


@quick
@given(files("id,label,text\n0,a,x", [*CSV[:5], CSV[9]]))
def test_the_usual_columns_give_the_same_records_as_a_table_with_more(items, content):
    assert items(content) == items(content.replace("text", "text,retract"))


TIMES = ["2026-12-24", "2026-12-24 18:30", "2026-12-24T18:30:05.25Z", "1798137000", "", "2026-13-01"]
TIMES += ["2026-12-24T24:00", "24/12/2026", "46380", "N/A", "20261224183000"]


@quick
@given(st.lists(st.sampled_from(TIMES), min_size=1, max_size=3))
def test_times_that_need_no_respelling_are_read_as_if_respelled(items, times):
    content = "label,text,ts\n" + "".join(f"a,b,{time}\n" for time in times)
    fast = list(map(comparable, items(content)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Spelling, "is_plain", lambda *arguments: False)
        assert list(map(comparable, items(content))) == fast


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("longest", [3, 512])
def test_columns_of_meta_fields_give_what_one_record_at_a_time_gives(items, labelled, longest):
    options = {"meta_field": ("who", "id"), "max_id_length": longest}
    cells = [("1", " ann ", "a"), ("", "", "a"), ("2", "", " b"), ("3", "é,", ""), ("4", "longer", "x" * 200)]
    cells += [("5", "longer", "a")]
    content = "id\twho\tlabel\ttext\n" + "".join("\t".join([*row, "hi\n"]) for row in cells)
    parser = RecordParser(InputFields.of(options), Limits.of(options), feedback=labelled)
    expected = [
        parser.parse_fully({"id": id_, "who": who, "label": label, "text": "hi"}) for id_, who, label in cells
    ]
    assert expected[0].meta == {"who": "ann", "id": "1"}
    assert list(map(comparable, items(content, labelled=labelled, **options))) == list(
        map(comparable, expected)
    )
