import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from stream_nb.lifecycle import rebuild
from stream_nb.store import open_store
from stream_nb.text.embeddings import loading
from tests.models import in_word_order, made_up


@pytest.fixture
def model(serve, store_url, model_name):
    """Calls a route of the test's model, and checks the reply against the OpenAPI document."""
    options = {"meta_field": ["agent"], "keep_text": True, "await_labels": "1h", "ngrams": 1}
    client = serve(store_url, likelihood="multinomial", **options)
    document = client.get("/openapi.json").json()

    def call(route, body=None, status=200, role="", **query):
        path = f"/v1/models/{{model}}/{route}".rstrip("/")
        ((method, described),) = (one for one in document["paths"][path].items() if one[0] != "delete")
        reply = client.request(method, path.format(model=model_name + role), json=body, params=query)
        assert reply.status_code == status, reply.text
        schema = described["responses"][str(status)]["content"]["application/json"]["schema"]
        if "$ref" in schema and route:
            schema = document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
            assert set(schema["required"]) <= reply.json().keys() <= schema["properties"].keys()
        return reply.json()

    call.client = client
    yield call
    with open_store(store_url, model_name) as store:
        store.drop()


def test_one_persons_labels_are_listed_and_taken_back(model):
    model("learn", [record | {"agent": "ann"} for record in made_up(120)])
    model("learn", {"id": "t", "text": "Refund me", "label": "a", "agent": "ann"})
    model(
        "learn",
        [{"id": "t", "label": "b", "agent": "bob"}, {"id": 7, "text": "x", "label": "b", "agent": "bob"}],
    )
    model("tag", {"id": "new", "text": "waiting", "agent": "eve"})

    page = model("records")
    assert (len(page["records"]), page["more"], model("records", limit=122)["more"]) == (100, True, False)
    last, corrected = model("records", where="agent=bob")["records"]
    assert (last["id"], corrected["text"], corrected["history"][0]["meta"]) == (
        "7",
        "Refund me",
        {"agent": "ann"},
    )
    assert model("records", id=["t", "7"], contains="refund", since="1h")["records"] == [corrected]
    assert [one["meta"] for one in model("records", awaiting=True)["records"]] == [{"agent": "eve"}]

    bobs, counts = {"where": {"agent": "bob"}}, {"restored": 1, "retracted": 1, "superseded": 0}
    assert model("revert", bobs | {"dry_run": True}) == counts
    assert model("tag", {"text": "refund"})["label"] == "b"
    assert model("revert", bobs) == counts
    assert model("tag", {"text": "refund"})["label"] == "a"
    assert model("revert", bobs, 404)["reason"] == "nothing_selected"


def test_an_erased_word_is_in_no_reply(model):
    model("learn", made_up(40))
    model("rebuild", {"ngrams": 2})
    model("promote")
    model("rebuild", {"ngrams": 3})
    for role in ("", "@candidate", "@previous"):
        model("tag", [{"id": "secret", "text": "zanzibar w1"}] * 3, role=role)
    assert "zanzibar" in str(model("drift"))
    model("tag", {"id": "waits", "text": "zanzibar w2"})  # the store has not heard of this one's words yet
    model("learn", {"id": "secret", "label": "rare"})
    model("rebuild", {"ngrams": 3})

    def replies():
        routes = [("records", {}), ("records", {"awaiting": True}), ("", {"top": 1000}), ("drift", {})]
        found = [model(r, role=role, **q) for r, q in routes for role in ("", "@candidate", "@previous")]
        return str([found, model("compare"), model.client.get("/metrics").text])

    assert "zanzibar" in str(model("", top=1000))
    assert model("erase", {"contains": "zanzibar", "dry_run": True})["erased"] == 2
    erased = model("erase", {"contains": "zanzibar"})
    assert erased["erased"] == 2
    assert "zanzibar" not in replies() + str(erased)
    assert model("tag", {"text": "zanzibar"}, preview=True)["status"] == "no_evidence"


