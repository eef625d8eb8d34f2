"""Count the seeds in which one faulty unit in a hundred leaves the selection unchanged."""

import argparse

from benchmarks.arguments import parse_arguments
from sigsift.batches import RowBatch
from testing.faulty_units import FAULTS, make_faulty_rows
from testing.pipelines import run_pipeline
from testing.studies import apply_short_study
from testing.synthetic import SyntheticFleet, resolve_copies

POSITIVE_FRACTIONS = {"class": 0.02, "number": None}


def select_causes(rows: RowBatch) -> list[str]:
    """Return the set that `auto` selects after a short study, with each copy as its original."""
    return resolve_copies(apply_short_study(run_pipeline(rows)).compute_selection().names)


def main() -> None:
    """Print, for each kind of target and fault, how many seeds give the clean fleet's set."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    arguments = parse_arguments(parser, POSITIVE_FRACTIONS)
    seed_count = arguments.seeds
    for target in arguments.names:
        positive_fraction = POSITIVE_FRACTIONS[target]
        unchanged_counts = dict.fromkeys(FAULTS, 0)
        for seed in range(seed_count):
            fleet = SyntheticFleet(
                seed, 100, 200, decoy_count=1, positive_fraction=positive_fraction
            )
            expected = select_causes(fleet.generate_rows())
            for fault in FAULTS:
                actual = select_causes(make_faulty_rows(fleet, fault))
                unchanged_counts[fault] += actual == expected
                if actual != expected:
                    print(f"  {target}, {fault}, seed {seed}: {actual}, not {expected}", flush=True)
        print(f"{target}, of {seed_count} seeds: {unchanged_counts}", flush=True)


if __name__ == "__main__":
    main()
