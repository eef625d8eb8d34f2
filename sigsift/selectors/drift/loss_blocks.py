"""Sums the losses of consecutive windows into blocks, separately for each group of units."""

import numpy as np

from sigsift.batches import Floats, Hashes, Ints, StateDict
from sigsift.selectors.numerics.jit import jit_kernel

MIN_BLOCK_WINDOWS = 16
"""Larger blocks have less autocorrelated errors, but delay the detection of a drift."""
UNIT_GROUP_COUNT = 64
"""Units are grouped by hash, to bound the state. It is well above `MIN_DRIFT_UNITS`."""


def get_unit_groups(units: Hashes) -> Ints:
    """Return each unit's group, from the high half of its hash."""
    return (units >> 32).astype(np.int64) % UNIT_GROUP_COUNT


class LossAccumulator:
    """Collects losses until a block has `MIN_BLOCK_WINDOWS` windows and two distinct outcomes.

    In a block with one outcome, a model that is merely biased towards it would appear to be good.
    """

    def __init__(self) -> None:
        self._progress: Floats = np.zeros(3)
        """The open block's window count, its first outcome, and 1 if it has had another."""
        self._loss_sums: Floats = np.zeros((2, UNIT_GROUP_COUNT))
        """The open block's losses by group: the model's, then the baseline's."""

    def add_losses(self, losses: Floats, units: Hashes, outcomes: Ints) -> tuple[Floats, Ints]:
        """Add (2, windows) losses. Return the loss shares and the sizes of the completed blocks.

        The shares are (blocks, 2, groups), and sum to 1 in each block.
        """
        groups = get_unit_groups(units)
        return _accumulate_losses(self._progress, self._loss_sums, losses, groups, outcomes)

    def state_dict(self) -> StateDict:
        return {"open": self._progress, "losses": self._loss_sums}

    def load_state_dict(self, state: StateDict) -> None:
        self._progress = state["open"]
        self._loss_sums = state["losses"]


@jit_kernel
def _accumulate_losses(
    progress: Floats, loss_sums: Floats, losses: Floats, groups: Ints, outcomes: Ints
) -> tuple[Floats, Ints]:
    max_block_count = len(outcomes) // MIN_BLOCK_WINDOWS + 1
    shares = np.empty((max_block_count, 2, UNIT_GROUP_COUNT))
    sizes = np.empty(max_block_count, np.int64)
    block_count = 0
    size = int(progress[0])
    first_outcome = int(progress[1])
    has_two_outcomes = bool(progress[2])
    for window, outcome in enumerate(outcomes):
        if size == 0:
            first_outcome = outcome
        size += 1
        has_two_outcomes |= outcome != first_outcome
        loss_sums[0, groups[window]] += losses[0, window]
        loss_sums[1, groups[window]] += losses[1, window]
        if size >= MIN_BLOCK_WINDOWS and has_two_outcomes and loss_sums[1].any():
            shares[block_count] = loss_sums / loss_sums.sum()
            sizes[block_count] = size
            block_count += 1
            loss_sums[:] = 0.0
            size = 0
            has_two_outcomes = False
    progress[0] = size
    progress[1] = first_outcome
    progress[2] = has_two_outcomes
    return shares[:block_count], sizes[:block_count]
