"""Test `sigsift select` on one table in every file format, and on public data as it was saved."""

import json

import pytest

from testing.daemon_harness import get_selected_names
from testing.fleet_files import make_synthetic_table, select_without_study
from testing.input_forms import FILE_FORMS
from testing.synthetic import FIRST_CAUSES


@pytest.fixture(scope="module")
def table():
    return make_synthetic_table()


@pytest.mark.parametrize("write_files", FILE_FORMS.values(), ids=FILE_FORMS)
def test_table_gives_the_same_selection_in_every_file_format(table, write_files, tmp_path):
    form = write_files(table, tmp_path)
    keys = "".join(f"{key} = {json.dumps(value)}\n" for key, value in form.settings.items())
    config_path = tmp_path / "sigsift.toml"
    config_path.write_text(f"[input]\n{keys}")
    selection = select_without_study(
        *form.paths, "--config", config_path, "--target", form.get_output_name("fault")
    )
    assert set(get_selected_names(selection)) == set(map(form.get_output_name, FIRST_CAUSES))
    assert (selection["windows"], len(selection["dropped"])) == (5000, 2)


def test_long_format_warns_of_the_chosen_step_unless_one_is_given(table, tmp_path):
    paths = FILE_FORMS["phone_app"](table, tmp_path).paths
    options = ("--time", "SECONDS", "--signal", "PID", "--value", "VALUE", "--target", "fault")
    without_step = select_without_study(*paths, *options)
    assert any("a step of 100ms" in warning for warning in without_step["warnings"])
    with_step = select_without_study(*paths, *options, "--step", "500ms")
    assert (with_step["windows"], with_step["warnings"]) == (20 * 51, [])


def test_turbofan_logs_without_a_header_select_the_related_sensor(data_directory):
    for file in (data_directory / "data" / "cmapss").iterdir():
        selection = select_without_study(file, "--unit", "c1", "--time", "c2", "--target", "c14")
        # c19 (sensor 14) is c14 (sensor 9), corrected for temperature.
        assert "c19" in get_selected_names(selection)


def test_obd_trips_with_two_spellings_of_a_column_are_merged_with_a_warning(data_directory):
    files = sorted((data_directory / "data" / "obd_seat").iterdir())
    target = "Air Flow Rate from Mass Flow Sensor [g/s]"
    selection = select_without_study(*files, "--time", "Time", "--target", target)
    assert set(get_selected_names(selection)) >= {
        "Engine RPM [RPM]",
        "Intake Manifold Absolute Pressure [kPa]",
    }
    assert any("Â°C" in warning and "[°C]" in warning for warning in selection["warnings"])


def test_obd_trips_with_ragged_rows_and_no_time_select_manifold_pressure(data_directory):
    files = sorted((data_directory / "data" / "obd_toyota").iterdir())
    selection = select_without_study(*files, "--target", "ENGINE_LOAD ()")
    assert "INTAKE_MANIFOLD_PRESSURE ()" in get_selected_names(selection)


def test_can_log_selects_no_counter_or_checksum_and_reports_unknown_ids(data_directory):
    directory = data_directory / "data" / "can_toyota"
    selection = select_without_study(
        directory / "drive.log.gz", "--dbc", directory / "toyota.dbc", "--target", "SPEED.SPEED"
    )
    names = get_selected_names(selection)
    assert any(name.startswith("WHEEL_SPEEDS.") for name in names)
    assert not [name for name in names if "CHECKSUM" in name or "COUNTER" in name]
    assert any("DBC" in warning for warning in selection["warnings"])
