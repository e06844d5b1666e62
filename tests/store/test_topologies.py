"""The store on each way that Redis is deployed, and on servers that are unsafe or full."""

import json
from urllib.parse import urlencode

import pytest
from click.testing import CliRunner
from redis.crc import key_slot

from stream_nb import Classifier
from stream_nb.cli import main
from stream_nb.core.errors import InvalidSetting, StoreFull, StoreUnavailable, StreamNBError
from stream_nb.lifecycle.prune import prune
from stream_nb.lifecycle.snapshot import export_snapshot, import_snapshot
from stream_nb.lifecycle.verify import verify
from stream_nb.store import open_store
from tests.forks import in_children
from tests.kafka.rig import batch_fit, documents, records, stored_counts
from tests.services import Certificates, RedisCluster, RedisSentinel, RedisServer, wait_until
from tests.store.acl import CLUSTER_RULES, LOGIN, REPLICA_RULES, RULES, add_user, use_everything

PASSWORD = "p@ss/w:rd hunter2"


@pytest.fixture(scope="module")
def secured(certificates):
    with RedisServer(password=PASSWORD, tls=certificates, tls_auth_clients="yes") as server:
        server.client.acl_setuser(
            "app", enabled=True, passwords=["+hunter2"], keys=["stream_nb:*"], commands=["+@all", "-@admin"]
        )
        yield server


@pytest.fixture(scope="module")
def sentinel():
    with RedisSentinel(password=PASSWORD) as group:
        yield group


@pytest.fixture(scope="module")
def cluster():
    with RedisCluster(password=PASSWORD) as group:
        yield group


@pytest.fixture(params=["tls", "user", "unix", "sentinel", "cluster"])
def url(request, secured, certificates):
    if request.param in ("sentinel", "cluster"):
        return request.getfixturevalue(request.param).url
    client_certificate = urlencode({"ssl_certfile": certificates.cert, "ssl_keyfile": certificates.key})
    return {
        "tls": f"{secured.url}&{client_certificate}",
        "user": f"redis://app:hunter2@127.0.0.1:{secured.port}/3",
        "unix": f"unix://app:hunter2@{secured.socket}?db=2",
    }[request.param]


def learn(url, model, labelled):
    with Classifier(url, model=model) as classifier:
        classifier.learn_many(labelled)


def test_a_model_lives_its_whole_life(url, model_name, tmp_path):
    with Classifier(url, model=model_name) as classifier:
        classifier.learn_many([*records(20), {"id": "x", "text": "mistake", "label": "a"}])
        classifier.retract("x")
        assert classifier.tag("word3").label == "b"
    with open_store(url, model_name) as store:
        export_snapshot(store, tmp_path / "snapshot")
        assert store.drop()
        assert model_name not in store.models()
        import_snapshot(store, tmp_path / "snapshot", replace=False)
        assert model_name in store.models()
        assert verify(store) == []
    assert stored_counts(url, model_name) == batch_fit(records(20))


def test_forked_children_learn_through_connections_of_their_own(url, model_name):
    with Classifier(url, model=model_name) as classifier:
        classifier.learn_many(records(10))
        with in_children(
            3, lambda n: [classifier.learn_many([one]) for one in records(10, start=10 + 10 * n)]
        ):
            classifier.learn_many(records(10, start=40))
        classifier.learn_many(records(10, start=50))
    assert stored_counts(url, model_name) == batch_fit(records(60))


def test_passwords_stay_out_of_info_and_errors(url, model_name):
    def run(*arguments, store=url):
        result = CliRunner().invoke(main, [*arguments, "--store", store, "--model", model_name])
        assert "hunter" not in result.output
        return result

    assert run("info").exit_code == 1
    learn(url, model_name, records(2))
    assert run("info").exit_code == 0
    assert json.loads(run("info", "--json").stdout)["documents"] == 2
    refused = run("info", store=url.replace("hunter2", "hunter3"))
    assert refused.exit_code == 1
    assert "refused the login" in refused.stderr


def test_a_certificate_from_another_authority_is_refused(secured, tmp_path):
    query = urlencode({"ssl_ca_certs": Certificates(tmp_path).ca})
    url = f"rediss://127.0.0.1:{secured.tls_port}?{query}"
    with open_store(url) as store, pytest.raises(StreamNBError, match="certificate verify failed"):
        store.ping()


def test_an_open_classifier_follows_a_failover(sentinel, model_name):
    with Classifier(sentinel.url, model=model_name, max_staleness=0) as classifier:
        classifier.learn_many(records(10))
        wait_until(lambda: documents(sentinel.replica.url, model_name) == 10, "replication")
        sentinel.fail_over()
        wait_until(lambda: classifier.tag("word3").label == "b", ignoring=StoreUnavailable)
        classifier.learn_many(records(10, start=10))
    assert stored_counts(sentinel.primary.url, model_name) == batch_fit(records(20))


def test_models_spread_over_a_cluster_and_each_stays_on_one_shard(cluster):
    names = [f"spread{number}" for number in range(8)]
    for name in names:
        learn(cluster.url, name, records(2))
    homes = [[server for server in cluster.servers if server.client.keys(f"*{{{name}}}*")] for name in names]
    assert {len(servers) for servers in homes} == {1}
    assert len({servers[0] for servers in homes}) == 3
    with open_store(cluster.url) as store:
        assert set(names) <= set(store.models())


