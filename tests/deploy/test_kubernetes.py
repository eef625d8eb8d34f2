"""Check the rendered Kubernetes manifests against their schemas, the image and the config."""

import os
import re
from pathlib import Path

import pytest
from kubernetes_validate import ValidationError, validate

from sigsift.config.loader import load_config
from sigsift.config.schema import DaemonConfig, DistributedDaemonConfig
from testing.deployment_files import (
    KUBERNETES_DIRECTORY,
    parse_command_line,
    read_image_environment,
    read_image_instruction,
    render_kustomization,
)
from testing.external_tools import DEPLOY_DIRECTORY
from testing.paths import REPOSITORY_ROOT

KUBERNETES_VERSIONS = ("1.30", "1.37")
BASE_DIRECTORY = KUBERNETES_DIRECTORY / "base"
OVERLAY_DIRECTORIES = sorted((KUBERNETES_DIRECTORY / "overlays").iterdir())
HTTP_PATH_BY_PROBE = {
    "startupProbe": "/healthz",
    "livenessProbe": "/healthz",
    "readinessProbe": "/readyz",
}


@pytest.fixture(scope="module")
def documented_resources(tmp_path_factory):
    """Return the resources of the kustomization in the manual, which uses every component."""
    directory = tmp_path_factory.mktemp("kustomization")
    relative_deploy_path = os.path.relpath(DEPLOY_DIRECTORY, directory)
    page = (REPOSITORY_ROOT / "docs" / "deployment.md").read_text()
    for text, file_name in re.findall(r"```\w+\n(# site/(\S+)\n.*?)```", page, re.DOTALL):
        (directory / file_name).write_text(text.replace("../deploy", relative_deploy_path))
    return render_kustomization(directory)


@pytest.fixture(
    params=[BASE_DIRECTORY, *OVERLAY_DIRECTORIES, None],
    ids=lambda directory: directory.name if directory else "manual",
)
def resources(request):
    """Return the resources of the base, of each overlay, and of the example in the manual."""
    if request.param is None:
        return request.getfixturevalue("documented_resources")
    return render_kustomization(request.param)


def get_workloads(resources):
    return resources["StatefulSet"] + resources.get("Deployment", [])


def get_pod_spec(workload):
    return workload["spec"]["template"]["spec"]


def get_only_container(workload):
    [container] = get_pod_spec(workload)["containers"]
    return container


def has_labels(resource, labels):
    return labels.items() <= resource["metadata"]["labels"].items()


def get_only_item(items, key, value):
    """Return the one dict in `items` whose `key` equals `value`."""
    [match] = [item for item in items if item[key] == value]
    return match


def load_workload_config(workload, resources, temporary_directory):
    """Load the file that `--config` names, after asserting that the ConfigMap is mounted there."""
    container = get_only_container(workload)
    options = parse_command_line(container["args"])
    container_path = Path(options["config"])
    mount = get_only_item(container["volumeMounts"], "mountPath", str(container_path.parent))
    volume = get_only_item(get_pod_spec(workload)["volumes"], "name", mount["name"])
    [config_map] = resources["ConfigMap"]
    assert volume["configMap"]["name"] == config_map["metadata"]["name"]

    config_path = temporary_directory / container_path.name
    config_path.write_text(config_map["data"][container_path.name])
    config_class = DaemonConfig if options["role"] == "all" else DistributedDaemonConfig
    return load_config(config_class, config_path)


@pytest.mark.parametrize("version", KUBERNETES_VERSIONS)
def test_resources_match_strict_schemas(resources, version):
    # ServiceMonitor belongs to the Prometheus Operator, so Kubernetes has no schema for it.
    for kind in resources.keys() - {"ServiceMonitor"}:
        for resource in resources[kind]:
            assert validate(resource, version, strict=True) == version


