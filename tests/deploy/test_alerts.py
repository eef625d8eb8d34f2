"""Check the Prometheus alerting rules against their test cases and the runbook."""

import re
from pathlib import Path

import yaml

from testing.external_tools import ALERTS_PATH, read_alert_rules, require_tool, run_tool
from testing.paths import REPOSITORY_ROOT

CASES_PATH = Path(__file__).with_name("alert_cases.yaml")
ALERT_NAMES = [rule["alert"] for rule in read_alert_rules()]


def test_alerts_fire_on_faults_and_not_on_healthy_or_idle_stream():
    assert "SUCCESS" in run_tool(require_tool("promtool"), "test", "rules", CASES_PATH)


def test_every_alert_fires_in_some_case():
    cases = yaml.safe_load(CASES_PATH.read_text())["tests"]
    checks = [check for case in cases for check in case.get("alert_rule_test", [])]
    firing_names = {check["alertname"] for check in checks if check.get("exp_alerts")}
    assert firing_names == set(ALERT_NAMES)


def test_runbook_has_exactly_one_section_for_each_alert():
    runbook = (REPOSITORY_ROOT / "docs" / "runbook.md").read_text()
    assert re.findall(r"^### (\w+)$", runbook, re.MULTILINE) == ALERT_NAMES
    for rule in read_alert_rules():
        assert rule["annotations"]["runbook"] == f"docs/runbook.md#{rule['alert'].lower()}"


def test_prometheus_rule_resource_contains_same_rules():
    resource = yaml.safe_load(run_tool(ALERTS_PATH.with_name("prometheus-rule")))
    assert resource["kind"] == "PrometheusRule"
    assert resource["spec"] == yaml.safe_load(ALERTS_PATH.read_text())
