"""Convert a state from checkpoint format 1 to format 2."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sigsift.batches import StateDict

_SKETCH = "pipeline/selector/sketch"
_BUILDER = "pipeline/window_builder"

_RENAMED_KEYS: dict[str, dict[str, str]] = {
    "": {"sifter": "pipeline", "position": "offsets"},
    "intake": {"signals": "field_types", "ledger": "deduplicator", "latest": "reader_stats"},
    "intake/field_types": {
        "gate": "field_limiter",
        "clocks": "timestamp_fields",
        "measurements": "numeric_fields",
        "words": "category_codes",
        "stray": "stray_text_fields",
    },
    "intake/field_types/field_limiter": {"known": "admitted_names", "probation": "new_names"},
    "pipeline": {"reader": "window_builder", "prediction": "objective"},
    "pipeline/objective": {"verdict": "study_result"},
    "pipeline/objective/study_result": {
        "nfs": "nfs_ranking",
        "agnos": "agnos_ranking",
        "windows": "window_count",
        "model": "nfs_state",
    },
    "pipeline/selector": {
        "ceiling": "memory_limiter",
        "watched": "drift_features",
        "drifts": "drift_count",
        "since": "epoch_start",
    },
    "pipeline/selector/drift": {"keen": "is_sensitive", "best": "best_skill"},
    "pipeline/selector/memory_limiter": {
        "left_out": "rejected_signals",
        "lost_windows": "rejected_window_count",
    },
    _SKETCH: {
        "buffer": "reservoir",
        "lens": "transform",
        "windows": "window_count",
        "born": "first_windows",
        "singles": "target_tables",
        "within": "within_signal",
        "between": "between_signals",
    },
    f"{_SKETCH}/transform": {"wears": "tracks_degradation", "factors": "inverse_spreads"},
    _BUILDER: {
        "signals": "signal_registry",
        "on_grid": "uses_grid",
        "pace": "step_estimator",
        "grid": "resampler",
        "tails": "ring_buffers",
    },
    f"{_BUILDER}/step_estimator": {"held": "buffered", "next_look": "next_estimate_rows"},
    f"{_BUILDER}/timelines": {"visitors": "candidate_ids"},
    f"{_BUILDER}/resampler": {"seats": "slots"},
    f"{_BUILDER}/ring_buffers": {
        "seats": "slots",
        "emitted": "window_count",
        "labels": "label_encoder",
    },
    f"{_BUILDER}/ring_buffers/label_encoder": {"probation": "class_limiter"},
}
"""By the format 2 path of a nested state, the new name of each key. Parents come first."""

_SLOT_TABLES = ("timelines", "resampler/slots", "ring_buffers/slots")
_RENAMED_SLOT_FIELDS = {
    "seated": "first_row",
    "heads": "latest_times",
    "pace": "mean_interval",
    "prints": "fingerprints",
}


def migrate_format_1(stored_state: StateDict) -> StateDict:
    """Return `stored_state` in format 2. Its nested states are modified in place."""
    state = dict(stored_state)
    _rename_keys(state)
    _rename_slot_fields(state)
    _add_position_probes(state)
    _move_keys_to_their_owners(state)
    _add_signal_offsets(state)
    _add_reservoir_weighting(state)
    _add_unit_id_formats(state)
    _remove_accumulated_moments(state)
    _add_replay_filter(state)
    _add_step_revision(state)
    return state


def _rename_keys(state: dict[str, Any]) -> None:
    for path, new_names in _RENAMED_KEYS.items():
        nested = _get_nested_state(state, path)
        for old_name in new_names.keys() & nested.keys():
            nested[new_names[old_name]] = nested.pop(old_name)


def _rename_slot_fields(state: dict[str, Any]) -> None:
    for path in _SLOT_TABLES:
        table = _get_nested_state(state, f"{_BUILDER}/{path}")
        table["records"] = _rename_fields(table["records"], _RENAMED_SLOT_FIELDS)


def _add_position_probes(state: dict[str, Any]) -> None:
    """Add none, so that the pipeline probes the stored values when it loads the state."""
    _get_nested_state(state, f"{_BUILDER}/signal_registry")["probes"] = []


def _move_keys_to_their_owners(state: dict[str, Any]) -> None:
    pipeline = state["pipeline"]
    pipeline["selection_config"] = pipeline["objective"].pop("policy")
    label_encoder = _get_nested_state(state, f"{_BUILDER}/ring_buffers/label_encoder")
    label_encoder["names"] = state.pop("spellings")


def _add_signal_offsets(state: dict[str, Any]) -> None:
    """Format 1 subtracts nothing from any signal."""
    _get_nested_state(state, _SKETCH)["offsets"] = []
    _get_nested_state(state, _BUILDER)["signal_offsets"] = {
        "offsets": np.zeros(0),
        "last_readings": np.zeros(0),
        "samples": np.zeros((0, 0)),
        "sample_sizes": np.zeros(0, np.int64),
        "strides": np.zeros(0, np.int64),
        "countdowns": np.zeros(0, np.int64),
    }


def _add_reservoir_weighting(state: dict[str, Any]) -> None:
    """Format 1 scaled no unit, and sampled windows regardless of the signals that they had."""
    reservoir = _get_nested_state(state, f"{_SKETCH}/reservoir")
    reservoir["unit_scales"] = {"keys": np.zeros(0, np.uint64), "scales": np.zeros(0)}
    reservoir["signal_rarities"] = np.zeros(0, np.int64)
    old_entries = reservoir["entries"]
    entries = np.zeros(len(old_entries), [*old_entries.dtype.descr, ("log_rarity", "<f8")])
    for name in old_entries.dtype.names:
        entries[name] = old_entries[name]
    reservoir["entries"] = entries


def _add_unit_id_formats(state: dict[str, Any]) -> None:
    field_types = _get_nested_state(state, "intake/field_types")
    field_types["redactor"] = {"formats": [], "observed_ids": [], "has_redacted": False}


def _remove_accumulated_moments(state: dict[str, Any]) -> None:
    """Coverage and health compute their moments from the reservoir."""
    transform = _get_nested_state(state, f"{_SKETCH}/transform")
    transform.pop("moments", None)
    transform.pop("block", None)


def _add_replay_filter(state: dict[str, Any]) -> None:
    """Format 1 has no history of rows, so no timeline is replaying."""
    builder = _get_nested_state(state, _BUILDER)
    history = np.zeros((0, 0, 0), np.uint32)
    builder["replay_filter"] = {"history": history, "row_count": 0, "dropped_row_count": 0}
    fields = [
        ("match_count", np.int64),
        ("match_index", np.float64),
        ("chance_matches", np.int64),
        ("last_time", np.float64),
        ("max_time", np.float64),
        ("has_skipped", np.int64),
    ]
    _append_zero_fields(builder["ring_buffers"]["slots"], fields)


def _add_step_revision(state: dict[str, Any]) -> None:
    """Format 1 never revises its step. It is checked from the next row on."""
    builder = _get_nested_state(state, _BUILDER)
    builder["step_estimator"] |= {"is_revising": False, "row_count": 0, "next_check_row": 1}
    fields = [("net_lost", np.int64), ("loss_score", np.int64)]
    _append_zero_fields(builder["resampler"]["slots"], fields)
    state["pipeline"]["selector"]["discarded_window_count"] = 0


def _append_zero_fields(table: dict[str, Any], fields: Sequence[tuple[str, type]]) -> None:
    """Add `fields` to the records of a slot table."""
    records = table["records"]
    table["records"] = np.zeros(len(records), [*records.dtype.descr, *fields])
    table["records"][list(records.dtype.names)] = records


def _get_nested_state(state: dict[str, Any], path: str) -> dict[str, Any]:
    """Return the state at `path`, or an empty one if this role or target kind stores none."""
    for key in filter(None, path.split("/")):
        state = state.get(key) or {}
    return state


def _rename_fields(records: np.ndarray, new_names: Mapping[str, str]) -> np.ndarray:
    """Return a view of a structured array in which these fields have their new names."""
    names = records.dtype.names or ()
    return records.view([(new_names.get(name, name), records.dtype[name]) for name in names])
