"""A bare FastAPI application that sends a request's JSON back, on the server that `stream-nb serve` uses."""

from fastapi import FastAPI, Request

from stream_nb.web.server import Server

app = FastAPI()


@app.post("/echo")
async def echo(request: Request):
    return await request.json()


if __name__ == "__main__":
    with Server(("127.0.0.1", 0), None) as server:
        print(server.url, flush=True)
        server.run_app(app)