def test_strict_schema_rejects_misspelt_field():
    [service] = render_kustomization(BASE_DIRECTORY)["Service"]
    misspelt_service = service | {"spec": {"clusterIp": "None"}}
    with pytest.raises(ValidationError, match="clusterIp"):
        validate(misspelt_service, KUBERNETES_VERSIONS[-1], strict=True)


def test_container_memory_limit_covers_configured_memory(resources, tmp_path):
    for workload in get_workloads(resources):
        config = load_workload_config(workload, resources, tmp_path)
        container = get_only_container(workload)
        required_bytes = config.memory_limit
        if parse_command_line(container["args"])["role"] != "reader":
            required_bytes += config.study.memory
        limit_gib = int(container["resources"]["limits"]["memory"].removesuffix("Gi"))
        assert limit_gib * 2**30 >= required_bytes


def test_probes_use_configured_http_port(resources, tmp_path):
    for workload in get_workloads(resources):
        config = load_workload_config(workload, resources, tmp_path)
        container = get_only_container(workload)
        [port] = container["ports"]
        assert config.http.listen == f"0.0.0.0:{port['containerPort']}"
        for probe, path in HTTP_PATH_BY_PROBE.items():
            assert container[probe]["httpGet"] == {"path": path, "port": port["name"]}


def test_pods_are_unprivileged_and_cache_directories_are_writable(resources):
    cache_directory = Path(read_image_environment()["NUMBA_CACHE_DIR"]).parent
    for workload in get_workloads(resources):
        pod_context = get_pod_spec(workload)["securityContext"]
        user_and_group = f"{pod_context['runAsUser']}:{pod_context['runAsGroup']}"
        assert user_and_group == read_image_instruction("USER")

        container = get_only_container(workload)
        assert container["securityContext"] == {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        }
        writable_paths = {
            mount["mountPath"] for mount in container["volumeMounts"] if not mount.get("readOnly")
        }
        assert {"/tmp", str(cache_directory)} <= writable_paths


def test_state_directory_is_on_persistent_volume():
    [stateful_set] = render_kustomization(BASE_DIRECTORY)["StatefulSet"]
    [claim] = stateful_set["spec"]["volumeClaimTemplates"]
    mounts = get_only_container(stateful_set)["volumeMounts"]
    mount = get_only_item(mounts, "name", claim["metadata"]["name"])
    config = load_config(DaemonConfig, BASE_DIRECTORY / "sigsift.toml")
    assert config.state_dir.is_relative_to(mount["mountPath"])


@pytest.mark.parametrize(
    ("kind", "role", "gpu_limit"),
    [("StatefulSet", "selector", "1"), ("Deployment", "reader", None)],
)
def test_only_selector_has_gpu_and_cuda_image(documented_resources, kind, role, gpu_limit):
    [workload] = documented_resources[kind]
    container = get_only_container(workload)
    assert parse_command_line(container["args"])["role"] == role
    assert container["resources"]["limits"].get("nvidia.com/gpu") == gpu_limit
    assert container["image"].startswith("REGISTRY/")
    assert ("cuda" in container["image"]) == (gpu_limit is not None)


def test_scaled_deployment_has_one_selector_replica(documented_resources):
    [selector] = documented_resources["StatefulSet"]
    assert selector["spec"]["replicas"] == 1


def test_service_monitor_scrapes_every_pod_once(documented_resources):
    [monitor] = documented_resources["ServiceMonitor"]
    [endpoint] = monitor["spec"]["endpoints"]
    for workload in get_workloads(documented_resources):
        pod_template = workload["spec"]["template"]
        [service] = [
            service
            for service in documented_resources["Service"]
            if has_labels(pod_template, service["spec"]["selector"])
        ]
        assert has_labels(service, monitor["spec"]["selector"]["matchLabels"])
        [port] = service["spec"]["ports"]
        assert port["name"] == endpoint["port"]
        assert port["targetPort"] == get_only_container(workload)["ports"][0]["name"]
