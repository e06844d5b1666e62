"""The examples in each release's manual, read from git history, still work on today's code."""

import csv
import json
import re
import shlex

import click
import openpyxl
import pytest
import sklearn  # noqa: F401 - it sets variables, which would keep later commands from being forked

from stream_nb.cli import main
from tests.services import wait_until
from tests.services.installations import commit_of, run
from tests.services.jobs import Job, jsonl
from tests.services.programs import ROOT
from tests.services.topics import Topics

# The pages whose commands need only files, and whether they take a trained model for granted.
WITH_FILES = {
    "README.md": False,
    "docs/decisions.md": True,
    "docs/evaluation.md": True,
    "docs/feedback.md": False,
    "docs/files.md": False,
    "docs/life-cycle.md": False,
    "docs/models.md": False,
    "docs/monitoring.md": True,
    "docs/review.md": True,
    "docs/storage.md": True,
    "docs/tutorial.md": False,
}
STEP = re.compile(r"cat > \S+ <<END\n.*?\nEND$|(?:'[^']*'|\\\n|[^\n])+", re.DOTALL | re.MULTILINE)
NEEDS_A_BROKER = re.compile(r"\b(publish|worker|serve)\b")


def blocks(release, language, page=None):
    commit = commit_of(release)
    pages = run("git", "ls-tree", "-r", "--name-only", commit, "README.md", "docs", cwd=ROOT).split()
    texts = (run("git", "show", f"{commit}:{one}", cwd=ROOT) for one in pages if one.endswith(page or ".md"))
    return re.findall(rf"^```{language}\n(.*?)^```", "\n".join(texts), re.DOTALL | re.MULTILINE)


def steps(*scripts):
    """Each command, without its comment."""
    return [step for script in scripts for step in STEP.findall(re.sub(r"(?m)(^| +)# .*", "", script))]


