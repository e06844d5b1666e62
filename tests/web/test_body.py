import json

TAG = "/v1/models/m/tag"
JSON = {"Content-Type": "application/json"}


def post(client, content, headers=JSON):
    reply = client.post(TAG, content=content, headers=headers)
    body = reply.json()
    return reply.status_code, [p["status"] for p in body] if isinstance(body, list) else body.get("reason")


def test_sixteen_mebibytes_pass_and_a_byte_more_does_not(api):
    exact = b'[{"text": "a"}]'.ljust(16 * 2**20)
    assert post(api, exact) == post(api, iter([exact])) == (200, ["no_evidence"])
    assert post(api, exact + b" ") == (413, "max_request_bytes")
    assert post(api, iter([exact, b" "])) == (413, "max_request_bytes"), "a chunked body has no length"


def test_limits_on_a_record_apply_to_each_element(serve, mail):
    client = serve(max_record_bytes=100, max_nesting=2, max_request_records=4)
    client.post("/v1/models/m/learn", json=mail).raise_for_status()
    good, large, deep = {"text": "优惠", "x": []}, {"text": "a", "x": "y" * 100}, {"text": "a", "x": [[]]}
    assert post(client, json.dumps([good, large, deep, good])) == (200, ["ok", "rejected", "rejected", "ok"])
    assert post(client, json.dumps(large)) == (413, "max_record_bytes")
    assert post(client, json.dumps([good] * 5)) == (413, "max_request_records")


def test_body_that_is_no_record_is_refused_by_name(api):
    for content in (
        b"",
        b'{"text": ',
        b'[{"text": "a"},]',
        b'{"text": "caf\xe9"}',
        b'{"numeric": {"a": NaN}}',
    ):
        assert post(api, content) == (400, "invalid_json"), content
    assert post(api, b'"text"') == post(api, b"[null]") == (422, "invalid_record")
    assert post(api, b"[" * 200_000) == (422, "max_nesting")
    assert post(api, b'{"text": "a"}', {"Content-Type": "text/plain"}) == (415, "unsupported_media_type")


def test_body_as_an_editor_saves_it_is_read(api):
    content = '\ufeff\r\n[{"text": "优惠"}]\r\n'.encode()
    assert post(api, content, {"Content-Type": "Application/JSON; charset=utf-8"}) == (200, ["ok"])
