"""A server under a route."""

from tests.services import wait_until


def lessons(tenants):
    pairs = ("card charged twice", "billing"), ("cannot log in", "account")
    return [{"workspace": one, "text": text, "team": team} for one in tenants for text, team in pairs]


def test_a_deleted_tenant_goes_with_its_targets_and_series_and_stays_away(serve):
    api = serve(model="ws-{workspace}", target=("team", "queue"))
    feedback = [one | {"queue": "q"} for one in lessons("ab")]
    assert api.post("/v1/learn", json=feedback).json()["learned"] == 8
    wait_until(lambda: 'model="ws-a.team"' in api.get("/metrics").text, "its series")
    assert api.get("/v1/models/ws-a.team/drift").status_code == 200

    assert api.delete("/v1/models/ws-a").json() == {"model": "ws-a", "dropped": True}
    assert api.post("/v1/learn", json=feedback).json()["skipped"] == 2
    assert api.get("/v1/models").json() == {"models": ["ws-b.queue", "ws-b.team"], "default": "ws-b.queue"}
    assert "ws-a" not in api.get("/metrics").text
    assert api.delete("/v1/models/ws-a").status_code == 404


def test_the_register_is_out_of_reach(serve):
    api = serve(model="ws-{workspace}", target="team")
    api.post("/v1/learn", json=lessons("a"))
    route = "/v1/models/_routes"
    replies = api.get(route), api.delete(route), api.post(f"{route}/learn", json={"text": "a", "label": "b"})
    assert [reply.status_code for reply in replies] == [404] * 3


def test_the_metrics_of_many_tenants_stay_small(serve):
    api = serve(model="ws-{workspace}", target="team", likelihood="multinomial")
    api.post("/v1/learn", json=lessons(range(200)))
    api.post("/v1/tag", json=lessons([*range(200), *[77] * 50, "new"]))
    for name in api.service.pool.names:
        api.service.pool.get(name).monitor.sync()
    text = api.get("/metrics").text
    assert len(text) < 200_000 and 'model="ws-77.team"' in text
    assert 'stream_nb_fleet_statuses_total{model="ws-{workspace}",status="untrained"} 2.0' in text
    assert 'stream_nb_fleet_records_total{model="ws-{workspace}",outcome="learned"} 400.0' in text


def test_without_a_route_the_servers_own_model_answers(serve, mail):
    api = serve(model="m", token="all", tag_token="ask")
    asking = {"Authorization": "Bearer ask"}
    assert api.post("/v1/learn", json=mail, headers=asking).status_code == 403
    assert api.post("/v1/learn", json=mail, headers={"Authorization": "Bearer all"}).json()["learned"] == 4
    assert api.delete("/v1/models/m", headers=asking).status_code == 403
    answer = api.post("/v1/tag", json={"text": "优惠"}, headers=asking).json()
    assert (answer["model"], answer["label"]) == ("m", "垃圾")


def test_a_lone_record_without_its_tenant_is_refused(serve):
    api = serve(model="ws-{workspace}")
    for route in ("tag", "learn"):
        reply = api.post(f"/v1/{route}", json={"text": "a", "label": "b"})
        assert (reply.status_code, reply.json()["reason"]) == (422, "missing_tenant")
