"""Check that the documentation agrees with the code, and that its links resolve."""

import re
import subprocess
import sys

from sigsift.config.loader import load_config
from sigsift.config.schema import DaemonConfig
from sigsift.daemon.monitoring.metrics import Metrics
from sigsift.message import Selection
from testing.docs import read_code_example
from testing.paths import REPOSITORY_ROOT

DOCS_DIRECTORY = REPOSITORY_ROOT / "docs"

RELATIVE_LINK_PATTERN = re.compile(r"\]\((?!https?:)(?P<path>[^)#]*)#?(?P<anchor>[^)]*)\)")


def read_heading_anchors(page):
    """Return the anchor that GitHub generates for each heading of the Markdown file `page`."""
    headings = re.findall(r"^#+ (.*)", page.read_text().lower(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_configuration_page_is_current():
    script = REPOSITORY_ROOT / "scripts" / "config_page.py"
    generated = subprocess.check_output([sys.executable, script], text=True)
    assert generated == (DOCS_DIRECTORY / "configuration.md").read_text(), "Run `make docs`."


def test_readme_config_is_complete(tmp_path):
    config_path = tmp_path / "sigsift.toml"
    config_path.write_text(read_code_example("README.md", "toml"))
    assert load_config(DaemonConfig, config_path).target.field == "fault"


def test_example_message_is_valid_and_every_metric_is_documented():
    metrics = Metrics()
    metrics.checkpoint_time = 0.0
    selection = Selection.model_validate_json(read_code_example("docs/message.md", "json"))
    metrics.register_selection(lambda: selection)
    page = (DOCS_DIRECTORY / "daemon.md").read_text()
    documented = set(re.findall(r"`(sigsift_\w+?)(?:_total)?[`{]", page))
    exported = {family.name for family in metrics.registry.collect()}
    assert documented == {name for name in exported if name.startswith("sigsift_")}


def test_every_test_named_in_guarantees_page_exists():
    page = (DOCS_DIRECTORY / "guarantees.md").read_text()
    named = set(re.findall(r"`(test_\w+)`", page))
    source = "".join(path.read_text() for path in (REPOSITORY_ROOT / "tests").rglob("test_*.py"))
    defined = set(re.findall(r"def (test_\w+)", source))
    assert len(named) > 20
    assert named <= defined


def test_every_relative_link_resolves_to_file_and_heading():
    for page in [REPOSITORY_ROOT / "README.md", *DOCS_DIRECTORY.glob("*.md")]:
        for path, anchor in RELATIVE_LINK_PATTERN.findall(page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                assert anchor in read_heading_anchors(target), (page.name, path, anchor)
