import numpy as np

from sigsift.selectors.input_mode import STREAM_MODE
from testing.pipelines import get_drop_reasons, run_pipeline
from testing.studies import make_normal_columns
from testing.synthetic import to_row_batch


def find_inactive_signals(signals, target):
    """Return the signals that a stream's selection drops as stuck or missing."""
    result = run_pipeline(to_row_batch(signals, target), mode=STREAM_MODE).compute_selection()
    reasons = get_drop_reasons(result)
    return [name for name, reason in reasons.items() if reason in ("stuck", "missing")]


def test_no_signal_is_stuck_when_all_stop_changing_together():
    a, b = make_normal_columns(2, step_count=300, unit_count=20)
    a[220:] = 0
    b[220:] = 0
    assert find_inactive_signals({"a": a, "b": b}, a + b) == []


def test_absence_before_a_signals_first_reading_does_not_delay_its_detection_as_inactive():
    a, b, late = make_normal_columns(3, step_count=400, unit_count=20)
    late[:200] = np.nan
    late[320:] = np.nan
    assert find_inactive_signals({"a": a, "b": b, "late": late}, a) == ["late"]
