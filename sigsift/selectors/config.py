"""The config sections that the selectors read: the target, the selection and the time grid."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import (
    ByteSize,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    field_validator,
    model_validator,
)

from sigsift.batches import NO_TARGET_FIELD
from sigsift.config_base import ConfigSection, Duration
from sigsift.errors import format_option
from sigsift.message import Method
from sigsift.selectors.nfs.config import NfsConfig

MAX_K = 256
"""The largest selection. The time and memory of a search grow with k."""
MAX_WINDOW_STEPS = 1024
"""The longest window, hop or lead. Each unit stores window + lead steps of every signal."""

RUNTIME_BYTES = 512 << 20
"""Reserved for the interpreter, its libraries and the records that are being decoded."""
MIN_MEMORY_BYTES = 640 << 20
"""`RUNTIME_BYTES` and 128 MiB, which holds the state of a narrow stream."""

MEMORY_SHARE_COUNT = 14
"""The memory above `RUNTIME_BYTES` is divided into this many shares, of 256 MiB by default.

The reservoir and the pair tables get one each, and the units `UNIT_MEMORY_SHARE_COUNT`. A
checkpoint's copy doubles those 5, temporary arrays take 3, and 1 is left for the target tables.
"""
UNIT_MEMORY_SHARE_COUNT = 3


class TargetConfig(ConfigSection):
    """What the selected signals should predict, track or reconstruct."""

    field: str | None = Field(None, min_length=1)
    """The field to predict. Records without it still contribute to windows."""
    kind: Literal["auto", "class", "number", "health", "coverage"] = "auto"
    """Without a field, `auto` means `coverage`. With one, it treats text, booleans and up to 32
    distinct integers as classes, and anything else as a number."""
    lead: int = Field(0, ge=0, le=MAX_WINDOW_STEPS)
    """Predict the target this many steps after the window ends."""
    context: tuple[str, ...] = ()
    """For `health`: names or globs of the signals that set the operating condition. Without them,
    conditions are detected from all signals."""

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        target_keys = f"{format_option('target')}, field"
        if self.field and self.kind in ("health", "coverage"):
            raise ValueError(
                f'{self.kind} needs no label, but the target is "{self.field}": '
                f"remove the target ({target_keys})"
            )
        if not self.field and self.kind in ("class", "number"):
            raise ValueError(f'name what to predict ({target_keys}), as kind is "{self.kind}"')
        if not self.field and self.lead:
            raise ValueError(f"name what to predict ({target_keys}), as lead is {self.lead}")
        if self.context and self.kind != "health":
            raise ValueError(
                f'context is for health ({format_option("health")}, kind = "health"), '
                f'but kind is "{self.kind}"'
            )
        return self

    @property
    def resolved_kind(self) -> str:
        """The `kind`, with `auto` resolved to `coverage` if there is no field."""
        if self.kind == "auto" and self.field is None:
            return "coverage"
        return self.kind

    @property
    def column(self) -> str:
        """The field name that a decoder reads as the target."""
        return self.field or NO_TARGET_FIELD


class CostGroupConfig(ConfigSection):
    """Signals that share one cost."""

    signals: list[str]
    """Names or globs of signals that arrive together, such as those of one CAN frame."""
    cost: NonNegativeFloat = 1.0
    """The cost of the group, counted once however many of its signals are selected."""


class SelectionConfig(ConfigSection):
    """How many signals to select, under which constraints, and from which features."""

    k: Annotated[int, Field(ge=1, le=MAX_K)] | Literal["auto"] = 8
    """The maximum number of signals, or `auto` for the fewest that retain `share` of the skill."""
    share: float = Field(0.98, gt=0, le=1)
    """With `k = "auto"`, the fraction of the best set's skill to retain."""
    max_k: int = Field(16, ge=1, le=MAX_K)
    """With `k = "auto"`, the largest set to try."""
    method: Method = "auto"
    """`auto` runs forward selection over the candidates of `mrmr`, `cmim` and `nfs`."""
    keep: tuple[str, ...] = ()
    """Names or globs of signals that are always selected. This overrides every filter."""
    exclude: tuple[str, ...] = ()
    """Names or globs of signals never to store or select."""
    budget: PositiveFloat | None = None
    """The maximum total cost of the selected signals, in any unit."""
    costs: dict[str, NonNegativeFloat] = Field(default={})
    """Cost by name or glob; the first match applies. Others cost 1, or 0 within a group."""
    groups: tuple[CostGroupConfig, ...] = ()
    """Groups of signals that share one cost."""
    windows: tuple[Annotated[int, Field(ge=2, le=MAX_WINDOW_STEPS)], ...] = Field(
        (8, 32), min_length=1, max_length=8
    )
    """The window lengths, in steps, that features are computed over."""
    hop: int = Field(8, ge=1, le=MAX_WINDOW_STEPS)
    """Steps between a unit's windows. The hop starts at 1 and doubles until it reaches this."""
    per_signal: int = Field(3, ge=1, le=64)
    """How many of a signal's features pass from stage one of mRMR to stage two."""
    relevance: Literal["mi", "su"] = "mi"
    """Mutual information divided by the target's entropy (`mi`), or symmetric uncertainty."""
    estimator: Literal["bins", "kde", "f_test"] = "bins"
    """For `health`: score signals from binned counts, or from raw values by a kernel estimate of
    mutual information (`kde`) or an F-test."""
    half_life: int = Field(262_144, ge=4096)
    """The number of windows after which the daemon's counts have halved. Files are not decayed."""
    seed: int = Field(0, ge=0, lt=1 << 24)
    """The seed of all random draws in window sampling and in studies."""

    @field_validator("windows")
    @classmethod
    def _sort_windows(cls, windows: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(sorted(set(windows)))

    @property
    def max_signal_count(self) -> int:
        """The largest number of signals that a search selects."""
        return self.max_k if self.k == "auto" else self.k


@dataclass(frozen=True)
class MemoryCaps:
    """The caps, in bytes, that depend only on `memory_limit`. The defaults are for 4 GiB."""

    reservoir_bytes: int = 256 << 20
    """For the window reservoir."""
    pair_table_bytes: int = 256 << 20
    """For the pair tables."""
    unit_bytes: int = 768 << 20
    """For the timelines and the most recent steps of all units."""


@dataclass(frozen=True)
class StudyOptions:
    """How one study departs from the config, after earlier ones have failed."""

    size_fraction: float = 1.0
    """The fraction of the sample and of the training steps to use."""
    failure_count: int = 0
    """Consecutive failures. After one, NFS starts from new weights and another seed."""
    force_cpu: bool = False


class TimingConfig(ConfigSection):
    """The time grid to which readings are resampled."""

    step: Duration | None = None
    """The step of the time grid. Wide rows need none; for other forms it is estimated."""
    staleness: Duration | None = None
    """How long a reading is forward-filled on the grid. The default is 1,024 steps."""


class PipelineConfig(ConfigSection):
    """All sections that a pipeline reads."""

    input: TimingConfig = TimingConfig()
    target: TargetConfig = TargetConfig()
    selection: SelectionConfig = SelectionConfig()
    nfs: NfsConfig = NfsConfig()
    memory_limit: ByteSize = Field("4GiB", validate_default=True)
    """The memory limit of the daemon's process. See [Limits](limits.md)."""

    @property
    def requires_study(self) -> bool:
        """Whether the selection depends on a study, and not on the sketch alone."""
        if self.target.field is None:
            return False
        return self.selection.method in ("auto", "nfs") or self.selection.k == "auto"

    @property
    def memory(self) -> MemoryCaps:
        """The caps that follow from `memory_limit`."""
        share_bytes = (self.memory_limit - RUNTIME_BYTES) // MEMORY_SHARE_COUNT
        return MemoryCaps(
            reservoir_bytes=share_bytes,
            pair_table_bytes=share_bytes,
            unit_bytes=UNIT_MEMORY_SHARE_COUNT * share_bytes,
        )

    @field_validator("memory_limit")
    @classmethod
    def _check_memory_limit(cls, limit: ByteSize) -> ByteSize:
        if limit < MIN_MEMORY_BYTES:
            raise ValueError(
                f'should be at least "{MIN_MEMORY_BYTES >> 20}MiB", not {limit.human_readable()}'
            )
        return limit

    @model_validator(mode="after")
    def _check_selection_suits_target(self) -> Self:
        selection = self.selection
        is_health = self.target.kind == "health"
        if selection.estimator != "bins" and not is_health:
            raise ValueError(
                f'selection.estimator is for health: "{selection.estimator}" cannot be used with '
                f'target.kind="{self.target.kind}". Remove selection.estimator'
            )
        if selection.k == "auto" and is_health:
            raise ValueError(
                'k="auto" needs a skill, which health does not measure: set k to a number'
            )
        if selection.method == "nfs" and not self.target.field:
            raise ValueError(
                f"the method nfs needs a named target ({format_option('target')}, target.field)"
            )
        return self
