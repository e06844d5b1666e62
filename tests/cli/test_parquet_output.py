import io
import os
import pty
import subprocess
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.writers import parquet


def tagged(nb, *arguments, code=0):
    return pq.read_table(
        io.BytesIO(nb("tag", *arguments, "--output-format", "parquet", code=code).stdout_bytes)
    )


@pytest.mark.parametrize("top", [1, 2])
def test_parquet_holds_what_json_does(nb, trained, top):
    file = nb.write("a", {"id": 1, "text": "prize offer"}, {"id": "x", "text": 5}, {"text": "meeting"})
    options = file, "--top", top, "--explain", "--keep-input"
    rows = tagged(nb, *options, code=3).to_pylist()
    assert [row["id"] for row in rows] == ["1", "x", None]
    assert rows[0]["input"] == '{"id":1,"text":"prize offer"}'
    for row, expected in zip(rows, nb.lines("tag", *options, code=3), strict=True):
        for name in ("label", "confidence", "status", "oov_rate", "model", "version", "error", "explanation"):
            assert row[name] == expected.get(name)
        for label in ("ham", "spam"):
            assert row[f"probabilities.{label}"] == expected["probabilities"].get(label)


def test_ids_labels_and_the_input_keep_their_types(nb, monkeypatch):
    monkeypatch.setattr("stream_nb.cli.parquet_output._GROUP_BYTES", 1)
    monkeypatch.setattr("stream_nb.core.bounds.records_per_step", lambda classes: 2)
    nb("learn", nb.write("a", {"text": "win", "label": 1}, {"text": "meet", "label": 0}))
    table = pa.table(
        {
            "id": range(6),
            "text": pa.array(["win", "meet"] * 3).dictionary_encode(),
            "at": [datetime(2026, 1, day, tzinfo=UTC) for day in range(1, 7)],
            "more": [{"sum": Decimal("1.50"), "tags": ["a"] * at} for at in range(6)],
            "open": [True, False, True, True, True, True],
        }
    )
    Path("b").write_bytes(parquet(table, row_group_size=4))
    found = tagged(nb, "b", "b", "--keep-input", "--only", "open=true")
    assert found["id"].to_pylist() == [0, 2, 3, 4, 5] * 2
    assert found["label"].to_pylist() == [1, 1, 0, 1, 0] * 2
    for name in table.column_names:
        assert found[f"input.{name}"].to_pylist() == table[name].take([0, 2, 3, 4, 5]).to_pylist() * 2
    row = nb("tag", "b", "--keep-input", "--output-format", "csv").stdout.splitlines()[1]
    assert row.endswith(',0,win,2026-01-01T00:00:00Z,"{""sum"":1.5,""tags"":[]}",true')


def test_the_file_is_valid_with_no_records_and_with_only_rejects(nb, trained):
    empty = tagged(nb, nb.write("a", "text\n"), "--keep-input", "--explain")
    assert empty.num_rows == 0
    assert empty.column_names[-2:] == ["explanation", "input.text"]
    assert tagged(nb, "--text", "long", "--max-record-bytes", 2, code=3)["status"].to_pylist() == ["rejected"]


def test_it_is_never_written_to_a_terminal(cli):
    ours, terminal = pty.openpty()
    command = cli.command("tag", "--text", "hi", "--output-format", "parquet")
    done = subprocess.run(command, stdout=terminal, stderr=subprocess.PIPE, text=True)
    os.close(ours)
    os.close(terminal)
    assert done.returncode == 2
    assert "> tagged.parquet" in done.stderr
