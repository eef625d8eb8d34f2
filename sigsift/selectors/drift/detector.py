"""Detects when the top-ranked features stop predicting the target.

A model predicts each window before it is counted. ADWIN receives one error in [0, 1] for each block
of windows, because it raises false alarms on the autocorrelated errors of single windows. The error
is the model's share of its own and a uniform baseline's loss; the skill is `NO_SKILL_ERROR` minus
the error. Losses are also kept by group of units, so that one anomalous unit is not a drift.
"""

from statistics import fmean
from typing import Any

import numpy as np

from sigsift.batches import Floats, Hashes, StateDict
from sigsift.selectors.drift.loss_blocks import UNIT_GROUP_COUNT, LossAccumulator, get_unit_groups
from sigsift.selectors.drift.naive_bayes import NaiveBayes
from sigsift.selectors.sketches.contingency_tables import BinnedWindows

HISTORY_BLOCKS = 1024
"""The history is cut to this length when it reaches twice as much, which bounds the state.

ADWIN is rebuilt from the history, so its own state is not stored.
"""
MIN_SEGMENT_BLOCKS = 5
"""The minimum on either side of a change point. It is ADWIN's default."""
ADWIN_CHECK_INTERVAL_BLOCKS = 8
"""ADWIN tests for a change this often. Its default of 32 would delay an alarm by 512 windows."""

SENSITIVE_ERROR_FACTOR = 1.5
"""After a loss of skill, errors are scaled by this factor, to make ADWIN more sensitive.

Its bound is wide on a short history, so it would otherwise miss a change back.
"""
SENSITIVE_BLOCKS = 512
"""The scaling ends when the history has this many blocks, and the bound has narrowed."""

NO_SKILL_ERROR = 0.5
"""The error of a model that is only as good as the baseline."""
MIN_SKILL_LOSS = 0.2
"""A drift is the loss of this fraction of the best skill, at once or in steps.

A drift discards evidence, which a smaller loss does not justify: decay handles that.
"""
MIN_DRIFT_UNITS = 8
"""A drift must show in this many units, or in a majority of a smaller fleet.

A lower value lets a few faulty units reset the tables. A higher one waits for more units to report.
"""
MIN_GROUP_AGREEMENT = 0.75
"""The fraction of the required groups that must agree in effect. No two lose exactly as much."""


