"""Detects operating conditions: a few discrete states that shift many signals at once.

The sample is split into more clusters than there are conditions, and clusters with no clear gap
between them are merged. Degradation is continuous, so it stays within one condition.
"""

from dataclasses import dataclass

import numpy as np

from sigsift.batches import Floats, Ints, Mask, StateDict, Values
from sigsift.selectors.numerics.jit import jit_kernel
from sigsift.selectors.numerics.spearman import RankedColumns

MAX_CONDITIONS = 16
"""The number of k-means clusters. Each condition needs its own covariance matrix."""
MIN_CLUSTER_ROWS = 8
"""A smaller cluster is ignored, because its spread cannot be estimated."""
MIN_ROWS_PER_CLUSTER = 2 * MIN_CLUSTER_ROWS
"""A small sample gets fewer clusters, so that most of them are large enough."""
MIN_GAP_SPREADS = 3.0
"""Clusters are separate in a signal if their means differ by this many times their summed spreads.

Adjacent slices of a uniform continuum differ by 1.7 times, so they are merged.
"""
MIN_SEPARATING_SIGNALS = 2
"""Without a given context, a gap in one signal may be just a coarse reading of degradation."""

MAX_MISSING_FRACTION = 0.3
"""A signal that is missing this often would leave too many steps without a condition."""
TRIMMED_TAIL_DIVISOR = 100
"""1% of the values at each end are ignored, so that an outlier does not count as a gap."""
GAP_RANGE_DIVISOR = 20
"""A signal may be discrete if a gap between its sorted values exceeds 5% of their range."""
MIN_CONTEXT_CORRELATION = 0.3
"""Signals that follow the same conditions correlate at least weakly. Independent flags do not."""

MIN_RECOGNITION_ACCURACY = 0.995
"""Context signals are added until they assign this fraction of the rows to the right condition."""
MIN_AGREEMENT_FRACTION = 0.98
"""Two fits are equivalent if they agree on this fraction of rows. The context is then stable."""
_ROUNDING_TOLERANCE = 1e-9
"""Keeps rounding errors from separating two clusters that have no spread."""


@dataclass(frozen=True)
class OperatingConditions:
    """Assigns each step to the condition whose centre is nearest in the context signals."""

    context: Ints
    """The indices of the context signals."""
    centres: Floats
    """(conditions, context signals)."""
    scales: Floats
    """The standard deviation of each context signal, by which distances are normalised."""

    def __len__(self) -> int:
        return len(self.centres)

    @classmethod
    def create_single(cls) -> "OperatingConditions":
        """Create one condition that includes every step."""
        return cls(context=np.zeros(0, np.int64), centres=np.zeros((1, 0)), scales=np.zeros(0))

    @classmethod
    def from_values(
        cls, values: Values, is_candidate: Mask, is_context_given: bool
    ) -> "OperatingConditions":
        """Detect the conditions in (windows, signals) `values`, from the candidate signals.

        With `is_context_given`, the candidates are the configured context, and all are used. If
        they have no gaps, they are continuous, and each k-means cluster becomes a condition.
        """
        if not is_context_given:
            is_candidate = _find_switching_signals(values, is_candidate)
        signals, rows = _extract_complete_rows(values, is_candidate)
        if not len(signals) or len(rows) < 2 * MIN_ROWS_PER_CLUSTER:
            return cls.create_single()

        scales = rows.std(axis=0)
        clusters = _cluster_rows(rows / scales)
        min_separating_count = 1 if is_context_given else MIN_SEPARATING_SIGNALS
        labels = _merge_clusters(rows / scales, clusters, min_separating_count)
        if labels.max() < 1:
            if not is_context_given:
                return cls.create_single()
            labels = clusters

        rows = rows[labels >= 0]
        _, labels = np.unique(labels[labels >= 0], return_inverse=True)
        condition_count = labels.max() + 1
        centres = np.array([rows[labels == label].mean(axis=0) for label in range(condition_count)])
        if is_context_given:
            columns = np.arange(len(signals))
        else:
            columns = _select_context_columns(rows / scales, centres / scales, labels)
        return cls(context=signals[columns], centres=centres[:, columns], scales=scales[columns])

    def assign_conditions(self, values: Values) -> Ints:
        """Return the condition of each row of `values`, or -1 if its context is missing."""
        scaled_rows = values[:, self.context] / self.scales
        return _find_nearest_centres(scaled_rows, self.centres / self.scales)

    def agrees_with(self, other: "OperatingConditions", values: Values) -> bool:
        """Return whether both partition the rows of `values` alike, whatever their numbering."""
        confusion = np.zeros((len(self) + 1, len(other) + 1))  # Index -1 is for missing context.
        np.add.at(confusion, (self.assign_conditions(values), other.assign_conditions(values)), 1)
        agreeing_count = min(confusion.max(axis=0).sum(), confusion.max(axis=1).sum())
        return bool(agreeing_count >= MIN_AGREEMENT_FRACTION * len(values))

    def state_dict(self) -> StateDict:
        return {"context": self.context, "centres": self.centres, "scales": self.scales}

    @classmethod
    def from_state_dict(cls, state: StateDict) -> "OperatingConditions":
        return cls(context=state["context"], centres=state["centres"], scales=state["scales"])


