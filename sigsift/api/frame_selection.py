"""`sigsift.select`: select signals from a pandas or polars frame."""

from collections.abc import Hashable, Iterable
from datetime import timedelta
from os import PathLike
from pathlib import Path
from typing import Literal

from sigsift.api.arguments import (
    ConfigSource,
    NamePatterns,
    convert_arguments,
    get_argument_name,
    load_config_source,
    use_argument_names,
)
from sigsift.api.frames import AnyFrame, convert_to_polars_frame
from sigsift.config.schema import Config
from sigsift.connectors.files import read_frame_rows
from sigsift.connectors.files.data_frame import DataFrameSource
from sigsift.daemon.system import get_cpu_count
from sigsift.message import Kind, Method, Selection
from sigsift.offline import build_selection, ingest_rows, run_and_apply_study
from sigsift.report.report_file import check_report_path, write_report


def select(
    frame: AnyFrame,
    *,
    unit: Hashable | None = None,
    time: Hashable | None = None,
    target: Hashable | None = None,
    health: bool = False,
    context: NamePatterns | None = None,
    kind: Kind | Literal["auto"] | None = None,
    lead: int | None = None,
    k: int | Literal["auto"] | None = None,
    window: int | Iterable[int] | None = None,
    method: Method | None = None,
    exclude: NamePatterns | None = None,
    keep: NamePatterns | None = None,
    budget: float | None = None,
    step: str | float | timedelta | None = None,
    signal: Hashable | None = None,
    value: Hashable | None = None,
    config: ConfigSource | None = None,
    report: str | PathLike[str] | None = None,
) -> Selection:
    """Select signals from a pandas or polars frame, as `sigsift select` does from a file.

    The signals are selected to predict the column `target`, to track degradation with `health`, or
    otherwise to reconstruct all other signals. Each argument is the command's option of that name.
    It takes precedence over `config`, which is a TOML file or a dict of its sections.

    With a target, the methods `auto` (the default) and `nfs` train a network, as does `k="auto"`.
    That takes seconds to minutes. Nothing is printed: see `warnings` in the result. Raises
    `InputError` for invalid arguments or data.

    >>> import numpy as np, polars as pl
    >>> rpm, radio = np.random.default_rng(0).random((2, 500))
    >>> frame = pl.DataFrame({"rpm": rpm, "radio": radio, "hot": rpm + radio / 2 > 0.7})
    >>> select(frame, target="hot", k=1, method="mrmr").names
    ['rpm']
    """
    kind = "health" if health else kind
    overrides = convert_arguments(locals())
    with use_argument_names(lambda key: get_argument_name(key, overrides)):
        loaded_config = load_config_source(Config, config, overrides)
        return _select_from_frame(frame, loaded_config, Path(report) if report else None)


def _select_from_frame(frame: AnyFrame, config: Config, report_path: Path | None) -> Selection:
    if report_path:
        check_report_path(report_path)
    role_columns = (
        config.input.unit,
        config.input.time,
        config.input.signal,
        config.input.value,
        config.target.column,
    )
    table = convert_to_polars_frame(frame, role_columns)
    warnings: list[str] = []
    batches = read_frame_rows(table, config.input, config.target.column, warnings.append)
    pipeline = ingest_rows(batches, DataFrameSource.path, config, warnings.append)
    if config.requires_study:
        run_and_apply_study(pipeline, get_cpu_count(), warnings.append)
    selection = build_selection(pipeline, config.stream, warnings)
    if report_path:
        write_report(report_path, pipeline, selection)
    return selection
