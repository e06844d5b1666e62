import base64
import io
import json
import random
import sys
from datetime import UTC, datetime
from decimal import Decimal
from urllib.parse import quote
from uuid import UUID, uuid4

import fastavro
import pytest

from stream_nb.core.errors import InvalidRecord, InvalidSetting, StreamNBError
from stream_nb.core.settings import InputFields
from stream_nb.formats.parsing import RecordParser
from stream_nb.formats.registry.schemas import RegistryClient, RegistryUnavailable, Unframer
from tests.services.registry import JSON_OBJECT, Gateway, avro_record

TICKET = avro_record("Ticket", text="string", label=["null", "string"])
HELLO = {"text": "héllo", "label": "ham"}


def unframer(url, **more):
    return Unframer(RegistryClient(url), **more)


def encoded(kind, value):
    fastavro.schemaless_writer(stream := io.BytesIO(), kind, value)
    return stream.getvalue()


@pytest.mark.parametrize(("schema", "kind"), [(TICKET, "AVRO"), (JSON_OBJECT, "JSON")])
@pytest.mark.parametrize("in_header", [False, True])
def test_a_value_becomes_json_and_its_schema_is_fetched_once(registry, gateway, schema, kind, in_header):
    value, reader = registry.serializer(schema, kind=kind)(HELLO), unframer(gateway.url)
    for _ in range(3):
        assert json.loads(reader.json(value[5:], value[:5]) if in_header else reader.json(value)) == HELLO
    assert len(gateway.requests) == 1


def test_a_guid_in_a_header_is_a_reject_unless_the_registry_can_look_it_up(gateway):
    header = b"\1" + (guid := uuid4()).bytes
    assert unframer(gateway.url).json(b"\4hi", header).reason == "unknown_schema"
    gateway.replies[f"/schemas/guids/{guid}"] = 200, {"schema": '"string"'}
    assert unframer(gateway.url).json(b"\4hi", header) == b'"hi"'


@pytest.mark.parametrize("number", [b"\x80\0\0\0", b"\xff" * 4, b"\x7f\xff\xff\xff", bytes(4)])
def test_an_id_that_no_schema_has_is_a_reject(registry, number):
    assert unframer(registry.url).json(b"\0" + number).reason == "unknown_schema"


def test_plain_json_needs_no_registry(gateway):
    assert unframer(gateway.url).json(b'{"text": "hi"}') == b'{"text": "hi"}'
    assert not gateway.requests


def test_defaults_that_do_not_fit_their_types_play_no_part(gateway):
    """Apicurio does not hand out such a schema, but other registries do."""
    schema = avro_record("T", text="string", n="int", team={"type": "enum", "name": "E", "symbols": ["a"]})
    for part, default in zip(
        [*schema["fields"], schema["fields"][2]["type"]], [None, "0", 1, "b"], strict=True
    ):
        part["default"] = default
    value, gateway.replies["/schemas/ids/1"] = b"\0\0\0\0\1\4hi\2\0", (200, {"schema": json.dumps(schema)})
    assert json.loads(unframer(gateway.url).json(value)) == {"text": "hi", "n": 1, "team": "a"}


@pytest.mark.parametrize(
    ("kind", "logical", "value", "option"),
    [
        ("string", {"logicalType": "uuid"}, "", None),
        ("int", {"logicalType": "date"}, 2**31 - 1, "ts_field"),
        ("long", {"logicalType": "timestamp-micros"}, 2**63 - 1, "ts_field"),
        ("int", {"logicalType": "time-millis"}, 86_400_000, "categorical_field"),
        ("bytes", {"logicalType": "decimal", "precision": 10**6}, b"\x71" * 400_000, "numeric_field"),
        ("bytes", {"logicalType": "decimal", "precision": 10**6}, b"\x71" * 501, "text_field"),
    ],
    ids=["empty uuid", "far date", "far time", "midnight", "huge decimal", "long decimal"],
)
def test_a_value_unfit_for_its_logical_type_matters_only_where_it_is_read(
    registry, kind, logical, value, option
):
    schema = avro_record("T", text="string", odd=["null", {"type": kind, **logical}])
    raw = unframer(registry.url).json(registry.framing(schema) + b"\4hi\2" + encoded(kind, value))
    assert len(raw) < 100
    assert RecordParser().parse(json.loads(raw)).text == "hi"
    if option:
        assert RecordParser(InputFields.of({option: "odd"})).parse(json.loads(raw)).field == "odd"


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
    registry.framing(TICKET, subject=(subject := f"tickets {uuid4()}"))
    expected, branch = ({"ticket": HELLO}, b"") if isinstance(schema, dict) else (HELLO, b"\2")
    value = registry.framing(schema, references=[("Ticket", subject)]) + branch + encoded(TICKET, HELLO)
    assert json.loads(unframer(registry.url).json(value)) == expected


