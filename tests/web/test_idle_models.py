from stream_nb import Classifier
from stream_nb.core.records import Record
from stream_nb.core.services import ServerOptions
from stream_nb.monitoring import Monitor
from stream_nb.monitoring.describe import describe
from stream_nb.store import open_store
from stream_nb.web.schemas import FieldsQuery
from stream_nb.web.service import Service
from tests.services import wait_until

LESSONS = [{"text": "win", "label": "spam"}, {"text": "lunch", "label": "ham"}]


def test_a_round_visits_the_used_models_and_a_few_idle_ones(monkeypatch):
    names, kept_up, synced = {f"m{number}" for number in range(300)}, [], []
    with open_store(None) as store:
        service = Service(store, ServerOptions.of({"likelihood": "multinomial", "calibrate": False}))

        def visits(rounds):  # the service is not entered, so that the test makes the rounds
            del kept_up[:], synced[:]
            for _ in range(rounds):
                service.pool.keep_up()
                service.monitoring.sync_round()
            return set(kept_up), set(synced)

        for name in names:
            service.learn(name, LESSONS, FieldsQuery())
            with service.model(name) as served:
                served.engine.keep_up_aside = lambda _, name=name: kept_up.append(name)
                served.monitor.sync()
        monkeypatch.setattr(Monitor, "sync", lambda monitor, _: synced.append(monitor._store.model))
        assert visits(200) == (names, names)
        assert list(map(len, visits(1))) == [1, 2]

        with service.model("m7") as served:
            served.tag([Record("win")])
        assert [("m7" in some, len(some) <= 3) for some in visits(1)] == [(True, True)] * 2


def test_a_server_that_only_tags_expires_records_and_shows_the_traffic_of_others(serve, tmp_path, mail):
    url = f"sqlite:///{tmp_path}/m.db"
    with Classifier(url, "m") as teacher:
        teacher.learn_many(mail)
    idle, busy = serve(url), serve(url)
    idle.get("/v1/models/m").raise_for_status()
    busy.post("/v1/models/m/tag", json={"text": "优惠 unheard"})
    wait_until(lambda: 'stream_nb_oov_rate{model="m"} 0.5' in idle.get("/metrics").text, "the shared gauge")

    with Classifier(url, "brief", forget_after="1s") as teacher:
        teacher.learn_many(mail)
    idle.post("/v1/models/brief/tag", json={"text": "优惠"}).raise_for_status()
    wait_until(lambda: describe(idle.service.store.sibling("brief"))["documents"] == 0, "records to expire")
