"""Builds small inputs for studies, and runs a study that is short enough for a test."""

from dataclasses import replace

import numpy as np

from sigsift.selectors.nfs.config import NfsConfig
from sigsift.selectors.pipeline import run_study


def apply_short_study(pipeline):
    """Run a study with minimal NFS training, apply its result, and return `pipeline`."""
    nfs_config = NfsConfig(device="cpu", members=1, steps=20)
    study_input = replace(pipeline.create_study_input(), nfs_config=nfs_config)
    pipeline.apply_study_result(run_study(study_input, thread_count=2))
    return pipeline


def make_normal_columns(column_count, step_count=80, unit_count=40):
    """Return independent standard normal values, as (columns, steps, units)."""
    return np.random.default_rng(0).standard_normal((column_count, step_count, unit_count))
