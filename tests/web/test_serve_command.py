import re
import socket

import httpx
import pytest
from click.testing import CliRunner

from stream_nb.cli import main


def test_serves_with_a_token_from_a_file_and_stops_cleanly(cli, tmp_path, mail):
    (tmp_path / "token").write_text("s3cret\n")
    tokens = {"STREAM_NB_API_TOKEN_FILE": "token", "STREAM_NB_TAG_TOKEN": "s3cret-too"}
    server = cli.start("serve", "--listen", "127.0.0.1:0", "--meta-field", "agent", "--keep-text", env=tokens)
    url = server.wait_for(lambda: re.search(r"http://[\d.:]+", server.output))[0]
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
        assert client.get("/v1/models").status_code == 401
        assert client.get("/v1/models", headers={"Authorization": "Bearer s3cret-too"}).status_code == 403
        client.headers["Authorization"] = "Bearer s3cret"
        reply = client.post("/v1/models/m/learn", json=[*mail[:3], mail[3] | {"agent": "bob"}])
        (listed,) = client.get("/v1/models/m/records?where=agent=bob").json()["records"]
    assert listed["text"] == mail[3]["text"]
    assert reply.json()["learned"] == 4
    assert server.stop() == 0
    assert "s3cret" not in server.output
    assert "Traceback" not in server.output
    assert (tmp_path / "stream-nb.db").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["serve", "--listen", "0.0.0.0:0"], "Set --api-token"),
        (["serve", "--listen", "[::]:0", "--api-token", ""], "Set --api-token"),
        (["demo", "--serve", "--listen", "0.0.0.0:0"], "Set --api-token"),
        (["serve", "--listen", "127.0.0.1:0", "--api-token", "two words"], "without spaces"),
        (["serve", "--tag-token", "t"], "Set --api-token"),
        (["serve", "--tag-token", "t", "--api-token", "t"], "are the same"),
        (["serve", "--tag-token", "two words", "--api-token", "t"], "--tag-token takes printable"),
        (["serve", "--listen", "8000"], "HOST:PORT"),
    ],
)
def test_unsafe_or_wrong_address_is_refused_before_listening(arguments, message, monkeypatch):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it listened"))
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 2
    assert message in result.stderr


def test_taken_port_is_one_line(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        error = cli.run("serve", "--listen", address, code=1).stderr
    assert error == f"Error: Cannot listen on {address}: Address already in use. Choose another --listen.\n"


def test_option_that_contradicts_the_model_stops_the_start(cli):
    cli.run("create")
    assert "ngrams" in cli.run("serve", "--listen", "127.0.0.1:0", "--ngrams", 2, code=1).stderr
