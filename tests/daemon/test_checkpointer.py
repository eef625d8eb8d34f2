"""Restoring a checkpoint under a changed config."""

import pytest

from sigsift.daemon.checkpointer import restore_checkpoint
from sigsift.daemon.components import create_components
from testing.daemon_inputs import make_daemon_config


@pytest.mark.parametrize("selection_section", [{"k": 1}, {"budget": 1.0}, {"k": 1, "keep": ["*"]}])
def test_change_of_k_budget_or_keep_list_keeps_the_state(checkpoint, selection_section):
    config = make_daemon_config(target={"field": "fault"}, selection=selection_section)
    components = create_components(config)
    restore_checkpoint(components, checkpoint)
    selection = components.service.build_message()
    expected_count = components.monitor.status.signals if "keep" in selection_section else 1
    assert selection.windows == 5000
    assert len(selection.signals) == expected_count
