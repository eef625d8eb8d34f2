"""A fleet applies the published selection, and the cause then moves to signals it has dropped."""

from testing.daemon_harness import get_selected_names, to_json_records
from testing.faulty_units import apply_selection
from testing.synthetic import FIRST_CAUSES, SECOND_CAUSES, SyntheticFleet, resolve_copies
from testing.waiting import wait_until

FLEET = SyntheticFleet(0, 105, 1400, decoy_count=0, positive_fraction=0.3, change_step=200)
APPLIED_ROW = 100 * FLEET.unit_count


def send_rows(harness, rows):
    """Send `rows` as JSON, with null for each missing value."""
    harness.send_records((key, text.replace("NaN", "null")) for key, text in to_json_records(rows))


def wait_for_causes(harness, causes):
    return harness.wait_for(
        "/selection",
        lambda selection: (
            resolve_copies(get_selected_names(selection)) == sorted(causes)
            and selection["validation"]
        ),
    )


def start_with_first_selection(harness, rows):
    harness.create_topic()
    send_rows(harness, rows[:APPLIED_ROW])
    harness.start()
    harness.wait_until_consumed(APPLIED_ROW)
    return get_selected_names(wait_for_causes(harness, FIRST_CAUSES))


def test_five_reference_units_reveal_the_new_cause(harness):
    rows = FLEET.generate_rows()
    names = start_with_first_selection(harness, rows)
    send_rows(harness, apply_selection(rows[APPLIED_ROW:], names, reference_units=rows.units[:5]))
    harness.wait_until_consumed(len(rows))
    selection = wait_for_causes(harness, SECOND_CAUSES)
    assert {signal["units"] for signal in selection["signals"]} == {5}
    assert all(published["signals"] for _, published in harness.read_published())


def test_set_is_held_back_when_no_unit_sends_the_alternatives(harness):
    rows = FLEET.generate_rows()
    names = start_with_first_selection(harness, rows)
    send_rows(harness, apply_selection(rows[APPLIED_ROW:], names, reference_units=[]))
    harness.wait_until_consumed(len(rows))
    wait_until(lambda: harness.get_metric("sigsift_selection_held_back") == {None: 1})
    harness.wait_for("/selection", lambda selection: not selection["settled"])
    assert all(published["signals"] for _, published in harness.read_published())
