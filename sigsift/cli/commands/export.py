"""`sigsift export`: train a model on the selected signals, and write it as a torch archive."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sigsift.cli.file_selection import select_with_progress
from sigsift.cli.model_card import MODEL_CARD_FILE_NAME, ModelCard
from sigsift.config.loader import load_config
from sigsift.config.schema import Config, DaemonConfig
from sigsift.daemon.stored_state import load_stored_service
from sigsift.errors import InputError, SigsiftError
from sigsift.report.terminal import (
    METRIC_LABELS,
    escape_control_characters,
    format_identifier,
    show_progress,
    stderr_console,
    stdout_console,
)
from sigsift.selectors.pipeline import SelectionPipeline, check_device


def export_model(
    files: Sequence[Path],
    config_path: Path | None,
    overrides: Mapping[str, Any],
    *,
    output_path: Path,
    as_json: bool,
) -> None:
    """Export a model of the selection for `files`, or without files of the daemon's selection."""
    _check_output_path(output_path)
    if files:
        config, pipeline, signals = _select_from_files(files, config_path, overrides)
    else:
        config, pipeline, signals = _load_daemon_selection(config_path, overrides)

    with show_progress("Training", is_determinate=False):
        try:
            model = pipeline.train_model(signals)
        except InputError as error:
            source_path = files[0] if files else config_path
            raise InputError(f"{source_path}: {error}") from error
        card = ModelCard.from_model(model, signals, config, pipeline.get_stats().step)
        card_json = card.model_dump_json(by_alias=True, ensure_ascii=True)
        _write_atomically(output_path, model.export_archive({MODEL_CARD_FILE_NAME: card_json}))

    if as_json:
        print(card_json)
    else:
        _print_summary(card, output_path)


def _select_from_files(
    files: Sequence[Path], config_path: Path | None, overrides: Mapping[str, Any]
) -> tuple[Config, SelectionPipeline, list[str]]:
    """Return the config, the pipeline and the signals that `sigsift select` would print."""
    config = load_config(Config, config_path, overrides)
    _check_trainable(config)
    pipeline, selection = select_with_progress(files, config)
    for warning in selection.warnings:
        stderr_console.print(f"Warning: {escape_control_characters(warning)}")
    return config, pipeline, selection.names


def _load_daemon_selection(
    config_path: Path | None, overrides: Mapping[str, Any]
) -> tuple[Config, SelectionPipeline, list[str]]:
    """Return the config, the pipeline and the published signals as of the last checkpoint."""
    if config_path is None:
        raise InputError("export needs files, or the --config of a daemon that has a checkpoint.")
    for key in overrides:
        if not key.startswith("nfs."):
            raise InputError(
                f"Without files, export uses the daemon's published signals, so {key} cannot be "
                "changed. Omit that option, or give files."
            )
    config = load_config(DaemonConfig, config_path, overrides)
    _check_trainable(config)
    service = load_stored_service(config)
    return config, service.pipeline, service.published_names


def _check_trainable(config: Config) -> None:
    if config.target.field is None:
        raise InputError("export needs a target to predict. Set --target or target.field.")
    check_device(config.nfs.device)


def _check_output_path(path: Path) -> None:
    if path.suffix != ".pt2" or path.is_dir():
        raise InputError(f"{path}: --output should be a file name that ends in .pt2.")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise InputError(f"{path}: --output should be in a directory that exists and is writable.")


def _write_atomically(path: Path, archive: bytes) -> None:
    """Replace `path` in one step, because another process may be serving the previous model."""
    temporary_path = path.with_name(f"{path.name}.{os.getpid()}.partial")
    try:
        temporary_path.write_bytes(archive)
        temporary_path.replace(path)
    except OSError as error:
        raise SigsiftError(f"{path}: cannot be written: {error.strerror}.") from error
    finally:
        temporary_path.unlink(missing_ok=True)


def _print_summary(card: ModelCard, path: Path) -> None:
    skill = card.skill
    lines = [
        f"Wrote {path}: NFS + {card.model} on {card.window} steps of {', '.join(card.signals)}",
        f"{METRIC_LABELS[skill.metric]} on held-out {format_identifier(skill.held_out)}: "
        f"{skill.selected:.3f} this model, {skill.all_signals:.3f} with all signals",
    ]
    for line in lines:
        stdout_console.print(escape_control_characters(line))
