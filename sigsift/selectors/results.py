"""The statistics, study results, chart data and evaluations that the pipeline returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

from pydantic import BaseModel

from sigsift.batches import Floats, StateDict
from sigsift.message import Kind, Reason, Validation

GroupKind: TypeAlias = Literal["units", "time_blocks"]
"""What is held out together when a score is validated."""


@dataclass(frozen=True)
class StudyResult:
    """The signals that one study selected, with their validation."""

    signals: list[str]
    """The selected signals, best first."""
    nfs_ranking: list[str]
    agnos_ranking: list[str]
    validation: Validation
    window_count: int
    """The selector's window count when the study's input was created."""
    device: str
    """Where NFS was trained."""
    nfs_state: StateDict
    """The NFS weights from which the next study starts."""

    def state_dict(self) -> StateDict:
        return {
            "signals": self.signals,
            "nfs_ranking": self.nfs_ranking,
            "agnos_ranking": self.agnos_ranking,
            "validation": self.validation.model_dump(),
            "window_count": self.window_count,
            "device": self.device,
            "nfs_state": self.nfs_state,
        }

    @classmethod
    def from_state_dict(cls, state: StateDict) -> "StudyResult":
        return cls(
            signals=state["signals"],
            nfs_ranking=state["nfs_ranking"],
            agnos_ranking=state["agnos_ranking"],
            validation=Validation(**state["validation"]),
            window_count=state["window_count"],
            device=state["device"],
            nfs_state=state["nfs_state"],
        )


@dataclass(frozen=True)
class WindowingStats:
    """What the windowing stage has seen of the input."""

    signals: Mapping[str, Reason | None]
    """Every signal name seen, with the reason if its values are not stored. A live view."""
    unit_count: int
    unit_capacity: int
    """How many units `memory_limit` can hold at a time."""
    step: float | None
    """The step of the time grid, or None if each row is a step or none has been chosen yet."""
    resent_row_count: int


@dataclass(frozen=True)
class PipelineStats(WindowingStats):
    """The counters of a selection pipeline at one moment."""

    target_kind: Kind
    window_count: int
    is_fitted: bool
    """Whether there are enough windows to compute a selection."""
    drift_count: int
    epoch_start: int
    """The window count at which earlier evidence was last discarded, or 0."""
    study_result: StudyResult | None
    """The most recent result that was applied."""


@dataclass(frozen=True)
class MemoryEstimate:
    """How `memory_limit` would be spent on the signals seen so far."""

    signal_count: int
    max_signal_count: int
    bytes_by_component: dict[str, int]
    """The most that each component can grow to."""


@dataclass(frozen=True)
class RedundancyMatrix:
    """The pairwise redundancy of the selected signals and their closest alternatives."""

    names: list[str]
    features: list[str]
    """The feature by which each signal is compared: its best, or under coverage its value."""
    redundancy: Floats
    """(signals, signals): symmetric uncertainty, like `redundancy` in the message."""


@dataclass(frozen=True)
class DegradationCurves:
    """The health index against age in steps, over the windows in the reservoir."""

    unit_curves: list[Floats]
    """(points, 2) of age and index for a few units, from the least sampled to the most."""
    percentile_curves: Floats
    """(3, points, 2): the 10th, 50th and 90th percentile over all units."""
    unit_count: int


@dataclass(frozen=True)
class ChartData:
    """The arrays behind the report's charts. They hold no reading and identify no unit."""

    response_curves: dict[str, Floats]
    """By selected signal, the target's mean in each occupied bin of its best feature."""
    redundancy: RedundancyMatrix
    degradation: DegradationCurves | None = None


class StageScores(BaseModel):
    """The cost and the skill of one-stage or two-stage mRMR."""

    pair_tables: int
    """The mean number of pair tables computed in one selection."""
    skill: dict[str, float]
    """Balanced accuracy on held-out groups, by model."""


class MethodScores(BaseModel):
    """One method's ranking, and the skill of its top k signals."""

    ranking: list[str]
    skill: dict[int, float | None]
    """By k. A method may select fewer than k signals; with none, its skill is None."""


class MethodComparison(BaseModel):
    """The scores of several ranking methods under one metric and model."""

    metric: str
    model: str
    all_signals: float | None
    methods: dict[str, MethodScores]


@dataclass(frozen=True)
class Evaluation:
    """The comparisons that `sigsift evaluate` prints."""

    held_out: GroupKind
    stages: dict[str, StageScores]
    """`one_stage` and `two_stage`, or empty if there is no labelled target."""
    methods: MethodComparison


@dataclass(frozen=True)
class TrainedModel:
    """A model of the target that reads only the selected signals."""

    export_archive: Callable[[dict[str, str]], bytes]
    """Returns the `torch.export` archive, with the given text files added by name."""
    window_steps: int
    classes: list[str | float] | None
    """The label of each output, or None if the target is a number."""
    epoch_count: int
    metric: str
    skill: float
    all_signals_skill: float
    """The skill of a second model, trained alike on every signal that passed the filters."""
    held_out: GroupKind
    test_window_count: int
