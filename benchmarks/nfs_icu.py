"""Repeat the NFS paper's ICU experiment: six models on all 37 signals and on 16 of them.

The patients are split into training and test files, in the `yardstick` directory of
SIGSIFT_TEST_DATA. Selection, normalization and the choice of epoch use only the training file.
"""

import argparse
import time

import numpy as np
import polars as pl

from sigsift.batches import WindowSample
from sigsift.selectors.evaluation import agnos
from sigsift.selectors.evaluation.holdout import HoldoutSplit
from sigsift.selectors.nfs.config import NfsConfig
from testing.paths import DATA_DIRECTORY

SELECTED_SIGNAL_COUNT = 16
HOURS_PER_PATIENT = 48

EPOCH_COUNTS = {"lstm": 40, "resnet": 5, "mcnn": 5, "mcdcnn": 8, "tlenet": 40, "transformer": 5}
"""The paper trains each model for 100 epochs. These keep the whole run to minutes on one core."""

PAPER_AUCS = {
    "lstm": (0.8731, 0.8819, 0.9117),
    "resnet": (0.8713, 0.8716, 0.8810),
    "mcnn": (0.8814, 0.8919, 0.8925),
    "mcdcnn": (0.8801, 0.8880, 0.9026),
    "tlenet": (0.9045, 0.9032, 0.9179),
    "transformer": (0.8942, 0.8900, 0.9114),
}
"""The paper's Table IV: the AUC on all signals, on the 16 of AgnoS and on the 16 of NFS."""


def load_patients(split: str) -> WindowSample:
    """Return one window for each patient, forward-filled as the window builder would fill it."""
    path = DATA_DIRECTORY / "yardstick" / "tasks" / f"icu_mortality.{split}.parquet"
    table = pl.read_parquet(path).sort("unit", "time")
    signals = table.select(pl.exclude("unit", "time", "target").forward_fill().over("unit"))
    targets = (table["target"].drop_nulls() == "died").to_numpy().astype(np.float64)
    return WindowSample(
        names=tuple(signals.columns),
        values=signals.to_numpy().astype(np.float32).reshape(-1, HOURS_PER_PATIENT, signals.width),
        targets=targets,
        class_count=2,
        groups=np.arange(len(targets)),
    )


def measure_aucs(holdout: HoldoutSplit, agnos_ranking: list[str], config: NfsConfig) -> list[float]:
    """Return one model's test AUCs, in the order of PAPER_AUCS."""
    on_all = holdout.train_and_score(holdout.training.names, config)
    on_agnos = holdout.train_and_score(agnos_ranking[:SELECTED_SIGNAL_COUNT], config)
    on_nfs = holdout.train_and_score(on_all.fitted.ranking[:SELECTED_SIGNAL_COUNT], config)
    return [on_all.skill, on_agnos.skill, on_nfs.skill]


def main() -> None:
    """Print each model's AUCs beside the paper's."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(EPOCH_COUNTS))
    parser.add_argument("--epochs", type=int, help="one epoch count for every model")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    holdout = HoldoutSplit(load_patients("train"), load_patients("test"))
    agnos_indices = agnos.rank_signals(holdout.training.values, options.seed)
    agnos_ranking = [holdout.training.names[index] for index in agnos_indices]
    print("AUC, with the paper's in parentheses")
    print(f"{'model':12}{'epochs':>7}{'all 37':>16}{'AgnoS 16':>16}{'NFS 16':>16}{'CPU s':>8}")
    for model in options.models:
        epoch_count = options.epochs or EPOCH_COUNTS[model]
        config = NfsConfig(preset="paper", model=model, epochs=epoch_count, seed=options.seed)
        start = time.process_time()
        aucs = measure_aucs(holdout, agnos_ranking, config)
        cpu_seconds = time.process_time() - start
        pairs = zip(aucs, PAPER_AUCS[model], strict=True)
        cells = "".join(f"{auc:8.3f} ({paper_auc:.3f})" for auc, paper_auc in pairs)
        print(f"{model:12}{epoch_count:7}{cells}{cpu_seconds:8.0f}", flush=True)


if __name__ == "__main__":
    main()
