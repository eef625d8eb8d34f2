"""Saving the ensemble's weights and restoring them in the next study."""

import json

import numpy as np
import torch

from sigsift.selectors.nfs.config import NfsConfig
from sigsift.selectors.nfs.ensemble.dataset import EnsembleDataset
from sigsift.selectors.nfs.ensemble.network import EnsembleNetwork
from sigsift.selectors.nfs.ensemble.warm_start import export_weights, restore_weights
from sigsift.selectors.nfs.fine_tuning import fine_tune
from tests.selectors.nfs.samples import make_sample_with_cause, on_each_device


def make_initial_weights(names, seed):
    dataset = EnsembleDataset.from_sample(
        make_sample_with_cause(names[0], names), torch.device("cpu")
    )
    return EnsembleNetwork(dataset).create_weights(2, torch.Generator().manual_seed(seed))


def test_weights_are_restored_by_signal_name_and_new_signals_keep_their_initial_weights():
    saved = make_initial_weights("abc", seed=0)
    initial = make_initial_weights("cxa", seed=1)
    mixing = restore_weights(initial, "cxa", export_weights(saved, "abc"))["mixing"]
    similarity = torch.cosine_similarity(mixing[:, [0, 2]], saved["mixing"][:, [2, 0]], dim=3)
    assert similarity.min() > 0.9
    assert torch.equal(mixing[:, 1], initial["mixing"][:, 1])


def test_signal_with_zero_scales_is_reinitialized():
    saved = make_initial_weights("abc", seed=0)
    initial = make_initial_weights("abc", seed=1)
    saved["scales"][:, 1] = 0
    saved["filters"][:, 1] = -100
    restored = restore_weights(initial, "abc", export_weights(saved, "abc"))
    for name in ("scales", "filters", "mixing"):
        assert torch.equal(restored[name][:, 1], initial[name][:, 1])


@on_each_device
def test_cause_ranks_first_after_signals_target_window_length_and_member_count_change(device):
    first_config = NfsConfig("cpu", members=2, steps=45)
    state = fine_tune(make_sample_with_cause("d", class_count=3), first_config, {}).state
    for cause, names, class_count, member_count in [("x", "dxa", 0, 3), ("q", "pq", 2, 1)]:
        config = NfsConfig(device, members=member_count, steps=45)
        result = fine_tune(
            make_sample_with_cause(cause, names, class_count, steps=13), config, state
        )
        assert result.ranking[0] == cause
        state = result.state


def test_state_round_trips_through_json_and_npz_without_pickle(tmp_path):
    state = fine_tune(make_sample_with_cause("d"), NfsConfig("cpu", members=2, steps=1), {}).state
    np.savez(tmp_path / "weights.npz", **state["weights"])
    with np.load(tmp_path / "weights.npz", allow_pickle=False) as arrays:
        loaded = {"names": json.loads(json.dumps(state["names"])), "weights": dict(arrays)}
    np.testing.assert_equal(loaded, state)
