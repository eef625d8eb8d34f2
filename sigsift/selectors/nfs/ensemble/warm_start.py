"""Saves the ensemble's weights as plain arrays, and initializes the next study from them."""

from collections.abc import Sequence

import torch

from sigsift.batches import StateDict
from sigsift.selectors.nfs.ensemble.weights import PER_SIGNAL_WEIGHTS, Weights, compute_scale_norms

_SAVED_FRACTION = 0.8
"""A restored weight is this fraction of the saved one, and otherwise random.

The random part keeps weights from growing or dying over many studies.
"""


def export_weights(weights: Weights, names: Sequence[str]) -> StateDict:
    """Return the state that `restore_weights` reads. `names` are the signals of `weights`."""
    return {
        "names": list(names),
        "weights": {name: weight.cpu().numpy().copy() for name, weight in weights.items()},
    }


def restore_weights(initial_weights: Weights, names: Sequence[str], state: StateDict) -> Weights:
    """Return `initial_weights` interpolated toward every saved weight that is still compatible.

    Signals are matched by name. The scales are not restored: a signal with scale 0 gets no
    gradient to its filters, so it could never be selected again.
    """
    if not state:
        return initial_weights
    member_count = len(initial_weights["scales"])
    device = initial_weights["scales"].device
    saved_weights = {
        name: torch.tensor(array[:member_count], device=device)
        for name, array in state["weights"].items()
    }
    weights = {name: weight.clone() for name, weight in initial_weights.items()}
    _restore_signal_weights(weights, names, saved_weights, state["names"])
    for name, saved in saved_weights.items():
        if name not in PER_SIGNAL_WEIGHTS and saved.shape[1:] == weights[name].shape[1:]:
            weights[name][: len(saved)].lerp_(saved, _SAVED_FRACTION)
    return weights


def _restore_signal_weights(
    weights: Weights, names: Sequence[str], saved_weights: Weights, saved_names: Sequence[str]
) -> None:
    """Restore each signal's filters and mixing weights in place, in proportion to its usage.

    Usage is 0 at a saved scale norm of 0, and 1 from half of the member's largest norm upward.
    """
    saved_index_by_name = {name: index for index, name in enumerate(saved_names)}
    indices = [index for index, name in enumerate(names) if name in saved_index_by_name]
    saved_indices = [saved_index_by_name[names[index]] for index in indices]
    norms = compute_scale_norms(saved_weights)
    usage = (2 * norms / norms.amax(1, keepdim=True)).clamp(max=1)
    fractions = _SAVED_FRACTION * usage[:, saved_indices, None, None]
    for name in ("filters", "mixing"):
        saved = saved_weights[name][:, saved_indices]
        restored = weights[name][: len(saved)]
        restored[:, indices] = restored[:, indices].lerp(saved, fractions)
