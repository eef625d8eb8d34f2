"""Finds the pair tables that the searches read, so that the selector can track only those."""

from collections.abc import Mapping
from dataclasses import dataclass

from sigsift.batches import Floats, Ints
from sigsift.message import Reason
from sigsift.selectors.config import SelectionConfig
from sigsift.selectors.ranking.signal_scores import SignalScores
from sigsift.selectors.sketches.sketch import Sketch


@dataclass(frozen=True)
class SearchTrace:
    """What the mRMR and CMIM searches read. Each pair entry is (pairs, their tables)."""

    top_features: Ints
    """The best feature of each signal that CMIM selects."""
    within_signal: tuple[Ints, Floats] | None
    between_signals: tuple[Ints, Floats] | None


def trace_search(
    sketch: Sketch, config: SelectionConfig, blocked: Mapping[int, Reason]
) -> SearchTrace:
    """Run both searches, and return the pair tables that they read."""
    scores = SignalScores(sketch, config, blocked, record_tables=True)
    scores.rank_signals("mrmr")
    cmim_ranking = scores.rank_signals("cmim")
    return SearchTrace(
        top_features=scores.best_features[cmim_ranking, 0],
        within_signal=scores.within_signal.get_recorded_tables(),
        between_signals=scores.between_signals.get_recorded_tables(),
    )
