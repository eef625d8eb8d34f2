"""Run the selection pipeline over finite input, for the CLI and the Python API."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from sigsift.batches import RowBatch
from sigsift.config.schema import Config
from sigsift.config_base import matches_any_pattern
from sigsift.connectors.files import read_rows
from sigsift.errors import InputError, format_option, format_suggestion
from sigsift.message import Selection
from sigsift.selectors.pipeline import SelectionPipeline, run_study


def ingest_files(
    files: Sequence[Path],
    config: Config,
    warn: Callable[[str], None],
    report_progress: Callable[[float], None] = lambda fraction: None,
) -> SelectionPipeline:
    """Return a fitted pipeline that has counted every row of `files`."""
    column = config.target.column
    batches = read_rows(files, config.input, column, progress=report_progress, warn=warn)
    return ingest_rows(batches, files[0], config, warn)


def ingest_rows(
    batches: Iterable[RowBatch], source_path: Path, config: Config, warn: Callable[[str], None]
) -> SelectionPipeline:
    """Return a fitted pipeline that has counted `batches`.

    Raises `InputError`, which names `source_path`, if too few rows are usable.
    """
    pipeline = SelectionPipeline.for_finite_input(config)
    rejected_counts: Counter[str] = Counter()
    for rows in batches:
        rejected_counts += rows.rejected
        pipeline.add_rows(rows)
    for warning in format_rejection_warnings(rejected_counts):
        warn(warning)
    pipeline.finish_input()

    stats = pipeline.get_stats()
    if not stats.is_fitted:
        raise InputError(f"{source_path}: {_explain_too_few_rows(pipeline, config)}")
    for warning in _get_unmatched_exclude_warnings(config.selection.exclude, stats.signals):
        warn(warning)
    return pipeline


def run_and_apply_study(
    pipeline: SelectionPipeline, thread_count: int, warn: Callable[[str], None]
) -> None:
    """Run a study in this process and apply its result, or warn if the input allows none."""
    study_input = pipeline.create_study_input()
    if study_input is None:
        warn(
            f"A study needs {pipeline.min_study_windows} full windows and a target that varies. "
            "This selection comes from the mutual information ranking, and is not validated."
        )
        return
    pipeline.apply_study_result(run_study(study_input, thread_count))


def build_selection(pipeline: SelectionPipeline, stream: str, warnings: Sequence[str]) -> Selection:
    """Return the pipeline's selection as version 1 of `stream`, with `warnings` listed first."""
    result = pipeline.compute_selection(warnings=warnings)
    return Selection.from_result(None, result, stream, datetime.now(UTC))


def format_rejection_warnings(rejected_counts: Counter[str]) -> list[str]:
    """Return one warning for each reason for which rows were rejected."""
    return [f"Rows skipped as {reason}: {count:,}." for reason, count in rejected_counts.items()]


def _explain_too_few_rows(pipeline: SelectionPipeline, config: Config) -> str:
    """Return how many rows are usable, and which option may have left too few."""
    stats = pipeline.get_stats()
    requirement = "a signal"
    if config.target.field:
        requirement += f' and a usable "{config.target.field}" ({format_option("target")})'
    message = (
        f"only {stats.window_count} rows have {requirement}; {pipeline.min_fit_windows} are needed."
    )
    if set(stats.signals.values()) - {"position"} == {"excluded"}:
        return f"{message} {format_option('exclude')} matches every signal."
    if config.target.lead:
        return (
            f"{message} {format_option('lead')} skips the first {config.target.lead} rows "
            "of each unit."
        )
    return message


def _get_unmatched_exclude_warnings(
    patterns: Iterable[str], signal_names: Collection[str]
) -> Iterator[str]:
    """Yield a warning for each pattern with no match. In a stream, one could still arrive."""
    for pattern in patterns:
        if not any(matches_any_pattern(name, [pattern]) for name in signal_names):
            suggestion = format_suggestion(pattern, signal_names)
            yield f'No signal matches "{pattern}" in the exclude list.{suggestion}'
