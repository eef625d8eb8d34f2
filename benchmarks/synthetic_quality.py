"""Measure how often the default method selects exactly the causes of a synthetic stream."""

import argparse
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.arguments import parse_arguments
from sigsift.daemon.system import get_cpu_count
from sigsift.selectors.input_mode import STREAM_MODE
from sigsift.selectors.pipeline import SelectionPipeline, run_study
from testing.pipelines import run_pipeline
from testing.synthetic import (
    FIRST_CAUSES,
    SECOND_CAUSES,
    SyntheticFleet,
    resolve_copies,
    split_batches,
)

FLEET_BY_CASE = {
    "number": SyntheticFleet(),
    "class": SyntheticFleet(positive_fraction=0.2),
    "one vehicle": SyntheticFleet(unit_count=1, step_count=20_000),
    "noise": SyntheticFleet(is_target_related=False),
    "rare": SyntheticFleet(unit_count=200, step_count=1000, positive_fraction=0.001),
}

FIRST_SEED = 100

ALARM_STREAMS_PER_SEED = 15
"""The alarm case runs no study, so it can afford more streams than the other cases."""

STABILITY_ROUNDS_PER_SEED = 10
STABILITY_INITIAL_STEP_COUNT = 300
STABILITY_STEPS_PER_ROUND = 50


def select_after_study(pipeline: SelectionPipeline, published: list[str]) -> list[str]:
    """Run a study, apply its result, and return the selected names."""
    study_input = pipeline.create_study_input(published)
    pipeline.apply_study_result(run_study(study_input, get_cpu_count()))
    return pipeline.compute_selection(published).names


def measure_exactness(fleet: SyntheticFleet, seeds: range) -> str:
    """Report the seeds whose selection is exactly the causes, and the other selections."""
    expected = sorted(FIRST_CAUSES) if fleet.is_target_related else []
    wrong_selections = []
    for seed in seeds:
        pipeline = run_pipeline(replace(fleet, seed=seed).generate_rows())
        selected = resolve_copies(select_after_study(pipeline, published=[]))
        if selected != expected:
            wrong_selections.append(selected)
    exact_count = len(seeds) - len(wrong_selections)
    return f"exact in {exact_count} of {len(seeds)} seeds; other selections: {wrong_selections}"


def measure_drift_delay(seeds: range) -> str:
    """Report the windows from a change of cause until the selection is exactly the new causes."""
    delays = []
    for seed in seeds:
        positive_fraction = 0.2 if seed % 2 else None
        fleet = SyntheticFleet(
            seed, step_count=1800, change_step=600, positive_fraction=positive_fraction
        )
        rows = fleet.generate_rows()
        change_index = fleet.change_step * fleet.unit_count
        pipeline = run_pipeline(rows[:change_index], mode=STREAM_MODE)
        published = select_after_study(pipeline, published=[])
        window_count_at_change = pipeline.get_stats().window_count
        for batch in split_batches(rows[change_index:], batch_size=10 * fleet.unit_count):
            pipeline.add_rows(batch)
            published = pipeline.compute_selection(published).names
            if sorted(published) == sorted(SECOND_CAUSES):
                break
        delays.append(pipeline.get_stats().window_count - window_count_at_change)
    return f"new causes selected after {delays} windows"


def measure_drift_alarms(seeds: range) -> str:
    """Report the false and the missed drifts around a change of cause at a random step."""
    stream_seeds = range(seeds.start, seeds.start + ALARM_STREAMS_PER_SEED * len(seeds))
    positive_fractions = (None, 0.2, 0.03)
    false_alarm_count = 0
    missed_count = 0
    for seed in stream_seeds:
        change_step = int(np.random.default_rng(seed).integers(150, 3000))
        fleet = SyntheticFleet(
            seed,
            step_count=change_step + 700,
            change_step=change_step,
            positive_fraction=positive_fractions[seed % len(positive_fractions)],
        )
        rows = fleet.generate_rows()
        change_index = change_step * fleet.unit_count
        pipeline = run_pipeline(rows[:change_index], mode=STREAM_MODE)
        drift_count_before_change = pipeline.get_stats().drift_count
        false_alarm_count += drift_count_before_change
        pipeline.add_rows(rows[change_index:])
        if pipeline.get_stats().drift_count == drift_count_before_change:
            missed_count += 1
    return (
        f"{false_alarm_count} drifts before the change, "
        f"and none after it in {missed_count} of {len(stream_seeds)} seeds"
    )


def measure_stability(seeds: range) -> str:
    """Report how often the selection changes on a stationary stream, with a study every round.

    With k = 2, three nearly equal sets compete. `seeds` sets only the number of rounds.
    """
    round_count = STABILITY_ROUNDS_PER_SEED * len(seeds)
    step_count = STABILITY_INITIAL_STEP_COUNT + STABILITY_STEPS_PER_ROUND * round_count
    fleet = SyntheticFleet(step_count=step_count)
    rows = fleet.generate_rows()
    initial_row_count = STABILITY_INITIAL_STEP_COUNT * fleet.unit_count
    rows_per_round = STABILITY_STEPS_PER_ROUND * fleet.unit_count

    pipeline = run_pipeline(rows[:initial_row_count], mode=STREAM_MODE, k=2, half_life=8192)
    published = select_after_study(pipeline, published=[])
    change_count = 0
    for batch in split_batches(rows[initial_row_count:], rows_per_round):
        pipeline.add_rows(batch)
        before_study = pipeline.compute_selection(published).names
        after_study = select_after_study(pipeline, published)
        for selected in (before_study, after_study):
            if set(selected) != set(published):
                change_count += 1
            published = selected
    drift_count = pipeline.get_stats().drift_count
    return f"{change_count} changes and {drift_count} drifts in {round_count} rounds"


def main() -> None:
    """Print one line for each case that the command line names."""
    benchmarks = {case: partial(measure_exactness, fleet) for case, fleet in FLEET_BY_CASE.items()}
    benchmarks["drift"] = measure_drift_delay
    benchmarks["alarms"] = measure_drift_alarms
    benchmarks["stability"] = measure_stability
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", dest="seed_count", type=int, default=10)
    arguments = parse_arguments(parser, benchmarks)
    seeds = range(FIRST_SEED, FIRST_SEED + arguments.seed_count)
    for name in arguments.names:
        print(f"{name:12} {benchmarks[name](seeds)}", flush=True)


if __name__ == "__main__":
    main()
