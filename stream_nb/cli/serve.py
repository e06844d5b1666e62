"""`serve` and `demo`."""

import logging
import signal
from typing import TYPE_CHECKING, Any

import click

from stream_nb.cli.command import command, route_of, typed, whole_store
from stream_nb.cli.console import log_to_stderr, notice
from stream_nb.cli.options import FIELDS, LIMITS, ROUTING, STORED, listen_address, only, takes, together
from stream_nb.core.options import declared
from stream_nb.core.services import DriftOptions, ServerOptions

if TYPE_CHECKING:
    from stream_nb.web.server import Server
    from stream_nb.web.service import Service

log = logging.getLogger(__name__)

_TOKEN = "The bearer token for model routes. Needed beyond loopback; best set as STREAM_NB_API_TOKEN_FILE."
_server_options = together(
    click.option(
        "--listen",
        metavar="HOST:PORT",
        default="127.0.0.1:8000",
        show_default=True,
        callback=listen_address,
        help="Where to serve. Port 0 takes a free one.",
    ),
    click.option("--api-token", metavar="TOKEN", help=_TOKEN),
)


@command(
    examples="""
    stream-nb serve
    STREAM_NB_API_TOKEN_FILE=token.txt stream-nb serve --store redis://localhost:6379 --listen 0.0.0.0:8000
    """,
)
@_server_options
@click.option(
    "--tag-token",
    metavar="TOKEN",
    help="A second token, which can only tag. Needs --api-token; best set as STREAM_NB_TAG_TOKEN_FILE.",
)
@takes(declared(ServerOptions), only(FIELDS, "weight_field", "meta_field"))
@takes(STORED, ROUTING, declared(DriftOptions), LIMITS)
def serve(listen: tuple[str, int], api_token: str | None, tag_token: str | None, **options: Any) -> None:
    """Serve the HTTP API and its web page.

    Every model in the store is served. /v1/tag and /v1/learn use --model, which the page also opens first.
    Feature and feedback options go to the models that /learn creates. Scoring options apply to this server
    only.
    """
    from stream_nb.lifecycle.tokens import Tokens
    from stream_nb.store import open_store
    from stream_nb.store.protocol import REGISTER
    from stream_nb.web.server import Server
    from stream_nb.web.service import Service

    log_to_stderr()
    route = route_of(options)
    with (
        Server(listen, api_token, tag_token, lambda: bool(Tokens(whole_store(options)).list())) as server,
        open_store(options["store"], REGISTER if route else options["model"]) as store,
        Service(store, ServerOptions.of(options), route) as service,
    ):
        log.info("Serving %s at %s/ (the API reference is at /docs).", store.url, server.url)
        _run(server, service)


@command("demo", examples="stream-nb demo\nstream-nb demo --serve")
@click.option("--serve", "live", is_flag=True, help="Show a live stream that drifts, on the web page.")
@_server_options
def demo(live: bool, listen: tuple[str, int], api_token: str | None, **options: Any) -> None:
    """Learn, tag, show drift and review on bundled samples.

    The demo's model lives in memory. It writes no file, and uses no store.
    """
    from stream_nb.demo import tickets

    if typed("store"):
        notice("The demo keeps its model in memory, and leaves --store alone.")
    with tickets.trained_store(options["model"] if typed("model") else "tickets") as store:
        if not live:
            from stream_nb.demo.tour import Tour

            for line in Tour(store).lines():
                click.echo(line)
            return

        from stream_nb.web.server import Server
        from stream_nb.web.service import Service

        log_to_stderr()
        tickets.prepare_review(store)
        with (
            Server(listen, api_token) as server,
            Service(store, ServerOptions(drift=tickets.DRIFT_OPTIONS)) as service,
            service.model(store.model) as served,
            tickets.feeding(served.tag),
        ):
            notice(f"Open {server.url}/ and watch: support tickets, which soon drift. Ctrl-C stops.")
            notice('Under Review, label what it is unsure of. Reports of fraud need a new label, "scam".')
            notice(f"{len(tickets.MISLABELLED)} labels are wrong on purpose: look for them under Doubtful.")
            notice("The tickets are model-written and model-labelled.")
            _run(server, service)


def _run(server: "Server", service: "Service") -> None:
    # uvicorn raises the signal again once it has stopped, which would skip the closing of the store.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: server.stop())
    server.run(service)
