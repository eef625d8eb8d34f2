"""Write a sample checkpoint for each kind of daemon, in the current format.

Run `python -m tests.checkpoints.samples` after adding a format. The samples of a released format
are never written again.
"""

import lzma
from dataclasses import replace
from io import BytesIO
from pathlib import Path

from sigsift.connectors.checkpoint import serialization
from sigsift.daemon.checkpointer import build_checkpoint
from sigsift.daemon.components import create_components
from sigsift.selectors.nfs.config import NfsConfig
from sigsift.selectors.pipeline import run_study
from testing.daemon_inputs import SimulatedReader, make_daemon_config, make_partition_records
from testing.synthetic import SyntheticFleet

OPTIONS_BY_KIND = {
    "grid": {"target.field": "target", "input.step": 1},
    "selector": {"target.field": "target"},
    "health": {"target.kind": "health"},
    "coverage": {},
}
RECORDS = make_partition_records(SyntheticFleet(unit_count=10, step_count=80, decoy_count=0))
STORED_RECORD_COUNT = 700
"""How many of `RECORDS` a sample has consumed. The rest test that it can continue."""


def get_sample_path(format_version, kind):
    """Return the path of a compressed sample."""
    return Path(__file__).parent / f"{format_version}-{kind}.npz.xz"


def make_sample_config(kind, **options):
    """Return the config that the samples of `kind` were written with, plus `options`."""
    selection = {"windows": [4], "keep": ["level"], "exclude": ["*_*"]}
    return make_daemon_config(selection=selection, **OPTIONS_BY_KIND[kind], **options)


def ingest_range(components, start, end):
    """Ingest `RECORDS[start:end]`, through a reader if the role is "selector"."""
    if components.role_name == "selector":
        reader = SimulatedReader(components.config, RECORDS, start)
        components.intake.add_records(reader.produce_messages(end - start))
    else:
        components.intake.add_records(RECORDS[start:end])


def build_sample(kind):
    """Return a checkpoint with a first selection. That of the selector also has a study result."""
    role_name = "selector" if kind == "selector" else "all"
    components = create_components(make_sample_config(kind), role_name)
    ingest_range(components, 0, STORED_RECORD_COUNT)
    if kind == "selector":
        study_input = components.pipeline.create_study_input()
        study_input = replace(study_input, nfs_config=NfsConfig(steps=3, members=1))
        components.pipeline.apply_study_result(run_study(study_input, thread_count=1))
    selection = components.service.build_message(components.intake.get_warnings())
    components.service.set_current_selection(selection, "first selection")
    return build_checkpoint(components)


def main():
    """Write one sample of each kind."""
    for kind in OPTIONS_BY_KIND:
        file = BytesIO()
        serialization.write_checkpoint(build_sample(kind), file)
        path = get_sample_path(serialization.CHECKPOINT_FORMAT, kind)
        path.write_bytes(lzma.compress(file.getvalue()))


if __name__ == "__main__":
    main()
