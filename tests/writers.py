"""Records as the bytes of each kind of file."""

import csv
import io
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq


def parquet(table, **options):
    """From a table, or from what makes one."""
    table = pa.Table.from_pylist(table) if isinstance(table, list) else pa.table(table)
    pq.write_table(table, buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def workbook(rows=None, *, hidden=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, cells in (sheets or {"Sheet1": rows}).items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in cells:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def _rows(records):
    return [list(records[0]), *(list(record.values()) for record in records)]


def _csv(records):
    csv.writer(buffer := io.StringIO()).writerows(_rows(records))
    return buffer.getvalue().encode()


def _fasttext(records):
    lines = (f"__label__{one['label']} {one['text']}" if one["label"] else one["text"] for one in records)
    return "".join(line + "\n" for line in lines).encode()


WRITERS = {
    "csv": _csv,
    "jsonl": lambda records: "".join(json.dumps(record) + "\n" for record in records).encode(),
    "parquet": lambda records: parquet(records, row_group_size=max(2, len(records) // 3)),
    "xlsx": lambda records: workbook(_rows(records)),
    "fasttext": _fasttext,
}
