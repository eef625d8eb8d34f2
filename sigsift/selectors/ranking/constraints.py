"""Applies `k`, `keep` and `budget`: decides which signals may be added to a set."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from sigsift.batches import Floats, Ints, Mask
from sigsift.config_base import matches_any_pattern
from sigsift.selectors.config import SelectionConfig
from sigsift.selectors.numerics.arrays import indices_to_mask

NO_GROUP = -1
BUDGET_TOLERANCE_FACTOR = 1 + 1e-9
"""Allows for rounding in a sum of costs, so that 0.1 + 0.2 fits a budget of 0.3."""
MIN_COST_DIVISOR = 4
"""In a gain per cost, a signal costs at least `budget / k` divided by this. A free signal still
uses one of the k positions, so it must not win with a negligible gain."""


@dataclass(frozen=True)
class SelectionConstraints:
    """The limits on a set of signals. A signal's index is its column in the sketch."""

    max_signal_count: int
    required: tuple[int, ...]
    """The signals that match `keep`. They are selected first, whatever the limits."""
    budget: float
    costs: Floats
    groups: Ints
    """Each signal's cost group, or `NO_GROUP`."""
    group_costs: Floats
    """Each group's cost, followed by a 0 that `NO_GROUP` indexes."""

    @classmethod
    def from_config(cls, config: SelectionConfig, names: Sequence[str]) -> Self:
        """Resolve the patterns in `config` against the signal `names`."""
        groups = [_find_group(config, name) for name in names]
        costs = [_find_cost(config, name, group) for name, group in zip(names, groups, strict=True)]
        required = [
            signal for signal, name in enumerate(names) if matches_any_pattern(name, config.keep)
        ]
        return cls(
            max_signal_count=config.max_signal_count,
            required=tuple(required),
            budget=np.inf if config.budget is None else config.budget,
            costs=np.array(costs, np.float64),
            groups=np.array(groups, np.int64),
            group_costs=np.array([group.cost for group in config.groups] + [0.0]),
        )

    def compute_cost(self, selected: Sequence[int]) -> float:
        """Return the total cost of `selected`, with each group paid for once."""
        groups = np.unique(self.groups[list(selected)])
        return float(self.costs[list(selected)].sum() + self.group_costs[groups].sum())

    def compute_marginal_costs(self, selected: Sequence[int]) -> Floats:
        """Return what each signal would add to the cost of `selected`."""
        is_group_paid = np.isin(self.groups, self.groups[list(selected)])
        return self.costs + np.where(is_group_paid, 0, self.group_costs[self.groups])

    def get_affordable_mask(self, selected: Sequence[int]) -> Mask:
        """Return which signals can be added to `selected` within the budget."""
        if self.budget == np.inf:
            return np.ones(len(self.costs), np.bool_)
        total_costs = self.compute_cost(selected) + self.compute_marginal_costs(selected)
        return total_costs <= self.budget * BUDGET_TOLERANCE_FACTOR

    def get_missing_required(self, selected: Sequence[int]) -> list[int]:
        """Return the required signals that are not in `selected`."""
        return [signal for signal in self.required if signal not in selected]

    def get_candidate_mask(self, selected: Sequence[int], eligible: Mask) -> Mask:
        """Return which signals may be added to `selected` next.

        While a required signal is missing, those are the only candidates, even if they are not
        `eligible` or exceed the limits.
        """
        missing = self.get_missing_required(selected)
        if missing:
            return indices_to_mask(len(eligible), missing)
        if len(selected) >= self.max_signal_count:
            return np.zeros(len(eligible), np.bool_)
        is_candidate = eligible & self.get_affordable_mask(selected)
        is_candidate[list(selected)] = False
        return is_candidate

    def scale_by_cost(self, gains: Floats, selected: Sequence[int]) -> Floats:
        """Return each signal's gain per share of the budget, or `gains` if there is no budget.

        A negative gain is multiplied instead, so that a higher cost is always worse.
        """
        if self.budget == np.inf:
            return gains
        min_share = 1 / (MIN_COST_DIVISOR * self.max_signal_count)
        shares = np.maximum(self.compute_marginal_costs(selected) / self.budget, min_share)
        return np.where(gains > 0, gains / shares, gains * shares)

    def is_feasible(self, signals: Sequence[int]) -> bool:
        """Return whether a search under these constraints could have selected `signals`."""
        if self.get_missing_required(signals):
            return False
        return self.is_within_limits(signals) or len(signals) == len(self.required)

    def is_within_limits(self, signals: Sequence[int]) -> bool:
        """Return whether `signals` exceed neither k nor the budget."""
        if len(signals) > self.max_signal_count:
            return False
        return self.compute_cost(signals) <= self.budget * BUDGET_TOLERANCE_FACTOR


def _find_group(config: SelectionConfig, name: str) -> int:
    for index, group in enumerate(config.groups):
        if matches_any_pattern(name, group.signals):
            return index
    return NO_GROUP


def _find_cost(config: SelectionConfig, name: str, group: int) -> float:
    for pattern, cost in config.costs.items():
        if matches_any_pattern(name, [pattern]):
            return cost
    return 1.0 if group == NO_GROUP else 0.0
