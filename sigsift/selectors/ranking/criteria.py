"""Scores candidate features against the selected ones: mRMR, CMIM and JMI.

Every criterion takes `relevance`, (candidates,), and two arrays of (selected, candidates) from the
pair tables: `redundancy`, and `conditional`, a candidate's information about the target given the
selected feature.
"""

from collections.abc import Callable

import numpy as np

from sigsift.batches import Floats

Criterion = Callable[[Floats, Floats, Floats], Floats]


def score_mrmr(relevance: Floats, redundancy: Floats, conditional: Floats) -> Floats:
    """Return relevance minus mean redundancy (Peng, Long and Ding, 2005)."""
    return relevance - np.mean(redundancy, axis=0)


def score_cmim(relevance: Floats, redundancy: Floats, conditional: Floats) -> Floats:
    """Return the information left given the most similar selected feature (Fleuret, 2004)."""
    return np.min(conditional, axis=0)


def score_jmi(relevance: Floats, redundancy: Floats, conditional: Floats) -> Floats:
    """Return the mean information left given one selected feature (Yang and Moody, 1999)."""
    return np.mean(conditional, axis=0)


CRITERIA: dict[str, Criterion] = {"mrmr": score_mrmr, "cmim": score_cmim, "jmi": score_jmi}
