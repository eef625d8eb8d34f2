"""`sigsift evaluate`: compare the selection methods on files, by their skill on held-out data."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sigsift.config.loader import load_config
from sigsift.config.schema import Config
from sigsift.errors import InputError
from sigsift.offline import ingest_files
from sigsift.report.terminal import (
    METRIC_LABELS,
    PlainTable,
    escape_control_characters,
    format_identifier,
    show_progress,
    stderr_console,
    stdout_console,
)
from sigsift.selectors.pipeline import check_device
from sigsift.selectors.results import Evaluation, MethodComparison

MAX_LISTED_SIGNALS = 8
"""The default k, which keeps a row short. `--json` has the whole ranking."""


def evaluate_methods(
    files: Sequence[Path],
    config_path: Path | None,
    overrides: Mapping[str, Any],
    *,
    as_json: bool,
    sweep: bool,
) -> None:
    """Print each method's skill at k signals, and with `sweep` at each power of two."""
    config = load_config(Config, config_path, overrides)
    check_device(config.nfs.device)
    with show_progress("Reading") as report_progress:
        pipeline = ingest_files(files, config, _print_warning, report_progress)
    with show_progress("Comparing") as report_progress:
        try:
            evaluation = pipeline.evaluate_methods(sweep, report_progress)
        except InputError as error:
            raise InputError(f"{files[0]}: {error}") from error

    if as_json:
        print(_format_json(evaluation))
        return
    if evaluation.stages:
        is_numeric = pipeline.get_stats().target_kind == "number"
        _print_stage_comparison(evaluation, is_numeric, config.selection.max_signal_count)
    _print_method_comparison(evaluation)


def _print_warning(warning: str) -> None:
    stderr_console.print(escape_control_characters(warning))


def _format_json(evaluation: Evaluation) -> str:
    document: dict[str, Any] = {"held_out": evaluation.held_out}
    for stage, scores in evaluation.stages.items():
        document[stage] = scores.model_dump()
    if evaluation.stages:
        document["metric"] = "balanced_accuracy"
    document["signals"] = evaluation.methods.model_dump()
    return json.dumps(document)


def _print_stage_comparison(evaluation: Evaluation, is_numeric: bool, feature_count: int) -> None:
    """Print the cost and the skill of one-stage and two-stage mRMR."""
    task = " for the target's quartile" if is_numeric else ""
    held_out = format_identifier(evaluation.held_out)
    heading = f"Balanced accuracy{task} on held-out {held_out}, with {feature_count} features"
    table = PlainTable()
    table.add_text_column("mRMR")
    table.add_number_column("pair tables")
    for model in evaluation.stages["one_stage"].skill:
        table.add_number_column(format_identifier(model))
    for stage, scores in evaluation.stages.items():
        skills = [f"{skill:.3f}" for skill in scores.skill.values()]
        table.add_row(format_identifier(stage), f"{scores.pair_tables:,}", *skills)
    stdout_console.print(heading, "", table, "", sep="\n")


def _print_method_comparison(evaluation: Evaluation) -> None:
    comparison = evaluation.methods
    metric = METRIC_LABELS[comparison.metric]
    subject = f"NFS + {comparison.model}" if evaluation.stages else "the reconstructed signals"
    held_out = format_identifier(evaluation.held_out)
    heading = f"{metric[0].upper()}{metric[1:]} of {subject} on held-out {held_out}"
    if comparison.all_signals is not None:
        heading += f": {comparison.all_signals:.3f} with all signals"
    stdout_console.print(heading, "", _create_method_table(comparison), sep="\n")


def _create_method_table(comparison: MethodComparison) -> PlainTable:
    table = PlainTable()
    table.add_text_column("method")
    for k in comparison.methods["agnos"].skill:
        table.add_number_column(f"k = {k}")
    table.add_text_column("best first")
    for method, scores in comparison.methods.items():
        skills = ["-" if skill is None else f"{skill:.3f}" for skill in scores.skill.values()]
        ranking = ", ".join(scores.ranking[:MAX_LISTED_SIGNALS])
        if len(scores.ranking) > MAX_LISTED_SIGNALS:
            ranking += ", ..."
        table.add_row(method, *skills, escape_control_characters(ranking))
    return table
