import gzip
import hashlib
import re

import pytest

from stream_nb import Classifier, StreamNBError, UnknownModel
from stream_nb.learning.learner import Learner
from stream_nb.lifecycle.merge import merge_labels
from stream_nb.lifecycle.prune import prune
from stream_nb.lifecycle.snapshot import export_snapshot, import_snapshot
from stream_nb.model.state import read_model
from stream_nb.store import open_store
from stream_nb.store.protocol import LOG_MAX_BYTES, LOG_MIN, TABLES, Commit
from stream_nb.store.rows import decode_histogram
from tests import models
from tests.models import Watched, assert_batch_fit, made_up, stored_table, tally

nb = models.nb


@pytest.fixture
def path(tmp_path):
    (tmp_path / "backups").mkdir()
    return tmp_path / "backups" / "model.snapshot"


def contents(store):
    head = store.read({}, histograms=True).head
    tables = {table: stored_table(store, table) for table in TABLES if table not in ("state", "histograms")}
    return tables | {
        "head": (head.cursor.version, head.time, head.meta),
        "histograms": {key: decode_histogram(value) for key, value in head.histograms.items()},
        "order": [list(store.queue(queue, 1000)) for queue in ("human", "auto")],
    }


def write(store, table, entries):
    generation = read_model(store).head.cursor.generation
    store.apply(Commit(generation=generation, time=0, writes={table: entries}))


def test_a_model_goes_to_the_other_store_and_back_with_everything_it_holds(
    connect, store, store_url, redis_url, tmp_path, path
):
    nb = connect(await_labels="1h", stop_words="en")
    nb.learn_many(records := made_up(150, words=9000, length=60, fields=True))
    nb.tune(freeze=True)  # or the new class would start a refit, while the stores are compared
    nb.learn("w1", "a", id="guess", label_source="auto")
    nb.tag("w0 w2", id="waiting")
    store.swap_note("baseline", None, b"noted")
    write(store, "positions", {b"topic/0": b"42"})
    original = contents(store)
    assert all(original.values())

    other_url = redis_url if store_url.startswith("sqlite") else f"sqlite:///{tmp_path}/other.db"
    with open_store(other_url, name := store.model + "-copy") as other, Classifier(other_url, name) as copy:
        assert export_snapshot(store, path)["version"] == import_snapshot(other, path)["version"] == 5
        assert contents(other) == original
        assert [p.probabilities for p in copy.tag_many(["w0 w1"])] == [nb.tag("w0 w1").probabilities]
        assert Learner(other).positions(["topic/0"]) == {"topic/0": b"42"}
        feedback = [records[0], {"id": "guess", "retract": True}, {"id": "waiting", "label": "z"}]
        assert copy.learn_many(feedback) == tally(learned=1, retracted=1, duplicates=1)

        export_snapshot(other, path)
        import_snapshot(store, path, replace=True)
        assert contents(store) == contents(other)
        other.drop()
    assert_batch_fit(store, [*records, {"text": "w0 w2", "label": "z"}])
    assert nb.tag("w0 w2").probabilities.keys() == set("abcz")
    assert list(path.parent.iterdir()) == [path]


def test_an_export_under_live_learning_is_one_version(nb, store, path):
    def carry_on(_):
        if (turn := len(versions)) < 9:
            nb.learn_many(made_up(15, seed=turn, words=9000, length=60, labels=f"a{turn}"))
            nb.learn_many({"id": record["id"], "retract": True} for record in records[150 + turn :: 30])
            write(store, "positions", {b"log": b"%d" % turn})
            if turn == 2:
                prune(store, min_count=2)
            if turn == 4:
                merge_labels(store, "b", "c")
            versions[read_model(store).version] = contents(store)

    nb.configure(forget_after=250)
    nb.learn_many(records := made_up(250, words=9000, length=80))
    versions = {read_model(store).version: contents(store)}
    version = export_snapshot(store, path, carry_on)["version"]
    assert list(versions).index(version) > 4
    with open_store(None) as copy:
        import_snapshot(copy, path)
        assert contents(copy) == versions[version]


def test_an_export_starts_again_if_the_model_is_replaced_but_not_for_ever(nb, store, tmp_path, path):
    def replace(_):
        if turns:
            import_snapshot(store, turns.pop(), replace=True)

    nb.learn_many(records := made_up(10))
    export_snapshot(store, older := tmp_path / "older")
    nb.learn_many(made_up(10, seed=1))
    turns = [older]
    export_snapshot(store, path, replace)
    whole, turns = path.read_bytes(), [older] * 50
    with pytest.raises(StreamNBError, match="was replaced while"):
        export_snapshot(store, path, replace)
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], whole)
    import_snapshot(store, path, replace=True)
    assert_batch_fit(store, records)


def test_an_export_that_races_a_drop_says_so_and_writes_nothing(nb, store, path):
    nb.learn_many(made_up(10))
    with pytest.raises(UnknownModel, match="was dropped while"):
        export_snapshot(store, path, lambda _: store.drop())
    assert list(path.parent.iterdir()) == []


