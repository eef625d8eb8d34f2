"""Test files with one reading per row."""

import json

import numpy as np
import pytest

from sigsift.connectors.cells import KeyFields
from sigsift.errors import InputError
from testing.tables import TARGET_ONLY_FIELDS, read_files, save_file

READING_SETTINGS = {"signal": "pid", "value": "value"}


def test_phone_export_uses_its_only_time_column_and_keeps_names_as_written(tmp_path):
    readings = [("Engine RPM", "812,5"), ("05", "83"), ("Fuel\nsystem", "Closed loop"), ("y", "1")]
    header = '"SECONDS";"PID";"VALUE";"UNITS";"LATITUDE";\n'
    body = "".join(
        f'"{second},25";"{pid}";"{value}";"°C";"48,1";\n'
        for second in range(100)
        for pid, value in readings
    )
    path = save_file(tmp_path / "a", header + body)
    rows = read_files(path, fields=TARGET_ONLY_FIELDS, **READING_SETTINGS)
    assert list(rows.signals) == ["Engine RPM", "05", "Fuel\nsystem"]
    assert [np.nansum(rows.signals[name]) for name in ("Engine RPM", "05")] == [81250, 8300]
    assert np.isfinite(rows.signals["Fuel\nsystem"]).sum() == np.nansum(rows.targets) == 100
    assert sorted(set(rows.times)) == [second + 0.25 for second in range(100)]


def test_two_spellings_of_a_signal_are_reported(tmp_path):
    path = save_file(tmp_path / "a", "time,pid,value\n1,Oil [°C],1\n2,Oil [Â°C],2\n2,y,0\n")
    [warning] = read_files(path, fields=TARGET_ONLY_FIELDS, **READING_SETTINGS).warnings
    assert '"Oil [°C]" and "Oil [Â°C]"' in warning


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        (",pid,value\n0,rpm,1\n", {}, "need a time. Give --time"),
        ("time,name,value\n1,rpm,1\n", {}, r'no column "pid" \(--signal\)'),
        ("time,pid,val\n1,rpm,1\n", {}, r'no column "value" \(--value\). Closest: "val"'),
        ("time,pid,value\n1,Engine RPM,1\n", {}, 'no reading of "RPM".*Closest: "Engine RPM"'),
        (json.dumps({"time": 1, "pid": "a", "value": 1}), {"rows": "data"}, "input.rows"),
    ],
)
def test_file_that_does_not_match_the_settings_raises(content, settings, message, tmp_path):
    path = save_file(tmp_path / "a", content)
    with pytest.raises(InputError, match=message):
        read_files(path, fields=KeyFields(None, None, "RPM"), **READING_SETTINGS, **settings)
