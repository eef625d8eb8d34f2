"""`sigsift select`: select signals from files, and print the selection."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sigsift.cli.file_selection import select_with_progress
from sigsift.config.loader import load_config
from sigsift.config.schema import Config
from sigsift.report.terminal import render_selection, stdout_console


def select_from_files(
    files: Sequence[Path],
    config_path: Path | None,
    overrides: Mapping[str, Any],
    *,
    as_json: bool,
    report_path: Path | None,
) -> None:
    """Print the selection for `files`, and write the HTML report if `report_path` is given."""
    config = load_config(Config, config_path, overrides)
    if report_path:
        from sigsift.report.report_file import check_report_path, write_report  # Imports Jinja.

        check_report_path(report_path)
    pipeline, selection = select_with_progress(files, config)
    if as_json:
        print(selection.model_dump_json(ensure_ascii=True))
    else:
        stdout_console.print(render_selection(selection))
    if report_path:
        write_report(report_path, pipeline, selection)
