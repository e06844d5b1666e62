RECORD = {"text": "a", "label": "x"}
LEARN = "/v1/models/m/learn"


def test_token_guards_every_model_route_and_nothing_else(serve):
    client = serve(token="s3cret")
    paths = client.get("/openapi.json").json()["paths"]
    routes = [(method, path.format(model="m")) for path in paths for method in paths[path] if "model" in path]
    assert len(routes) > 16
    for header in ({}, *({"Authorization": value} for value in ("Bearer s3cre", "Bearer", "Basic s3cret"))):
        for method, path in routes:
            reply = client.request(method, path, json=RECORD, headers=header)
            assert (reply.status_code, reply.headers["WWW-Authenticate"]) == (401, "Bearer"), path
    for path in ("/healthz", "/readyz", "/metrics", "/", "/docs"):
        assert client.get(path).status_code == 200
    assert client.service.store.models() == []

    client.headers["Authorization"] = "bearer s3cret"
    client.post(LEARN, json=RECORD)
    assert {client.request(*route, json=RECORD).status_code for route in routes} == {200, 404, 422}


def test_the_tag_token_can_only_tag(serve, mail):
    client = serve(token="s3cret", tag_token="tagger")
    client.post("/v1/models/tag/learn", json=mail, headers={"Authorization": "Bearer s3cret"})
    paths = client.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path in paths for method in paths[path] if path.startswith("/v1")]
    for own in ("post", "/v1/models/{model}/tag"), ("post", "/v1/tag"), ("get", "/v1/me"):
        routes.remove(own)
    client.headers["Authorization"] = "Bearer tagger"
    for method, path in routes:
        reply = client.request(method, path.format(model="tag"), json=RECORD)
        assert (reply.status_code, reply.json()["reason"]) == (403, "tag_only"), path
    for token, status in (("tagger", 200), ("s3cret", 200), ("tagge", 401)):
        reply = client.post("/v1/models/tag/tag", json=RECORD, headers={"Authorization": f"Bearer {token}"})
        assert reply.status_code == status


def test_another_sites_page_cannot_post(api):
    own = str(api.base_url).rstrip("/")
    foreign = [
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ]
    for headers in foreign:
        for path in (LEARN, "/v1/models/m/reset-baseline", "/v1/models/m/promote", "/v1/models/m/erase"):
            assert api.post(path, json=RECORD, headers=headers).json()["reason"] == "cross_site"
    preflight = api.options(LEARN, headers={**foreign[0], "Access-Control-Request-Method": "POST"})
    assert "Access-Control-Allow-Origin" not in preflight.headers
    assert api.get("/v1/models/m").json()["documents"] == 4

    behind_a_proxy = {"Origin": "https://tags.example", "Sec-Fetch-Site": "same-origin"}
    for headers in ({"Origin": own}, behind_a_proxy):
        assert api.post(LEARN, json=RECORD, headers=headers).status_code == 200


def test_foreign_host_name_is_served_only_under_a_token(api, serve):
    for host in ("other.example:8000", "localhost.other.example", "127.0.0.1.other.example"):
        assert api.get("/v1/models", headers={"Host": host}).json()["reason"] == "foreign_host"
    for host in ("localhost", "LOCALHOST:8000", "[::1]:8000", "[::1]"):
        assert api.get("/v1/models", headers={"Host": host}).status_code == 200
    headers = {"Host": "tags.example", "Authorization": "Bearer t"}
    assert serve(token="t").get("/v1/models", headers=headers).status_code == 200
