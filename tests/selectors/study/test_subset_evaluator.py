from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pytest

from sigsift.batches import WindowSample
from sigsift.selectors.study.subset_evaluator import SubsetEvaluator


def test_queued_fits_are_cancelled_after_an_interrupt(monkeypatch):
    started_subsets = []
    interrupt_handled = Event()

    def interrupt_first_fit(self, signals):
        started_subsets.append(signals)
        if len(started_subsets) == 1:
            raise KeyboardInterrupt
        interrupt_handled.wait(10)

    monkeypatch.setattr(SubsetEvaluator, "_cross_validate", interrupt_first_fit)
    sample = WindowSample(
        names=("a",),
        values=np.zeros((9, 8, 1), np.float32),
        targets=np.arange(9.0),
        class_count=0,
        groups=np.arange(9),
    )
    with ThreadPoolExecutor(1) as executor:
        evaluator = SubsetEvaluator(sample, window_lengths=[8], seed=0, executor=executor)
        with pytest.raises(KeyboardInterrupt):
            evaluator.predict_subsets([signal] for signal in range(20))
        interrupt_handled.set()
    assert len(started_subsets) <= 2
