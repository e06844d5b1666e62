import httpx
import pytest

from stream_nb.core import bounds
from stream_nb.core.errors import StoreUnavailable
from stream_nb.scoring.scorer import Scorer
from stream_nb.web import tagging

TAG = "/v1/models/m/tag"
RECORDS = [{"id": n, "text": ["优惠", "会议", 5][n % 3]} for n in range(400)]


@pytest.fixture
def streaming(monkeypatch):
    """Call it for steps of 10 records, and a reply that is streamed from its second step on."""

    def start():
        monkeypatch.setattr(bounds, "CELLS_PER_STEP", 80)
        monkeypatch.setattr(tagging, "BUFFERED_BYTES", 3_000)

    return start


def fail_at(monkeypatch, failing_call, error):
    real, calls = Scorer.tag, []

    def tag(*arguments, **keywords):
        calls.append(None)
        if len(calls) == failing_call:
            raise error
        return real(*arguments, **keywords)

    monkeypatch.setattr(Scorer, "tag", tag)


def test_a_streamed_reply_equals_the_whole_one(api, streaming):
    whole = api.post(f"{TAG}?keep_input=true", json=RECORDS)
    streaming()
    streamed = api.post(f"{TAG}?keep_input=true", json=RECORDS)
    assert "content-length" in whole.headers and "content-length" not in streamed.headers
    assert streamed.json() == whole.json()
    assert [prediction["input"] for prediction in streamed.json()] == RECORDS


def test_a_long_array_of_rejects_is_still_refused(api, streaming):
    streaming()
    reply = api.post(TAG, json=[{"text": 5}] * 400)
    assert (reply.status_code, len(reply.json()["errors"])) == (422, 400)


def test_an_outage_has_its_status_before_the_first_byte_and_cuts_the_reply_after(api, streaming, monkeypatch):
    streaming()
    fail_at(monkeypatch, 2, StoreUnavailable("down"))
    assert api.post(TAG, json=RECORDS).json()["reason"] == "store_unavailable"
    fail_at(monkeypatch, 10, StoreUnavailable("down"))
    with pytest.raises(httpx.RemoteProtocolError):
        api.post(TAG, json=RECORDS)


@pytest.mark.parametrize("body", [RECORDS[0], RECORDS], ids=["shared", "alone"])
def test_an_unexpected_error_is_a_json_500_whose_cause_is_only_logged(api, monkeypatch, caplog, body):
    fail_at(monkeypatch, 1, MemoryError("hunter2"))
    reply = api.post(TAG, json=body)
    assert (reply.status_code, reply.json()["reason"]) == (500, "failed")
    assert "hunter2" not in reply.text and "hunter2" in caplog.text
    assert reply.headers["x-content-type-options"] == "nosniff"
    assert api.post(TAG, json=body).status_code == 200
