"""Time one NFS training step against the baseline's, and check that their gradients agree.

python -m benchmarks.nfs_step [--device cpu|cuda]
"""

import argparse
import statistics
import time
from collections.abc import Callable

import torch
from torch import Tensor

from sigsift.selectors.nfs.ensemble.dataset import EnsembleDataset
from sigsift.selectors.nfs.ensemble.network import DROPOUT_PROBABILITY, EnsembleNetwork
from sigsift.selectors.nfs.ensemble.training import Trainer
from sigsift.selectors.nfs.fine_tuning import choose_device
from sigsift.selectors.nfs.threads import use_one_thread
from testing.nfs_baseline import BaselineNetwork, compute_baseline_gradients
from testing.nfs_synthetic import CAUSE_COUNT, make_synthetic_sample

SIGNAL_COUNT = 144
WINDOW_LENGTH = 62
BATCH_SIZE = 128
LEARNING_RATE = 1e-3
TIMED_ROUND_COUNT = 5
STEPS_PER_ROUND = {"cpu": 5, "cuda": 200}
ENSEMBLE_SIZES = {"cpu": (3,), "cuda": (4, 16)}

TrainingStep = Callable[[Tensor], None]
"""Trains on the windows with the given indices."""


def create_ensemble_step(
    network: EnsembleNetwork, member_count: int, generator: torch.Generator
) -> TrainingStep:
    """Return sigsift's training step."""
    trainer = Trainer(network, network.create_weights(member_count, generator), generator)
    learning_rate = torch.tensor(LEARNING_RATE, device=network.device)
    return lambda window_indices: trainer.step(window_indices, learning_rate)


def create_baseline_step(
    network: EnsembleNetwork, is_pooled: bool, is_compiled: bool
) -> TrainingStep:
    """Return the training step of one `BaselineNetwork` on the same data."""
    dataset = network.dataset
    pooling = network.temporal_cnn.pooling if is_pooled else None
    baseline = BaselineNetwork(SIGNAL_COUNT, dataset.class_count, pooling, penalty=1e-3)
    baseline.to(network.device)
    optimizer = torch.optim.Adam(baseline.parameters(), LEARNING_RATE, fused=True)
    model = torch.compile(baseline, mode="reduce-overhead") if is_compiled else baseline
    values = dataset.values.transpose(0, 1).contiguous()

    def step(window_indices: Tensor) -> None:
        mask = torch.empty(BATCH_SIZE, SIGNAL_COUNT, device=network.device)
        mask.bernoulli_(1 - DROPOUT_PROBABILITY)
        optimizer.zero_grad()
        model(values[window_indices], mask, dataset.targets[window_indices]).backward()
        optimizer.step()

    return step


def measure_step_milliseconds(step: TrainingStep, batches: Tensor) -> float:
    """Return the mean time of a step in the median round over `batches`, after a warm-up round."""
    round_milliseconds = []
    for _ in range(1 + TIMED_ROUND_COUNT):
        start = time.perf_counter()
        for window_indices in batches:
            step(window_indices)
        if batches.is_cuda:
            torch.cuda.synchronize()
        round_milliseconds.append(1000 * (time.perf_counter() - start))
    return statistics.median(round_milliseconds[1:]) / len(batches)


def measure_gradient_error(
    network: EnsembleNetwork, window_indices: Tensor, generator: torch.Generator
) -> float:
    """Return the largest relative error of any weight's gradient, in an ensemble of two."""
    member_count = 2
    trainer = Trainer(network, network.create_weights(member_count, generator), generator)
    batch = network.create_batch(window_indices, member_count, generator)
    actual = trainer.compute_gradients(batch)
    expected = compute_baseline_gradients(network, trainer.weights, batch, trainer.penalty)
    return max(
        float((actual[name] - gradient).norm() / gradient.norm())
        for name, gradient in expected.items()
    )


def main() -> None:
    """Print the time of each variant's step, and its ratio to one member's."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    device = choose_device(parser.parse_args().device)
    generator = torch.Generator(device).manual_seed(0)
    sample = make_synthetic_sample(
        range(CAUSE_COUNT),
        seed=0,
        signal_count=SIGNAL_COUNT,
        window_count=2000,
        window_length=WINDOW_LENGTH,
    )
    network = EnsembleNetwork(EnsembleDataset.from_sample(sample, generator.device))
    indices = network.dataset.sample_randomly(BATCH_SIZE * STEPS_PER_ROUND[device], generator)
    batches = indices.view(-1, BATCH_SIZE)

    hardware = torch.cuda.get_device_name() if device == "cuda" else "one CPU thread"
    print(f"{SIGNAL_COUNT} signals, {WINDOW_LENGTH} steps, batch {BATCH_SIZE}")
    print(f"{hardware}, torch {torch.__version__}")
    gradient_error = measure_gradient_error(network, batches[0], generator)
    print(f"relative error of gradients: {gradient_error:.1e}")
    one_member_step = create_ensemble_step(network, member_count=1, generator=generator)
    one_member_milliseconds = measure_step_milliseconds(one_member_step, batches)
    print(f"{'sigsift, 1 member':44}{one_member_milliseconds:8.3f} ms")

    def print_timing(label: str, step: TrainingStep) -> None:
        milliseconds = measure_step_milliseconds(step, batches)
        ratio = milliseconds / one_member_milliseconds
        print(f"{label:44}{milliseconds:8.3f} ms{ratio:7.1f}x", flush=True)

    for member_count in ENSEMBLE_SIZES[device]:
        step = create_ensemble_step(network, member_count, generator)
        print_timing(f"sigsift, {member_count} members", step)
    for is_pooled, label in ((True, "same model"), (False, "no pooling")):
        step = create_baseline_step(network, is_pooled, is_compiled=False)
        print_timing(f"grouped convolutions, {label}", step)
        if device == "cuda":
            step = create_baseline_step(network, is_pooled, is_compiled=True)
            print_timing("  under torch.compile", step)


if __name__ == "__main__":
    with use_one_thread():
        main()
