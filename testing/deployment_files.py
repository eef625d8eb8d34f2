"""Read the systemd unit, the Dockerfile and the Kubernetes manifests."""

import re
from collections import defaultdict
from functools import cache

import yaml
from typer.main import get_command

from sigsift.cli.main import app
from testing.external_tools import DEPLOY_DIRECTORY, require_tool, run_tool

SYSTEMD_UNIT_PATH = DEPLOY_DIRECTORY / "systemd" / "sigsift.service"
DOCKERFILE_PATH = DEPLOY_DIRECTORY / "container" / "Dockerfile"
KUBERNETES_DIRECTORY = DEPLOY_DIRECTORY / "kubernetes"


def read_unit_setting(key):
    """Return every value of `key` in the systemd unit, with the specifiers %S and %C expanded."""
    text = SYSTEMD_UNIT_PATH.read_text().replace("%S", "/var/lib").replace("%C", "/var/cache")
    return re.findall(rf"^{key}=(.*)$", text, re.MULTILINE)


def read_image_instruction(instruction):
    """Return the argument of `instruction` in the Dockerfile's last stage, which is the image."""
    text = DOCKERFILE_PATH.read_text().replace("\\\n", " ")
    _, _, last_stage = text.rpartition("\nFROM ")
    return re.search(rf"^{instruction} (.*)$", last_stage, re.MULTILINE)[1]


def read_image_environment():
    """Return the environment variables that the image sets."""
    return dict(pair.split("=") for pair in read_image_instruction("ENV").split())


@cache
def render_kustomization(directory):
    """Return the resources that kustomize builds from `directory`, as a list for each kind."""
    manifests = run_tool(require_tool("kustomize"), "build", directory)
    resources_by_kind = defaultdict(list)
    for resource in yaml.safe_load_all(manifests):
        resources_by_kind[resource["kind"]].append(resource)
    return dict(resources_by_kind)


def parse_command_line(arguments):
    """Return the parameters that sigsift's own parser reads from a subcommand and its options."""
    command_name, *options = arguments
    command = get_command(app).commands[command_name]
    return command.make_context(command_name, options).params
