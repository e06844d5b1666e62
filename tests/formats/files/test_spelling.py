import json
from datetime import datetime

import pytest

from stream_nb.core.errors import StreamNBError


@pytest.fixture
def amounts(items):
    def read(cells, delimiter=";", **options):
        content = f"label{delimiter}amount\n" + "".join(f'a{delimiter}"{cell}"\n' for cell in cells)
        found = items(content, numeric_field=("amount",), **options)
        return [getattr(item, "reason", None) or (item.numeric or {}).get("amount") for item in found]

    return read


@pytest.fixture
def dates(items):
    def read(cells, **options):
        found = items("label,text,ts\n" + "".join(f'a,b,"{cell}"\n' for cell in cells), **options)
        return [getattr(item, "reason", None) or item.ts for item in found]

    return read


def at(iso):
    return round(datetime.fromisoformat(iso + "Z").timestamp() * 1e6)


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("12,5", 12.5),
        ("12.5", 12.5),
        ("0,125", 0.125),
        ("1.234,5", 1234.5),
        ("1,234.5", 1234.5),
        ("1\u202f234,5", 1234.5),
        ("1'234.5", 1234.5),
        ("1.234.567", 1234567),
        ("12,34,567.5", 1234567.5),
        ("−3,5", -3.5),
        ("(3.50)", -3.5),
        ("3.5-", -3.5),
        ("-$1,200.00", -1200),
        ("12,50 €", 12.5),
        ("1,5E+03", 1500),
        ("1.234E+03", 1234),
        (".5", 0.5),
        ("", None),
        ("N/A", None),
        ("NaN", "invalid_field"),
        ("inf", "invalid_field"),
        ("12%", "invalid_field"),
        ("1,2,3", "invalid_field"),
    ],
)
def test_a_number_with_one_reading(amounts, cell, value):
    assert amounts([cell]) == [value]


def test_any_other_value_in_the_file_settles_the_decimal_mark(amounts):
    assert amounts(["1,234", "1.234"] + ["7"] * 3000 + ["0,5"])[:2] == [1.234, 1234]
    assert amounts(["1,234", "1.234", "0.5"]) == [1234, 1.234, 0.5]
    assert amounts(["1.234"], delimiter=",") == [1.234]


@pytest.mark.parametrize(
    ("cells", "delimiter"),
    [(["7", "1,234"], ","), (["1.234", "1,234"], ","), (["7", "1.234"], ";"), (["0.5", "1,234", "0,5"], ";")],
)
def test_an_open_decimal_mark_is_refused_with_line_value_and_option(amounts, cells, delimiter):
    with pytest.raises(StreamNBError, match=rf"line 3: amount '{cells[1]}'.*--decimal comma"):
        amounts(cells, delimiter)


def test_the_decimal_option_settles_it(amounts):
    assert amounts(["1,234"], decimal="comma") == [1.234]
    assert amounts(["1,234"], decimal="point") == [1234]


@pytest.mark.parametrize(
    ("cell", "iso"),
    [
        ("2026-12-24T18:30:00+01:00", "2026-12-24T17:30"),
        ("2026-12-24 18:30:00 UTC", "2026-12-24T18:30"),
        ("2026/12/4 8:30", "2026-12-04T08:30"),
        ("24.12.2026 18:30:05", "2026-12-24T18:30:05"),
        ("24/12/26", "2026-12-24T00:00"),
        ("12/24/2026, 6:30:00 PM", "2026-12-24T18:30"),
        ("3/3/2026", "2026-03-03T00:00"),
        ("4 Dec 2026", "2026-12-04T00:00"),
        ("04-Dec-26", "2026-12-04T00:00"),
        ("December 4th, 2026 at 6pm", "2026-12-04T18:00"),
        ("Thu, 24 Dec 2026 18:30:00 -0500", "2026-12-24T23:30"),
        ("Thu Dec 24 2026 18:30:00 GMT+0100 (Central European Time)", "2026-12-24T17:30"),
        ("2026年12月4日 18:30", "2026-12-04T18:30"),
        ("20261224", "2026-12-24T00:00"),
        ("20261224183000", "2026-12-24T18:30"),
        ("1798137000", "2026-12-24T18:30"),
        ("1798137000000", "2026-12-24T18:30"),
    ],
)
def test_a_date_with_one_reading(dates, cell, iso):
    assert dates([cell]) == [at(iso)]


@pytest.mark.parametrize("cell", ["31/02/2026", "Dec 2026", "24 Dec", "18:30", "soon", "24 Dec 2026 6pm CST"])
def test_what_is_no_whole_date_is_rejected(dates, cell):
    assert dates([cell]) == ["invalid_field"]


def test_any_other_date_in_the_file_settles_the_order(dates):
    assert dates(["01/02/2026", "13/02/2026"])[0] == at("2026-02-01T00:00")
    assert dates(["01/02/2026", "02/13/2026"])[0] == at("2026-01-02T00:00")


@pytest.mark.parametrize("cells", [["01/02/2026"], ["01/02/2026", "13/02/2026", "02/13/2026"], ["24-12-26"]])
def test_an_open_order_is_refused_with_line_value_and_option(dates, cells):
    with pytest.raises(StreamNBError, match=rf"line 2: ts '{cells[0]}'.*--date-order dmy"):
        dates(cells)


def test_the_order_option_settles_it_and_rejects_what_contradicts_it(dates):
    assert dates(["01/02/2026", "13/02/2026"], date_order="mdy") == [at("2026-01-02T00:00"), "invalid_field"]
    assert dates(["24/12/26"], date_order="ymd") == [at("2024-12-26T00:00")]


def test_a_spreadsheets_day_numbers_are_dates_unless_the_column_is_a_counter(dates, open_file):
    assert dates(["46380.75", "46381"]) == [at("2026-12-24T18:00"), at("2026-12-25T00:00")]
    assert "2026-12-25" in open_file("label,text,ts\na,b,46381\n").layout.notices[0]
    assert dates(["46380", "7"]) == [46380 * 10**6, 7 * 10**6]


def test_json_strings_are_respelled_too(items):
    objects = [
        {"label": "a", "m": {"at": at, "sum": n}}
        for at, n in [("01/02/2026", "1.234"), ("13/02/2026", "0,5")]
    ]
    first, _ = items(json.dumps(objects), "a.json", ts_field="m.at", numeric_field=("m.sum",))
    assert (first.ts, first.numeric) == (at("2026-02-01T00:00"), {"m.sum": 1234})


def test_a_late_odd_date_in_json_is_read_if_it_can_be_and_else_rejected_with_the_option(items):
    stamps = ["2026-01-01"] * 1000 + ["24/12/2026", "01/02/2026"]
    *_, clear, open_ = items(
        "\n".join(json.dumps({"text": "", "label": "a", "ts": ts}) for ts in stamps), "a.jsonl"
    )
    assert clear.ts == at("2026-12-24T00:00")
    assert (open_.option, "--" in open_.message) == ("date_order", False)
