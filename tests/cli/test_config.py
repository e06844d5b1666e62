import re
import shutil
import tomllib
from pathlib import Path

import click
import pytest

from stream_nb.cli import main
from stream_nb.cli.options import options_of, settable
from tests.services import free_port

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "config" / "stream-nb.example.toml"


def commands(group=main, path=()):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        yield from (
            commands(command, (*path, name))
            if isinstance(command, click.Group)
            else [((*path, name), command)]
        )


def values(*arguments):
    """The options that a command would run with."""
    ctx = click.Context(main, info_name="stream-nb")
    while isinstance(ctx.command, click.Group):
        name, *arguments = arguments
        command = ctx.command.get_command(ctx, name)
        ctx = (
            click.Context(command, ctx, name)
            if isinstance(command, click.Group)
            else command.make_context(name, arguments, ctx)
        )
    return ctx.params


def test_a_flag_beats_the_environment_which_beats_a_section_which_beats_the_top_level(nb, monkeypatch):
    config = "--config", nb.write("nb.toml", 'model = "top"\n[info]\nmodel = "section"\n')
    assert values("info")["model"] == "default"
    assert values("verify", *config)["model"] == "top"
    assert values("info", *config)["model"] == "section"
    monkeypatch.setenv("STREAM_NB_MODEL", "environment")
    assert values("info", *config)["model"] == "environment"
    assert values("info", "--model", "flag", *config)["model"] == "flag"


def test_workers_have_a_shared_section_and_one_each(nb, monkeypatch):
    content = """
        store = "redis://db"
        [learn]
        model = "for files"
        [worker]
        brokers = ["a:9092", "b:9092"]
        topic = "shared"
        kafka-option = {security_protocol = "SSL", ssl_check_hostname = false}
        [worker.learn]
        topic = "feedback"
    """
    monkeypatch.setenv("STREAM_NB_CONFIG", nb.write("nb.toml", content))
    found = values("worker", "learn")
    assert (found["model"], found["brokers"], found["topic"]) == ("default", "a:9092,b:9092", "feedback")
    assert found["kafka_option"] == ("security_protocol=SSL", "ssl_check_hostname=false")


def test_toml_values_keep_their_shape(nb):
    content = "\ufeffngrams = 2\nhtml = true\ncalibrate = false\n"
    content += 'allowed_labels = ["a,b", 7]\nprior = {x = 3, y = 1}\n'
    settings = nb.json("create", "--config", nb.write("nb.toml", content))["settings"]
    assert (settings["ngrams"], settings["html"], settings["calibrate"]) == (2, True, False)
    assert (settings["allowed_labels"], settings["prior"]) == (["a,b", 7], {"x": 0.75, "y": 0.25})


def test_the_environment_gives_switches_lists_and_secrets(nb, monkeypatch):
    monkeypatch.setenv("STREAM_NB_AGAIN", "true")
    monkeypatch.setenv("STREAM_NB_MODEL", "")
    monkeypatch.setenv("STREAM_NB_TEXT_FIELD", "subject, mail body")
    monkeypatch.setenv("STREAM_NB_STORE_FILE", nb.write("store", "redis://:pw@db\n"))
    monkeypatch.setenv("STREAM_NB_KAFKA_OPTION_FILE", nb.write("kafka", "a=1\nsasl_plain_password=x, y\n"))
    found = values("learn", "a.csv")
    assert (found["again"], found["model"], found["store"]) == (True, "default", "redis://:pw@db")
    assert found["text_field"] == ("subject", "mail body")
    found = values("publish", "a.csv", "--brokers", "b", "--topic", "t")
    assert found["kafka_option"] == ("a=1", "sasl_plain_password=x, y")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("modle = 'a'", "unknown key 'modle'. Did you mean 'model'?"),
        ("[tag]\nagain = true", "unknown key 'again' in [tag]"),
        ("[worker.lern]\ntopic = 'a'", "unknown section [worker.lern]. Did you mean 'learn'?"),
        ("model = tickets", "not valid TOML"),
        ("top = 'many'", "'top' in nb.toml"),
        ("model = {a = 1}", "not a table"),
    ],
)
def test_a_mistake_in_the_file_is_named(nb, content, words):
    assert words in nb.error("info", "--config", nb.write("nb.toml", content), code=2)


@pytest.mark.parametrize(
    ("environment", "words"),
    [
        ({"STREAM_NB_TOP": "many"}, "STREAM_NB_TOP"),
        ({"STREAM_NB_ALPHA": "many"}, "STREAM_NB_ALPHA"),
        ({"STREAM_NB_CONFIG": "gone.toml"}, "gone.toml"),
        ({"STREAM_NB_STORE_FILE": "gone"}, "STREAM_NB_STORE_FILE"),
        ({"STREAM_NB_STORE_FILE": "a", "STREAM_NB_STORE": "b"}, "Both"),
    ],
)
def test_a_mistake_in_the_environment_is_named(nb, environment, words):
    assert words in nb.error("tag", "--text", "hi", env=environment, code=2)


def test_secrets_reach_neither_help_nor_errors(nb):
    url = f"redis://me:hunter2@127.0.0.1:{free_port()}"
    config = (
        "--config",
        nb.write("nb.toml", f'store = "{url}"\napi-token = "hunter2"\ntag-token = "hunter2"\n'),
    )
    results = [
        nb("serve", *config, "--help"),
        nb("info", "--help", env={"STREAM_NB_STORE": url}),
        nb("info", *config, code=1),
        nb("info", url, code=2),
        nb(url, code=2),
        nb(f"--store={url}", "info", code=2),
        nb("info", f"--stor={url}", code=2),
        nb("info", "--store", "redis:me:hunter2", code=2),
        nb("info", "--top", url, code=2),
        nb("learn", url, code=1),
        nb("serve", "--api-token", "my", "hunter2", code=2),
        nb("serve", "--tag-token", "my", "hunter2", code=2),
        nb("serve", *config, code=2),
        nb("info", "--config", nb.write("bad.toml", "api-token = hunter2"), code=2),
    ]
    assert [result.output for result in results if "hunter2" in result.output] == []


def test_every_command_takes_the_shared_options_and_none_that_kubernetes_would_set():
    for path, command in commands():
        assert {"store", "model"} <= settable(command).keys(), path
        assert not {"port", "host", "metrics-port"} & settable(command).keys(), path


def test_the_example_file_loads_as_it_is_and_with_every_setting_switched_on(nb):
    shutil.copy(EXAMPLE, "as-is.toml")
    nb.write("all.toml", re.sub(r"^# ?(?=[\w-]+ = )", "", EXAMPLE.read_text(), flags=re.MULTILINE))
    assert len(tomllib.loads(Path("all.toml").read_text())) > len(tomllib.loads(EXAMPLE.read_text()))
    for name in ("as-is.toml", "all.toml"):
        assert values("worker", "tag", "--config", name)["output_topic"] == "tagged"
        for arguments in (["worker", "learn"], ["serve"], ["learn", "a.csv"], ["tag", "a.csv"]):
            assert values(*arguments, "--config", name)["model"] == "tickets"
        nb("create", "--config", name, "--store", f"sqlite:///{name}.db")


def test_the_manual_names_every_command_and_option():
    manual = (ROOT / "docs" / "commands.md").read_text()
    for path, command in commands():
        assert f"`{' '.join(path)}" in manual, path
        assert [key for key in options_of(command) if not re.search(rf"--{key}(?![\w-])", manual)] == [], path
