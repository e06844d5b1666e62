import threading
from contextlib import ExitStack

import httpx
import pytest

from stream_nb.store import open_store
from stream_nb.web.options import ServerOptions
from stream_nb.web.server import Server
from stream_nb.web.service import Service


@pytest.fixture
def serve():
    """Start a real server on a thread, and return a client for it. With no URL, its store is in memory."""
    with ExitStack() as stack:

        def start(url=None, token=None, tag_token=None, **options):
            server = stack.enter_context(Server(("127.0.0.1", 0), token, tag_token))
            service = stack.enter_context(
                Service(stack.enter_context(open_store(url)), ServerOptions.of(options))
            )
            thread = threading.Thread(target=server.run, args=(service,))
            thread.start()
            stack.callback(thread.join)
            stack.callback(server.stop)
            client = stack.enter_context(httpx.Client(base_url=server.url, trust_env=False, timeout=60))
            client.service = service
            return client

        yield start


@pytest.fixture
def mail():
    """The records of a worked example: `优惠 中奖` is 垃圾 with probability 12/13 at α = 1."""
    texts = {"垃圾": ["优惠 优惠 中奖", "优惠 中奖"], "正常": ["会议 项目", "会议 会议 项目"]}
    return [{"text": text, "label": label} for label, some in texts.items() for text in some]


@pytest.fixture
def api(serve, mail):
    """A server whose model `m` has learned `mail`."""
    client = serve(likelihood="multinomial")
    client.post("/v1/models/m/learn", json=mail).raise_for_status()
    return client
