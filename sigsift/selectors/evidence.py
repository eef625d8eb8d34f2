"""Says how much evidence a selection rests on, and whether it is enough to act on."""

import numpy as np

from sigsift.batches import Mask
from sigsift.message import Dropped, ObjectiveResult, Signal, Validation
from sigsift.selectors.sketches.folds import FOLD_COUNT, is_common_class
from sigsift.selectors.sketches.senders import Senders
from sigsift.selectors.sketches.sketch import Sketch

MIN_NOISE_WINDOWS = 256
"""A signal is called noise only after this many windows: 16 a bin. Fewer cannot rule it out."""
MIN_NOISE_CLASS_WINDOWS = 64
"""Two classes must also have this many windows each: 4 a bin. Decay leaves a class more."""
MIN_WINDOWS_FOR_EMPTY_SELECTION = 2048
"""An empty set tells a fleet to send nothing, so it needs enough windows to show a weak signal."""
MIN_SETTLED_WINDOWS = 4096
"""From this many windows on, a study's set is no longer replaced merely because of growth."""
MIN_SETTLED_CLASS_WINDOWS = 256
"""A rare class limits the evidence, however many windows the other classes have."""
SUFFICIENT_SKILL_SHARE = 0.98
"""The message's `sufficient_k` counts the signals that reach this share of the skill."""


def add_evidence(sketch: Sketch, result: ObjectiveResult) -> tuple[list[Signal], list[Dropped]]:
    """Return the signals of `result` with their unit counts, and reasons that the data supports."""
    senders = sketch.find_senders()
    unit_counts = senders.unit_counts.tolist()
    min_windows = MIN_NOISE_WINDOWS
    if not sketch.reservoir.is_complete:  # A wide stream's reservoir may never hold that many.
        min_windows = min(min_windows, len(sketch.reservoir) // 2)
    is_undersampled = _find_undersampled_signals(sketch, senders, min_windows)
    indices = {name: index for index, name in enumerate(sketch.names)}
    signals = [
        signal.model_copy(update={"units": unit_counts[indices[signal.name]]})
        for signal in result.signals
    ]
    dropped = []
    for signal in result.dropped:
        index = indices[signal.name]
        reason = signal.reason
        if reason in ("noise", "constant") and not unit_counts[index]:
            reason = "missing"
        elif reason == "noise" and is_undersampled[index]:
            reason = "insufficient_data"
        dropped.append(signal.model_copy(update={"reason": reason, "units": unit_counts[index]}))
    return signals, dropped


def are_alternatives_observed(sketch: Sketch, dropped: list[Dropped]) -> bool:
    """Return whether every signal that could replace the published ones has been well observed."""
    min_windows = min(MIN_WINDOWS_FOR_EMPTY_SELECTION, len(sketch.reservoir) // 2)
    is_undersampled = _find_undersampled_signals(sketch, sketch.find_senders(), min_windows)
    reasons = ("noise", "insufficient_data", "missing")
    alternatives = sketch.get_signal_indices(s.name for s in dropped if s.reason in reasons)
    return not is_undersampled[alternatives].any()


def is_fleet_idle(dropped: list[Dropped]) -> bool:
    """Return whether the signals were dropped untested for not varying, as in a parked fleet."""
    reasons = {signal.reason for signal in dropped}
    return "noise" not in reasons and not reasons.isdisjoint(("constant", "stuck"))


def has_enough_windows_to_settle(sketch: Sketch, epoch_start: int) -> bool:
    """Return whether the epoch has enough windows in all, and in its two largest classes."""
    if sketch.window_count - epoch_start < MIN_SETTLED_WINDOWS:
        return False
    return not _has_too_rare_classes(sketch, MIN_SETTLED_CLASS_WINDOWS)


def get_chance_skill(sketch: Sketch, validation: Validation) -> float:
    """Return the skill, in the metric of `validation`, of a prediction that uses no signal."""
    if validation.metric != "balanced_accuracy":
        return 0.5 if validation.metric == "auc" else 0.0
    classes = sketch.reservoir.entries["stratum"]
    return 1 / max(len(np.unique(classes[is_common_class(classes)])), 2)


def count_sufficient_signals(sketch: Sketch, validation: Validation | None) -> int | None:
    """Return how many leading signals give `SUFFICIENT_SKILL_SHARE` of the skill above chance."""
    if validation is None or not validation.curve:
        return None
    gains = np.array(validation.curve) - get_chance_skill(sketch, validation)
    return int(np.argmax(gains >= min(SUFFICIENT_SKILL_SHARE * gains[-1], gains[-1]))) + 1


def _has_too_rare_classes(sketch: Sketch, min_windows: int) -> bool:
    """Return whether the target has classes, and fewer than two of them have `min_windows`."""
    return not sketch.is_number and bool(np.sort(sketch.reservoir.totals)[-2] < min_windows)


def _find_undersampled_signals(sketch: Sketch, senders: Senders, min_windows: int) -> Mask:
    """Return the signals with under `min_windows` windows, or too few senders or labels."""
    is_undersampled = senders.window_counts < min_windows
    is_undersampled |= _has_too_rare_classes(sketch, MIN_NOISE_CLASS_WINDOWS)
    if sketch.folds.by_unit:
        is_undersampled |= senders.unit_counts < FOLD_COUNT
    return is_undersampled