def test_an_export_that_falls_behind_the_change_log_blames_the_learners(nb, store, path):
    def outrun(_):
        for _ in range(LOG_MIN + 2):
            write(store, "notes", {b"k" * (LOG_MAX_BYTES // LOG_MIN): b""})

    nb.learn_many(made_up(10))
    with pytest.raises(StreamNBError, match="changes faster"):
        export_snapshot(store, path, outrun)


@pytest.mark.parametrize("step", ["put", "publish"])
def test_an_import_that_loses_a_race_names_the_rival(nb, store, tmp_path, path, step):
    class Overtaken(Watched):
        def __getattr__(self, name):
            if name == step:
                import_snapshot(store, tmp_path / "rival", replace=True)
            return super().__getattr__(name)

    nb.learn_many(records := made_up(10))
    export_snapshot(store, tmp_path / "rival")
    nb.learn("later", "d")
    export_snapshot(store, path)
    with pytest.raises(StreamNBError, match=r"^Another process replaced or dropped"):
        import_snapshot(Overtaken(store), path, replace=True)
    assert_batch_fit(store, records)


def inside(change):
    """Damage that gzip's own checksum cannot see."""
    return lambda packed: gzip.compress(change(gzip.decompress(packed)))


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


def without_first_frame(data):
    start = data.index(b"\n") + 1
    return data[:start] + data[start + 4 + int.from_bytes(data[start : start + 4]) :]


DAMAGES = {
    "empty": lambda packed: b"",
    "another kind of file": lambda packed: b"label,text\n",
    "another gzip file": lambda packed: gzip.compress(b'{"text": "hello"}\n'),
    "cut in half": lambda packed: packed[: len(packed) // 2],
    "without its last byte": lambda packed: packed[:-1],
    "a flipped bit": lambda packed: flipped(packed, len(packed) // 2),
    "trailing junk": lambda packed: packed + b"junk",
    "twice over": lambda packed: packed * 2,
    "a changed word": inside(lambda data: data.replace(b"w0", b"x0")),
    "a changed length": inside(lambda data: flipped(data, data.index(b"\n") + 2)),
    "a changed checksum": inside(lambda data: flipped(data, len(data) - 1)),
    "a missing frame": inside(without_first_frame),
    "no checksum": inside(lambda data: data[:-36]),
    "only a header": inside(lambda data: data[: data.index(b"\n") + 1]),
}


def test_a_damaged_file_leaves_the_target_as_it_was(nb, store, path):
    nb.learn_many(made_up(20))
    export_snapshot(store, path)
    nb.learn("later", "d")
    packed, before, cursor = path.read_bytes(), contents(store), read_model(store).head.cursor
    for name, damage in DAMAGES.items():
        path.write_bytes(damage(packed))
        for target in (store, store.sibling(store.model + "-new")):
            with pytest.raises(StreamNBError, match="damaged"):
                import_snapshot(target, path, replace=True)
        assert (contents(store), read_model(store).head.cursor) == (before, cursor), name
    assert store.model + "-new" not in store.models()


@pytest.mark.parametrize("number", [b"snapshot ", b'"format":', b'"tokenizer_version":'])
def test_a_snapshot_from_a_newer_release_does_not_replace_a_working_model(nb, store, path, number):
    def raised(data):
        body = re.sub(number + rb"\d", number + b"9", data[:-36])
        return body + bytes(4) + hashlib.sha256(body).digest()

    nb.learn_many(records := made_up(20))
    export_snapshot(store, path)
    path.write_bytes(inside(raised)(path.read_bytes()))
    with pytest.raises(StreamNBError, match="Upgrade"):
        import_snapshot(store, path, replace=True)
    assert_batch_fit(store, records)


def test_an_import_is_unseen_until_it_is_whole(nb, store, path):
    def look_and_give_up(_):
        seen.append(nb.info()["documents"])
        if len(seen) == 4:
            raise KeyboardInterrupt

    nb.learn_many(made_up(20))
    export_snapshot(store, path)
    nb.learn("later", "d")
    before, seen = contents(store), []
    with pytest.raises(StreamNBError, match="--replace"):
        import_snapshot(store, path)
    with pytest.raises(KeyboardInterrupt):
        import_snapshot(store, path, replace=True, progress=look_and_give_up)
    assert (seen, contents(store)) == ([21] * 4, before)


def test_a_missing_model_file_or_folder_is_named(nb, store, path):
    with pytest.raises(UnknownModel):
        export_snapshot(store.sibling("absent"), path)
    with pytest.raises(StreamNBError, match=r"Cannot read .*model\.snapshot"):
        import_snapshot(store, path, replace=True)
    with pytest.raises(StreamNBError, match="Cannot write"):
        export_snapshot(store, path / "below")
    assert not path.exists()