@pytest.mark.parametrize("database", ["", "/2"])
def test_a_plain_url_for_a_cluster_node_gets_advice_and_is_no_outage(cluster, model_name, database):
    learn(cluster.url, model_name, records(2))
    other = next(server for server in cluster.servers if not server.client.keys(f"*{model_name}*"))
    with pytest.raises(InvalidSetting, match=r"redis\+cluster://"):
        learn(other.url + database, model_name, records(2))


def test_a_cluster_url_for_a_plain_server_gets_advice_and_is_no_outage(redis_url):
    url = redis_url.replace("redis://", "redis+cluster://")
    with open_store(url) as store, pytest.raises(InvalidSetting, match="not a Cluster"):
        store.ping()


def test_moving_a_models_slot_is_an_outage_after_which_all_works(cluster, model_name):
    def set_slot(node, state, other):
        node.execute_command("CLUSTER", "SETSLOT", slot, state, other.execute_command("CLUSTER", "MYID"))

    def move(keys):
        source.migrate("127.0.0.1", there.port, keys, 0, 5000, auth=PASSWORD)

    with Classifier(cluster.url, model=model_name, max_staleness=0) as classifier:
        classifier.learn_many(records(10))
        there, _, here = sorted(cluster.servers, key=lambda one: len(one.client.keys(f"*{model_name}*")))
        source, target, slot = here.client, there.client, key_slot(model_name.encode())
        set_slot(target, "IMPORTING", source)
        set_slot(source, "MIGRATING", target)
        keys = source.execute_command("CLUSTER", "GETKEYSINSLOT", slot, 1000)
        for some in (keys[:3], keys[3:]):
            move(some)
            with pytest.raises(StoreUnavailable, match="is moving the model"):
                classifier.tag("word3")
        for node in (target, source):
            set_slot(node, "NODE", target)
        assert classifier.tag("word3").label == "b"
        classifier.learn_many(records(10, start=10))
    assert stored_counts(cluster.url, model_name) == batch_fit(records(20))


def test_the_documented_acl_is_enough_under_sentinel_and_in_a_cluster(
    sentinel, cluster, model_name, tmp_path
):
    for group, additions in ((sentinel, REPLICA_RULES), (cluster, CLUSTER_RULES)):
        for server in group.servers:
            add_user(server, *RULES, *additions)
        scheme, address = group.url.partition("://")[0], group.url.rpartition("@")[2]
        use_everything(f"{scheme}://{LOGIN}@{address}", model_name, tmp_path)


def test_a_cluster_user_who_may_not_list_the_slots_is_told_so(cluster):
    for server in cluster.servers:
        add_user(server, *RULES)
    url = f"redis+cluster://{LOGIN}@127.0.0.1:{cluster.servers[0].port}"
    with open_store(url) as store, pytest.raises(StreamNBError, match=r"denied .*'cluster\|s"):
        store.ping()


def test_a_policy_that_can_evict_counts_is_refused_even_when_set_later(model_name):
    with RedisServer(maxmemory="100mb", maxmemory_policy="allkeys-lru") as server:
        with pytest.raises(StreamNBError, match=r"allkeys-lru.*noeviction"):
            learn(server.url, model_name, records(2))
        assert server.client.dbsize() == 0

        server.client.config_set("maxmemory-policy", "volatile-lru")
        with Classifier(server.url, model=model_name) as classifier:
            classifier.learn_many(records(2))
            server.client.config_set("maxmemory-policy", "allkeys-random")
            with pytest.raises(StreamNBError, match="allkeys-random"):
                classifier.learn_many(records(2, start=2))
        assert stored_counts(server.url, model_name) == batch_fit(records(2))


def test_a_full_server_refuses_learning_but_tags_prunes_and_drops(model_name):
    with RedisServer() as server, open_store(server.url, model_name) as store:
        learn(server.url, model_name, records(50))
        server.client.config_set("maxmemory", 1)
        with Classifier(server.url, model=model_name) as classifier:
            with pytest.raises(StoreFull, match="maxmemory"):
                classifier.learn_many(records(5, start=50))
            assert classifier.tag("word3").label == "b"
        assert stored_counts(server.url, model_name) == batch_fit(records(50))

        assert prune(store, min_count=2) == {"removed": 50, "vocabulary": 8}
        assert verify(store) == []
        assert store.drop()
        assert server.client.dbsize() == 0


def test_a_full_server_shortens_or_deletes_a_note_but_lets_none_grow(model_name):
    with RedisServer() as server, open_store(server.url, model_name) as store:
        learn(server.url, model_name, records(2))
        assert store.swap_note("lease", None, b"held")
        server.client.config_set("maxmemory", 1)
        with pytest.raises(StoreFull):
            store.swap_note("lease", b"held", b"renewed")
        assert store.room()[0] > store.room()[1] == 1
        assert store.swap_note("lease", b"held", b"had")
        assert store.swap_note("lease", b"had", None)
        assert store.note("lease") is None