class DriftDetector:
    """Tracks the prediction error of `model`, and dates a lasting, widespread loss of skill."""

    def __init__(self, is_sensitive: bool = False) -> None:
        self.model = NaiveBayes.create_empty()
        """The caller keeps this up to date."""
        self._is_sensitive = is_sensitive
        self._accumulator = LossAccumulator()
        self._block_shares: list[Floats] = []
        self._block_errors: list[float] = []
        self._block_sizes: list[int] = []
        self._best_skill = 0.0
        """The highest skill of any segment before the current one."""
        self._has_alarm = False
        self._adwin: Any = None

    def update(self, binned: BinnedWindows, units: Hashes, is_ordinal: bool) -> None:
        """Score the model on these windows. `is_ordinal` means that outcomes are numeric bins."""
        if not self.model.can_predict:
            return
        losses = self.model.compute_losses(binned, is_ordinal)
        all_shares, sizes = self._accumulator.add_losses(losses, units, binned.outcomes)
        errors = _compute_errors(all_shares)
        for shares, error, size in zip(all_shares, errors, sizes.tolist(), strict=True):
            self._add_block(shares, error, size)

    def find_drift_age(self, units: Hashes) -> int | None:
        """Return how many windows ago the skill fell, if it has stayed low across `units`.

        ADWIN also alarms at a gain or a slight loss, and every alarm empties its window. So an
        alarm only cuts the history at the change point, and ADWIN is rebuilt from the rest. It
        would otherwise miss a loss that follows soon after.
        """
        while self._has_alarm:
            change_point = _find_change_point(np.array(self._block_errors))
            earlier_skill = NO_SKILL_ERROR - fmean(self._block_errors[:change_point])
            self._best_skill = max(self._best_skill, earlier_skill)
            self._is_sensitive |= self._has_lost_skill(self._block_errors[change_point:])
            self._has_alarm = False
            self._restart_from_block(change_point)
        if self._has_lost_skill(self._block_errors) and self._is_loss_widespread(units):
            return sum(self._block_sizes[1:])  # The first block may span the change.
        return None

    @property
    def _max_tolerated_error(self) -> float:
        return NO_SKILL_ERROR - (1 - MIN_SKILL_LOSS) * self._best_skill

    def _has_lost_skill(self, errors: list[float]) -> bool:
        return self._best_skill > 0 and fmean(errors) > self._max_tolerated_error

    def _is_loss_widespread(self, units: Hashes) -> bool:
        """Return whether the error exceeds the tolerated one in enough groups of units.

        No group weighs more than the lightest of the required number of heaviest groups. The
        squared sum of the excess errors over their sum of squares is then the effective number of
        groups that agree, which is about 1 for noise.
        """
        majority_count = len(np.unique(get_unit_groups(units))) // 2 + 1
        required_count = min(majority_count, MIN_DRIFT_UNITS)
        model_losses, baseline_losses = np.sum(self._block_shares, axis=0)
        weights = model_losses + baseline_losses
        max_weight = np.sort(weights[weights > 0])[-required_count:][0]
        excess = model_losses - self._max_tolerated_error * weights
        excess = excess * max_weight / np.maximum(weights, max_weight)
        threshold = np.sqrt(MIN_GROUP_AGREEMENT * required_count * (excess**2).sum())
        return bool(excess.sum() > threshold)

    def _add_block(self, shares: Floats, error: float, size: int) -> None:
        if len(self._block_errors) == 2 * HISTORY_BLOCKS:
            self._restart_from_block(HISTORY_BLOCKS)
        elif self._is_sensitive and len(self._block_errors) >= SENSITIVE_BLOCKS:
            self._is_sensitive = False
            self._adwin = None
        if self._adwin is None:
            self._restart_from_block(0)
        self._block_shares.append(shares)
        self._block_errors.append(error)
        self._block_sizes.append(size)
        self._update_adwin(error)

    def _restart_from_block(self, first_block: int) -> None:
        """Drop the history before `first_block`, and rebuild ADWIN from the rest."""
        from river.drift import ADWIN  # The import takes a second, and files never need it.

        del self._block_shares[:first_block]
        del self._block_errors[:first_block]
        del self._block_sizes[:first_block]
        self._adwin = ADWIN(clock=ADWIN_CHECK_INTERVAL_BLOCKS, min_window_length=MIN_SEGMENT_BLOCKS)
        for error in self._block_errors:
            self._update_adwin(error)

    def _update_adwin(self, error: float) -> None:
        if self._is_sensitive:
            error = min(SENSITIVE_ERROR_FACTOR * error, 1)
        self._adwin.update(error)
        self._has_alarm |= self._adwin.drift_detected

    def state_dict(self) -> StateDict:
        return {
            "model": self.model.state_dict(),
            **self._accumulator.state_dict(),
            "shares": np.reshape(self._block_shares, (-1, 2, UNIT_GROUP_COUNT)),
            "sizes": self._block_sizes,
            "is_sensitive": self._is_sensitive,
            "best_skill": self._best_skill,
            "alarmed": self._has_alarm,
        }

    def load_state_dict(self, state: StateDict) -> None:
        self.model = NaiveBayes.from_state_dict(state["model"])
        self._accumulator.load_state_dict(state)
        self._block_shares = list(state["shares"])
        self._block_errors = _compute_errors(state["shares"])
        self._block_sizes = list(state["sizes"])
        self._is_sensitive = state["is_sensitive"]
        self._best_skill = state["best_skill"]
        self._has_alarm = state["alarmed"]


def _compute_errors(shares: Floats) -> list[float]:
    """Return the model's total share of each block's loss."""
    return list(shares[:, 0].sum(axis=1).tolist())


def _find_change_point(series: Floats) -> int:
    """Return the index at which a step in the mean best fits `series`, by least squares.

    >>> _find_change_point(np.repeat([0.4, 0.3], [90, 10]))
    90
    """
    splits = np.arange(MIN_SEGMENT_BLOCKS, len(series) - MIN_SEGMENT_BLOCKS + 1)
    cumulative_deviations = np.cumsum(series - series.mean())[splits - 1]
    explained_variance = cumulative_deviations**2 / (splits * (len(series) - splits))
    return int(splits[np.argmax(explained_variance)])
