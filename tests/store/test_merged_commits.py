"""Large commits on Redis: the mirror, the two ways to write, lost replies, and turns."""

from types import SimpleNamespace

import pytest

from stream_nb import Classifier
from stream_nb.learning.committer import CommitSizer
from stream_nb.store import mirror, open_store
from stream_nb.store.protocol import Commit, Conflict
from stream_nb.store.redis import commits as redis_commits
from stream_nb.store.redis import scripts
from stream_nb.store.redis.scripts import Scripts, unpack
from stream_nb.store.rows import RowTotals
from tests.models import assert_batch_fit, made_up
from tests.services import RedisCluster, RedisSentinel, RedisServer
from tests.services.relay import Relay
from tests.store.acl import LOGIN, RULES, TRANSACTION_RULES, add_user
from tests.store.commits import adding, head, refuse_transactions, rows, start

MANY = [b"k%d" % number for number in range(3000)]  # enough for a commit to be merged


@pytest.fixture(scope="module")
def server():
    with RedisServer() as started:
        yield started


@pytest.fixture
def pair(server, model_name, monkeypatch):
    """Two writers to one model, whose turns do not run out while a test takes its time."""
    monkeypatch.setattr("stream_nb.core.bounds.TURN_MICROSECONDS", 600 * 10**6)
    scripts._script.cache_clear()
    with open_store(server.url, model_name) as one, open_store(server.url, model_name) as other:
        generation = start(one)

        def commit(*keys, **parts):
            return Commit(generation=generation, time=1, cells=adding(*keys), **parts)

        yield SimpleNamespace(one=one, other=other, commit=commit)
    scripts._script.cache_clear()


@pytest.fixture
def rows_read(monkeypatch):
    """The keys that mirrors have asked for and been given."""
    read, run = [], Scripts.run

    def recording(self, script, flags, generation, request, *more, **options):
        reply = run(self, script, flags, generation, request, *more, **options)
        if script == "mirror":
            read.extend(request["rows"][: len(unpack(reply)[-1])])
        return reply

    monkeypatch.setattr(Scripts, "run", recording)
    return read


def while_merging(monkeypatch, *actions):
    """Runs one of the actions in each of the next turns, after the rows have been read."""
    pending, apply = list(actions), RowTotals.apply

    def interrupted(*arguments):
        if pending:
            pending.pop(0)()
        return apply(*arguments)

    monkeypatch.setattr(RowTotals, "apply", interrupted)
    return pending


def documents(store):
    return {key: row[3] for key, row in rows(store).items()}


def test_a_mirror_reads_only_the_rows_that_others_have_changed(pair, rows_read):
    pair.one.apply(pair.commit(*MANY))
    pair.one.apply(pair.commit(*MANY, b"new"))
    assert rows_read == []
    pair.other.apply(pair.commit(b"k1", b"theirs", b"unrelated"))
    pair.one.apply(pair.commit(*MANY, b"theirs"))
    assert sorted(rows_read) == [b"k1", b"theirs"]
    assert documents(pair.one) == dict.fromkeys(MANY, 3) | {
        b"k1": 4,
        b"new": 1,
        b"theirs": 2,
        b"unrelated": 1,
    }


def test_a_mirror_that_is_full_starts_over_and_reads_in_steps(pair, rows_read, monkeypatch):
    monkeypatch.setattr(mirror, "MIRROR_BYTES", 10_000)
    monkeypatch.setattr(redis_commits, "STEP_KEYS", 700)
    for _ in range(3):
        pair.one.apply(pair.commit(*MANY))
    assert (rows_read, documents(pair.one)) == (MANY * 2, dict.fromkeys(MANY, 3))


def test_the_mirrors_of_many_models_share_one_bound(monkeypatch):
    monkeypatch.setattr(mirror, "MIRROR_BYTES", 2500)
    mirrors = mirror.Mirrors()
    for generation in "abc":
        with mirrors.borrow(generation) as borrowed:
            borrowed.put(borrowed.cursor, [b"key"], [bytes(1000)])
    assert list(mirrors._idle) == ["b", "c"]


def test_a_mirror_is_not_trusted_after_a_rollback():
    with RedisServer() as server, open_store(server.url) as one, open_store(server.url) as other:
        generation = start(one)
        one.apply(Commit(generation=generation, time=1, cells=adding(*MANY)))
        server.client.save()
        one.apply(Commit(generation=generation, time=1, cells=adding(*MANY)))
        server.restart()
        other.apply(Commit(generation=generation, time=1, cells=adding(b"other")))  # the same version number
        one.apply(Commit(generation=generation, time=1, cells=adding(*MANY)))
        assert documents(one) == dict.fromkeys(MANY, 2) | {b"other": 1}


@pytest.mark.parametrize("by_script", [False, True])
def test_a_merged_commit_whose_reply_is_lost_counts_once(server, model_name, by_script):
    with Relay(server.port) as relay, open_store(f"redis://127.0.0.1:{relay.port}", model_name) as store:
        generation = start(store)
        if by_script:
            refuse_transactions(store)
        relay.lose_reply_to(b"\xa7touched")
        for _ in range(2):
            store.apply(Commit(generation=generation, time=1, cells=adding(*MANY)))
        assert (relay.lost, documents(store)) == (1, dict.fromkeys(MANY, 2))


@pytest.mark.parametrize("lacking", [None, *TRANSACTION_RULES])
def test_a_user_who_may_not_run_transactions_commits_by_script(server, model_name, lacking):
    add_user(server, *RULES, *(rule for rule in TRANSACTION_RULES if rule != lacking))
    with open_store(f"redis://{LOGIN}@127.0.0.1:{server.port}", model_name) as store:
        generation = start(store)
        for _ in range(2):
            assert store.apply(commit := Commit(generation=generation, time=1, cells=adding(*MANY)))
            assert commit.sizing.by_script is (lacking is not None)
        assert documents(store) == dict.fromkeys(MANY, 2)


