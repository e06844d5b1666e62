import gzip
import tracemalloc

import pytest

from stream_nb.core.errors import InvalidSetting, StreamNBError
from stream_nb.core.records import Record
from stream_nb.core.settings import FileOptions
from stream_nb.formats.files import RecordFile

TABLE = "label,text\nham,café\n"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-16-be", "gb18030"])
def test_another_encoding_is_refused_until_it_is_named(open_file, items, encoding):
    with pytest.raises(StreamNBError, match="--encoding"):
        open_file(TABLE.encode(encoding))
    assert items(TABLE.encode(encoding), encoding=encoding) == [Record("café", "ham")]


@pytest.mark.parametrize(
    ("name", "row"), [("a.csv", "ham,{}\n"), ("a.jsonl", '{{"label":"a","text":"{}"}}\n')]
)
def test_one_foreign_byte_at_the_very_end_is_found_before_any_record_is_read(open_file, name, row):
    content = row.format("text").replace("ham", "label") + row.format("x" * 100) * 20_000 + row.format("é")
    with pytest.raises(StreamNBError, match="line 20002"):
        open_file(content.encode("latin-1"), name)


def test_characters_and_line_endings_survive_the_edges_of_chunks(items):
    found = items("label,text\r\n" + "a,退款é\r\n" * 100_000)
    assert found == [Record("退款é", "a")] * 100_000


def test_files_that_cannot_be_read_are_named_with_the_cause(open_file, tmp_path):
    with pytest.raises(StreamNBError, match="damaged or unfinished gzip"):
        open_file(gzip.compress(TABLE.encode())[:-6])
    with pytest.raises(StreamNBError, match="damaged or encrypted workbook"):
        open_file(b"PK\x03\x04\x14\x00\x06\x00\xa4", "book.xlsx")
    with pytest.raises(StreamNBError, match="Cannot read"):
        RecordFile(str(tmp_path / "missing"), FileOptions())
    with pytest.raises(InvalidSetting, match="encoding takes a name"):
        open_file(TABLE, encoding="base64")


LONG = "word " * 400
SHAPES = {
    "a.csv": lambda n: "label,text\n" + f"a,{LONG}\n" * n,
    "a.jsonl": lambda n: f'{{"label":"a","text":"{LONG}"}}\n' * n,
    "one-line.json": lambda n: "[" + ",".join([f'{{"label":"a","text":"{LONG}"}}'] * n) + "]",
    "endless-line.jsonl": lambda n: '{"label":"a","text":"' + LONG * n,
    "endless-quote.csv": lambda n: 'label,text\na,"' + f"{LONG}\n" * n,
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SHAPES)
def test_memory_is_flat_on_a_file_ten_times_larger(tmp_path, name):
    def peak(records):
        (tmp_path / name).write_text(SHAPES[name](records))
        tracemalloc.start()
        try:
            assert sum(
                len(batch.items) for batch in RecordFile(str(tmp_path / name), FileOptions()).batches(100)
            )
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(10_000) < 1.3 * peak(1000)
