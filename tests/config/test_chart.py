"""The Helm chart: on a real API server, and with each container's command as a local process."""

import json
import os
import subprocess
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import httpx
import pytest
import yaml

from tests.services import free_port, wait_until
from tests.services.kubernetes import api_server
from tests.services.programs import program
from tests.services.topics import Topics

pytestmark = pytest.mark.slow

CONFIG = Path(__file__).parents[2] / "config"
CHART = CONFIG / "helm/stream-nb"
EVERYTHING = {
    "brokers": "kafka:9092",
    "learner": {"keda": {"enabled": True}},
    "tagger": {"keda": {"enabled": True, "lag": 2_000_000, "authentication": "kafka"}},
    "monitoring": {"serviceMonitor": True, "alerts": True, "dashboard": True, "labels": {"release": "kps"}},
}
OPERATORS = {
    "ServiceMonitor": "monitoring.coreos.com/v1",
    "PrometheusRule": "monitoring.coreos.com/v1",
    "ScaledObject": "keda.sh/v1alpha1",
}


@pytest.fixture
def helm(tmp_path):
    """It knows no cluster but the one whose kubeconfig a test writes to its folder."""
    own = {"HOME": str(tmp_path), "KUBECONFIG": str(tmp_path / "kubeconfig"), "PATH": os.environ["PATH"]}

    def run(*arguments, values, fails=False):
        command = [program("helm"), *map(str, arguments), "--values", "-"]
        done = subprocess.run(command, input=json.dumps(values), capture_output=True, text=True, env=own)
        assert bool(done.returncode) == fails, done.stdout + done.stderr
        return done.stderr if fails else done.stdout

    return run


def rendered(helm, values, kind):
    objects = yaml.safe_load_all(helm("template", "t", CHART, values=values))
    return [one for one in objects if one and one["kind"] == kind]


def stand_in(kind, version):
    """The definition of an operator's kind, without its schema."""
    (group, version), plural = version.split("/"), f"{kind.lower()}s"
    anything = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [{"name": version, "served": True, "storage": True, "schema": anything}]
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": versions,
    }
    return {"metadata": {"name": f"{plural}.{group}"}, "spec": spec}


def test_the_chart_passes_lint_and_carries_the_projects_rules_and_dashboard(helm):
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART, values=EVERYTHING)
    (rules,), (dashboard,) = (rendered(helm, EVERYTHING, kind) for kind in ("PrometheusRule", "ConfigMap"))
    assert rules["spec"] == yaml.safe_load((CONFIG / "prometheus/alerts.yml").read_text())
    assert dashboard["data"]["stream-nb.json"] == (CONFIG / "grafana/dashboards/stream-nb.json").read_text()


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"brokers": ""}, "Set brokers"),
        ({"taggers": {}}, "taggers"),
        ({"settings": {"store": "redis://:secret@redis"}}, "store"),
        ({"secret": {"options": ["store"]}}, "needs api-token"),
    ],
)
def test_wrong_values_are_refused(helm, values, cause):
    assert cause in helm("template", CHART, values={"brokers": "kafka:9092"} | values, fails=True)


def test_keda_watches_the_group_that_each_worker_joins(helm):
    _, *workers = rendered(helm, EVERYTHING, "Deployment")
    for worker, scaled in zip(workers, rendered(helm, EVERYTHING, "ScaledObject"), strict=True):
        env = {
            one["name"]: one["value"] for one in worker["spec"]["template"]["spec"]["containers"][0]["env"]
        }
        watched = scaled["spec"]["triggers"][0]["metadata"]
        assert (watched["consumerGroup"], watched["topic"]) == (
            env["STREAM_NB_GROUP"],
            env["STREAM_NB_TOPIC"],
        )
        assert watched["lagThreshold"].isdigit() and "replicas" not in worker["spec"]


def test_the_chart_installs_and_its_pods_meet_the_restricted_standard(helm, tmp_path, certificates):
    with api_server(tmp_path, certificates) as api:
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        api.post("/api/v1/namespaces", json={"metadata": {"name": "nb", "labels": labels}}).raise_for_status()
        for kind, version in OPERATORS.items():
            definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
            api.post(definitions, json=stand_in(kind, version)).raise_for_status()
            wait_until(lambda k=kind, v=version: k in api.get(f"/apis/{v}").text, kind)
        helm("install", "t", CHART, "--namespace", "nb", values={"brokers": "kafka:9092"})
        helm("upgrade", "t", CHART, "--namespace", "nb", values=EVERYTHING)

        assert len(api.get("/apis/policy/v1/namespaces/nb/poddisruptionbudgets").json()["items"]) == 3
        assert len(api.get("/apis/keda.sh/v1alpha1/namespaces/nb/scaledobjects").json()["items"]) == 2
        deployments = api.get("/apis/apps/v1/namespaces/nb/deployments").json()["items"]
        admit = partial(api.post, "/api/v1/namespaces/nb/pods?dryRun=All")
        pods = [{"metadata": {"name": "p"}, "spec": one["spec"]["template"]["spec"]} for one in deployments]
        assert [admit(json=pod).status_code for pod in pods] == [201] * 3
        del pods[0]["spec"]["securityContext"]
        assert admit(json=pods[0]).status_code == 403


def test_each_containers_command_passes_its_probes_and_does_its_job(
    helm, cli, tmp_path, brokers, redis_url, model_name
):
    with Topics(brokers) as topics, ExitStack() as stack:
        feedback, messages, tagged = (topics.create() for _ in range(3))
        values = {
            "brokers": brokers,
            "settings": {
                "model": model_name + "-{workspace}",
                "target": ["team", "cost"],
                "max-models": 10**6,
            },
            "learner": {"topic": feedback, "settings": {"keep-text": True, "group": f"{model_name}.l"}},
            "tagger": {"topic": messages, "outputTopic": tagged, "settings": {"group": f"{model_name}.t"}},
        }
        clients = {}
        for deployment in rendered(helm, values, "Deployment"):
            pod, port = deployment["spec"]["template"]["spec"], free_port()
            ((container,), (_, volume)), own = (pod["containers"], pod["volumes"]), tmp_path / str(port)
            own.mkdir()
            for item in volume["secret"]["items"]:
                (own / item["path"]).write_text({"store": redis_url, "api-token": "sesame"}[item["key"]])
            listen = f"0.0.0.0:{container['ports'][0]['containerPort']}"
            env = {
                one["name"]: one["value"]
                .replace(listen, f"127.0.0.1:{port}")
                .replace(container["volumeMounts"][0]["mountPath"], str(own))
                for one in container["env"]
            }
            assert container["command"] == ["stream-nb"]
            assert (own / "api-token").exists() == (container["name"] == "api")
            process = cli.start(*container["args"], env=env)
            client = stack.enter_context(httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False))
            for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
                get = partial(client.get, container[probe]["httpGet"]["path"])
                process.wait_for(lambda get=get: get().is_success, probe, ignoring=httpx.TransportError)
            clients[container["name"]] = client

        lessons = ("card charged twice", "billing"), ("cannot log in", "account")
        topics.send(feedback, [{"workspace": 1, "text": text, "team": team} for text, team in lessons])
        question = {"workspace": 1, "text": "charged twice"}
        ask = partial(
            clients["api"].post, "/v1/tag", json=question, headers={"Authorization": "Bearer sesame"}
        )
        wait_until(lambda: ask().json()["targets"]["team"]["label"] == "billing", "the learner")
        topics.send(messages, [question])
        assert wait_until(lambda: topics.values(tagged))[0]["targets"]["team"]["label"] == "billing"
