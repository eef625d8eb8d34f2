"""Test `sigsift select` for health and coverage on public data."""

import can
import cantools
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score

from testing.daemon_harness import get_selected_names
from testing.fleet_files import select_without_study

PUBLISHED_RELEVANCE = {
    "s9": 1.0,
    "s11": 0.951,
    "s12": 0.705,
    "s7": 0.697,
    "s13": 0.682,
    "s8": 0.597,
    "s2": 0.570,
    "s20": 0.506,
    "s17": 0.485,
}
"""Table 2 of the health index paper, for engine 2 of C-MAPSS FD001, best first."""

CMAPSS_SENSORS = [f"s{number}" for number in range(1, 22)]
CMAPSS_COLUMNS = ["unit", "cycle", "setting1", "setting2", "setting3", *CMAPSS_SENSORS]

NON_SENSOR_SUFFIXES = ("SUM", "COUNTER", "CNT", "SM228", "ENCODER")
"""The endings of the checksums and counters in toyota.dbc."""

CAN_STEP_SECONDS = 0.05
CAN_BLOCK_STEPS = 60
"""Blocks of three seconds are held out together, because neighbouring steps are correlated."""


@pytest.fixture
def fd001_path(data_directory):
    return data_directory / "data" / "cmapss" / "train_FD001.txt.gz"


@pytest.fixture
def select_for_engine_2(fd001_path, tmp_path, monkeypatch):
    """A function that ranks the sensors of `PUBLISHED_RELEVANCE` with a given estimator."""
    engines = pd.read_csv(fd001_path, sep=r"\s+", names=CMAPSS_COLUMNS)
    sensors = [name for name in CMAPSS_SENSORS if name in PUBLISHED_RELEVANCE]
    path = tmp_path / "2.csv"
    engines.query("unit == 2")[["cycle", *sensors]].to_csv(path, index=False)

    def select_with_estimator(estimator):
        monkeypatch.setenv("SIGSIFT_SELECTION__ESTIMATOR", estimator)
        return select_without_study(path, "--time", "cycle", "--health", "--k", 9)

    return select_with_estimator


def test_kernel_estimate_reproduces_the_papers_table_2(select_for_engine_2):
    signals = select_for_engine_2("kde")["signals"]
    relevance = {signal["name"]: signal["relevance"] for signal in signals}
    assert list(relevance) == list(PUBLISHED_RELEVANCE)
    assert relevance == pytest.approx(PUBLISHED_RELEVANCE, abs=0.12)


def test_f_test_agrees_with_the_paper_on_the_best_two_sensors(select_for_engine_2):
    assert set(select_for_engine_2("f_test")["rankings"]["f_test"][:2]) == {"s9", "s11"}


def test_s9_and_s14_are_the_most_redundant_pair_of_fd001(fd001_path):
    selection = select_without_study(fd001_path, "--unit", "c1", "--time", "c2", "--health")
    assert sorted(selection["health"]["most_redundant"]) == ["c14", "c19"]


def decode_with_cantools(directory):
    """Return the CAN log as a frame of steps by signals, decoded without sigsift."""
    database = cantools.database.load_file(directory / "toyota.dbc", strict=False)
    messages = {message.frame_id: message for message in database.messages}
    readings = []
    for frame in can.LogReader(directory / "drive.log.gz"):
        try:
            message = messages[frame.arbitration_id]
            values = message.decode(frame.data, decode_choices=False)
        except (KeyError, cantools.database.DecodeError):
            continue
        step = frame.timestamp // CAN_STEP_SECONDS
        readings += [(step, f"{message.name}.{name}", value) for name, value in values.items()]
    long_frame = pd.DataFrame(readings, columns=["step", "signal", "value"])
    wide_frame = long_frame.pivot_table("value", index="step", columns="signal", aggfunc="last")
    return wide_frame.ffill().bfill()


def test_can_selection_has_only_sensors_and_reconstructs_the_rest_better_than_random(
    data_directory,
):
    directory = data_directory / "data" / "can_toyota"
    selection = select_without_study(directory / "drive.log.gz", "--dbc", directory / "toyota.dbc")
    selected = get_selected_names(selection)
    assert len(set(selected)) == 8
    assert not [name for name in selected if name.endswith(NON_SENSOR_SUFFIXES)]
    assert sum("WHEEL_SPEED" in name for name in selected) <= 1

    bus = decode_with_cantools(directory)
    varying = [name for name in bus if bus[name].nunique() > 1]
    sensors = [name for name in varying if not name.endswith(NON_SENSOR_SUFFIXES)]
    standardized = (bus - bus.mean()) / bus.std()
    is_test = np.arange(len(bus)) // CAN_BLOCK_STEPS % 3 == 1

    def compute_skill(names):
        inputs = standardized[list(names)]
        outputs = standardized[[name for name in sensors if name not in names]]
        model = Ridge().fit(inputs[~is_test], outputs[~is_test])
        reconstructed = model.predict(inputs[is_test])
        return r2_score(outputs[is_test], reconstructed, multioutput="raw_values").clip(0).mean()

    random_sets = [np.random.default_rng(seed).permutation(sensors)[:8] for seed in range(50)]
    random_skill = np.mean([compute_skill(names) for names in random_sets])
    print(compute_skill(selected), random_skill)
    assert compute_skill(selected) > random_skill
