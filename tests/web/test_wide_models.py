import re
import sys

import httpx
import pytest

from stream_nb import Classifier
from tests import wide
from tests.services import Cli

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")]

TAG = "/v1/models/m/tag"


@pytest.fixture(scope="module")
def client(tmp_path_factory, fork_server):
    url = f"sqlite:///{tmp_path_factory.mktemp('wide')}/m.db"
    with Classifier(url, "m", likelihood="multinomial") as teacher:
        teacher.learn_many(wide.lessons())
    with Cli(launch=fork_server.launch) as cli:
        server = cli.start("serve", "--listen", "127.0.0.1:0", "--store", url)
        address = server.wait_for(lambda: re.search(r"http://[\d.:]+", server.output), "its address")[0]
        with httpx.Client(base_url=address, trust_env=False, timeout=120) as made:
            made.server = server
            yield made


def test_a_reply_larger_than_a_gigabyte_is_sent_in_less_while_probes_are_answered(client):
    size = objects = 0
    with client.stream("POST", TAG, json=[{"text": "hi"}] * 70_000) as reply:
        for number, chunk in enumerate(reply.iter_raw()):
            size, objects = size + len(chunk), objects + chunk.count(b"{")
            if number % 2_000 == 0:
                assert client.get("/healthz").status_code == 200
    assert (reply.status_code, objects) == (200, 2 * 70_000), "each prediction and its probabilities"
    assert wide.peak_bytes(client.server) < wide.GIGABYTE < size


def test_a_text_of_very_many_distinct_words_is_tagged(client):
    assert client.post(TAG, json={"text": f"own7 {wide.distinct_words()}"}).json()["label"] == "class7"
    assert wide.peak_bytes(client.server) < wide.GIGABYTE
