"""Generate synthetic streams with a known answer: three causal signals among decoys."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sigsift.batches import Floats, RowBatch
from sigsift.connectors.cells import hash_unit_id

FIRST_CAUSES = ("level", "spread", "trend")
"""The signals that determine the target before `change_step`."""

SECOND_CAUSES = ("level_2", "spread_2", "trend_2")
"""The signals that determine the target from `change_step` on."""

ORIGINAL_BY_COPY = {
    "level_rescaled": "level",
    "spread_negated": "spread",
    "trend_rescaled": "trend",
}
"""The name of each decoy that is an affine copy of a cause, and the name of that cause."""

LATENT_AUTOCORRELATION = 0.97
"""A latent state persists for about 33 steps, so a default window of 32 steps can estimate it."""

TARGET_NOISE_STD = 0.3
"""Small beside the latent states, whose standard deviation is 1, so that each cause is clear."""


def resolve_copies(names: list[str]) -> list[str]:
    """Return `names` sorted, with each copy replaced by its original, which is equivalent."""
    return sorted(ORIGINAL_BY_COPY.get(name, name) for name in names)


class _CausalGroup(NamedTuple):
    """Three signals, and the noise-free target that they determine."""

    signals: list[Floats]
    target: Floats


@dataclass(frozen=True)
class SyntheticFleet:
    """A fleet whose target depends on one signal's level, another's spread and a third's slope.

    The decoys are a copy of each cause, three more such signals that matter only from
    `change_step` on, and `decoy_count` each of random walks, per-unit constants, odometers and
    white noise.
    """

    seed: int = 0
    unit_count: int = 60
    step_count: int = 300
    decoy_count: int = 4
    positive_fraction: float | None = None
    """The fraction of rows in the rarer class. None makes the target numeric."""
    is_target_related: bool = True
    """If False, the target has the same distribution and is independent of every signal."""
    change_step: int | None = None
    """The step at which `SECOND_CAUSES` replace `FIRST_CAUSES`. None means never."""

    def generate_columns(self) -> tuple[dict[str, Floats], Floats]:
        """Return the signals by name, and the target. Each array has shape (steps, units)."""
        rng = np.random.default_rng(self.seed)
        first = self._generate_causal_group(rng)
        second = self._generate_causal_group(rng)
        unobserved = self._generate_causal_group(rng)

        signals = dict(zip(FIRST_CAUSES, first.signals, strict=True))
        signals.update(zip(SECOND_CAUSES, second.signals, strict=True))
        signals["level_rescaled"] = 1.8 * signals["level"] + 32
        signals["spread_negated"] = -signals["spread"]
        signals["trend_rescaled"] = signals["trend"] / 100
        signals.update(self._generate_decoys(rng))

        if self.change_step is not None:
            first.target[self.change_step :] = second.target[self.change_step :]
        target = first.target if self.is_target_related else unobserved.target
        target = target + TARGET_NOISE_STD * rng.standard_normal(self._shape)
        if self.positive_fraction is not None:
            threshold = np.quantile(target, 1 - self.positive_fraction)
            target = (target > threshold).astype(np.float64)
        return signals, target

    def generate_rows(self) -> RowBatch:
        """Return the stream in time order, with the units interleaved."""
        signals, target = self.generate_columns()
        return to_row_batch(signals, target)

    @property
    def _shape(self) -> tuple[int, int]:
        return self.step_count, self.unit_count

    def _generate_causal_group(self, rng: np.random.Generator) -> _CausalGroup:
        level = self._generate_latent_state(rng)
        spread = self._generate_latent_state(rng)
        trend = self._generate_latent_state(rng)
        noise = rng.standard_normal((3, *self._shape))
        signals = [
            level + 0.3 * noise[0],
            np.exp(0.7 * spread) * noise[1],
            trend.cumsum(axis=0) + 0.5 * noise[2],
        ]
        return _CausalGroup(signals, target=level + spread + trend)

    def _generate_latent_state(self, rng: np.random.Generator) -> Floats:
        """Return an AR(1) process with variance 1 for each unit."""
        innovation_std = (1 - LATENT_AUTOCORRELATION**2) ** 0.5
        states = rng.standard_normal(self._shape)
        for step in range(1, self.step_count):
            states[step] = LATENT_AUTOCORRELATION * states[step - 1] + innovation_std * states[step]
        return states

    def _generate_decoys(self, rng: np.random.Generator) -> dict[str, Floats]:
        decoys = {}
        for index in range(self.decoy_count):
            decoys[f"walk_{index}"] = rng.standard_normal(self._shape).cumsum(axis=0)
            unit_constants = rng.standard_normal(self.unit_count)
            decoys[f"trim_{index}"] = np.broadcast_to(unit_constants, self._shape)
            initial_distances = rng.uniform(0, 1e4, self.unit_count)
            decoys[f"odometer_{index}"] = initial_distances + rng.random(self._shape).cumsum(axis=0)
            decoys[f"white_{index}"] = rng.standard_normal(self._shape)
        return decoys


def to_row_batch(signals: dict[str, Floats], target: Floats) -> RowBatch:
    """Convert arrays of shape (steps, units) to rows in time order, of units "v0", "v1", ..."""
    step_count, unit_count = target.shape
    unit_hashes = np.array([hash_unit_id(f"v{index}") for index in range(unit_count)], np.uint64)
    return RowBatch(
        names=tuple(signals),
        values=np.stack([column.ravel() for column in signals.values()], axis=1, dtype=np.float32),
        units=np.tile(unit_hashes, step_count),
        times=np.repeat(np.arange(step_count, dtype=np.float64), unit_count),
        targets=target.ravel().astype(np.float64),
    )


def split_batches(rows: RowBatch, batch_size: int) -> Iterator[RowBatch]:
    """Yield consecutive batches of `batch_size` rows. The last may be shorter."""
    for start in range(0, len(rows), batch_size):
        yield rows[start : start + batch_size]
