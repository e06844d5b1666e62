import threading
from contextlib import ExitStack, contextmanager

import httpx
import pytest

from stream_nb.core.services import Routing, ServerOptions
from stream_nb.demo import tickets
from stream_nb.engine.route import Route
from stream_nb.store import open_store
from stream_nb.store.protocol import REGISTER
from stream_nb.web.server import Server
from stream_nb.web.service import Service
from tests.web.site import Site


@contextmanager
def serving(url=None, token=None, tag_token=None, model="default", **options):
    """A real server on a thread, and a client for it. With no URL, its store is in memory."""
    with ExitStack() as stack:
        server = stack.enter_context(Server(("127.0.0.1", 0), token, tag_token))
        route = Route.of(model, Routing.of(options))
        store = stack.enter_context(open_store(url, REGISTER if route else model))
        service = stack.enter_context(Service(store, ServerOptions.of(options), route))
        thread = threading.Thread(target=server.run, args=(service,))
        thread.start()
        stack.callback(thread.join)
        stack.callback(server.stop)
        client = stack.enter_context(httpx.Client(base_url=server.url, trust_env=False, timeout=60))
        client.service = service
        yield client


@pytest.fixture
def serve():
    """Starts servers that last for the test."""
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(serving(*arguments, **options))


@pytest.fixture(scope="module")
def page_server():
    """One server for the page's tests, each of which has a model of its own."""
    windows = {"drift_window": tickets.WINDOW, "drift_baseline": tickets.BASELINE}
    with serving(await_labels="1h", keep_text=True, **windows) as client:
        yield client


@pytest.fixture
def site(page_server, model_name):
    return Site(page_server, model_name)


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
