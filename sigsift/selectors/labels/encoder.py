"""Infers whether the target is categorical or numeric, and maps its labels to class indices."""

from collections.abc import Mapping

import numpy as np

from sigsift.batches import MAX_TEXT_LABEL_CODE, Floats, Ints, StateDict
from sigsift.cardinality import CardinalityLimiter
from sigsift.limits import MAX_CLASSES, MAX_LABEL_NAMES
from sigsift.selectors.config import TargetConfig

MAX_INFERRED_CLASSES = 32
"""A target of kind `auto` with more distinct integers than this is a count, not a set of codes."""
FREE_CLASS_COUNT = 24
"""In a stream, later labels must persist to become classes, so a flood cannot take them all."""
CLASSES_PER_WAIT_DOUBLING = 4
"""The wait for a new label doubles after this many admissions: few, as classes are scarce."""


class LabelEncoder:
    """Numbers the classes of one target in order of appearance.

    A target of kind `auto` is categorical until it has a fractional label or too many distinct
    numbers. The decision cannot be made at the start: remaining life begins as one repeated value.
    One fractional label among text labels does not make the target numeric.
    """

    def __init__(self, config: TargetConfig, free_class_count: int) -> None:
        self._infers_kind = config.kind == "auto"
        self._is_unlabelled = config.field is None
        self.is_number = config.kind == "number" or self._is_unlabelled
        self._class_labels: list[float] = []
        self._class_limiter = CardinalityLimiter[float](free_class_count, CLASSES_PER_WAIT_DOUBLING)
        self._row_count = 0
        self.ignored_count = 0
        """Labels that got no class, and text labels of a numeric target."""
        self.names: dict[float, str] = {}
        """The first spelling of each text label, by its code, so that a model can name classes."""

    def register_names(self, names: Mapping[float, str]) -> None:
        """Add `names`, up to `MAX_LABEL_NAMES` in all. A code keeps its first spelling."""
        for code, name in names.items():
            if len(self.names) >= MAX_LABEL_NAMES:
                break
            self.names.setdefault(code, name)

    def find_first_numeric_row(self, targets: Floats) -> int | None:
        """Return the first row that shows a target inferred as categorical to be numeric."""
        if self.is_number or not self._infers_kind:
            return None
        label_count = len(self._class_labels)
        number_count = sum(label > MAX_TEXT_LABEL_CODE for label in self._class_labels)
        for row in self._find_new_label_rows(targets):
            label_count += 1
            if targets[row] > MAX_TEXT_LABEL_CODE:
                number_count += 1
            is_fraction = targets[row] % 1 != 0
            if (is_fraction and number_count == label_count) or number_count > MAX_INFERRED_CLASSES:
                return int(row)
        return None

    def encode(self, targets: Floats) -> tuple[Floats, Ints | None]:
        """Return the targets, with NaN for unusable labels, and their classes if categorical.

        Without a named target, every row gets the label 0.
        """
        if self._is_unlabelled:
            return np.zeros(len(targets)), None
        if self.is_number:
            classes = None
            is_unusable = targets <= MAX_TEXT_LABEL_CODE
        else:
            classes = self._assign_classes(targets)
            is_unusable = (classes < 0) & ~np.isnan(targets)
        self.ignored_count += int(is_unusable.sum())
        return np.where(is_unusable, np.nan, targets), classes

    def _assign_classes(self, targets: Floats) -> Ints:
        """Return each label's class, or -1 if it has not been admitted by that row."""
        # The NaN matches nothing, and gives `argmax` a column when there are no classes yet.
        matches = targets[:, None] == np.array([*self._class_labels, np.nan])
        classes = np.where(matches.any(axis=1), matches.argmax(axis=1), -1)
        for row in np.flatnonzero((classes < 0) & ~np.isnan(targets)).tolist():
            if len(self._class_labels) == MAX_CLASSES:
                break
            if classes[row] >= 0:
                continue
            label = float(targets[row])
            if self._admit_label(label, self._row_count + row):
                classes[row:][targets[row:] == label] = len(self._class_labels)
                self._class_labels.append(label)
        self._row_count += len(targets)
        return classes

    def _admit_label(self, label: float, row: int) -> bool:
        if self._infers_kind and label > MAX_TEXT_LABEL_CODE:
            return True  # Too many numbers make the target numeric, so they need no other limit.
        return self._class_limiter.admit_value(label, row)

    def _find_new_label_rows(self, targets: Floats) -> Ints:
        """Return, in order, the first row of each label that has no class."""
        rows = np.flatnonzero(~np.isnan(targets) & ~np.isin(targets, self._class_labels))
        _, first_indices = np.unique(targets[rows], return_index=True)
        return np.sort(rows[first_indices])

    def state_dict(self) -> StateDict:
        return {
            "is_number": self.is_number,
            "classes": self._class_labels,
            "ignored": self.ignored_count,
            "class_limiter": self._class_limiter.state_dict(),
            "names": list(self.names.items()),
            "rows": self._row_count,
        }

    def load_state_dict(self, state: StateDict) -> None:
        self.is_number = state["is_number"]
        self._class_labels = list(state["classes"])
        self.ignored_count = state["ignored"]
        self.register_names(dict(state["names"]))
        self._class_limiter.load_state_dict(state["class_limiter"])
        self._row_count = state["rows"]
