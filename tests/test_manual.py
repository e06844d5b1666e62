"""The README's and the guides' examples run as they are written, and the manual's links lead somewhere."""

import csv
import json
import mailbox
import os
import re
import subprocess
import sys
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import httpx
import pandas
import pytest

from stream_nb import Classifier
from tests.messages import as_mail, raw_mails
from tests.services import Process, free_port, wait_until
from tests.services.topics import Topics

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


(DASK,) = (example for example in blocks("docs/python.md", "python") if "import dask" in example)


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A newcomer's folder with the two files that the README speaks of, and an activated environment."""
    for name, sample in (("tickets.csv", "history.jsonl"), ("inbox.csv", "traffic.jsonl")):
        lines = (ROOT / "stream_nb/demo/samples" / sample).read_text("utf-8").splitlines()
        with (tmp_path / name).open("w", encoding="utf-8", newline="") as file:
            table = csv.DictWriter(file, ["id", "text", "label"])
            table.writeheader()
            table.writerows(map(json.loads, lines))
    for name in [name for name in os.environ if name.startswith("STREAM_NB_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def output_of(*command):
    return subprocess.check_output(command, encoding="utf-8", stdin=subprocess.DEVNULL, timeout=120)


def wait_for_documents(store, model, count):
    with Classifier(store, model) as nb:
        wait_until(lambda: nb.info()["documents"] == count, f"{count} learned records")


@pytest.mark.slow
def test_the_readme_learns_and_tags_a_users_file(home):
    printed = output_of("sh", "-ec", blocks("README.md", "sh")[0])
    assert "Learned 192 records" in printed
    assert json.loads(re.search(r"^\{.*", printed, re.MULTILINE)[0])["label"] == "billing"
    with (home / "tagged.csv").open(encoding="utf-8", newline="") as file:
        assert len(list(csv.DictReader(file))) == 64
    assert "Confusion" in (home / "report.html").read_text("utf-8")

    (python,) = blocks("README.md", "python")
    assert output_of(sys.executable, "-c", python).startswith("{'fraud'")


def test_the_readme_runs_the_main_job_on_kafka(home, brokers, redis_url, model_name, monkeypatch):
    for name, value in {"STORE": redis_url, "BROKERS": brokers, "MODEL": model_name}.items():
        monkeypatch.setenv(f"STREAM_NB_{name}", value)
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    script = blocks("README.md", "sh")[1].replace(":9464", f":{free_port()}")
    script = re.sub(r"(?<=topic )\w+|(?<=-t )\w+", rf"\g<0>-{model_name}", script)
    *steps, scrape = [line for line in script.splitlines() if line and not line.startswith("#")]
    with ExitStack() as stack:
        for step in steps:
            if step.endswith("&"):
                consumer = stack.enter_context(Process(["sh", "-c", f"exec {step.removesuffix('&')}"]))
            else:
                output_of("sh", "-ec", step)

        consumer.wait_for(lambda: consumer.output.count('"probabilities"') == 64, "every prediction")
        wait_until(lambda: "stream_nb_oov_rate" in subprocess.getoutput(scrape), "the OOV rate")
        assert 'source="predicted"' in subprocess.getoutput(scrape)
        wait_for_documents(redis_url, model_name, 193)
        with Topics(brokers) as topics:
            topics.send(f"messages-{model_name}", [{"id": "late", "text": "a scam caller wants gift cards"}])
        consumer.wait_for_output('"id":"late","label":"scam"')


def test_the_tickets_guide_goes_from_a_file_to_a_reviewed_stream(
    home, brokers, redis_url, model_name, monkeypatch, fork_server
):
    monkeypatch.setenv("STREAM_NB_MODEL", model_name)
    learn, decide, *on_servers, scrape = (
        re.sub(r"(?<=topic )\w+", rf"\g<0>-{model_name}", block)
        for block in blocks("docs/route-tickets.md", "sh")
    )
    assert "Accuracy" in fork_server.shell(learn)
    assert re.findall(r"\b(?:ok|unfamiliar) ", fork_server.shell(decide).partition("Model ")[0])[-2:] == [
        "ok ",
        "unfamiliar ",
    ]
    monkeypatch.setenv("STREAM_NB_STORE", redis_url)
    monkeypatch.setenv("STREAM_NB_BROKERS", brokers)
    metrics, page = f":{free_port()}", f":{free_port()}"
    route, serve, label = (block.replace(":9464", metrics).replace(":8000", page) for block in on_servers)
    with ExitStack() as stack, Topics(brokers) as topics:

        def run(block):
            for step in block.splitlines():
                if step.endswith("&"):
                    stack.enter_context(Process(["sh", "-c", f"exec {step.removesuffix('&')}"]))
                else:
                    fork_server.shell(step)

        run(route + serve)
        printed = partial(subprocess.getoutput, scrape.replace(":9464", metrics))
        wait_until(lambda: "stream_nb_oov_rate" in printed(), "the tagger's metrics")
        routed, doubtful = (topics.values(f"{name}-{model_name}") for name in ("routed", "doubtful"))
        assert len(routed) + len(doubtful) == 64
        assert {one["status"] for one in routed} == {"ok"} and doubtful
        suggest = partial(
            httpx.post, f"http://127.0.0.1{page}/v1/models/{model_name}/suggest", trust_env=False
        )
        assert wait_until(suggest, "the server", ignoring=httpx.TransportError).json()["waiting"] == 64
        run(label)
        wait_for_documents(redis_url, model_name, 193)


def test_the_mail_guide_goes_from_two_mailboxes_to_a_tagger_with_buttons(
    home, brokers, model_name, monkeypatch, fork_server
):
    mails = raw_mails()[1300:2300]
    for name in ("ham", "spam"):
        with closing(mailbox.mbox(f"{name}.mbox")) as box:
            for raw in (raw for label, raw in mails if label == name):
                box.add(raw)
    new = as_mail(
        "Click here to earn money: a free offer!", subject="FREE cash", Message_ID="<7@example.org>"
    )
    Path("new.eml").write_bytes(new.as_bytes())
    monkeypatch.setenv("STREAM_NB_BROKERS", brokers)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    port = f":{free_port()}"
    learn, serve, buttons, kafka = (
        re.sub(r"(?<=topic )\w+", rf"\g<0>-{model_name}", block).replace(":8000", port)
        for block in blocks("docs/filter-mail.md", "sh")
    )
    assert re.search(r"That should\s+find\s+\d+%", fork_server.shell(learn))
    with ExitStack() as stack, Topics(brokers) as topics, Classifier("sqlite:///stream-nb.db") as nb:

        def run(step):
            if step.endswith("&"):
                return stack.enter_context(Process(["sh", "-c", f"exec {step.removesuffix('&')}"]))
            return json.loads(output_of("sh", "-ec", step))

        def label():
            return [record["label"] for record in nb.records(id="<7@example.org>")]

        _, answer = map(run, serve.splitlines())
        assert (answer["id"], answer["label"]) == ("<7@example.org>", "spam")
        assert [run(step) and label() for step in buttons.splitlines()] == [["spam"], ["ham"], ["spam"]]
        topics.send(topics.create(name=f"mail-{model_name}"), [new.as_bytes()])
        topics.send(
            topics.create(name=f"buttons-{model_name}"), [new.as_bytes()], headers=[("label", b"ham")]
        )
        topics.create(name=f"deliver-{model_name}")
        for step in kafka.splitlines():
            run(step)
        wait_until(lambda: label() == ["ham"], "the button's label")
        assert (
            wait_until(lambda: topics.values(f"deliver-{model_name}"), "the answer")[0]["id"] == answer["id"]
        )


def test_the_tenants_guide_goes_from_one_topic_to_routed_tickets(home, brokers, model_name, monkeypatch):
    monkeypatch.setenv("STREAM_NB_BROKERS", brokers)
    monkeypatch.setenv("STREAM_NB_STORE", "sqlite:///tenants.db")
    (script,) = blocks("docs/serve-tenants.md", "sh")
    printed = output_of("sh", "-ec", re.sub(r"(?<=topic )\w+", rf"\g<0>-{model_name}", script))
    assert re.findall(r"^ws-\S+", printed, re.MULTILINE) == [
        "ws-acme.tags",
        "ws-acme.team",
        "ws-zeta.tags",
        "ws-zeta.team",
    ]
    with Topics(brokers) as topics:
        routed = {one["model"]: one for one in topics.values(f"routed-{model_name}")}
    teams = {name: one["targets"]["team"]["label"] for name, one in routed.items()}
    assert teams == {"ws-acme": "billing", "ws-zeta": "logistics", "ws-nova": None}
    assert (routed["ws-acme"]["status"], routed["ws-nova"]["status"]) == ("ok", "untrained")
    assert sorted(routed["ws-acme"]["targets"]["tags"]["labels"]) == ["card", "refund"]


@pytest.mark.slow
def test_dask_tags_a_folder_and_loads_the_model_once_in_each_process(home, fork_server):
    fork_server.shell("stream-nb learn tickets.csv\n" + blocks("docs/python.md", "sh")[0])
    messages = pandas.read_csv("inbox.csv")[["id", "text"]]
    Path("messages").mkdir()
    for part in range(8):
        messages[part::8].to_parquet(f"messages/{part}.parquet", index=False)
    counting = """
import os, stream_nb
tag_frame = stream_nb.Classifier.tag_frame
def counted(nb, part):
    with open("calls", "a") as calls:
        print(os.getpid(), vars(nb).setdefault(f"mark{os.getpid()}", os.urandom(8).hex()), file=calls)
    return tag_frame(nb, part)
stream_nb.Classifier.tag_frame = counted
"""
    Path("tag.py").write_text(counting + DASK)
    output_of(sys.executable, "tag.py")

    with Classifier("sqlite:///stream-nb.db") as nb:
        expected = {one.id: one.label for one in nb.tag_many(messages)}
    assert pandas.read_parquet("tagged").set_index("id")["label"].to_dict() == expected
    calls = [tuple(line.split()) for line in Path("calls").read_text().splitlines()]
    assert len(calls) >= 9 and len(set(calls)) == len(dict(calls)) <= 3


def test_the_first_steps_teach_correct_and_measure(home, fork_server):
    learned, taught, corrected, measured = map(fork_server.shell, blocks("docs/first-steps.md", "sh"))
    assert re.search(r"billing .* ok ", learned) and re.search(r"scam .* ok\b", taught)
    assert "corrected 1" in corrected and "retracted 1" in corrected
    assert "Accuracy" in measured and Path("report.html").exists()
    with Classifier("sqlite:///stream-nb.db") as nb:
        assert nb.info()["records"] == 192 and not {"scam", "fraud"} & set(nb.classes)


def test_the_review_guide_goes_from_tagged_messages_to_labels_that_can_be_undone(home, fork_server):
    port = f":{free_port()}"
    truth = pandas.read_csv("inbox.csv").set_index("id")["label"].to_dict()
    keep, team, suggest, undo = (block.replace(":8000", port) for block in blocks("docs/review.md", "sh"))
    fork_server.shell(keep)
    tokens, serve = team.strip().rsplit("\n", 1)
    _, ann = re.findall(r"snb_\S+", fork_server.shell(tokens))
    headers, address = {"Authorization": f"Bearer {ann}"}, f"http://127.0.0.1{port}/v1/models/default/"
    with (
        Process(["sh", "-c", f"exec {serve.removesuffix('&')}"]),
        httpx.Client(base_url=address, headers=headers, trust_env=False) as page,
    ):
        drawn = partial(page.post, "suggest", json={"limit": 1, "random_share": 1})
        (message,) = wait_until(drawn, "the server", ignoring=httpx.TransportError).json()["records"]
        given = {"id": message["id"], "label": truth[message["id"]]}
        assert page.post("learn", json=given).json()["learned"] == 1
        assert page.get("sample").json()["judged"] == 1

    fork_server.shell(suggest)
    lines = map(json.loads, Path("to-label.jsonl").read_text("utf-8").splitlines())
    labelled = [one | {"label": truth[one["id"]]} for one in lines]
    # The draws are random, so the one wrong label goes on a message that is not among them.
    labelled.append(
        {"id": "slip", "text": "My card was charged twice, refund the payment", "label": "account"}
    )
    Path("to-label.jsonl").write_text("".join(json.dumps(one) + "\n" for one in labelled))
    assert "Learned 21 records" in fork_server.shell("stream-nb learn to-label.jsonl")
    assert "retracted 1" in fork_server.shell(undo)
    worst = json.loads(Path("doubtful.jsonl").read_text("utf-8").splitlines()[0])
    assert (worst["id"], worst["label"], worst["suggested"]) == ("slip", "account", "billing")
    with Classifier("sqlite:///stream-nb.db") as nb:
        assert [(one["name"], one["role"]) for one in nb.token.list()] == [("lea", "admin")]


def test_the_operators_guide_starts_the_workers_and_restores_a_backup(
    home, brokers, redis_url, model_name, monkeypatch, fork_server
):
    for name, value in {"STORE": redis_url, "BROKERS": brokers, "MODEL": model_name}.items():
        monkeypatch.setenv(f"STREAM_NB_{name}", value)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    start, back_up = blocks("docs/operate.md", "sh")
    start = start.replace(":9464", f":{free_port()}").replace(":9465", f":{free_port()}")
    with ExitStack() as stack, Topics(brokers) as topics:
        for step in re.sub(r"(?<=topic )\w+", rf"\g<0>-{model_name}", start).splitlines():
            if step.endswith("&"):
                stack.enter_context(Process(["sh", "-c", f"exec {step.removesuffix('&')}"]))
            else:
                output_of("sh", "-ec", step)
        wait_until(lambda: len(topics.values(f"tagged-{model_name}")) == 192, "every prediction")
        wait_for_documents(redis_url, model_name, 192)
        fork_server.shell(back_up)
    with Classifier("sqlite:///copy.db", model_name) as copy:
        assert copy.tag("I was charged twice").label == "billing"


def test_the_life_cycle_page_does_what_it_says(home, fork_server):
    _, listed, reverted, erased, compared, switched = (
        fork_server.shell(block) for block in blocks("docs/life-cycle.md", "sh")
    )
    assert [line.split()[:2] for line in listed.splitlines()[1:]] == [["t-3", "account"], ["t-2", "account"]]
    assert "Restored 1 record to an earlier label, and retracted 1." in reverted
    assert "Erased 1 record." in erased
    assert "on 64 records of inbox.csv" in compared and '"model":"default@candidate"' in compared
    assert "default@previous, with ngrams 1" in switched

    with Classifier("sqlite:///stream-nb.db") as nb:
        info, kept = (
            nb.info(),
            {one["id"]: one["label"] for one in nb.records(id=["t-1", "t-2", "t-3", "t-4"])},
        )
    assert kept == {"t-2": "delivery", "t-4": "scam"}
    assert (info["records"], info["settings"]["ngrams"], info["candidate"]) == (194, 1, None)
    assert not [file for file in home.glob("stream-nb.db*") if b"zwicky" in file.read_bytes().lower()]


EXAMPLES = {
    f"{page}-{number}": example
    for page in ("python", "serve-tenants")
    for number, example in enumerate(blocks(f"docs/{page}.md", "python"), 1)
    if example != DASK
}


@pytest.mark.parametrize("example", EXAMPLES.values(), ids=EXAMPLES)
def test_the_python_pages_examples_hold(home, example):
    assert "assert" in example
    exec(example, {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    broken = []
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        headings = (
            re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            if anchor and linked.exists()
            else []
        )
        anchors = [re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings]
        if not linked.exists() or (anchor and anchor not in anchors):
            broken.append(f"{target}#{anchor}")
    assert broken == []