def parts(step):
    """The input, the arguments and the output file of a `stream-nb` command."""
    words = shlex.split(step.replace("\\\n", "").removesuffix("&"))
    given, words = (words[1] + "\n", words[3:]) if words[0] == "echo" else (None, words)
    assert words[0] == "stream-nb", step
    return (given, words[1:-2], words[-1]) if ">" in words else (given, words[1:], None)


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A folder with each file that the examples speak of."""

    def write(name, columns, rows, header=None, **how):
        with (tmp_path / name).open("w", encoding="utf-8", newline="") as file:
            table = csv.writer(file, **how)
            table.writerows([header or columns] * (header != []))
            table.writerows([row[column] for column in columns] for row in rows)

    def sample(name):
        lines = (ROOT / f"stream_nb/demo/samples/{name}.jsonl").read_text("utf-8").splitlines()
        more = {"agent": "ann", "customer": "c-1", "times": 1, "country": "de", "card_country": "br"}
        return [json.loads(line) | more for line in lines]

    history, traffic = sample("history"), sample("traffic")
    write("tickets.csv", ["id", "text", "label", "agent", "customer", "times"], history)
    write("orders.csv", ["label", "country", "card_country"], history)
    write("export.csv", ["text", "text", "label"], history, ["subject", "body", "team"])
    write("sms.tsv", ["label", "text"], history, [], delimiter="\t")
    write("spam.csv", ["label", "text"], history, ["v1", "v2"])
    for name in ("inbox", "test", "today"):
        write(f"{name}.csv", ["id", "text", "label"], traffic)
    for name in ("week", "last-week"):
        write(f"{name}.csv", ["text", "label"], [*traffic, *sample("wave"), *traffic])
    (tmp_path / "history.jsonl").write_text(jsonl(history))
    workbook = openpyxl.Workbook()
    for row in [("text", "label"), *((one["text"], one["label"]) for one in history)]:
        workbook.active.append(row)
    workbook.active.title = "Closed"
    workbook.save(tmp_path / "tickets.xlsx")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.slow
def test_the_python_examples_hold(release, home):
    examples = blocks(release, "python")
    assert len(examples) >= 3
    for example in examples:
        exec(example, {})
        for file in home.glob("*.db*"):
            file.unlink()


@pytest.mark.parametrize("page", WITH_FILES)
def test_the_commands_on_files_succeed(home, cli, page, redis_url, model_name):
    """The later release's pages hold every such block of the earlier one's."""
    scripts = [script for script in blocks("1.1", "sh", page) if not NEEDS_A_BROKER.search(script)]
    earlier = {step for step in steps(*blocks("1.0", "sh", page)) if not NEEDS_A_BROKER.search(step)}
    scripts = [script for script in scripts if "curl" not in script]
    assert {step for step in earlier if step.startswith("stream-nb")} <= set(steps(*scripts)) != set()
    if WITH_FILES[page]:
        cli.run("learn", "tickets.csv")
        cli.run("rebuild", "--ngrams", 2)
    if "redis://" in "".join(scripts):
        cli.run("learn", "tickets.csv", "--store", redis_url, "--model", model_name)
    for script in scripts:
        script = script.replace("redis://localhost:6379", redis_url).replace("l tickets", f"l {model_name}")
        if "--rejects" in script:
            (home / "tickets.csv").write_text(
                "text,label\nwhere is my parcel,delivery\ncard was charged twice,\n"
            )
            first, again = (parts(step)[1] for step in steps(script))
            cli.run(*first, code=3)
            old, new = re.search("change (.*) to (.*)", script).groups()
            (home / "bad.jsonl").write_text((home / "bad.jsonl").read_text().replace(old, new))
            assert "Learned 1 record" in cli.run(*again).stdout
            continue
        # Each of these blocks begins a model of its own.
        if page == "docs/feedback.md" and re.match("stream-nb (create|learn)", script):
            cli.run("drop", "--yes", code=None)
        for step in steps(script):
            if found := re.fullmatch(r"cat > (\S+) <<END\n(.*)END", step, re.DOTALL):
                (home / found[1]).write_text(found[2])
                continue
            given, arguments, output = parts(step)
            printed = cli.run(*arguments, input=given).stdout
            if output:
                assert printed
                (home / output).write_text(printed)


def test_the_requests_succeed(release, cli):
    server = Job(cli, "serve", *["--meta-field", "agent"] * (release != "1.0"))
    requests = [
        shlex.split(step.replace("\\\n", ""))
        for step in steps(*blocks(release, "sh", "http.md"))
        if "curl" in step
    ]
    assert len(requests) >= 2
    more = [{"id": n, "text": f"word{n % 2} n{n}", "label": n % 2, "agent": "bob"} for n in range(99)]
    server.request("/v1/models/tickets/learn", more).raise_for_status()
    for _, url, *rest in requests:
        body = json.loads(rest[1]) if "--json" in rest else None
        answer = server.request(url.removeprefix("localhost:8000"), body, "POST" if rest else "GET")
        assert answer.is_success, (url, answer.text)


def test_the_main_job_runs_on_kafka(home, cli, brokers, redis_url, model_name):
    (script,) = {blocks(release, "sh", "README.md")[1] for release in ("1.0", "1.1")}
    script = re.sub(r"(?<=topic )\w+", rf"\g<0>-{model_name}", re.sub(r" --metrics-listen \S+", "", script))
    model = "--store", redis_url, "--model", model_name
    for step in steps(script):
        if "stream-nb" in step:
            given, arguments, _ = parts(step)
            start = cli.start if step.endswith("&") else lambda *words: cli.run(*words, input=given)  # noqa: B023
            start(*arguments, "--brokers", brokers, *model * (arguments[0] == "worker"))
    with Topics(brokers) as topics:
        wait_until(lambda: len(topics.values(f"tagged-{model_name}")) == 64, "every prediction")
    wait_until(lambda: json.loads(cli.run("info", "--json", *model).stdout)["documents"] == 193, "all labels")


def test_every_other_command_is_still_understood(release):
    """Those that need a registry, a database's changes or a download are only parsed."""
    commands = [parts(step)[1] for step in steps(*blocks(release, "sh")) if step.startswith("stream-nb ")]
    assert len(commands) > 25
    for arguments in commands:
        command, context = main, click.Context(main)
        while isinstance(command, click.Group):
            command, arguments = command.get_command(context, arguments[0]), arguments[1:]
        command.make_parser(click.Context(command)).parse_args(arguments)