def test_a_reference_that_the_registry_lacks_is_a_reject(gateway):
    reference = {"name": "T", "subject": "never registered", "version": 1}
    gateway.replies["/schemas/ids/1"] = 200, {"schema": '"T"', "references": [reference]}
    assert "lacks version 1" in unframer(gateway.url).json(b"\0\0\0\0\1").message


def test_an_unknown_schema_is_a_reject_until_it_is_registered(registry, gateway):
    now, value = [0.0], registry.framing("string") + b"\4hi"
    reader, gateway.failure = unframer(gateway.url, clock=lambda: now[0]), (404, {"error_code": 40403})
    assert [reader.json(value).reason for _ in range(3)] == ["unknown_schema"] * 3
    assert len(gateway.requests) == 1
    gateway.failure = None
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
        ('syntax = "proto3"; message T {}', b"", {"kind": "PROTOBUF"}, "unknown_schema", "PROTOBUF"),
    ],
    ids=range(7),
)
def test_a_value_that_cannot_be_read_is_a_reject(registry, schema, payload, more, reason, says):
    reject = unframer(registry.url).json(registry.framing(schema, **more) + payload)
    assert (reject.reason, says in reject.message) == (reason, True)


def test_a_recursive_schema_is_read(registry):
    value = registry.serializer(avro_record("N", text="string", reply=["null", "N"]))
    thread = {"text": "a", "reply": {"text": "b", "reply": None}}
    assert json.loads(unframer(registry.url).json(value(thread))) == thread


def test_random_bytes_give_json_or_a_reject(registry):
    schema = avro_record(
        "T", a={"type": "array", "items": "string"}, m={"type": "map", "values": ["null", TICKET]}
    )
    reader, start, rng = unframer(registry.url), registry.framing(schema), random.Random(1)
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
def test_any_other_answer_is_an_outage_and_is_not_remembered(registry, gateway, failure):
    reader, value = unframer(gateway.url), registry.framing("string") + b"\4hi"
    gateway.failure = failure
    with pytest.raises(RegistryUnavailable):
        reader.json(value)
    gateway.failure = None
    assert reader.json(value) == b'"hi"'


@pytest.mark.parametrize(
    ("user", "secret", "header"),
    [
        ("me", "p@ss/w:rd#é", f"Basic {base64.b64encode('me:p@ss/w:rd#é'.encode()).decode()}"),
        ("", "a.b-c_d~e+f/g==", "Bearer a.b-c_d~e+f/g=="),
    ],
)
def test_a_login_is_sent_and_never_shown(registry, gateway, user, secret, header):
    value, gateway.login = registry.framing("string") + b"\4hi", header
    url = gateway.url.replace("//", f"//{user}:{quote(secret, safe='')}@")
    assert unframer(url + "/").json(value) == b'"hi"'
    with pytest.raises(StreamNBError, match="refused the login") as refusal:
        unframer(gateway.url.replace("//", f"//{user}:wrong-secret%0A@")).json(value)
    assert type(refusal.value) is StreamNBError
    assert "wrong-secret" not in str(refusal.value)


def test_tls_checks_both_sides(registry, certificates):
    with Gateway(registry, certificates) as gateway:
        value, trusting = registry.framing("string") + b"\4hi", f"{gateway.url}?ssl_cafile={certificates.ca}"
        own = f"&ssl_certfile={certificates.cert}&ssl_keyfile={certificates.key}"
        assert unframer(trusting + own).json(value) == b'"hi"'
        with pytest.raises(RegistryUnavailable):
            unframer(trusting).json(value)
        with pytest.raises(StreamNBError, match=r"not trusted.*ssl_cafile"):
            unframer(gateway.url).json(value)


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
    assert reader.json(registry.framing(JSON_OBJECT, "JSON") + b"1") == b"1"
    with pytest.raises(StreamNBError, match=r"pip install 'stream-nb\[avro\]'"):
        reader.json(registry.framing("string") + b"\4hi")
