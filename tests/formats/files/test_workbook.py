import io
import sys
import zipfile
from datetime import UTC, date, datetime

import openpyxl
import pytest
import xlsxwriter

from stream_nb.core.errors import StreamNBError
from stream_nb.core.records import Record
from tests.writers import workbook

HEADER = ["text", "label"]
NOON_US = int(datetime(2026, 12, 24, 12, tzinfo=UTC).timestamp()) * 10**6


@pytest.mark.parametrize(
    ("name", "cell", "expected"),
    [
        ("id", 7.0, "7"),
        ("id", 123456789012345, "123456789012345"),
        ("id", "570306133677760513", "570306133677760513"),
        ("id", "#N/A", None),
        ("label", True, "true"),
        ("label", "#REF!", None),
        ("text", 404, "404"),
        ("text", 'two\nlines, "quoted"', 'two\nlines, "quoted"'),
        ("text", None, ""),
        ("ts", datetime(2026, 12, 24, 12), NOON_US),
        ("ts", date(2026, 12, 24), NOON_US - 12 * 3600 * 10**6),
        ("ts", 46380.5, NOON_US),
        ("ts", "2026-12-24T21:00+09:00", NOON_US),
        ("retract", True, True),
    ],
)
def test_a_typed_cell_gives_what_csv_would(items, name, cell, expected):
    row = {"text": "hi", "label": "a", name: cell}
    (record,) = items(workbook([list(row), list(row.values())]))
    assert getattr(record, name) == expected


def test_a_number_is_never_read_as_a_text_with_a_decimal_comma(items):
    rows = [["n", *HEADER], *([n, "x", "a"] for n in (1.234, "0,5", "1.234", "#DIV/0!"))]
    found = items(workbook(rows), numeric_field=("n",))
    assert [item.numeric for item in found] == [{"n": 1.234}, {"n": 0.5}, {"n": 1234}, None]


def test_titles_gaps_margins_notes_and_repeated_headers_are_passed_over(read, open_file):
    table = [HEADER, ["x", "a", "a note"], [], [" "], [None, None, "note"], HEADER, ["y", "b"]]
    content = workbook([[], ["Tickets"], *([None, None, *row] for row in table)])
    assert read(content) == [(4, Record("x", "a")), (9, Record("y", "b"))]
    assert "header, which is on row 3" in open_file(content).layout.notices[0]


def test_a_sheet_without_a_header_takes_columns(items):
    assert items(workbook([["a", "x"]]), columns="label,text") == [Record("x", "a")]


def test_the_sheet_is_the_only_visible_one_with_the_columns_or_the_one_named(items, open_file):
    sheets = {"Notes": [["Read me"]], "Empty": [], "Old": [HEADER, ["o", "a"]], "New": [HEADER, ["n", "b"]]}
    content = workbook(hidden=["Old"], **sheets)
    assert items(content) == items(content, sheet="4") == [Record("n", "b")]
    assert "the sheet 'New'" in open_file(content).layout.notices[0]
    assert items(content, sheet="old") == [Record("o", "a")]
    for given, options, words in [
        (workbook(**sheets), {}, "'Old', 'New'. Choose one with --sheet"),
        (content, {"sheet": "Nwe"}, "no sheet 'Nwe'; it has 'Notes', 'Empty', 'Old', 'New'"),
        (content, {"sheet": "Empty"}, "is empty"),
        (content, {"label_field": "team"}, "--label-field.*sheet 'Notes'; --sheet can name 'New'"),
    ]:
        with pytest.raises(StreamNBError, match=words):
            open_file(given, **options)


@pytest.mark.parametrize("rounded", [570306133677760513, "5.70E+17"])
def test_a_rounded_id_stops_learning_wherever_it_is(open_file, rounded):
    content = workbook([["id", *HEADER], *([at, "x", "a"] for at in range(1100)), [rounded, "x", "a"]])
    with pytest.raises(StreamNBError, match=r"a spreadsheet has rounded.*--no-ids"):
        open_file(content)


def zipped(parts):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def test_an_opendocument_sheet_is_read(items):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'.format
    rows = "".join(f"<table:table-row>{cell(a)}{cell(b)}</table:table-row>" for a, b in (HEADER, "xa"))
    content = f'<office:spreadsheet><table:table table:name="S">{rows}</table:table></office:spreadsheet>'
    parts = {"mimetype": "application/vnd.oasis.opendocument.spreadsheet", "META-INF/manifest.xml": "<m/>"}
    assert items(zipped(parts | {"content.xml": content})) == [Record("x", "a")]


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces a limit on a process's memory")
def test_a_small_workbook_that_repeats_a_long_text_is_refused_for_its_size(open_file, monkeypatch):
    def repeating(times):
        with xlsxwriter.Workbook(buffer := io.BytesIO()) as book:  # which stores each text once
            book.add_worksheet().write_column(0, 0, ["text", *["x" * 30_000] * times])
        return buffer.getvalue()

    monkeypatch.setattr("stream_nb.formats.files.workbook._MOST_MEMORY", 2**28)
    assert open_file(repeating(10), labelled=False).layout.has_content
    with pytest.raises(StreamNBError, match="of memory to open"):
        open_file(repeating(10_000), labelled=False)


def test_a_small_workbook_with_a_far_cell_is_refused_for_its_size(open_file):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "text", "stray"
    book.save(buffer := io.BytesIO())
    with pytest.raises(StreamNBError, match="needs over 2 GiB of memory"):
        open_file(buffer.getvalue())


def test_a_workbook_that_unpacks_past_the_limit_is_not_opened(open_file, monkeypatch):
    monkeypatch.setattr("stream_nb.formats.files.workbook._MOST_MEMORY", 1000)
    with pytest.raises(StreamNBError, match="of memory to open"):
        open_file(workbook([HEADER]))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (workbook([HEADER])[:-300], "damaged"),
        (zipped({"a.csv": "text,label\n"}), "Unpack it"),
        (b"\xd0\xcf\x11\xe0" + bytes(600) + "EncryptedPackage".encode("utf-16-le"), "password"),
    ],
    ids=["cut", "zip", "password"],
)
def test_what_cannot_be_opened_gets_one_line(open_file, content, words):
    with pytest.raises(StreamNBError, match=rf"\A.*{words}.*\Z"):
        open_file(content)
