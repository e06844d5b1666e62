"""Files that are made to look like snapshots, with a right checksum wherever that helps them."""

import gzip
import hashlib
import tracemalloc
from collections import Counter
from contextlib import suppress
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_nb import Classifier, StreamNBError
from stream_nb.lifecycle.snapshot import export_snapshot, import_snapshot
from stream_nb.lifecycle.snapshot_file import read_frames
from stream_nb.lifecycle.verify import verify
from stream_nb.store import open_store
from stream_nb.store.protocol import TABLES
from tests.models import seeded, stored_table

HEADER = b"stream_nb snapshot 1\n"
MIB = 2**20
FOUR_GB = b"\xff" * 4
FRAMES = list(read_frames(Path(__file__).parents[1] / "fixtures/format-1.snapshot"))
STATE = FRAMES[-1][1]


def framed(*frames):
    return b"".join(len(data).to_bytes(4) + data for data in map(msgspec.msgpack.encode, frames))


def sealed(body):
    return gzip.compress(HEADER + body + bytes(4) + hashlib.sha256(HEADER + body).digest(), 1)


def bomb(start, filler=b"\0"):
    """Unpacks to `start` and 4 GiB of `filler`. gzip lets one compressed part follow another."""
    return gzip.compress(HEADER + start) + gzip.compress(filler * (MIB // len(filler))) * 4096


def with_state(**changes):
    state = STATE | {name.encode(): value for name, value in changes.items()}
    return sealed(framed(*FRAMES[:-1], ("state", {k: v for k, v in state.items() if v is not None})))


REFUSED = {
    "a 4 GB length": lambda: sealed(FOUR_GB + framed(*FRAMES)[4:]),
    "no frames": lambda: sealed(b""),
    "no state": lambda: sealed(framed(*FRAMES[:-1])),
    "no meta": lambda: with_state(meta=None),
    "no version": lambda: with_state(version=None),
    "no time": lambda: with_state(time=None),
    "cut meta": lambda: with_state(meta=STATE[b"meta"][:-9]),
    "meta of another shape": lambda: with_state(meta=b'{"format": 1}'),
    "nested meta": lambda: with_state(meta=b'{"x":' + b"[" * 100_000),
    "a version that is no number": lambda: with_state(version=b"x"),
    "a negative version": lambda: with_state(version=b"-1"),
    "a huge version": lambda: with_state(version=b"%d" % 2**48),
    "a huge time": lambda: with_state(time=b"9" * 30),
    "an unknown table": lambda: sealed(framed(("log", {b"1": b"x"}), *FRAMES)),
    "an awaiting message without a time": lambda: sealed(framed(("awaiting", {b"id": b"x"}), *FRAMES)),
    "a bomb of zeros": lambda: bomb(b""),
    "a bomb in a frame": lambda: bomb(FOUR_GB),
    "a bomb in a value": lambda: bomb(FOUR_GB + b"\x92\xa4rows\x81\xc4\x01k\xc6\xf0\0\0\0"),
    "a bomb of entries": lambda: bomb(FOUR_GB + b"\x92\xa4rows\xdf\x10\0\0\0", b"\xc4\0"),
    "a bomb of empty frames": lambda: bomb(b"", framed(("rows", {}))),
    "a bomb of tiny frames": lambda: bomb(b"", framed(("rows", {b"k": b"v"}))),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_malformed_file_is_refused_before_much_is_unpacked(tmp_path, monkeypatch, name):
    def counted(file, size):
        unpacked[0] += size
        assert unpacked[0] < 32 * MIB
        return read(file, size)

    (path := tmp_path / "snapshot").write_bytes(REFUSED[name]())
    read, unpacked = gzip.GzipFile.read, [0]
    monkeypatch.setattr(gzip.GzipFile, "read", counted)
    with (
        open_store(f"sqlite:///{tmp_path}/a.db") as store,
        pytest.raises(StreamNBError, match="is not a snap"),
    ):
        import_snapshot(store, path)
    assert list(tmp_path.iterdir()) == [path]


def test_a_long_value_is_not_held_in_memory_before_the_file_is_known_to_be_whole(tmp_path):
    start = FOUR_GB + b"\x92\xa4rows\x81\xc4\x01k\xc6" + (200 * MIB).to_bytes(4)
    (path := tmp_path / "snapshot").write_bytes(bomb(start))
    tracemalloc.start()
    try:
        with open_store(None) as store, pytest.raises(StreamNBError, match="damaged"):
            import_snapshot(store, path)
        assert tracemalloc.get_traced_memory()[1] < 64 * MIB
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("entries", "size"), [(2000, 6000), (2, 9 * MIB)])
def test_a_frame_of_large_entries_that_compress_well_is_imported_whole(store, tmp_path, entries, size):
    notes = {b"%d" % number: b"a " * (size // 2) + b"%d" % number for number in range(entries)}
    (path := tmp_path / "snapshot").write_bytes(sealed(framed(("notes", notes), *FRAMES)))
    import_snapshot(store, path)
    export_snapshot(store, path)
    import_snapshot(store, path, replace=True)
    assert stored_table(store, "notes").items() >= notes.items()
    assert verify(store) == []


EDITS = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 4), st.binary(max_size=4)), max_size=3)
EXTRA_FRAMES = st.lists(
    st.tuples(st.sampled_from(TABLES), st.dictionaries(st.binary(max_size=3), st.binary(max_size=12))),
    max_size=1,
)


def test_any_edited_snapshot_is_refused_or_gives_a_model_that_fails_only_in_one_line(tmp_path):
    path, outcomes = tmp_path / "snapshot", Counter()

    @seeded(120)
    @given(EDITS, EXTRA_FRAMES, st.booleans())
    def check(edits, extra, in_the_last_frames):
        body = bytearray(framed(*FRAMES[:-1], *extra, FRAMES[-1]))
        for place, length, new in edits:
            at = int(len(body) - place * (len(framed(*FRAMES[-3:])) if in_the_last_frames else len(body)))
            body[at : at + length] = new[:length].ljust(length, b"1")
        is_whole = body == framed(*FRAMES)
        path.write_bytes(sealed(bytes(body)))
        url = f"sqlite:///{tmp_path}/{outcomes.total()}.db"
        with open_store(url) as store:
            try:
                import_snapshot(store, path, replace=True)
            except StreamNBError:
                assert not is_whole
                assert store.models() == []
                outcomes["refused"] += 1
                return
            problems = verify(store)
            outcomes["whole" if is_whole else "damaged" if problems else "changed"] += 1
            assert not (is_whole and problems)
            # Only a model in which `verify` finds damage may fail.
            with suppress(*[StreamNBError] * bool(problems)), Classifier(url) as nb:
                assert nb.info()["model"] == nb.tag("card charged twice").model

    check()
    assert outcomes.keys() >= {"refused", "whole", "damaged"}
