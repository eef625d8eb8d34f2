import pytest

from testing.pipelines import run_pipeline
from testing.studies import apply_short_study, make_normal_columns
from testing.synthetic import to_row_batch


@pytest.fixture(scope="package")
def three_sensor_pipeline():
    """A studied pipeline with k = 1, and two equally good sensors of the target and a worse one."""
    target, *noise = make_normal_columns(4)
    signals = {
        "one": target + noise[0] / 2,
        "other": target + noise[1] / 2,
        "worse": target + 1.5 * noise[2],
    }
    return apply_short_study(run_pipeline(to_row_batch(signals, target), k=1, windows=[2]))
