"""The metadata that `sigsift export` stores with a model. docs/models.md describes its fields."""

from typing import Literal, Self

from pydantic import BaseModel, Field

from sigsift.config.schema import Config
from sigsift.message import Target
from sigsift.selectors.results import GroupKind, TrainedModel

MODEL_CARD_FILE_NAME = "sigsift.json"
"""The card's name among the extra files of the `torch.export` archive."""


class ModelSkill(BaseModel):
    """How well the exported model predicts held-out data."""

    metric: str
    selected: float
    all_signals: float
    """The skill of a second model, trained alike on every signal that passed the filters."""
    held_out: GroupKind
    windows: int


class ModelCard(BaseModel):
    """Describes the input, the output and the skill of an exported model."""

    schema_version: Literal[1] = Field(1, serialization_alias="schema")
    signals: list[str]
    window: int
    step: float | None
    """In seconds, or None if each row is a step."""
    target: Target
    lead: int
    classes: list[str | float] | None
    model: str
    preset: str
    epochs: int
    skill: ModelSkill

    @classmethod
    def from_model(
        cls, model: TrainedModel, signals: list[str], config: Config, grid_step: float | None
    ) -> Self:
        """Return the card of `model`. `grid_step` is the step that the pipeline used, if any."""
        return cls(
            signals=signals,
            window=model.window_steps,
            step=grid_step or config.input.step,
            target=Target(kind="class" if model.classes else "number", name=config.target.field),
            lead=config.target.lead,
            classes=model.classes,
            model=config.nfs.model,
            preset=config.nfs.preset,
            epochs=model.epoch_count,
            skill=ModelSkill(
                metric=model.metric,
                selected=model.skill,
                all_signals=model.all_signals_skill,
                held_out=model.held_out,
                windows=model.test_window_count,
            ),
        )
