import json
import random
import sys
from datetime import UTC, datetime
from decimal import Decimal
from urllib.parse import quote
from uuid import UUID

import pytest
from confluent_kafka.schema_registry import SchemaReference

from stream_nb.core.errors import InvalidRecord, InvalidSetting, StreamNBError
from stream_nb.formats.registry.client import RegistryClient, RegistryUnavailable
from stream_nb.formats.registry.framing import Unframer
from tests.services.registry import Registry, avro_record

TICKET = avro_record("Ticket", text="string", label=["null", "string"])
HELLO = {"text": "héllo", "label": "ham"}


def unframer(url, **more):
    return Unframer(RegistryClient(url), **more)


def framed(registry, schema, payload, **more):
    return b"\0" + registry.register("s", {"schema": json.dumps(schema), **more})["id"].to_bytes(4) + payload


@pytest.mark.parametrize(("schema", "kind"), [(TICKET, "AVRO"), ({"type": "object", "title": "T"}, "JSON")])
@pytest.mark.parametrize("in_header", [False, True])
def test_a_value_becomes_json_and_its_schema_is_fetched_once(registry, schema, kind, in_header):
    headers = []
    value = registry.serializer(schema, kind=kind, in_header=in_header)(HELLO, headers)
    reader, registry.requests = unframer(registry.url), []
    assert bool(headers) == in_header
    for _ in range(3):
        assert json.loads(reader.json(value, dict(headers).get("__value_schema_id"))) == HELLO
    assert len(registry.requests) == 1


def test_plain_json_needs_no_registry(registry):
    assert unframer(registry.url).json(b'{"text": "hi"}') == b'{"text": "hi"}'
    assert not registry.requests


