"""The hook through which an objective changes windows before they are counted."""

from sigsift.batches import Floats, StateDict, Values
from sigsift.selectors.sketches.reservoir import WindowReservoir


class WindowTransform:
    """The identity transform, which suits a labelled target.

    A subclass may fit itself to the reservoir, and change the values and targets that tables count.
    """

    def refit_from_reservoir(self, reservoir: WindowReservoir, names: tuple[str, ...]) -> bool:
        """Refit, and return whether `transform_values` or `compute_targets` has changed.

        If so, the sketch recounts all of its tables.
        """
        return False

    def transform_values(self, values: Values) -> Values:
        """Return the values to count, given raw ones. Both are (windows, steps, signals)."""
        return values

    def compute_targets(self, transformed: Values, labels: Floats) -> Floats:
        """Return each window's target, given its transformed values and its label."""
        return labels

    def erase_signals(self, signals: list[int]) -> None:
        """Remove every stored value of `signals`."""

    def state_dict(self) -> StateDict:
        return {}

    def load_state_dict(self, state: StateDict) -> None:
        pass