def test_a_model_goes_to_bigrams_and_back_under_a_server_that_names_unigrams(model):
    model("learn", in_word_order(150))
    for route in ("compare", "promote", "rollback"):
        assert model(route, status=404)["reason"] == "unknown_model"
    assert model("rebuild", {"ngrams": 2, "stop_words": "English"})["documents"] == 150
    assert model("", role="@candidate")["settings"]["ngrams"] == 2
    assert model("compare")["interval"][0] > 0
    new = [record | {"text": record["text"] + " unheard"} for record in in_word_order(47, seed=1)]
    on_records = model("compare", {"records": [5, *new, *in_word_order(3), {"text": "m0"}]})
    assert (on_records["source"], on_records["documents"], on_records["learned"]) == ("file", 47, 3)
    assert [(e["index"], e["reason"]) for e in on_records["errors"]] == [
        (0, "invalid_record"),
        (51, "missing_label"),
    ]
    assert model("compare", {"records": [{"text": "m0"}]}, 422)["reason"] == "missing_label"
    assert model("compare", {"records": []}, 409)["reason"] == "not_possible"
    for route, body in [("learn", made_up(1)), ("erase", {"id": 1}), ("rebuild", {}), ("promote", {})]:
        assert "can only be read" in model(route, body, 422, role="@candidate")["detail"]

    message = {"text": "m3 m2 m1 m0"}
    before, shadow = model("tag", message), model("tag", message, role="@candidate")
    version = model("promote")["version"]
    live = model("tag", message)
    assert (live["version"], live["probabilities"]) == (version, shadow["probabilities"])
    assert model("tag", message, role="@previous")["probabilities"] == before["probabilities"]
    model("tag", message, 404, role="@candidate")
    assert model("learn", {"id": "late", "text": "late news", "label": "a"})["learned"] == 1
    assert model("compare", {"with": live["model"] + "@previous"})["difference"] < 0
    model("rollback")
    assert (model("")["settings"]["ngrams"], model("")["documents"]) == (1, 151)


def test_compare_reads_the_fields_that_only_the_other_model_has(serve):
    def tickets(numbers):
        return [{"text": f"ticket n{n}", "plan": "xy"[n % 2], "label": "ab"[n % 2]} for n in numbers]

    client = serve()
    client.post("/v1/models/words/learn", json=tickets(range(40))).raise_for_status()
    client.post("/v1/models/plans/learn?categorical_field=plan", json=tickets(range(40))).raise_for_status()
    asked = {"with": "plans", "records": tickets(range(100, 120))}
    assert client.post("/v1/models/words/compare", json=asked).json()["accuracy"] == [0.5, 1.0]


@pytest.mark.parametrize(
    ("route", "body", "field"),
    [
        ("erase", {}, None),
        ("erase", {"dry_run": True}, None),
        ("erase", {"label": "垃圾", "wher": {"agent": "bob"}}, "wher"),
        ("erase", {"label": "垃圾", "id": None}, "id"),
        ("erase", {"label": "垃圾", "id": []}, "id"),
        ("erase", {"label": "垃圾", "where": {}}, "where"),
        ("erase", {"label": "垃圾", "contains": " "}, "contains"),
        ("erase", {"label": "垃圾", "dry_run": "yes"}, "dry_run"),
        ("erase?dry_run=true", {"label": "垃圾"}, "dry_run"),
        ("revert", {"since": "last week"}, "since"),
        ("revert", [{"label": "垃圾"}], None),
        ("rebuild", {"ngrams": 9}, "ngrams"),
        ("rebuild", {"alpha": 1}, "alpha"),
        ("rebuild", {"balance": "even"}, "balance"),
        ("compare", {"with": "a b"}, "model"),
        ("records?limit=0", None, "limit"),
        ("records?limit=1001", None, "limit"),
        ("records?label=a&label=b", None, "label"),
        ("records?lable=a", None, "lable"),
        ("records?where=bob", None, "where"),
    ],
)
def test_a_request_that_could_be_misread_changes_nothing(api, route, body, field):
    before = api.get("/v1/models/m").json()["version"]
    reply = api.request("GET" if body is None else "POST", f"/v1/models/m/{route}", json=body)
    assert (reply.status_code, reply.json()["field"]) == (422, field)
    info = api.get("/v1/models/m").json()
    assert (info["version"], info["candidate"]) == (before, None)


