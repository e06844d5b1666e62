"""A bare application that sends a request's JSON back, on the framework and server of `stream-nb serve`."""

from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from stream_nb.web.server import Server


async def echo(request):
    return JSONResponse(await request.json())


if __name__ == "__main__":
    with Server(("127.0.0.1", 0), None) as server:
        print(server.url, flush=True)
        server.run_app(Starlette(routes=[Route("/echo", echo, methods=["POST"])]))
