"""Prints docs/configuration.md from the config's models."""

import json

from sigsift.config.loader import get_config_keys
from sigsift.config.schema import DaemonConfig

INTRODUCTION = """\
# Configuration

<!-- Made by `make docs`. Edit the models' docstrings, not this page. -->

The config is TOML; the [README](../README.md#run-the-daemon) has a complete one. Any key can also
be set as `SIGSIFT_<SECTION>__<KEY>`, with lists and tables as JSON. Command-line options outrank
the environment, which outranks the file. An unknown key is an error that names the nearest one.

Durations are seconds, or text such as `"100ms"`, `"30s"` and `"10m"`. Sizes are bytes, or text such
as `"256MiB"`. Paths are relative to the working directory. `sigsift select --config` reads the same
file, where `input.unit` and `input.time` have no default and `[kafka]` may be left out.

| key | default | meaning |
| --- | --- | --- |"""

REQUIRED = ("kafka.bootstrap_servers", "kafka.input_topic", "kafka.selection_topic")


def row(key: str, schema: dict) -> str:
    default = schema.get("default")
    shown = "required" if key in REQUIRED else f"`{json.dumps(default)}`" * (default is not None)
    return f"| `{key}` | {shown} | {' '.join(schema['description'].split())} |"


print(INTRODUCTION)
for key, schema in get_config_keys(DaemonConfig).items():
    if key == "nfs":
        print("| `nfs.*` | | See [the Neural Feature Selector](nfs.md#settings). |")
    elif "$ref" not in schema and not key.startswith("nfs."):
        print(row(key, schema))
