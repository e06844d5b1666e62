import io
import sys
import zipfile
from datetime import UTC, date, datetime

import openpyxl
import pytest
import xlsxwriter
from python_calamine import CalamineWorkbook

from stream_nb.core.errors import StreamNBError
from stream_nb.core.records import Record
from stream_nb.formats.files.sheet_dump import Xlsx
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


def written(fill, options=None):
    with xlsxwriter.Workbook(buffer := io.BytesIO(), options) as book:
        fill(book, book.add_worksheet())
    return buffer.getvalue()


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


@pytest.mark.parametrize("strays", [["XFD1"], ["XFD1", "XFD7"], ["A1048576", "XFD1048576"]])
def test_stray_cells_far_from_the_table_cost_nothing(open_file, monkeypatch, strays):
    book = openpyxl.Workbook()
    for row in [HEADER, *[["x", "a"]] * 2000]:
        book.active.append([None, *row])
    for stray in strays:
        book.active[stray] = "stray"
    book.save(buffer := io.BytesIO())
    monkeypatch.setattr("stream_nb.formats.files.workbook._MOST_MEMORY", 2**28)
    (batch,) = open_file(buffer.getvalue()).batches()
    assert list(batch.items)[:2000] == [Record("x", "a")] * 2000
    assert max(map(len, batch.raws)) < 1000


def test_a_very_wide_table_keeps_its_columns(items):
    rows = [[*map("c{}".format, range(2000)), *HEADER], [*[None] * 2000, "x", "a"]]
    assert items(workbook(rows)) == [Record("x", "a")]


@pytest.mark.parametrize(
    ("code", "shown"),
    [
        ("00000", "00123"),
        ("000-000", "000-123"),
        ('"T-"0000;@', "T-0123"),
        ("00", "123"),
        ("#,##0.00", "123"),
    ],
)
def test_a_number_that_is_padded_with_zeros_is_read_as_shown_unless_it_is_a_quantity(items, code, shown):
    def fill(book, sheet):
        sheet.write_row(0, 0, ["id", "label", "n", "text"])
        sheet.write_row(1, 0, [123, 123, 123, "x"], book.add_format({"num_format": code}))

    assert items(written(fill), numeric_field=("n",)) == [Record("x", shown, shown, numeric={"n": 123})]


def test_a_formula_without_a_result_rejects_its_row_if_its_column_is_read(items):
    rows = [[*HEADER, "note"], ["x", "=A2", None], ["=B3", "a", None], ["y", "b", "=A4"]]

    def fill(book, sheet):
        for at, row in enumerate(rows):
            sheet.write_row(at, 0, row)
        sheet.write_formula(4, 0, "=A1", None, "saved")
        sheet.write(4, 1, 0)

    for content in written(fill), workbook([*rows, ["saved", 0]]):
        label, text, *good = items(content)
        assert (label.field, text.field) == ("label", "text")
        assert "no saved result" in str(label)
        assert good == [Record("y", "b"), Record("saved", "0")]


def test_a_formula_whose_saved_result_is_zero_is_read(items):
    def fill(book, sheet):
        book.calc_on_load = False  # as a spreadsheet saves it
        sheet.write_row(0, 0, HEADER)
        sheet.write_row(1, 0, ["x", "=1-1"])

    assert items(written(fill)) == [Record("x", "0")]


@pytest.mark.parametrize("options", [{}, {"date_1904": True, "constant_memory": True}])
def test_cells_have_the_values_that_calamine_gives(options):
    numbers = 0, 0.5, 1, 59, 60, 61.25, 46380.123456789, 46380.99999999999, 3e6, 1e20
    codes = "General", "0.0E+00", '0 "d"', "0\\m", "[Red]0;d", "[$-409]mmm", "h:mm AM/PM", 14, 22, 47
    texts = " a ", "a\rb\n\x01", "_x000A_", "<&>", "退款", True, False

    def fill(book, sheet):
        for at, code in enumerate(codes):
            sheet.write_row(at, 0, numbers, book.add_format({"num_format": code}))
        sheet.write_row(10, 0, numbers[:-1], book.add_format({"num_format": "[h]:mm"}))
        sheet.write_row(11, 0, texts)
        sheet.write_rich_string(12, 0, "fr", book.add_format({"bold": True}), "ee")
        for at, result in enumerate(["#DIV/0!", "text", 2.5, True], 1):
            sheet.write_formula(12, at, "=A1", None, result)

    content = written(fill, options)
    theirs = CalamineWorkbook.from_filelike(io.BytesIO(content)).get_sheet_by_index(0).to_python()
    ours = [list(cells.values()) for _, cells in Xlsx(zipfile.ZipFile(io.BytesIO(content))).rows("Sheet1")]
    assert [row + [""] * (len(numbers) - len(row)) for row in ours] == theirs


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
