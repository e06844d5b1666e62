import re
import socket

import httpx
import pytest
from click.testing import CliRunner

from stream_nb.cli import main


def test_serves_with_a_token_from_a_file_and_stops_cleanly(cli, tmp_path, mail):
    (tmp_path / "token").write_text("s3cret\n")
    server = cli.start("serve", "--listen", "127.0.0.1:0", env={"STREAM_NB_API_TOKEN_FILE": "token"})
    url = server.wait_for(lambda: re.search(r"http://[\d.:]+", server.output))[0]
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
        assert client.get("/v1/models").status_code == 401
        reply = client.post("/v1/models/m/learn", json=mail, headers={"Authorization": "Bearer s3cret"})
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
