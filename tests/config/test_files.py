"""What can be checked in the deployment files without running them."""

import re
import runpy
import subprocess

import yaml
from packaging.version import Version

from tests.config.stack import CONFIG, ROOT, compose
from tests.services import program

# The oldest release of each image that may be used: earlier ones lack its fixes.
PATCHED = {"apache/kafka": "4.2.2", "grafana/grafana": "11.6.16", "prom/prometheus": "3.5.5"}


def test_promtool_accepts_the_configuration_and_the_rules_pass_their_tests():
    subprocess.run([program("promtool"), "check", "config", CONFIG / "prometheus/prometheus.yml"], check=True)
    subprocess.run([program("promtool"), "test", "rules", CONFIG / "prometheus/alerts.test.yml"], check=True)


def test_every_alert_has_a_runbook_entry_and_a_test_in_which_it_fires():
    (group,) = yaml.safe_load((CONFIG / "prometheus/alerts.yml").read_text())["groups"]
    tests = yaml.safe_load((CONFIG / "prometheus/alerts.test.yml").read_text())["tests"]
    fired = {case["alertname"] for test in tests for case in test["alert_rule_test"] if "exp_alerts" in case}
    entries = re.findall(r"^## (\w+)$", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE)
    assert {rule["alert"] for rule in group["rules"]} == fired == set(entries)
    for rule in group["rules"]:
        assert rule["annotations"]["runbook"] == f"docs/runbook.md#{rule['alert'].lower()}"


def test_the_dashboard_is_what_its_generator_builds():
    generator = runpy.run_path(str(CONFIG / "grafana/build_dashboard.py"))
    assert generator["TARGET"].read_text() == generator["build"](), "Run config/grafana/build_dashboard.py."


def test_images_are_pinned_and_patched_and_ports_stay_on_loopback():
    services = compose().values()
    images = [service["image"] for service in services if "build" not in service]
    images += re.findall(r"^FROM (\S+)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)
    for image in images:
        name, version = re.match(r"(.+):v?([\d.]+)", image).groups()
        if name in PATCHED:
            assert Version(version) >= Version(PATCHED[name]) and version.count(".") == 2, image
        else:
            # Docker's official images have a tag for each series, which follows its patch releases.
            assert "/" not in name and version.count(".") == 1, image
    assert {port["host_ip"] for service in services for port in service.get("ports", ())} == {"127.0.0.1"}


def test_lasting_services_have_health_checks_and_workers_can_be_scaled():
    services = compose()
    assert {name for name, service in services.items() if "healthcheck" not in service} == {"topics", "demo"}
    for name in ("learner", "tagger"):
        assert not services[name].keys() & {"ports", "container_name", "volumes"}


def test_prometheus_looks_where_the_services_listen():
    services = compose()
    for job in yaml.safe_load((CONFIG / "prometheus/prometheus.yml").read_text())["scrape_configs"]:
        if found := job.get("dns_sd_configs"):
            name, port = found[0]["names"][0], found[0]["port"]
        else:
            name, port = job["static_configs"][0]["targets"][0].split(":")
        assert f"0.0.0.0:{port}" in " ".join(services[name]["command"])
