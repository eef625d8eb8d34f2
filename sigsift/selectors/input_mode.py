"""The components that differ between an unbounded stream and finite input such as a file."""

from dataclasses import dataclass

from sigsift.limits import MAX_CLASSES
from sigsift.selectors.adaptive_selector import AdaptiveSelector
from sigsift.selectors.config import PipelineConfig
from sigsift.selectors.labels.encoder import FREE_CLASS_COUNT, LabelEncoder
from sigsift.selectors.online_selector import OnlineSelector
from sigsift.selectors.windowing.timeline_splitter import TimelineSplitter
from sigsift.selectors.windowing.unit_admission import CANDIDATE_ID_CAPACITY
from sigsift.selectors.windowing.window_builder import WindowBuilder


@dataclass(frozen=True)
class InputMode:
    """The selector and the cardinality guards that suit one kind of input."""

    selector_class: type[OnlineSelector]
    free_class_count: int
    """How many labels become classes at first sight. Later ones must recur first."""
    candidate_id_capacity: int
    """How many unit ids can wait to recur before they get a slot. With 0, none has to wait."""
    is_stream: bool
    """Whether rows arrive in real time and without end, so that waiting for them has a cost."""

    def create_window_builder(
        self, config: PipelineConfig, builder_count: int = 1
    ) -> WindowBuilder:
        """Create one of `builder_count` builders that share `config.memory_limit`."""
        label_encoder = LabelEncoder(config.target, self.free_class_count)
        timeline_splitter = TimelineSplitter(self.candidate_id_capacity)
        return WindowBuilder(
            config, label_encoder, timeline_splitter, self.is_stream, builder_count
        )


STREAM_MODE = InputMode(AdaptiveSelector, FREE_CLASS_COUNT, CANDIDATE_ID_CAPACITY, is_stream=True)
"""A stream changes over time, and a faulty producer can add labels and unit ids without end."""

FINITE_MODE = InputMode(
    OnlineSelector, free_class_count=MAX_CLASSES, candidate_id_capacity=0, is_stream=False
)
"""All of a file counts. It may list its units one after another, so an id need not recur."""