def test_logical_types_come_out_as_a_record_may_have_them(registry):
    schema = avro_record(
        "T",
        id={"type": "string", "logicalType": "uuid"},
        ts={"type": "long", "logicalType": "timestamp-micros"},
        amount={"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2},
        label={"type": "enum", "name": "Team", "symbols": ["billing"]},
        score="double",
    )
    row = {"id": UUID(int=1), "ts": datetime(2026, 1, 2, tzinfo=UTC), "amount": Decimal("12.50")}
    value = registry.serializer(schema)(row | {"label": "billing", "score": float("nan")})
    assert json.loads(unframer(registry.url).json(value)) == {
        "id": str(UUID(int=1)),
        "ts": "2026-01-02T00:00:00Z",
        "amount": 12.5,
        "label": "billing",
        "score": None,
    }


@pytest.mark.parametrize("schema", [avro_record("Outer", ticket="Ticket"), ["null", "Ticket"]])
def test_a_schema_may_refer_to_another(registry, schema):
    registry.register("tickets/v 1", {"schema": json.dumps(TICKET)})
    expected = {"ticket": HELLO} if isinstance(schema, dict) else HELLO
    value = registry.serializer(schema, references=[SchemaReference("Ticket", "tickets/v 1", 1)])(expected)
    assert json.loads(unframer(registry.url).json(value)) == expected


def test_an_unknown_schema_is_a_reject_until_it_is_registered(registry):
    now = [0.0]
    reader, value = unframer(registry.url, clock=lambda: now[0]), b"\0\0\0\0\1\4hi"
    assert [reader.json(value).reason for _ in range(3)] == ["unknown_schema"] * 3
    assert len(registry.requests) == 1
    framed(registry, "string", b"")
    now[0] += 5
    assert reader.json(value) == b'"hi"'


@pytest.mark.parametrize(
    ("schema", "payload", "more", "reason", "says"),
    [
        (TICKET, b"\x20hi", {}, "invalid_avro", "does not fit"),
        (TICKET, b"\4hi\0more", {}, "invalid_avro", "longer"),
        (TICKET, b"\4hi\x7e", {}, "invalid_avro", "does not fit"),
        (avro_record("N", n=["null", "N"]), b"\2" * 500_000 + b"\0", {}, "max_nesting", "nested"),
        ({"type": "array", "items": avro_record("E")}, b"\xfe" * 8 + b"\1", {}, "unknown_schema", "no bytes"),
        ({"type": "nonsense"}, b"", {}, "unknown_schema", "cannot be used"),
        ("message T {}", b"", {"schemaType": "PROTOBUF"}, "unknown_schema", "PROTOBUF"),
        ("T", b"", {"references": [{"name": "T", "subject": "t", "version": 1}]}, "unknown_schema", "lacks"),
    ],
    ids=range(8),
)
def test_a_value_that_cannot_be_read_is_a_reject(registry, schema, payload, more, reason, says):
    reject = unframer(registry.url).json(framed(registry, schema, payload, **more))
    assert (reject.reason, says in reject.message) == (reason, True)


def test_a_recursive_schema_is_read(registry):
    value = registry.serializer(avro_record("N", text="string", reply=["null", "N"]))
    thread = {"text": "a", "reply": {"text": "b", "reply": None}}
    assert json.loads(unframer(registry.url).json(value(thread))) == thread


def test_random_bytes_give_json_or_a_reject(registry):
    schema = avro_record(
        "T", a={"type": "array", "items": "string"}, m={"type": "map", "values": ["null", TICKET]}
    )
    reader, start, rng = unframer(registry.url), framed(registry, schema, b""), random.Random(1)
    results = [reader.json(start + bytes(rng.choices(b"\0\0\1\2\4\xffa", k=n % 12))) for n in range(3000)]
    assert set(map(type, results)) == {bytes, InvalidRecord}


@pytest.mark.parametrize(
    "failure",
    [
        (500, {"error_code": 50001}),
        (429, b""),
        (404, b"<h1>No backend</h1>"),
        (404, {"error_code": 404}),
        (200, b"<html>"),
    ],
)
def test_any_other_answer_is_an_outage_and_is_not_remembered(registry, failure):
    reader, value = unframer(registry.url), framed(registry, "string", b"\4hi")
    registry.failure = failure
    with pytest.raises(RegistryUnavailable):
        reader.json(value)
    registry.failure = None
    assert reader.json(value) == b'"hi"'


def test_a_login_is_sent_and_never_shown(registry):
    value, password = framed(registry, "string", b"\4hi"), "p@ss/w:rd#é"
    registry.require("me", password)
    assert (
        unframer(registry.url.replace("//", f"//me:{quote(password, safe='')}@") + "/").json(value) == b'"hi"'
    )
    with pytest.raises(StreamNBError, match="refused the login") as refusal:
        unframer(registry.url.replace("//", "//me:wrong-secret@")).json(value)
    assert type(refusal.value) is StreamNBError
    assert "wrong-secret" not in str(refusal.value)


def test_tls_checks_both_sides(certificates):
    with Registry(certificates) as registry:
        value, trusting = framed(registry, "string", b"\4hi"), f"{registry.url}?ssl_cafile={certificates.ca}"
        own = f"&ssl_certfile={certificates.cert}&ssl_keyfile={certificates.key}"
        assert unframer(trusting + own).json(value) == b'"hi"'
        with pytest.raises(RegistryUnavailable):
            unframer(trusting).json(value)
        with pytest.raises(StreamNBError, match=r"not trusted.*ssl_cafile"):
            unframer(registry.url).json(value)


@pytest.mark.parametrize(
    "url",
    [
        "127.0.0.1:8081",
        "ftp://127.0.0.1",
        "http://",
        "http://127.0.0.1:port",
        "http://me:12/secret@127.0.0.1",
        "http://127.0.0.1?ssl_cafile=ca.pem",
        "https://127.0.0.1?verify=false",
        "https://127.0.0.1?ssl_cafile=missing.pem",
    ],
)
def test_a_wrong_url_is_refused_before_any_request(url):
    with pytest.raises(InvalidSetting, match="--schema-registry") as refusal:
        RegistryClient(url)
    assert "secret" not in str(refusal.value)


def test_without_the_extra_avro_names_the_command_and_json_is_read(registry, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastavro", None)
    reader = unframer(registry.url)
    assert reader.json(framed(registry, {}, b"1", schemaType="JSON")) == b"1"
    with pytest.raises(StreamNBError, match=r"pip install 'stream-nb\[avro\]'"):
        reader.json(framed(registry, "string", b"\4hi"))
