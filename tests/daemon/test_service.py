"""The selection service: when it has a message, and the cause that it gives for a change."""

import pytest

from sigsift.daemon.checkpointer import build_checkpoint, restore_checkpoint
from sigsift.daemon.components import create_components
from testing.daemon_inputs import make_daemon_config
from testing.fleet_files import make_synthetic_table
from testing.input_forms import WIRE_FORMS

TARGET = {"field": "fault"}


def test_empty_selection_is_not_published_for_constant_target():
    components = create_components(make_daemon_config(target=TARGET))
    table = make_synthetic_table()
    table.labels = ["none"] * len(table.labels)
    components.intake.add_records(WIRE_FORMS["flat"](table).records)
    assert components.monitor.status.windows == 5000
    assert components.service.build_message() is None


@pytest.mark.parametrize(
    ("selection_section", "expected_cause"), [({"k": 1}, "config"), ({}, "new evidence")]
)
def test_cause_after_config_change_is_config_until_a_selection_is_set(
    checkpoint, selection_section, expected_cause
):
    previous_run = create_components(make_daemon_config(target=TARGET))
    restore_checkpoint(previous_run, checkpoint)
    first_selection = previous_run.service.build_message()
    previous_run.service.set_current_selection(first_selection, "first selection")

    components = create_components(make_daemon_config(target=TARGET, selection=selection_section))
    restore_checkpoint(components, build_checkpoint(previous_run))
    service = components.service
    selection = service.build_message()
    for _ in range(2):
        assert service.get_change_cause(selection, has_new_study=False) == expected_cause
    service.set_current_selection(selection, expected_cause)
    assert service.get_change_cause(selection, has_new_study=False) == "new evidence"


def test_status_metrics_and_page_follow_the_current_selection_and_ignore_an_older_one(checkpoint):
    components = create_components(make_daemon_config(target=TARGET))
    restore_checkpoint(components, checkpoint)
    selection = components.service.build_message()
    for version in (7, 6):
        components.service.set_current_selection(
            selection.model_copy(update={"version": version}), "found on the topic"
        )
    assert components.service.selection.version == 7
    assert components.monitor.status.version == 7
    assert components.monitor.metrics.registry.get_sample_value("sigsift_selection_version") == 7
    assert [change["version"] for change in components.page.state_dict()["history"]] == [7]


def test_settled_selection_outlasts_the_first_windows_after_a_loss_of_state():
    records = WIRE_FORMS["flat"](make_synthetic_table()).records
    config = make_daemon_config(target=TARGET, selection={"method": "cmim"})
    previous_run = create_components(config)
    previous_run.intake.add_records(records)
    settled = previous_run.service.build_message()
    assert settled.settled

    components = create_components(config)
    components.service.set_current_selection(settled, "found on the topic")
    components.intake.add_records(records[:900])
    assert components.service.build_message() is None
    components.intake.add_records(records[900:])
    assert components.service.build_message().version == settled.version
