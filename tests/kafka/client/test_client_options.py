"""Wrong options are refused by name, before anything is contacted, and without repeating a secret."""

import logging
import sys

import pytest
from click.testing import CliRunner

from stream_nb.cli import main
from stream_nb.core.errors import InvalidSetting
from stream_nb.kafka.client.options import read_client_options
from tests.services import free_port

SASL = ["security_protocol=SASL_PLAINTEXT", "sasl_mechanism=PLAIN"]


@pytest.fixture(autouse=True)
def own_log_handlers(monkeypatch):
    """A worker points the root logger at a stream that the runner closes."""
    monkeypatch.setattr(logging.root, "handlers", [])


def refusal(tmp_path, *arguments):
    usual = {
        "--brokers": f"127.0.0.1:{free_port()}",
        "--topic": "in",
        "--store": f"sqlite:///{tmp_path}/s.db",
        "--output-topic": "out",
    }
    others = [f"{flag}={value}" for flag, value in usual.items() if flag not in arguments]
    result = CliRunner().invoke(main, ["worker", "tag", *others, *arguments])
    assert result.exit_code == 2
    assert "hunter2" not in result.output
    (line,) = result.stderr.splitlines()
    return line


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["hunter2"], "KEY=VALUE"),
        (["sasl_plain_password:hunter2=="], "KEY=VALUE"),
        (["sasl.plain.pasword=hunter2"], "Did you mean sasl_plain_password?"),
        (["sasl.password=hunter2"], "security_protocol=SASL_SSL"),
        ([*SASL, "sasl_plain_password=hunter2"], "sasl_plain_username"),
        (["session_timeout_ms=hunter2"], "whole number"),
        (["compression_type=zip"], "gzip or snappy"),
        (["isolation_level=read_uncommitted"], "cannot set isolation_level"),
        (["acks=0"], "cannot set acks"),
        (["security_protocol=SSL", "ssl_cafile=missing.pem"], "ssl_cafile cannot be used"),
        (["security_protocol=SSL", "ssl_certfile=missing.pem", "ssl_password=hunter2"], "ssl_certfile"),
    ],
)
def test_a_wrong_kafka_option(tmp_path, options, named):
    assert named in refusal(tmp_path, *(f"--kafka-option={option}" for option in options))


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--brokers", "me:hunter2@127.0.0.1:1"], "--brokers takes HOST:PORT"),
        (["--output-topic", "in"], "--topic and --output-topic"),
        (["--self-train", "0.9", "--feedback-topic", "in"], "--topic and --feedback-topic"),
        (["--self-train", "0.9"], "needs --feedback-topic"),
        (["--feedback-topic", "labels"], "needs --self-train"),
        (["--topic", "two words"], "--topic takes"),
        (["--metrics-listen", "9100"], "HOST:PORT"),
        (["--batch-wait", "20"], "such as 20ms"),
    ],
)
def test_a_wrong_flag(tmp_path, arguments, named):
    assert named in refusal(tmp_path, *arguments)


@pytest.mark.parametrize(("mechanism", "library"), [("AWS_MSK_IAM", "botocore"), ("GSSAPI", "gssapi")])
def test_a_login_names_the_library_that_it_lacks(monkeypatch, mechanism, library):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(InvalidSetting, match=f"pip install {library}"):
        read_client_options(["security_protocol=SASL_SSL", f"sasl_mechanism={mechanism}"])