def test_a_commit_between_the_check_and_the_transaction_is_not_overwritten(pair, monkeypatch):
    send, rivals = redis_commits._exchange, [pair.commit(b"k0")]

    def overtaken(connection, commands, *more):
        if commands[-1] == ("EXEC",) and rivals:
            pair.other.apply(rivals.pop())
        return send(connection, commands, *more)

    monkeypatch.setattr(redis_commits, "_exchange", overtaken)
    monkeypatch.setattr(redis_commits, "PATIENCE_SECONDS", 0)
    assert pair.one.apply(pair.commit(*MANY))
    assert documents(pair.one) == dict.fromkeys(MANY, 1) | {b"k0": 2}


@pytest.mark.slow
@pytest.mark.parametrize("topology", [RedisSentinel, RedisCluster])
def test_large_commits_work_under_sentinel_and_in_a_cluster(topology):
    records = made_up(6000, words=5000)
    with topology() as servers, Classifier(servers.url, likelihood="multinomial") as nb:
        nb.learn_many(records)
        with open_store(servers.url) as store:
            assert_batch_fit(store, records)


def fake_clock(monkeypatch, on_sleep=lambda: None):
    """Time passes for commits only while they sleep."""
    clock = SimpleNamespace(now=0.0)

    def sleep(seconds):
        clock.now += seconds
        on_sleep()

    monkeypatch.setattr(redis_commits, "time", SimpleNamespace(monotonic=lambda: clock.now, sleep=sleep))
    return clock


def test_a_small_commit_waits_for_a_frozen_turn_only_so_long_and_both_count(pair, monkeypatch):
    clock, waits = fake_clock(monkeypatch), []

    def small_commit():
        began = clock.now
        pair.other.apply(pair.commit(b"k0"))
        waits.append(clock.now - began)

    while_merging(monkeypatch, small_commit)
    assert pair.one.apply(pair.commit(*MANY))
    assert waits == [pytest.approx(0.16, abs=0.01)]
    assert documents(pair.one) == dict.fromkeys(MANY, 1) | {b"k0": 2}


def test_a_turn_ends_with_its_commit_even_if_that_is_refused(pair, monkeypatch):
    clock = fake_clock(monkeypatch)
    pair.one.apply(pair.commit(*MANY))
    pair.other.apply(pair.commit(b"k0"))
    with pytest.raises(Conflict):
        pair.one.apply(pair.commit(*MANY, assumes={"positions": {b"p": b"moved"}}))
    pair.other.apply(pair.commit(b"k0"))
    pair.other.apply(pair.commit(*MANY))
    assert (clock.now, head(pair.one).cursor.version) == (0, 4)


def test_a_large_commit_takes_over_a_turn_that_has_run_out(server, model_name, monkeypatch):
    with open_store(server.url, model_name) as frozen, open_store(server.url, model_name) as other:
        first, second = (Commit(generation=g, time=1, cells=adding(*MANY)) for g in [start(frozen)] * 2)
        while_merging(monkeypatch, lambda: other.apply(second))
        assert frozen.apply(first)
        assert documents(other) == dict.fromkeys(MANY, 2)


def test_a_commit_that_cannot_shrink_increments_after_losing_three_races(pair, monkeypatch):
    monkeypatch.setattr(redis_commits, "PATIENCE_SECONDS", 0)  # as if each merge outlasted it
    left = while_merging(monkeypatch, *[lambda: pair.other.apply(pair.commit(b"k0"))] * 5)
    assert pair.one.apply(pair.commit(*MANY))
    assert (len(left), documents(pair.one)) == (2, dict.fromkeys(MANY, 1) | {b"k0": 4})


def test_a_commit_that_can_shrink_is_refused_after_losing_three_races(pair, monkeypatch):
    monkeypatch.setattr(redis_commits, "PATIENCE_SECONDS", 0)
    left = while_merging(monkeypatch, *[lambda: pair.other.apply(pair.commit(b"k0"))] * 5)
    commit = pair.commit(*MANY)
    assert CommitSizer().fits(commit, 2000, 4)
    with pytest.raises(Conflict):
        pair.one.apply(commit)
    assert (len(left), documents(pair.one)) == (2, {b"k0": 3})


def test_commits_shrink_while_merging_keeps_small_ones_waiting_and_then_grow_back(pair, monkeypatch):
    def size_after_a_commit():
        commit = pair.commit(*(b"k%d" % number for number in range(8 * sizer.records)))
        if sizer.fits(commit, sizer.records, 4):
            pair.one.apply(commit)
        return sizer.records

    def slowly():
        clock.now += 0.15

    clock, sizer = fake_clock(monkeypatch), CommitSizer()
    alone = [size_after_a_commit() for _ in range(3)][-1]
    while_merging(monkeypatch, slowly)
    pair.other.apply(pair.commit(b"k0"))
    sizes = [size_after_a_commit() for _ in range(8)]
    assert min(sizes) < alone / 2 < 0.9 * alone < sizes[-1]


def test_a_commit_built_before_merging_proved_slow_is_built_again(pair):
    sizer, keys = CommitSizer(), [b"k%d" % number for number in range(20_000)]
    assert sizer.fits(pair.commit(*keys), 2000, 4)
    slow = pair.commit(*keys)
    assert sizer.fits(slow, 2000, 4)
    slow.sizing.merge_seconds = 0.15
    assert not sizer.fits(pair.commit(*keys), 2000, 4)
    assert sizer.fits(pair.commit(*keys[: 10 * sizer.records]), sizer.records, 4)