def test_a_body_must_be_json(api):
    assert api.post("/v1/models/m/erase", data={"id": "1"}).status_code == 415
    for raw in (b"{", b'{"id": "\xff"}'):
        reply = api.post("/v1/models/m/erase", content=raw, headers={"Content-Type": "application/json"})
        assert reply.json()["reason"] == "invalid_json"


def test_rebuild_reads_no_file_and_loads_no_model_that_a_client_names(api, tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "pin", lambda source: pytest.fail("it loaded a model"))
    (words := tmp_path / "words.txt").write_text("private\n")
    for name, there in (("stop_words", words), ("embeddings", tmp_path)):
        sources = (there, tmp_path / "missing")
        found, missing = (api.post("/v1/models/m/rebuild", json={name: str(path)}) for path in sources)
        assert (found.status_code, found.json()["field"]) == (422, name)
        assert found.json() == missing.json()
    assert (
        api.post("/v1/models/m/rebuild", json={"stop_words": "off", "embeddings": "off"}).status_code == 200
    )


def test_a_ledger_that_lacks_records_takes_partial(serve):
    client = serve(remember=5)
    client.post("/v1/models/m/learn", json=made_up(9))
    refused = client.post("/v1/models/m/rebuild")
    assert (refused.status_code, refused.json()["reason"]) == (409, "not_possible")
    assert client.post("/v1/models/m/rebuild", json={"partial": True}).json()["documents"] == 5


def test_the_server_answers_during_a_rebuild(api, monkeypatch):
    real, begun, go_on = rebuild.start_generation, threading.Event(), threading.Event()

    def held(*arguments, **keywords):
        real(*arguments, **keywords)
        begun.set()
        go_on.wait(60)

    monkeypatch.setattr(rebuild, "start_generation", held)
    with ThreadPoolExecutor() as threads:
        running = threads.submit(api.post, "/v1/models/m/rebuild")
        try:
            assert begun.wait(60)
            assert api.get("/healthz").status_code == 200
            assert api.post("/v1/models/m/tag", json={"text": "优惠"}).json()["label"] == "垃圾"
            assert api.post("/v1/models/m/learn", json={"text": "x", "label": "y"}).json()["learned"] == 1
            assert len(api.get("/v1/models/m/records").json()["records"]) == 5
            assert api.post("/v1/models/m/rebuild").json()["reason"] == "busy"
        finally:
            go_on.set()
    assert running.result().json()["documents"] == 5


def test_messages_are_reviewed_and_the_random_ones_give_live_figures(model):
    model("learn", [{"text": text, "label": text} for text in ("card", "parcel") for _ in range(3)])
    model("tag", [{"id": n, "text": f"card a{n} b{n}", "agent": "eve"} for n in range(5)])
    ann = model("suggest", {"limit": 2, "random_share": 1, "reviewer": "ann"})
    first, second = ann["records"]
    described = model.client.get("/openapi.json").json()["components"]["schemas"]["Suggestion"]
    assert first.keys() == {*described["required"], "text"}
    assert (ann["waiting"], first["suggested"], first["meta"]) == (5, "card", {"agent": "eve"})
    others = model("suggest", {"reviewer": "bob", "random_share": 0})["records"]
    assert sorted(one["id"] for one in [first, second, *others]) == list("01234")

    model("learn", [{"id": first["id"], "label": "card"}, {"id": second["id"], "label": "parcel"}])
    assert (model("sample")["judged"], model("sample")["accuracy"]) == (2, 0.5)
    assert [(one["id"], one["suggested"]) for one in model("audit", limit=5)["records"]] == [
        (second["id"], "card")
    ]
    assert model("suggest", {"reviewer": "ann"}) == {"records": [], "waiting": 3}
    model("suggest", {"limit": 0}, 422)
    model("audit", status=422, limit="many")


def test_suggest_says_what_to_turn_on(api):
    reply = api.post("/v1/models/m/suggest")
    assert reply.status_code == 409
    assert "--await-labels" in reply.text
