"""Computes and caches the redundancy and conditional information of pairs of features."""

from collections.abc import Callable

import numpy as np

from sigsift.batches import Floats, Ints
from sigsift.selectors.sketches.contingency_tables import BinnedWindows, PairTables
from sigsift.selectors.sketches.information import Dependence, compute_conditional_information


class PairScores:
    """Scores each pair once for all the searches of one ranking. It never changes `tables`.

    A pair that `tables` does not track is counted from the windows that `get_windows` returns.
    With `record_tables`, the tables that were read are available from `get_recorded_tables`.
    """

    def __init__(
        self,
        tables: PairTables,
        get_windows: Callable[[], BinnedWindows],
        record_tables: bool = False,
    ) -> None:
        self._tables = tables
        self._get_windows = get_windows
        self._record_tables = record_tables
        self._scores: dict[tuple[int, int], tuple[float, float]] = {}
        self._recorded_pairs: list[Ints] = []
        self._recorded_tables: list[Floats] = []

    def __len__(self) -> int:
        """Return the number of pairs scored so far."""
        return len(self._scores)

    def score_pairs(self, candidates: Ints, selected: Ints | int) -> tuple[Floats, Floats]:
        """Return the redundancy and the conditional information of each candidate feature.

        `selected` is one feature for all candidates, or one for each. Redundancy is the symmetric
        uncertainty of the pair. Conditional information is about the target, given `selected`.
        """
        selected = np.broadcast_to(selected, candidates.shape)
        pairs = list(zip(candidates.tolist(), selected.tolist(), strict=True))
        new_pairs = [pair for pair in pairs if pair not in self._scores]
        if new_pairs:
            self._compute_scores(new_pairs)
        redundancy, conditional = np.array([self._scores[pair] for pair in pairs]).reshape(-1, 2).T
        return redundancy, conditional

    def get_counts(self, candidates: Ints, selected: int) -> Floats:
        """Return each candidate's (bin, bin, outcome) table with `selected`, less skipped bins."""
        pairs = np.column_stack([candidates, np.full_like(candidates, selected)])
        return self._tables.get_tables(pairs, self._get_windows)[:, :-1, :-1]

    def get_recorded_tables(self) -> tuple[Ints, Floats] | None:
        """Return the pairs that were read and their tables, or None if none was recorded."""
        if not self._recorded_pairs:
            return None
        return np.concatenate(self._recorded_pairs), np.concatenate(self._recorded_tables)

    def _compute_scores(self, pairs: list[tuple[int, int]]) -> None:
        pair_array = np.array(pairs)
        tables = self._tables.get_tables(pair_array, self._get_windows)
        if self._record_tables and len(self._scores) < self._tables.capacity:
            self._recorded_pairs.append(pair_array)
            self._recorded_tables.append(tables)
        counts = tables[:, :-1, :-1]  # The last bin of each feature holds the skipped windows.
        redundancy = _compute_redundancy(np.einsum("...y->...", counts))
        conditional = compute_conditional_information(counts)
        scores = zip(redundancy.tolist(), conditional.tolist(), strict=True)
        self._scores.update(zip(pairs, scores, strict=True))


def _compute_redundancy(counts: Floats) -> Floats:
    """Return the symmetric uncertainty of (pairs, bin, bin) tables whose last bin is missing.

    Being missing together does not make two features redundant. Only windows with both count, and
    the result is scaled by their share of the windows that have the candidate.
    """
    both_present = counts[:, :-1, :-1]
    candidate_totals = np.einsum("pxz->p", counts[:, :-1])
    overlap = np.einsum("pxz->p", both_present) / np.where(
        candidate_totals > 0, candidate_totals, 1
    )
    return overlap * Dependence.from_tables(both_present).symmetric_uncertainty
