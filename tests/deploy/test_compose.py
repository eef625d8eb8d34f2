"""Check that the services in the Compose file are valid and agree with each other."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

from sigsift.cli.fleet_simulator import FleetSimulator
from sigsift.config.loader import load_config
from sigsift.config.schema import DaemonConfig
from testing.deployment_files import DOCKERFILE_PATH, parse_command_line, read_image_instruction
from testing.external_tools import DEPLOY_DIRECTORY, require_tool, run_tool

COMPOSE_PATH = DEPLOY_DIRECTORY / "compose" / "compose.yaml"


@pytest.fixture(scope="module")
def services():
    """Return the services by name, after Compose has validated and normalised the file."""
    compose = require_tool("docker-compose")
    model = run_tool(compose, "--file", COMPOSE_PATH, "config", "--format", "json")
    return json.loads(model)["services"]


@pytest.fixture(scope="module")
def daemon_config(services):
    """Return the config that the image's default command loads in the "sigsift" service."""
    options = parse_command_line(json.loads(read_image_instruction("CMD")))
    host_path = get_bind_mounts(services["sigsift"])[str(options["config"])]
    return load_config(DaemonConfig, host_path)


def get_bind_mounts(service):
    """Return the host path for each bind-mounted path in the container."""
    return {
        volume["target"]: Path(volume["source"])
        for volume in service.get("volumes", [])
        if volume["type"] == "bind"
    }


def test_mounted_files_exist_and_ports_are_on_loopback(services):
    for service in services.values():
        assert all(path.is_file() for path in get_bind_mounts(service).values())
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
    build = services["sigsift"]["build"]
    assert Path(build["context"], build["dockerfile"]) == DOCKERFILE_PATH


def test_daemon_reads_topic_and_fields_that_simulator_writes(services, daemon_config):
    simulator_options = parse_command_line(services["fleet"]["command"])
    assert simulator_options["bootstrap_servers"] == daemon_config.kafka.bootstrap_servers
    assert simulator_options["topic"] == daemon_config.kafka.input_topic

    listeners = services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"].split(",")
    assert f"INSIDE://{daemon_config.kafka.bootstrap_servers}" in listeners

    key_fields = {daemon_config.input.unit, daemon_config.input.time, daemon_config.target.field}
    first_row = next(FleetSimulator().generate_rows())
    assert key_fields < set(first_row)


def test_prometheus_loads_alerts_and_scrapes_daemon(services, daemon_config, tmp_path):
    for container_path, host_path in get_bind_mounts(services["prometheus"]).items():
        shutil.copy(host_path, tmp_path / Path(container_path).name)
    config_path = tmp_path / "prometheus.yml"
    assert "rules found" in run_tool(require_tool("promtool"), "check", "config", config_path)

    [job] = yaml.safe_load(config_path.read_text())["scrape_configs"]
    daemon_address = daemon_config.http.listen.replace("0.0.0.0", "sigsift")
    assert job["static_configs"] == [{"targets": [daemon_address]}]


def test_dashboard_is_mounted_in_grafana_provider_directory(services):
    grafana = services["grafana"]
    mounts = get_bind_mounts(grafana)
    dashboard_path = Path(grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    provisioning = mounts["/etc/grafana/provisioning/dashboards/sigsift.yaml"].read_text()
    [provider] = yaml.safe_load(provisioning)["providers"]
    assert provider["options"]["path"] == str(dashboard_path.parent)
    assert json.loads(mounts[str(dashboard_path)].read_text())["uid"] == "sigsift"
