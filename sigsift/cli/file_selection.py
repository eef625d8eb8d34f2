"""Select signals from files with progress bars, for `select` and `export`."""

from collections.abc import Sequence
from pathlib import Path

from sigsift.config.schema import Config
from sigsift.daemon.system import get_cpu_count
from sigsift.message import Selection
from sigsift.offline import build_selection, ingest_files, run_and_apply_study
from sigsift.report.terminal import show_progress
from sigsift.selectors.pipeline import SelectionPipeline


def select_with_progress(
    files: Sequence[Path], config: Config
) -> tuple[SelectionPipeline, Selection]:
    """Read `files`, run a study if `config` requires one, and return the pipeline and selection."""
    warnings: list[str] = []
    with show_progress("Reading") as report_progress:
        pipeline = ingest_files(files, config, warnings.append, report_progress)
    if config.requires_study:
        with show_progress("Studying", is_determinate=False):
            run_and_apply_study(pipeline, get_cpu_count(), warnings.append)
    return pipeline, build_selection(pipeline, config.stream, warnings)
