"""Every shape of record at the size limit gets its right answer from a server with 2 GB, which stays alive.

Nothing here reads the clock: where the time is quadratic, a record of this size takes minutes or hours.
"""

import json
import re
import resource
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest

from stream_nb import Classifier
from tests.services import Cli
from tests.shapes import SHAPES

pytestmark = [pytest.mark.long, pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")]

SIZE = 2**20 - 1000
JSON = {"Content-Type": "application/json"}

# The reason and field of each refusal. All other shapes are learned, and tagged.
NOT_TAGGED = {
    "digits as a number": ("invalid_field", "numeric.n"),
    "a long field name": ("invalid_field", "counts.://token"),
}
NOT_LEARNED = NOT_TAGGED | {
    "digits as ts": ("invalid_field", "ts"),
    "a long label": ("max_label_length", "label"),
    **dict.fromkeys(
        ("many counts", "many numbers", "many categories", "distinct words"), ("max_features", "")
    ),
}
# These have no word, or were refused and so have none that the model knows. The others are spam.
NO_EVIDENCE = {
    *("many counts", "many numbers", "many categories", "distinct words"),
    *("backslashes", "marks that come apart", "half-width voicing"),
    *("nested blocks", "many attributes", "templates", "open comments", "stray end tags"),
    *("many rules", "open rules", "a long style", "open scripts"),
}


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("capped")
    with Cli(folder) as cli:
        server = cli.start("serve", "--listen", "127.0.0.1:0")
        url = server.wait_for(lambda: re.search(r"http://[\d.:]+", server.output), "its address")[0]
        resource.prlimit(server.pid, resource.RLIMIT_DATA, (2 * 10**9, 2 * 10**9))
        # The server closes a connection that has been idle, and a busy one can do so as a request arrives.
        fresh = httpx.Limits(max_keepalive_connections=0)
        with httpx.Client(base_url=url, trust_env=False, timeout=600, limits=fresh) as client:
            client.store = f"sqlite:///{folder}/stream-nb.db"
            yield client


def post_while_probing(client, path, body):
    with ThreadPoolExecutor(1) as pool:
        reply = pool.submit(client.post, path, content=body, headers=JSON)
        while not reply.done():
            assert client.get("/healthz").status_code == 200
            with suppress(TimeoutError):
                reply.result(0.2)
        return reply.result()


def assert_refused(reply, reason, field):
    assert (reply.status_code, reply.json()["reason"]) == (422, reason)
    assert (reply.json()["field"] or "").startswith(field)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_record_at_the_size_limit_gets_its_one_right_result(capped, model_name, shape):
    options, make = SHAPES[shape]
    with Classifier(capped.store, model_name, likelihood="multinomial", **options) as teacher:
        teacher.learn_many(["a x", "b"], ["spam", "ham"])
    body = json.dumps({"label": "spam"} | make(SIZE), ensure_ascii=False).encode()
    assert 0.8 * SIZE < len(body) <= 2**20
    learned, tagged = (
        post_while_probing(capped, f"/v1/models/{model_name}/{route}", body)
        for route in ("learn", "tag?highlight=true")
    )
    if shape in NOT_LEARNED:
        assert_refused(learned, *NOT_LEARNED[shape])
    else:
        assert (learned.status_code, learned.json()["learned"]) == (200, 1)
    if shape in NOT_TAGGED:
        assert_refused(tagged, *NOT_TAGGED[shape])
    elif shape.removesuffix(", version 1") in NO_EVIDENCE:
        assert tagged.json()["status"] == "no_evidence"
    else:
        assert (tagged.json()["status"], tagged.json()["label"]) == ("ok", "spam")


@pytest.mark.parametrize("element", [b"1", b'""', b"[]"])
def test_a_full_body_of_tiny_elements_is_refused_without_being_split(capped, element):
    body = b"[" + b",".join([element] * (16 * 2**20 // (len(element) + 1) - 1)) + b"]"
    assert post_while_probing(capped, "/v1/models/m/tag", body).json()["reason"] == "max_request_records"
