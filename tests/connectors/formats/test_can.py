"""Test CAN frames and logs against values calculated by hand."""

import gzip
from math import nan

import can
import numpy as np
import pytest

from sigsift.connectors.cells import KeyFields
from sigsift.errors import InputError
from testing.decoding import decode_documents
from testing.tables import read_files, save_file

DBC = """VERSION ""
BU_: ECU
BO_ 180 DRIVE: 3 ECU
 SG_ SPEED : 7|16@0+ (0.5,-10) [0|0] "km/h" ECU
 SG_ OVERLAP : 7|8@0+ (1,0) [0|0] "" ECU
 SG_ GEAR : 16|8@1+ (1,0) [0|0] "" ECU
BO_ 200 PAGED: 2 ECU
 SG_ PAGE M : 0|8@1+ (1,0) [0|0] "" ECU
 SG_ OIL m1 : 8|8@1- (1,0) [0|0] "" ECU
BO_ 201 SLOPPY: 2 ECU
 SG_ PAGE M : 0|8@1+ (1,0) [0|0] "" ECU
 SG_ BYTE m1 : 8|8@1+ (1,0) [0|0] "" ECU
 SG_ NIBBLE m1 : 12|4@1+ (1,0) [0|0] "" ECU
 SG_ OTHER m2 : 8|8@1+ (1,0) [0|0] "" ECU
 SG_ BEYOND : 16|8@1+ (1,0) [0|0] "" ECU
BO_ 2364540158 EEC1: 8 ECU
 SG_ RPM : 24|16@1+ (0.125,0) [0|8031.875] "rpm" ECU
BA_DEF_ BO_ "VFrameFormat" ENUM "StandardCAN","ExtendedCAN","reserved","J1939PG";
BA_DEF_DEF_ "VFrameFormat" "StandardCAN";
BA_ "VFrameFormat" BO_ 2364540158 3;
VAL_ 180 GEAR 0 "P" 3 "D" ;
"""
GEAR_AS_TARGET = KeyFields(None, None, "DRIVE.GEAR")


@pytest.fixture
def dbc_path(tmp_path):
    return save_file(tmp_path / "bus.dbc", DBC)


def make_frames(*ids_and_data):
    return [{"id": frame_id, "data": data} for frame_id, data in ids_and_data]


def test_frame_is_decoded_from_any_encoding_of_its_id_and_data(dbc_path):
    frames = make_frames((180, "010203"), ("0x0B4", "01 02 03 FF"), ("B4", [1, 2, 3]))
    rows = decode_documents(frames, target="DRIVE.GEAR", dbc=dbc_path)
    np.testing.assert_equal(rows.signals, {"DRIVE.SPEED": [119] * 3, "DRIVE.OVERLAP": [1] * 3})
    assert rows.targets.tolist() == [3] * 3


def test_invalid_frames_are_rejected_and_unknown_ids_are_only_reported(dbc_path):
    invalid = make_frames(
        (180, "0102"), (180, "xyz"), (None, "01"), (-1, "01"), (180, 5), (200, "0700")
    )
    unknown = make_frames((0x123, "00"), (0x18FF0001, "00"))
    valid = make_frames((200, "01FF"))
    rows = decode_documents(invalid + unknown + valid, dbc=dbc_path)
    assert rows.rejected == {"short_frame": 1, "bad_frame": 5}
    np.testing.assert_equal(rows.signals, {"PAGED.PAGE": [1], "PAGED.OIL": [-1]})
    assert rows.warnings == ["The DBC lacks 2 of the CAN ids seen: 0x123, 0x18FF0001."]


def test_overlapping_signals_of_a_multiplexed_message_are_all_decoded(dbc_path):
    rows = decode_documents(make_frames((201, "01A5")), dbc=dbc_path)
    expected = {"SLOPPY.PAGE": [1], "SLOPPY.BYTE": [0xA5], "SLOPPY.NIBBLE": [0xA]}
    np.testing.assert_equal(rows.signals, expected)


def test_j1939_frame_from_any_source_matches_by_parameter_group(dbc_path):
    frames = make_frames((0x0CF00400, "FFFFFF6813FFFFFF"), (0x18F00401, "FF" * 8))
    rows = decode_documents(frames, dbc=dbc_path, valid={"EEC1.RPM": [0, 8031.875]})
    np.testing.assert_equal(rows.signals, {"EEC1.RPM": [0x1368 / 8, nan]})


@pytest.mark.parametrize("name", ["a.asc", "a.trc", "a.blf", "a.log", "a.csv", "a.asc.gz"])
def test_python_can_log_gives_only_its_data_frames(name, dbc_path, tmp_path):
    with can.Logger(tmp_path / name) as logger:
        for step in range(3):
            data = [1, 2, step]
            logger(can.Message(1.7e9 + step, 180, is_extended_id=False, data=data, channel=1))
        logger(can.Message(1.7e9 + 3, 180, is_extended_id=False, is_remote_frame=True, channel=1))
    rows = read_files(tmp_path / name, fields=GEAR_AS_TARGET, dbc=dbc_path)
    assert rows.targets.tolist() == np.round(rows.times - rows.times[0], 3).tolist() == [0, 1, 2]
    assert not rows.rejected


def test_corrupt_candump_lines_are_counted_and_others_are_kept(dbc_path, tmp_path):
    lines = ["(1.0) can0 0B4#010200", "oops", "(2.0) can0 0B4##1010201", "(3.0) can0 0B4#01", "(4."]
    path = save_file(tmp_path / "trip", "\n".join(lines))
    rows = read_files(path, fields=GEAR_AS_TARGET, dbc=dbc_path)
    assert rows.targets.tolist() == [0, 1]
    assert rows.rejected == {"bad_frame": 2, "short_frame": 1}


@pytest.mark.parametrize(
    ("log_text", "dbc_text", "message"),
    [
        ("(1.0) can0 0B4#010200", None, "Name its DBC file with --dbc"),
        ("(1.0) can0 0B4#010200", "BO_ what", "not a DBC"),
        ("(1.0) can0 0B4#010200", 'VERSION ""', "no messages"),
        ("(1.0) can0 0C8#0101", DBC, 'no reading of "DRIVE.GEAR"'),
        ("a,b\n1,2\n", DBC, "not a CAN log"),
    ],
    ids=["no_dbc", "invalid_dbc", "empty_dbc", "no_target", "table"],
)
def test_unreadable_log_or_dbc_raises(log_text, dbc_text, message, tmp_path):
    log_path = save_file(tmp_path / "trip.csv", log_text)
    dbc_path = save_file(tmp_path / "bus.dbc", dbc_text) if dbc_text else None
    with pytest.raises(InputError, match=message):
        read_files(log_path, fields=GEAR_AS_TARGET, dbc=dbc_path)


def test_recorded_log_gives_the_speed_in_its_bytes(data_directory):
    log_path = data_directory / "data/can_toyota/drive.log.gz"
    dbc_path = data_directory / "data/can_toyota/toyota.dbc"
    rows = read_files(log_path, fields=KeyFields(None, None, "SPEED.SPEED"), dbc=dbc_path)
    lines = gzip.decompress(log_path.read_bytes()).decode().splitlines()
    speeds = [int(line.partition("#")[2][10:14], 16) / 100 for line in lines if " 0B4#" in line]
    np.testing.assert_allclose(rows.targets[~np.isnan(rows.targets)], speeds)
    assert any(warning.startswith("The DBC lacks") for warning in rows.warnings)
