"""Count how many of six known causes NFS finds among 40 signals, before and after they change.

python -m benchmarks.nfs_synthetic [--device cpu|cuda] [--seeds N] [--studies N] [--number]
"""

import argparse

import numpy as np

from sigsift.batches import StateDict
from sigsift.selectors.nfs.config import NfsConfig
from sigsift.selectors.nfs.fine_tuning import fine_tune
from testing.nfs_synthetic import CAUSE_COUNT, make_synthetic_sample

SIGNAL_COUNT = 40


def count_found_causes(config: NfsConfig, study_count: int, is_classification: bool) -> list[int]:
    """Count the causes in the top six of `study_count` studies, and of one after they change."""
    rng = np.random.default_rng(config.seed)
    shuffled = rng.permutation(SIGNAL_COUNT)
    old_causes, new_causes = shuffled[: 2 * CAUSE_COUNT].reshape(2, CAUSE_COUNT).tolist()
    state: StateDict = {}
    found_counts = []
    for causes in [old_causes] * study_count + [new_causes]:
        seed = int(rng.integers(2**32))
        sample = make_synthetic_sample(
            causes, seed, SIGNAL_COUNT, is_classification=is_classification
        )
        result = fine_tune(sample, config, state)
        state = result.state
        top_names = result.ranking[:CAUSE_COUNT]
        found_counts.append(sum(sample.names[cause] in top_names for cause in causes))
    return found_counts


def main() -> None:
    """Print the causes found for each seed, and a summary."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument("--seeds", type=int, default=10, help="the number of seeds")
    parser.add_argument("--studies", type=int, default=2, help="studies before the change")
    parser.add_argument("--number", action="store_true", help="predict a number, not a class")
    options = parser.parse_args()
    first_counts = []
    last_counts = []
    for seed in range(options.seeds):
        config = NfsConfig(device=options.device, seed=seed)
        counts = count_found_causes(config, options.studies, is_classification=not options.number)
        print(f"seed {seed}: {counts[:-1]} of {CAUSE_COUNT}, then {counts[-1]}", flush=True)
        first_counts.append(counts[0])
        last_counts.append(counts[-1])
    print(
        f"All causes found in {first_counts.count(CAUSE_COUNT)} of {options.seeds} seeds in the "
        f"first study, and in {last_counts.count(CAUSE_COUNT)} after the change"
    )


if __name__ == "__main__":
    main()
