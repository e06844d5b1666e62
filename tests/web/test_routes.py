import pytest
from prometheus_client.parser import text_string_to_metric_families

from stream_nb import Classifier
from stream_nb.core.records import Tally
from stream_nb.monitoring.describe import describe
from tests.services import RedisServer, wait_until

TAG, LEARN = "/v1/models/m/tag", "/v1/models/m/learn"


def samples(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {
        (sample.name.removeprefix("stream_nb_"), *sorted(sample.labels.values())): sample.value
        for family in families
        for sample in family.samples
        if sample.name.startswith("stream_nb_")
    }


def test_learn_creates_the_model_and_tag_sees_it_at_once(serve, store_url, model_name, mail):
    client, route = serve(store_url, likelihood="multinomial"), f"/v1/models/{model_name}"
    assert client.post(f"{route}/learn", json=mail).json() == Tally(learned=4).to_dict()

    prediction = client.post(f"{route}/tag", json={"id": 7, "text": "优惠 中奖"}).json()
    assert (prediction["id"], prediction["label"], prediction["status"]) == (7, "垃圾", "ok")
    assert prediction["probabilities"] == pytest.approx({"垃圾": 12 / 13, "正常": 1 / 13})
    assert model_name in client.get("/v1/models").json()["models"]
    info = client.get(route).json()
    assert (info["documents"], info["vocabulary"], info["version"]) == (4, 4, prediction["version"])
    assert info["settings"]["likelihood"] == "auto", "a scoring option holds for this server only"


def test_array_is_answered_in_order_across_steps(api):
    records = [{"id": i, "text": ("优惠", "会议")[i % 2]} for i in range(5003)]
    predictions = api.post(TAG, json=records).json()
    assert [(p["id"], p["label"]) for p in predictions] == [(i, ("垃圾", "正常")[i % 2]) for i in range(5003)]
    assert api.post(TAG, json=[]).json() == []


def test_query_options_shape_the_prediction(api):
    record = {"text": "会议, 优惠 中奖", "extra": [1]}
    asked = {"top": 1, "highlight": True, "keep_input": True}
    prediction = api.post(TAG, json=record, params=asked).json()
    assert list(prediction["probabilities"]) == ["垃圾"]
    assert prediction["input"] == record
    assert prediction["explanation"]["runner_up"] == "正常"
    marks = [(h["start"], h["end"], h["weight"] > 0) for h in prediction["highlights"]]
    assert marks == [(0, 2, False), (4, 6, True), (7, 9, True)]


def test_bad_record_among_good_ones_costs_only_itself(api):
    batch = [{"text": "a", "label": "x"}, {"text": 5, "label": "x"}, {"text": "b", "label": "x"}]
    outcome = api.post(LEARN, json=batch).json()
    assert (outcome["learned"], outcome["rejected"]) == (2, 1)
    assert [(error["index"], error["field"]) for error in outcome["errors"]] == [(1, "text")]
    assert [p["status"] for p in api.post(TAG, json=batch).json()] == ["ok", "rejected", "ok"]


def test_bad_input_gets_a_4xx_that_names_the_field(api):
    cases = [
        (TAG, {"text": 5}, "text"),
        (TAG, {"txet": "typo"}, "text"),
        (TAG, {"counts": {"a": -1}}, "counts.a"),
        (TAG, [{"numeric": {"amount": "lots"}}], "numeric.amount"),
        (LEARN, {"text": "no label"}, "label"),
        (LEARN, {"text": "a", "label": "x" * 129}, "label"),
        (LEARN, {"text": "a", "label": "x", "ts": "soon"}, "ts"),
        (LEARN, {"id": "never", "retract": True}, "id"),
        (f"{TAG}?explain=maybe", {"text": "a"}, "explain"),
        (f"{TAG}?top=0", {"text": "a"}, "top"),
        (f"{TAG}?min_confidence=2", {"text": "a"}, "min_confidence"),
        (f"{TAG}?envelope=other", {"text": "a"}, "envelope"),
        (f"{LEARN}?skip_unlabelled=maybe", {"text": "a"}, "skip_unlabelled"),
        (f"{TAG}?highlight=true", [{"text": "a"}], "highlight"),
        ("/v1/models/a b/tag", {"text": "a"}, "model"),
    ]
    replies = [api.post(route, json=body) for route, body, _ in cases]
    assert [(r.status_code, r.json()["field"]) for r in replies] == [(422, field) for *_, field in cases]
    assert api.get("/v1/models/m").json()["documents"] == 4


@pytest.mark.parametrize(
    ("method", "path", "status", "reason", "detail"),
    [
        ("POST", f"{TAG}?top=0", 422, "invalid_parameter", "top takes a whole number above 0."),
        ("POST", f"{TAG}?explain=maybe", 422, "invalid_parameter", "explain takes true or false."),
        ("GET", "/v1/models/m?top=1001", 422, "invalid_parameter", "top takes 0 to 1,000."),
        ("GET", "/v1/model", 404, "unknown_route", "Not Found. The routes are listed at /docs."),
        ("GET", "/static/none.js", 404, "unknown_route", "Not Found. The routes are listed at /docs."),
        ("GET", TAG, 405, "unknown_route", "Method Not Allowed. The routes are listed at /docs."),
    ],
)
def test_a_wrong_address_gets_an_error_of_the_usual_shape(api, method, path, status, reason, detail):
    reply = api.request(method, path, json={"text": "a"})
    assert (reply.status_code, reply.json()["reason"], reply.json()["detail"]) == (status, reason, detail)


PLANS = [
    {"id": at, "text": "hello", "label": label, "plan": plan, "seats": seats + at % 3, "customer": f"c{at}"}
    for at, (label, plan, seats) in enumerate([("sales", "gold", 500), ("forum", "free", 2)] * 6)
]


@pytest.mark.parametrize("copies", [1, 20], ids=["shared", "alone"])
@pytest.mark.parametrize("query", ["", "?text_field=body"])
def test_each_model_is_asked_with_the_fields_that_it_stores(serve, store_url, model_name, query, copies):
    for suffix, named in (("a", {"categorical_field": "plan"}), ("b", {"numeric_field": "seats"})):
        with Classifier(store_url, model_name + suffix, likelihood="multinomial", **named) as teacher:
            teacher.learn_many(PLANS)
    client = serve(store_url)

    def labels(suffix, **fields):
        message = {"text": "hello", "body": "hello", **fields}
        reply = client.post(f"/v1/models/{model_name}{suffix}/tag{query}", json=[message] * copies)
        return {prediction["label"] for prediction in reply.json()}

    assert labels("a", plan="gold", seats=2) == labels("b", plan="free", seats=500) == {"sales"}
    assert labels("a", plan="free", seats=500) == labels("b", plan="gold", seats=2) == {"forum"}


def test_a_field_that_a_request_names_stays_with_the_model(serve):
    client = serve(likelihood="multinomial")
    client.post(LEARN, json={"text": "hello", "label": "forum"})
    client.post(TAG, json={"text": "hello"})
    client.post(f"{LEARN}?categorical_field=plan", json=PLANS).raise_for_status()
    answers = client.post(TAG, json=[{"text": "hello", "plan": plan} for plan in ("gold", "free")]).json()
    assert [answer["label"] for answer in answers] == ["sales", "forum"]


def test_a_server_without_the_meta_field_keeps_it_so_that_erase_finds_all(serve, store_url, model_name):
    with Classifier(store_url, model_name, meta_field="customer", await_labels="1h") as teacher:
        teacher.learn_many(PLANS)
    client, route = serve(store_url), f"/v1/models/{model_name}"
    client.post(f"{route}/learn", json={"id": "x", "text": "hi", "label": "sales", "customer": "c1"})
    client.post(
        f"{route}/learn?text_field=b", json={"id": "y", "b": "hi", "label": "sales", "customer": "c1"}
    )
    client.post(f"{route}/tag", json={"id": "z", "text": "hi", "customer": "c1"})
    assert client.post(f"{route}/erase", json={"where": {"customer": "c1"}}).json()["erased"] == 4


def test_reused_ids_are_learned_with_a_notice_unless_the_request_allows_them(serve):
    client = serve()

    def send(word, query=""):
        records = [{"id": n, "text": f"{word} {word}{n} {word}{n}x", "label": word} for n in range(200)]
        return client.post(LEARN + query, json=records).json()

    send("parcel")
    reused = send("refund")
    assert reused["corrected"] == 200
    assert "id" in " ".join(reused["notices"])
    assert send("login", "?allow_reused_ids=true") == Tally(corrected=200).to_dict()


def test_a_request_can_allow_an_awaiting_id_to_come_again_with_other_text(serve, mail):
    client = serve(await_labels="1h", keep_text=True)
    client.post(LEARN, json=mail)

    def waiting_after(text, query=""):
        client.post(TAG + query, json={"id": 1, "text": text}).raise_for_status()
        return [one.get("text") for one in client.get("/v1/models/m/records?awaiting=true").json()["records"]]

    waiting_after("my parcel is late")
    assert waiting_after("charged twice for this", "?allow_reused_ids=true") == ["charged twice for this"]
    assert waiting_after("cannot log in today") != ["cannot log in today"]


def test_an_id_of_several_fields_keeps_tenants_apart(serve):
    client = serve()
    records = [{"tenant": tenant, "ticket": 1, "text": tenant, "label": tenant} for tenant in ("a", "b")]
    assert client.post(f"{LEARN}?id_field=tenant&id_field=ticket", json=records).json()["learned"] == 2
    assert {one["id"] for one in client.get("/v1/models/m/records").json()["records"]} == {"a:1", "b:1"}


def test_tagged_record_can_be_labelled_by_id_unless_it_was_a_preview(serve, mail):
    client = serve(await_labels="1h")
    client.post(LEARN, json=mail)
    client.post(TAG, json={"id": "kept", "text": "优惠 发票"})
    client.post(TAG, json={"id": "tried", "text": "优惠"}, params={"preview": True})

    outcome = client.post(LEARN, json=[{"id": i, "label": "正常"} for i in ("kept", "tried")]).json()
    assert (outcome["learned"], outcome["errors"][0]["reason"]) == (1, "unknown_id")
    assert client.get("/v1/models/m").json()["vocabulary"] == 5
    drift = client.get("/v1/models/m/drift").json()
    assert drift["class_ratio"]["messages"] == 1
    assert (drift["quality"]["judged"], drift["quality"]["accuracy"]) == (1, 0)


def test_metrics_count_what_was_served(api):
    api.post(TAG, json=[{"text": "优惠 新词"}, {"text": "优惠"}, {"text": "会议"}, {"text": 1}])
    seen = samples(api)
    assert seen["predictions_total", "m", "垃圾"] == seen["learned_total", "m", "正常"] == 2
    assert (seen["tokens_total", "m"], seen["oov_tokens_total", "m"]) == (4, 1)
    assert seen["rejected_total", "invalid_field", "m"] == 1


def test_unknown_models_leave_nothing_behind(api):
    before = samples(api).keys()
    for number in range(10):
        route = f"/v1/models/ghost{number}"
        replies = [api.get(route), api.get(f"{route}/drift"), api.post(f"{route}/tag", json={"text": "a"})]
        assert {(r.status_code, r.json()["reason"]) for r in replies} == {(404, "unknown_model")}
        assert api.post(f"{route}/learn", json={"text": "no label"}).json()["field"] == "label"
    assert not any("ghost" in str(series) for series in samples(api).keys() - before)
    assert api.get("/v1/models").json()["models"] == api.service.pool.names == ["m"]


def test_dropped_model_is_gone_and_can_be_made_again(api):
    api.service.store.sibling("m").drop()
    assert api.post(TAG, json={"text": "优惠"}).status_code == 404
    assert samples(api) == {}
    api.post(LEARN, json={"text": "anew", "label": "x"})
    api.service.store.sibling("m").drop()
    api.post(LEARN, json={"text": "again", "label": "y"})
    assert list(api.get("/v1/models/m").json()["classes"]) == ["y"]


def test_idle_server_forgets_aged_records(serve, mail):
    client = serve(forget_after="200ms")
    assert client.post(LEARN, json=mail).json()["learned"] == 4
    wait_until(lambda: describe(client.service.store.sibling("m"))["documents"] == 0, "records to expire")


def test_drift_names_its_cause_until_the_baseline_is_reset(serve, mail):
    client = serve(drift_window=50)
    client.post(LEARN, json=mail)
    client.post(TAG, json=[{"text": "会议"}, {"text": "优惠"}] * 300)
    assert client.get("/v1/models/m/drift").json()["class_ratio"]["state"] == "stable"

    client.post(TAG, json=[{"text": "优惠 jackpot"}] * 50)
    drift = client.get("/v1/models/m/drift").json()
    assert {"label": "垃圾", "ratio": 1, "reference": 0.5} in drift["class_ratio"]["moved"]
    assert (drift["oov"]["state"], drift["oov"]["new_words"][0]["word"]) == ("drift", "jackpot")

    assert sorted(client.post("/v1/models/m/reset-baseline").json()["ended"]) == ["class_ratio", "oov"]
    assert client.get("/v1/models/m/drift").json()["oov"]["state"] == "insufficient_data"


def test_unreachable_store_is_a_503_and_the_server_recovers(serve, mail):
    with RedisServer(password="hunter2", appendonly="yes", appendfsync="always") as redis:
        client = serve(redis.url)
        client.post(LEARN, json=mail)
        assert client.get("/readyz").status_code == 200

        redis.kill()
        replies = [client.post(route, json=mail) for route in (TAG, LEARN)]
        replies += [client.get(route) for route in ("/v1/models", "/v1/models/m/drift", "/readyz")]
        assert [r.status_code for r in replies] == [503] * 5
        assert not any("hunter2" in r.text for r in replies)
        assert client.get("/healthz").status_code == client.get("/metrics").status_code == 200

        redis.start()
        wait_until(lambda: client.get("/readyz").is_success, "readiness")
        assert client.post(TAG, json={"text": "优惠"}).json()["label"] == "垃圾"


def test_openapi_describes_the_real_replies(api):
    document = api.get("/openapi.json").json()
    schemas = document["components"]["schemas"]
    record = {"text": "优惠", "label": "垃圾"}
    drift = api.get("/v1/models/m/drift").json()
    replies = {
        "Prediction": api.post(f"{TAG}?highlight=true&keep_input=true", json=record).json(),
        "Tally": api.post(LEARN, json=[record, {}]).json(),
        "Error": api.post(LEARN, json=[{}]).json(),
        "Models": api.get("/v1/models").json(),
        "Reset": api.post("/v1/models/m/reset-baseline").json(),
        "Drift": drift,
    }
    for name, body in replies.items():
        assert set(schemas[name]["required"]) <= body.keys() <= schemas[name]["properties"].keys(), name
    assert set(schemas["Model"]["required"]) <= api.get("/v1/models/m").json().keys()
    assert set(schemas["Signal"]["required"]) <= drift["oov"].keys()
    parameters = document["paths"]["/v1/models/{model}/tag"]["post"]["parameters"]
    assert [p["name"] for p in parameters] == [
        "model",
        "top",
        "explain",
        "highlight",
        "highlight_features",
        "keep_input",
        "preview",
        "min_confidence",
        *("text_field", "label_field", "id_field", "ts_field", "numeric_field", "categorical_field"),
        *("no_ids", "only", "skip_unlabelled", "envelope", "allow_reused_ids", "label"),
        "label_separator",
    ]
    referred = {part.partition('"')[0] for part in api.get("/openapi.json").text.split("/schemas/")[1:]}
    assert referred == schemas.keys()
