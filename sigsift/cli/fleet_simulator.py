"""Simulate a fleet of vans whose cause of faults can be switched, for `demo` and `simulate`."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from sigsift.batches import Floats

SIGNALS_BY_FAULT_CAUSE = {
    "worn engines": ("coolant_temp", "oil_pressure", "vibration"),
    "bad fuel": ("fuel_rail_pressure", "exhaust_temp", "lambda"),
}
"""By cause of faults, the signals that predict them."""

STATE_AUTOCORRELATION = 0.95
"""Per second. A latent state then changes over about 20 steps, within the default windows."""

STATE_NOISE_STD = 0.312
"""sqrt(1 - STATE_AUTOCORRELATION**2), which keeps the variance of each latent state at 1."""

FAULT_THRESHOLD = 1.2
"""On the sum of three latent states and noise. About a quarter of the rows are then faults."""

FAULT_NOISE_STD = 0.3
"""Keeps the fault from being an exact function of the signals."""

_LATENT_STATES = (
    "speed",
    "throttle",
    "heat",
    "oil",
    "degradation",
    "fuel_rail",
    "combustion",
    "mixture",
    "charge",
    "weather",
    "cabin",
    "tyres",
)


class FleetSimulator:
    """Generates sensor readings from each van's latent states, which are AR(1) processes."""

    def __init__(self, van_count: int = 60, seed: int = 0) -> None:
        self._rng = np.random.default_rng(seed)
        self._van_count = van_count
        self._states = self._rng.standard_normal((len(_LATENT_STATES), van_count))
        self._odometer_km = self._rng.uniform(10_000, 200_000, van_count)
        self._time_seconds = 0
        self.cause = next(iter(SIGNALS_BY_FAULT_CAUSE))
        """The key of `SIGNALS_BY_FAULT_CAUSE` that generates the faults. It can be changed."""

    def generate_rows(self) -> Iterator[dict[str, Any]]:
        """Advance by one second, and yield one row per van."""
        self._time_seconds += 1
        innovations = self._rng.standard_normal(self._states.shape)
        self._states = STATE_AUTOCORRELATION * self._states + STATE_NOISE_STD * innovations
        latent = dict(zip(_LATENT_STATES, self._states, strict=True))
        signals = {
            name: values.round(2).tolist() for name, values in self._read_sensors(latent).items()
        }
        fault_scores = self._compute_fault_scores(latent) + self._draw_noise(FAULT_NOISE_STD)
        for van, is_faulty in enumerate(fault_scores > FAULT_THRESHOLD):
            readings = {name: values[van] for name, values in signals.items()}
            fault = "derate" if is_faulty else "none"
            yield {"unit": f"van{van}", "time": self._time_seconds, **readings, "fault": fault}

    def generate_records(self) -> list[tuple[bytes, bytes]]:
        """Advance by one second, and return one Kafka (key, value) per van: its id and JSON."""
        return [(row["unit"].encode(), msgspec.json.encode(row)) for row in self.generate_rows()]

    def _compute_fault_scores(self, latent: dict[str, Floats]) -> Floats:
        if self.cause == "worn engines":
            return latent["heat"] - latent["oil"] + latent["degradation"]
        return latent["combustion"] - latent["fuel_rail"] + latent["mixture"]

    def _read_sensors(self, latent: dict[str, Floats]) -> dict[str, Floats]:
        """Return each signal's values. Offsets and scales only make them plausible for a van."""
        speed = np.maximum(70 + 22 * latent["speed"], 0)
        coolant = 90 + 5 * latent["heat"] + self._draw_noise(0.3)
        self._odometer_km += speed / 3600
        return {
            "speed": speed,
            "rpm": 800 + 22 * speed + self._draw_noise(60),
            "throttle": np.clip(35 + 14 * latent["throttle"], 0, 100),
            "coolant_temp": coolant,
            "coolant_temp_f": coolant * 1.8 + 32,
            "oil_pressure": 380 + 45 * latent["oil"] + self._draw_noise(4),
            "vibration": 4 * np.exp(0.3 * latent["degradation"]) + self._draw_noise(0.05),
            "fuel_rail_pressure": 1500 + 130 * latent["fuel_rail"] + self._draw_noise(10),
            "exhaust_temp": 420 + 55 * latent["combustion"] + self._draw_noise(4),
            "lambda": 1.4 + 0.12 * latent["mixture"],
            "battery_voltage": 14 + 0.2 * latent["charge"],
            "ambient_temp": 12 + 6 * latent["weather"],
            "cabin_temp": 21 + 1.5 * latent["cabin"],
            "tyre_pressure": 310 + 9 * latent["tyres"],
            "radio_rssi": self._draw_noise(6) - 80,
            "odometer": self._odometer_km,
            "frame_counter": np.full(self._van_count, self._time_seconds % 16.0),
            "firmware": np.full(self._van_count, 4.2),
        }

    def _draw_noise(self, std: float) -> Floats:
        return self._rng.normal(0, std, self._van_count)
