"""Compose's services, run natively: real Prometheus scrapes two taggers, a learner and the API."""

import json
import math
import random
import subprocess
from collections import Counter

import pytest

from stream_nb import Classifier
from tests.config.stack import CONFIG, ROOT, Stack
from tests.services import wait_until

pytestmark = pytest.mark.long

SAMPLES = ROOT / "stream_nb/demo/samples"
DRIFT = 'ALERTS{alertname="StreamNBDrift", alertstate="firing", signal="oov"}'
PRECISION = 'ALERTS{alertname="StreamNBPrecisionBelowTarget", alertstate="firing", source="sample"}'


@pytest.fixture
def stack(tmp_path):
    with Stack(tmp_path) as stack:
        for process in [stack.start("redis"), stack.start("kafka")]:
            stack.healthy(process)
        topics = stack.start("topics")
        assert topics.wait() == 0, topics.output
        for process in [stack.start(name) for name in ("learner", "tagger", "tagger", "api", "prometheus")]:
            stack.healthy(process)
        wait_until(lambda: value(stack, "sum(up)") == 4, "four targets")
        yield stack


def value(stack, expression):
    return sum(float(series["value"][1]) for series in stack.query(expression))


def run(stack, *arguments, lines=()):
    text, environment = "".join(lines), stack.environment("tagger")
    subprocess.run(["stream-nb", *arguments], input=text, text=True, env=environment, check=True)


def samples(name):
    return (SAMPLES / f"{name}.jsonl").read_text().splitlines(keepends=True)


def tag(stack, lines):
    total = value(stack, "stream_nb_predictions_total") + len(lines)
    run(stack, "publish", "-", "--topic", "messages", lines=lines)
    wait_until(lambda: value(stack, "stream_nb_predictions_total") == total, f"{total} predictions")


def miss_the_target_and_recover(stack, nb, texts):
    """Labels on the random sample contradict the taggers' ok answers, and are then corrected."""
    run(stack, "configure", "--target-precision", "0.9", "--await-labels", "1h")
    wait_until(lambda: len(stack.query("stream_nb_target_precision == 0.9")) >= 3, "the workers' target")
    answers = zip(texts, nb.tag_many(texts), strict=True)
    sure = [(text, answer.label) for text, answer in answers if answer.status == "ok"][:60]
    tag(stack, [json.dumps({"id": f"drawn{n}", "text": text}) + "\n" for n, (text, _) in enumerate(sure)])
    assert len(nb.suggest(limit=60, random_share=1)) == 60

    def label(wrong):
        labels = [next(c for c in nb.classes if (c != own) == (n < wrong)) for n, (_, own) in enumerate(sure)]
        lines = [json.dumps({"id": f"drawn{n}", "label": label}) + "\n" for n, label in enumerate(labels)]
        run(stack, "publish", "-", "--topic", "feedback", lines=lines)
        precision = 'max(stream_nb_ok_precision{source="sample"})'
        wait_until(lambda: value(stack, precision) == (60 - wrong) / 60, "the sample's precision")

    label(wrong=20)
    wait_until(lambda: stack.query(PRECISION), "the precision alert")
    label(wrong=3)
    wait_until(lambda: not stack.query(PRECISION), "the precision alert to end")


def serve_many_models(stack, token):
    """So many that the API exports totals for the fleet."""
    url, headers = f"http://{stack.targets['api'][0]}/v1/models", {"Authorization": f"Bearer {token}"}
    lessons = [{"text": "win", "label": "a"}, {"text": "lunch", "label": "b"}, {"text": "no label"}]
    for number in range(25):
        stack.http.post(f"{url}/ws-{number}/learn", json=lessons, headers=headers).raise_for_status()
    stack.http.post(f"{url}/ws-0/tag", json={"text": "win"}, headers=headers).raise_for_status()


def dashboard_queries():
    panels = json.loads((CONFIG / "grafana/dashboards/stream-nb.json").read_text())["panels"]
    return {
        (panel["title"], target["legendFormat"]): (
            target["expr"].replace("$model", "default").replace("$__rate_interval", "10m")
        )
        for panel in panels
        for target in panel.get("targets", ())
    }


def test_the_stack_learns_tags_fills_the_dashboard_and_alerts_on_drift_and_precision(stack):
    store = stack.environment("tagger")["STREAM_NB_STORE"]
    run(stack, "publish", "-", "--topic", "feedback", lines=samples("history"))
    wait_until(lambda: value(stack, "stream_nb_learned_total") == len(samples("history")), "the history")
    run(stack, "tune")  # now, or the learner's own tuning could change the answers half way
    probes = [f"http://{target}/readyz" for target in stack.targets["tagger"]]
    wait_until(lambda: all(stack.http.get(probe).is_success for probe in probes), "both taggers")

    draw = random.Random(0).choices
    texts = {name: [json.loads(line)["text"] for line in samples(name)] for name in ("traffic", "wave")}
    usual, wave = draw(texts["traffic"], k=6000), draw(texts["wave"], k=1500)
    with Classifier(store) as nb:
        expected = Counter(prediction.label for prediction in nb.tag_many(usual + wave))
    tag(stack, [json.dumps({"text": text}) + "\n" for text in usual])
    assert not stack.query(DRIFT)

    tag(stack, [json.dumps({"text": text}) + "\n" for text in wave])
    wait_until(lambda: stack.query(DRIFT), "the alert")
    assert len(stack.query('stream_nb_records_total{job="tagger", outcome="tagged"} > 0')) == 2
    counted = stack.query("sum by (label) (stream_nb_predictions_total) > 0")
    assert {series["metric"]["label"]: int(series["value"][1]) for series in counted} == expected

    url = f"http://{stack.targets['api'][0]}/v1/models/default/drift"
    token = (stack.directory / "api-token").read_text().strip()
    assert stack.http.get(url).status_code == 401
    assert stack.http.get(url, headers={"Authorization": f"Bearer {token}"}).json()["oov"]["state"] == "drift"

    with Classifier(store) as nb:
        miss_the_target_and_recover(stack, nb, texts["traffic"] * 2)
    run(
        stack, "publish", "-", "--topic", "feedback", lines=[*samples("traffic"), '{"id": "7", "label": "x"}']
    )
    serve_many_models(stack, token)
    for name, expression in dashboard_queries().items():
        wait_until(
            lambda query=expression: any(math.isfinite(float(s["value"][1])) for s in stack.query(query)),
            name,
        )
    for panel in ("Predicted classes", "{{label}}"), ("Statuses", "{{status}}"):
        assert value(stack, dashboard_queries()[panel]) == pytest.approx(1)

    run(stack, "configure", "--target-precision", "off", "--await-labels", "off")
    run(stack, "reset-baseline")
    wait_until(lambda: not stack.query(DRIFT), "the alert to end")

    before = value(stack, "stream_nb_predictions_total")
    feed = stack.start("demo", 100_000)
    assert feed.wait() == 0, feed.output
    wait_until(lambda: value(stack, "stream_nb_predictions_total") == before + 48_000, "the demo's messages")
    wait_until(
        lambda: value(stack, 'stream_nb_learned_total{label="scam"}') == len(samples("wave")), "its labels"
    )
