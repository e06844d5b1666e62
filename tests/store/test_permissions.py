"""Stores that the user may not do everything with: Redis under an ACL, and SQLite that cannot be written."""

import os
import re
import resource
import shutil
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest
from click.testing import CliRunner

from stream_nb import Classifier, StoreUnavailable, StreamNBError
from stream_nb.cli import main
from stream_nb.core.errors import StoreFull
from stream_nb.lifecycle.snapshot import import_snapshot
from stream_nb.lifecycle.verify import verify
from stream_nb.store import open_store
from stream_nb.store.sqlite.file import SQLiteFile
from tests.forks import FORK, in_children
from tests.models import assert_batch_fit, made_up
from tests.services import RedisServer
from tests.store.acl import LOGIN, RULES, add_user, use_everything

NOBODY = 65534
RECORDS = made_up(30)


@pytest.fixture(scope="module")
def server():
    with RedisServer() as started:
        yield started


def test_the_documented_acl_is_enough(server, model_name, tmp_path):
    add_user(server, *RULES)
    server.client.acl_log_reset()
    use_everything(f"redis://{LOGIN}@127.0.0.1:{server.port}/1", model_name, tmp_path)
    # redis-py introduces itself with CLIENT, and carries on if that is denied.
    assert [entry for entry in server.client.acl_log() if not entry["object"].startswith("client")] == []


@pytest.mark.parametrize("command", [rule[1:] for rule in RULES if rule[0] == "+" and rule != "+info"])
def test_a_denied_command_is_named_and_leaves_no_half_commit(server, model_name, tmp_path, command):
    add_user(server, *RULES, f"-{command}")
    server.client.script_flush()  # so that EVAL is needed
    with pytest.raises(StreamNBError, match=f"denied .*'{command}'") as refusal:
        use_everything(f"redis://{LOGIN}@127.0.0.1:{server.port}/1", model_name, tmp_path)
    assert not isinstance(refusal.value, StoreUnavailable)
    with open_store(f"{server.url}/1", model_name) as store:
        assert model_name not in store.models() or verify(store) == []


def test_a_user_without_the_keys_is_told_so(server):
    add_user(server, *RULES, "resetkeys")
    url = f"redis://{LOGIN}@127.0.0.1:{server.port}"
    with open_store(url) as store, pytest.raises(StreamNBError, match=r"denied .*key"):
        store.ping()


@pytest.fixture
def folder():
    """One that any user can reach, unlike `tmp_path`. It has `locked` and `open` in it."""
    with tempfile.TemporaryDirectory() as name:
        for path in (Path(name), Path(name, "locked"), Path(name, "open")):
            path.mkdir(exist_ok=True)
            path.chmod(0o777)
        yield Path(name)


def give_up_root():
    if os.getuid() == 0:
        os.setgid(NOBODY)
        os.setuid(NOBODY)


def run(*arguments):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    return result.exit_code, result.stdout, result.stderr


@pytest.mark.parametrize("suffixes", [[], ["", "-wal"], ["", "-wal", "-shm"]], ids=["closed", "wal", "shm"])
def test_a_file_in_a_read_only_folder_is_read_whole(folder, tmp_path, suffixes):
    def answers(run, path):
        commands = [["tag", "--text", "w0 w1"], ["info", "--top", "2", "--json"], ["verify"]]
        results = [run(*command, "--store", f"sqlite:///{path}") for command in commands]
        return [
            (code, re.sub(r'(age_seconds|limit_bytes)": ?[\d.]+', "", out), err) for code, out, err in results
        ]

    original, copy, snapshot = tmp_path / "a.db", folder / "locked/a ?#%.db", str(folder / "open/snapshot")
    with Classifier(f"sqlite:///{original}") as nb:
        nb.learn_many(RECORDS[:10])
        nb.close()  # moves these into the main file; the rest stay in the WAL
        nb.learn_many(RECORDS[10:])
        for suffix in suffixes:
            shutil.copy(f"{original}{suffix}", f"{copy}{suffix}")
    if not suffixes:
        shutil.copy(original, copy)
    expected = answers(run, original)  # also imports all that the child will need
    assert [code for code, _, _ in expected] == [0, 0, 0]
    copy.parent.chmod(0o555)
    for file in copy.parent.iterdir():
        file.chmod(0o444)

    with ProcessPoolExecutor(1, FORK, give_up_root) as child:
        assert answers(lambda *arguments: child.submit(run, *arguments).result(), copy) == expected
        store = "--store", f"sqlite:///{copy}"
        assert child.submit(run, "export", snapshot, *store).result()[0] == 0
        code, _, error = child.submit(run, "prune", "--min-count", "9", *store).result()
        assert (code, "read-only" in error) == (1, True), error
    with open_store(None) as imported:
        import_snapshot(imported, snapshot)
        assert_batch_fit(imported, RECORDS)


@pytest.mark.skipif(os.getuid() != 0, reason="needs two users, of whom only one may write")
def test_a_reader_in_a_read_only_folder_follows_a_writer_who_comes_later(folder):
    def let_the_owner_learn():
        turns.wait(30)
        turns.wait(30)

    def read(_):
        give_up_root()
        with Classifier(url) as nb:
            assert nb.info()["documents"] == 10
            let_the_owner_learn()
            assert nb.info()["documents"] == 20
            with pytest.raises(StoreUnavailable, match="wrote"), SQLiteFile(str(path)).transaction():
                let_the_owner_learn()
            assert nb.info()["documents"] == 30

    def learn(records):
        with Classifier(url) as nb:
            nb.learn_many(records)

    path, turns = folder / "locked/a.db", FORK.Barrier(2)
    url = f"sqlite:///{path}"
    learn(RECORDS[:10])
    path.parent.chmod(0o755)
    with in_children(1, read):
        for start in (10, 20):
            turns.wait(30)
            learn(RECORDS[start : start + 10])
            turns.wait(30)


@pytest.mark.parametrize("has_wal", [False, True], ids=["closed", "wal"])
def test_a_file_on_a_full_disk_is_read_whole_and_takes_writes_again_once_there_is_room(tmp_path, has_wal):
    def without_room(_):
        # To SQLite, a limit on the size of files is the same as a full disk.
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
        assert [run(*command, "--store", url)[:2] for command in commands] == expected
        assert '"documents":20' in run("info", "--json", "--store", url)[1].replace(" ", "")
        with Classifier(url) as nb:
            assert nb.tag("w0 w1").label
            with pytest.raises(StoreFull, match=r"disk .* is full"):
                nb.learn_many(RECORDS[20:])
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            nb.learn_many(RECORDS[20:])

    commands, url = [["tag", "--text", "w0 w1"], ["verify"]], f"sqlite:///{tmp_path}/copy.db"
    with Classifier(original := f"sqlite:///{tmp_path}/a.db") as nb:
        nb.learn_many(RECORDS[:20])
        if not has_wal:
            nb.close()
        for suffix in ("", "-wal")[: 1 + has_wal]:
            shutil.copy(tmp_path / f"a.db{suffix}", tmp_path / f"copy.db{suffix}")
    expected = [(0, run(*command, "--store", original)[1]) for command in commands]
    with in_children(1, without_room):
        pass
    with open_store(url) as store:
        assert_batch_fit(store, RECORDS)
