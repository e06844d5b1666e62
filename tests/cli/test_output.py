import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from wcwidth import width

from stream_nb.cli.console import Columns, shortened
from stream_nb.cli.predictions import csv_cells, inert


def csv_text(rows):
    return "".join(",".join(csv_cells(row)) + "\r\n" for row in rows)


@settings(deadline=None, derandomize=True, max_examples=500)
@given(st.lists(st.text('aaa11 -.=;,"\r\n\0é＝', max_size=4), min_size=2, max_size=3))
def test_cells_are_written_as_the_csv_module_writes_them(cells):
    text = io.StringIO()
    csv.writer(text).writerow(map(inert, cells))
    assert csv_text([cells]) == text.getvalue()


@pytest.mark.parametrize("cell", ["=1+1", "+1+1", "-1+1", "@SUM(A1)", " =1", "\t=1", "\r=1", "＝1"])
def test_a_cell_that_could_be_a_formula_is_marked_as_text(cell):
    ((written,),) = csv.reader(io.StringIO(csv_text([[cell]]), newline=""))
    assert written.startswith("'")
    assert written.replace("'", "") == cell


def test_no_formula_starts_where_a_semicolon_locale_would_split():
    rows = csv.reader(io.StringIO(csv_text([["1", "a;=1+1", "b,\n=2+2;-SUM(A1)"]])), delimiter=";")
    assert not [cell for row in rows for cell in row if cell.startswith(("=", "-"))]


def test_other_cells_are_left_alone():
    cells = ["-1", "+4.5", 'say "a, b"', "list:\n- one", "a=b", "退款"]
    assert list(csv.reader(io.StringIO(csv_text([cells]), newline=""))) == [cells]


def test_wide_characters_line_up():
    lines = Columns().lines([["退款", "x"], ["abcde", "x"]])
    assert width(lines[0]) == width(lines[1])
    assert shortened("退款退款", 6) == "退款…"


@pytest.mark.parametrize("kind", ["csv", "table", "json"])
def test_users_text_cannot_drive_a_terminal_and_stays_whole_in_a_pipe(nb, monkeypatch, kind):
    escapes = "\x1b[2J\x1b]0;x\x07\x9b2J\u202e\x08\rend"
    rows = [
        {"id": f"{n}{escapes}", "label": f"{n}{escapes}", "text": f"w{n} {escapes}", escapes: 1} for n in "ab"
    ]
    nb("learn", nb.write("a.jsonl", *rows))
    command = "tag", "a.jsonl", "--output-format", kind, "--keep-input", "--explain"
    if kind == "csv":
        assert escapes in nb(*command).stdout
    monkeypatch.setattr("click.testing._NamedTextIOWrapper.isatty", lambda self: True, raising=False)
    shown = nb(*command).stdout
    assert "[2J" in shown
    assert shown.replace("\n", "").isprintable()


def test_a_cell_with_an_escape_lines_up_as_it_is_shown():
    assert Columns().lines([["\x1b[2J", "x"], ["a", "x"]]) == ["\\x1b[2J  x", "a        x"]
