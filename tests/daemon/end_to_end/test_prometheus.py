"""A real Prometheus scrapes the daemon, with the project's alert rules loaded."""

import json
import re
import subprocess
import urllib.parse
import urllib.request

import pytest
import yaml

from sigsift.cli.fleet_simulator import SIGNALS_BY_FAULT_CAUSE, FleetSimulator
from testing.broker import get_free_port
from testing.external_tools import (
    ALERTS_PATH,
    read_alert_rules,
    read_dashboard_panels,
    require_tool,
    run_tool,
)
from testing.waiting import wait_until

SERIES_SELECTOR_PATTERN = re.compile(r"\b(?:sigsift_\w+|process_\w+|up\b)(?:\{[^}]*\})?")


class PrometheusClient:
    """A client for Prometheus's HTTP API."""

    def __init__(self, address):
        self._address = address

    def get(self, path, **parameters):
        url = f"http://{self._address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        with urllib.request.urlopen(url, timeout=30) as response:
            return json.load(response)["data"]

    def run_query(self, expression, **parameters):
        """Return the series of `expression`. Raise `HTTPError` if it cannot be evaluated."""
        return self.get("query", query=expression, **parameters)["result"]

    def run_query_at_scrape(self, expression):
        """Query at the time of a successful scrape, because a failed one marks all series stale."""
        [scrape] = wait_until(lambda: self.run_query("timestamp(up) and up == 1"))
        _, scrape_time = scrape["value"]
        return self.run_query(expression, time=scrape_time)

    def get_signal_labels(self, metric):
        return {series["metric"]["signal"] for series in self.run_query_at_scrape(metric)}

    def get_rules(self):
        return [rule for group in self.get("rules")["groups"] for rule in group["rules"]]


@pytest.fixture
def prometheus(harness, tmp_path):
    targets = [{"targets": [f"127.0.0.1:{harness.port}"]}]
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(ALERTS_PATH)],
        "scrape_configs": [{"job_name": "sigsift", "static_configs": targets}],
    }
    config_path = tmp_path / "prometheus.yml"
    config_path.write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{get_free_port()}"
    command = [
        require_tool("prometheus"),
        f"--config.file={config_path}",
        f"--storage.tsdb.path={tmp_path / 'tsdb'}",
        f"--web.listen-address={address}",
    ]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        yield PrometheusClient(address)
        server.kill()


def send_fleet_records(harness, fleet, step_count):
    harness.send_records(record for _ in range(step_count) for record in fleet.generate_records())


def get_dashboard_queries(port):
    """Return the dashboard's queries, with its variables set for the daemon on `port`."""
    variables = {"$instance": rf"127\\.0\\.0\\.1:{port}", "$__rate_interval": "5m"}
    return [
        re.sub(r"\$\w+", lambda match: variables[match[0]], target["expr"])
        for panel in read_dashboard_panels()
        for target in panel.get("targets", [])
    ]


def test_every_query_of_the_dashboard_and_the_alerts_finds_its_series(harness, prometheus):
    fleet = FleetSimulator()
    first_cause, second_cause = SIGNALS_BY_FAULT_CAUSE
    harness.write_config(target={"field": "fault"}, selection={"k": 3})
    harness.create_topic()
    harness.start()
    wait_until(lambda: prometheus.get("targets")["activeTargets"], retry_on=OSError)
    # The records must follow the first scrape, or a rate would see only the invalid one.
    wait_until(lambda: prometheus.run_query("sigsift_records_total"))
    send_fleet_records(harness, fleet, step_count=60)
    harness.send_records([(b"k", b"not json")])
    wait_until(lambda: prometheus.run_query("sigsift_validation_skill"))
    _, metrics_text = harness.get("/metrics")
    assert run_tool(require_tool("promtool"), "check", "metrics", input=metrics_text) == ""

    for query in get_dashboard_queries(harness.port):
        wait_until(lambda query=query: prometheus.run_query(query), timeout_seconds=30)

    for rule in read_alert_rules():
        assert prometheus.run_query_at_scrape(rule["expr"]) == [], rule["alert"]
        for series_selector in SERIES_SELECTOR_PATTERN.findall(rule["expr"]):
            assert prometheus.run_query_at_scrape(series_selector), series_selector
    assert [rule["health"] for rule in prometheus.get_rules()] == ["ok"] * len(read_alert_rules())

    # The series of a signal that is no longer selected must disappear.
    assert prometheus.get_signal_labels("sigsift_signal_selected") & set(
        SIGNALS_BY_FAULT_CAUSE[first_cause]
    )
    fleet.cause = second_cause
    send_fleet_records(harness, fleet, step_count=400)
    expected_names = set(SIGNALS_BY_FAULT_CAUSE[second_cause])
    wait_until(lambda: prometheus.get_signal_labels("sigsift_signal_selected") == expected_names)
    assert prometheus.get_signal_labels("sigsift_signal_relevance") == expected_names
