"""The series that are derived from the current selection."""

import pytest

from sigsift.daemon.monitoring.metrics import Metrics
from testing.report_fleets import VALIDATION, make_pipeline, make_selection


@pytest.mark.parametrize(("kind", "expected_skill"), [("number", 0.8), ("coverage", None)])
def test_skill_of_all_signals_is_exposed_only_with_a_named_target(kind, expected_skill):
    selection = make_selection(make_pipeline(kind), validation=VALIDATION)
    metrics = Metrics()
    metrics.register_selection(lambda: selection)
    get_value = metrics.registry.get_sample_value
    assert get_value("sigsift_validation_skill", {"signals": "all_signals"}) == expected_skill
    assert get_value("sigsift_validation_skill", {"signals": "selected"}) == 0.9