def _find_switching_signals(values: Values, is_candidate: Mask) -> Mask:
    """Return the candidates that are mostly present, have a gap, and correlate with another such.

    On all signals, k-means would spend its clusters on noise.
    """
    is_mostly_present = np.isnan(values).mean(axis=0) < MAX_MISSING_FRACTION
    has_gap = np.zeros_like(is_candidate)
    for signal in np.flatnonzero(is_candidate & is_mostly_present):
        column = values[:, signal]
        ordered = np.sort(column[~np.isnan(column)].astype(np.float64))
        tail_count = len(ordered) // TRIMMED_TAIL_DIVISOR
        trimmed = ordered[tail_count : len(ordered) - tail_count]
        has_gap[signal] = np.diff(trimmed).max(initial=0) > np.ptp(trimmed) / GAP_RANGE_DIVISOR
    correlation = RankedColumns(values[:, has_gap]).compute_correlation()
    correlated_counts = (np.abs(correlation) > MIN_CONTEXT_CORRELATION).sum(axis=1)
    is_switching = np.zeros_like(has_gap)
    is_switching[has_gap] = correlated_counts >= 2  # Each count includes the signal itself.
    return is_switching


def _extract_complete_rows(values: Values, is_candidate: Mask) -> tuple[Ints, Floats]:
    """Return the candidates that vary, and their values in the rows where none is missing."""
    signals = np.flatnonzero(is_candidate & ~np.isnan(values).all(axis=0))
    rows = values[:, signals].astype(np.float64)
    rows = rows[~np.isnan(rows).any(axis=1)]
    is_varying = (rows != rows[:1]).any(axis=0)
    return signals[is_varying], rows[:, is_varying]


def _cluster_rows(rows: Floats) -> Ints:
    """Return each row's k-means cluster, or -1 if that has fewer than `MIN_CLUSTER_ROWS` rows."""
    from sklearn.cluster import KMeans  # The import is slow, and only health needs it.

    distinct_count = len(np.unique(rows, axis=0))
    cluster_count = min(MAX_CONDITIONS, len(rows) // MIN_ROWS_PER_CLUSTER, distinct_count)
    clusters = KMeans(cluster_count, n_init=2, random_state=0).fit_predict(rows)
    return np.where(np.bincount(clusters)[clusters] >= MIN_CLUSTER_ROWS, clusters, -1)


def _merge_clusters(rows: Floats, clusters: Ints, min_separating_count: int) -> Ints:
    """Return new labels, equal for clusters that too few signals separate, transitively."""
    cluster_ids = np.unique(clusters[clusters >= 0])
    means = np.array([rows[clusters == cluster].mean(axis=0) for cluster in cluster_ids])
    spreads = np.array([rows[clusters == cluster].std(axis=0) for cluster in cluster_ids])
    min_gaps = MIN_GAP_SPREADS * (spreads[:, None] + spreads) + _ROUNDING_TOLERANCE
    separating_counts = (np.abs(means[:, None] - means) > min_gaps).sum(axis=2)
    adjacency = (separating_counts < min_separating_count).astype(np.float64)
    is_connected = np.linalg.matrix_power(adjacency, MAX_CONDITIONS) > 0
    components = is_connected.argmax(axis=1)
    return np.where(clusters >= 0, components[np.searchsorted(cluster_ids, clusters)], -1)


def _select_context_columns(rows: Floats, centres: Floats, labels: Ints) -> Ints:
    """Greedily select columns that recognise the conditions. Ties go to the least noisy."""
    within_spreads = (rows - centres[labels]).std(axis=0)
    columns = np.argsort(within_spreads, kind="stable").tolist()
    selected: list[int] = []
    accuracy = 0.0
    while accuracy < MIN_RECOGNITION_ACCURACY:
        subsets = [[*selected, column] for column in columns]
        accuracies = [
            np.mean(_find_nearest_centres(rows[:, subset], centres[:, subset]) == labels)
            for subset in subsets
        ]
        best = int(np.argmax(accuracies))
        if accuracies[best] <= accuracy:
            break
        selected = subsets[best]
        accuracy = float(accuracies[best])
    return np.array(selected)


@jit_kernel
def _find_nearest_centres(rows: Floats, centres: Floats) -> Ints:
    """Return the index of each row's nearest centre, or -1 for a row that contains NaN."""
    nearest = np.full(len(rows), -1)
    for row in range(len(rows)):
        min_distance = np.inf
        for centre in range(len(centres)):
            distance = 0.0
            for column in range(rows.shape[1]):
                distance += (rows[row, column] - centres[centre, column]) ** 2
            if distance < min_distance:
                nearest[row] = centre
                min_distance = distance
    return nearest
