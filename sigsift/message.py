"""The selection message, which is published to Kafka, served over HTTP and printed.

A later release may add fields, and new values to any field that lists its values. These models
preserve both, so that upgrading the daemon does not break a subscriber. They reject only a
different `schema`. The docstrings here become docs/selection.schema.json.
"""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

Method = Literal["auto", "mrmr", "cmim", "nfs"]
Kind = Literal["class", "number", "health", "coverage"]
Reason = Literal[
    "constant",
    "noise",
    "insufficient_data",
    "redundant",
    "outranked",
    "over_budget",
    "counter",
    "checksum",
    "accumulator",
    "position",
    "target_twin",
    "excluded",
    "missing",
    "stuck",
    "context",
]


def _create_optional_field(alias: str | None = None) -> Any:
    """Return a field that defaults to None, and is omitted from the JSON when it is None."""
    return Field(default=None, alias=alias, exclude_if=lambda value: value is None)


class _MessageModel(BaseModel):
    """The base of every object in the message: immutable, and tolerant of unknown fields."""

    model_config = ConfigDict(
        frozen=True,
        extra="allow",
        populate_by_name=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
    )


class Target(_MessageModel):
    """What the signals were selected for."""

    kind: Kind | str
    """`class` and `number` predict a field. `health` and `coverage` need no label."""
    name: str | None
    """The predicted field, or null for `health` and `coverage`."""


class Signal(_MessageModel):
    """A selected signal."""

    name: str
    """The signal's name, as spelled in the input."""
    features: list[str]
    """The window statistics that carry its information, best first."""
    relevance: float
    """How much information its best feature alone gives about the target, from 0 to 1."""
    redundancy: float
    """Its highest symmetric uncertainty with a signal listed before it, from 0 to 1."""
    units: int | None = _create_optional_field()
    """The number of sampled units that send it."""


class Dropped(_MessageModel):
    """A signal that is in the input and was not selected."""

    name: str
    """The signal's name, as spelled in the input."""
    reason: Reason | str
    """Why it was not selected."""
    units: int | None = _create_optional_field()
    """The number of sampled units that send it. Absent if its values are not stored."""
    twin: str | None = _create_optional_field(alias="with")
    """The selected signal that makes it redundant."""
    r2: float | None = _create_optional_field()
    """For `coverage`: the held-out R² of its reconstruction from the selected signals."""
    sources: list[str] | None = _create_optional_field(alias="from")
    """For `coverage`: the selected signals from which it is reconstructed."""


class Validation(_MessageModel):
    """Skill: how well a small model predicts units or time blocks that it was not trained on."""

    metric: Literal["r2", "auc", "balanced_accuracy"] | str
    """The measure of skill: `r2` for a number, `auc` for two classes, else `balanced_accuracy`."""
    selected: float
    """The skill with the selected signals."""
    all_signals: float
    """The skill with all signals that passed the filters."""
    random: float
    """The mean skill with random sets of as many signals as were selected."""
    curve: list[float] = []
    """The skill with the first selected signal, the first two, and so on."""
    held_out: Literal["units", "time_blocks"] | str = "groups"
    """The kind of group that was held out."""
    groups: int = 0
    """The number of such groups in the sample."""
    windows: int = 0
    """The number of windows in the sample."""


class Health(_MessageModel):
    """The health index. A higher value means more degradation."""

    degrades: bool
    """Whether the index increases with age across units. If not, no signal is selected."""
    monotonicity: float
    """The fraction of increases minus the fraction of decreases, averaged over units."""
    trendability: float
    """The rank correlation of the index with age, averaged over units."""
    prognosability: float
    """How similar the units' final index values are, from 0 to 1."""
    conditions: int
    """The number of operating conditions that were detected."""
    loadings: dict[str, float]
    """Each signal's weight in the index, applied to its z-score within the operating condition."""
    most_redundant: list[str]
    """The two signals that share the most information."""


class ObjectiveResult(_MessageModel):
    """The fields of the message that depend on the kind of target."""

    signals: list[Signal]
    """The selected signals, best first. There may be fewer than k, or none."""
    dropped: list[Dropped]
    """Every other signal in the input, with the reason that it was not selected."""
    warnings: list[str] = []
    """Warnings for a person to read. Do not parse them."""
    rankings: dict[str, list[str]]
    """By method, the signals that this method alone would select, best first."""
    validation: Validation | None = None
    """The skill of the selection, or null until it has been scored on held-out data."""
    context: list[str] | None = _create_optional_field()
    """For `health`: the signals that identify the operating condition."""
    health: Health | None = _create_optional_field()
    """For `health`: the index for which the signals were selected."""


class SelectionResult(ObjectiveResult):
    """The pipeline's selection, before it is given a stream and a version."""

    method: Method | str
    """The configured `selection.method`."""
    target: Target
    """What the signals were selected for."""
    windows: int
    """The number of windows counted. With a target field, only labelled windows count."""
    settled: bool = False
    """Whether more data of the same kind is unlikely to change the set, so it is safe to deploy."""
    sufficient_k: int | None = None
    """How many of the first signals already give 98% of the selection's skill above chance."""

    @property
    def names(self) -> list[str]:
        """The names of the selected signals, best first."""
        return [signal.name for signal in self.signals]


class Selection(SelectionResult):
    """One published selection. `version` increases only when the set of signals changes."""

    schema_version: Literal[1] = Field(1, alias="schema")
    """The version of this format. It changes only if a field is removed or changes meaning."""
    stream: str
    """The name of the stream, which is also the key of the Kafka record."""
    version: int
    """The version of the set, from 1. Order and scores can be updated within a version."""
    created_at: datetime
    """When this message was created."""
    added: list[str]
    """The signals that are in this version and were not in the previous one."""
    removed: list[str]
    """The signals that were in the previous version and are not in this one."""

    @classmethod
    def from_result(
        cls, previous: "Selection | None", result: SelectionResult, stream: str, now: datetime
    ) -> "Selection":
        """Return the message that follows `previous`.

        If the set of signals is unchanged, so are `version`, `added` and `removed`.
        """
        previous_names = previous.names if previous else []
        added = [name for name in result.names if name not in previous_names]
        removed = [name for name in previous_names if name not in result.names]
        if previous is None:
            version = 1
        elif added or removed:
            version = previous.version + 1
        else:
            version = previous.version
            added = previous.added
            removed = previous.removed
        return cls(
            **dict(result),
            stream=stream,
            version=version,
            created_at=now.replace(microsecond=0),
            added=added,
            removed=removed,
        )
