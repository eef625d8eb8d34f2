"""Render selections and progress on a terminal.

Signal names come from the user's data, so they are escaped and never interpreted as markup.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console, Group, RenderableType
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from sigsift.message import Dropped, Health, Selection, Validation

stdout_console = Console(markup=False, highlight=False, emoji=False)
stderr_console = Console(markup=False, highlight=False, emoji=False, stderr=True)

MAX_LISTED_NAMES = 24
"""Where a list of signals is truncated, so that a fleet with thousands stays readable."""

METRIC_LABELS = {"r2": "R²", "auc": "AUC", "balanced_accuracy": "balanced accuracy"}


class PlainTable(Table):
    """A table without borders, in which long cells wrap."""

    def __init__(self) -> None:
        super().__init__(box=None, header_style="dim", pad_edge=False)

    def add_text_column(self, heading: str) -> None:
        """Add a left-aligned column."""
        self.add_column(heading, justify="left", overflow="fold")

    def add_number_column(self, heading: str) -> None:
        """Add a right-aligned column."""
        self.add_column(heading, justify="right", overflow="fold")


def escape_control_characters(text: str) -> str:
    r"""Escape unprintable characters, which could control a terminal or forge a log line.

    >>> print(escape_control_characters("°C\x1b[2J\n"))
    °C\x1b[2J\n
    """
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def format_identifier(identifier: str) -> str:
    """Return an identifier such as `time_blocks` as words."""
    return identifier.replace("_", " ")


def get_metric_label(validation: Validation) -> str:
    """Return the display name of the metric, or its identifier if it is from a later release."""
    return METRIC_LABELS.get(validation.metric, validation.metric)


def describe_evidence(selection: Selection) -> str:
    """Return one line that says whether the set is settled, and if fewer signals would suffice."""
    if selection.settled:
        line = "Settled: more data of the same kind is unlikely to change this set."
    else:
        line = "Not settled: more data or a study may change this set."
    count = selection.sufficient_k
    if count and count < len(selection.signals):
        subject = "signal gives" if count == 1 else f"{count} signals give"
        line += f" The first {subject} 98% of the skill."
    return line


@contextmanager
def show_progress(label: str, is_determinate: bool = True) -> Iterator[Callable[[float], None]]:
    """Show a progress bar during the block, if standard error is a terminal.

    Yields a function that sets the completed fraction, which an indeterminate bar does not show.
    """
    if not stderr_console.is_terminal:  # In rich 13, a disabled bar still prints a line break.
        yield lambda fraction: None
        return
    with Progress(console=stderr_console, transient=True) as progress:
        task = progress.add_task(label, total=1 if is_determinate else None)
        yield lambda fraction: progress.update(task, completed=fraction)


def render_selection(selection: Selection) -> RenderableType:
    """Return the selected and dropped signals as tables, followed by the scores and warnings."""
    blocks: list[RenderableType] = [_render_heading(selection), ""]
    if selection.signals:
        blocks += [_render_selected_signals(selection), ""]
    if selection.dropped:
        blocks += [_render_dropped_signals(selection), ""]
    if selection.validation:
        has_target_field = selection.target.name is not None
        blocks.append(_render_validation(selection.validation, has_target_field))
    if selection.health:
        blocks.append(_render_health(selection.health, selection.context or []))
    blocks.append(Text(describe_evidence(selection)))
    for warning in selection.warnings:
        blocks.append(Text(f"Warning: {escape_control_characters(warning)}", "yellow"))
    return Group(*blocks)


def render_change(selection: Selection) -> Text:
    """Return one line with the version, and the signals that it added and removed."""
    line = Text.assemble(
        (f"Version {selection.version}", "bold"), f" at {selection.windows:,} windows"
    )
    for name in selection.added:
        line.append(f"  +{escape_control_characters(name)}", "green")
    for name in selection.removed:
        line.append(f"  -{escape_control_characters(name)}", "red")
    return line


def _render_heading(selection: Selection) -> Text:
    target = selection.target
    objective = f"{target.name} ({target.kind})" if target.name else target.kind
    selected_count = len(selection.signals)
    signal_count = selected_count + len(selection.dropped)
    return Text.assemble(
        (f"{selected_count} of {signal_count} signals", "bold"),
        f" for {escape_control_characters(objective)}, from {selection.windows:,} windows",
    )


def _render_selected_signals(selection: Selection) -> Table:
    curve = selection.validation.curve if selection.validation else []
    table = PlainTable()
    table.add_number_column("")
    table.add_text_column("signal")
    table.add_number_column("relevance")
    table.add_number_column("redundancy")
    if curve:
        table.add_number_column("skill")
    table.add_text_column("features")
    for index, signal in enumerate(selection.signals):
        scores = [signal.relevance, signal.redundancy]
        if index < len(curve):
            scores.append(curve[index])
        table.add_row(
            str(index + 1),
            Text(escape_control_characters(signal.name), "bold cyan"),
            *[f"{score:.3f}" for score in scores],
            escape_control_characters(", ".join(signal.features)),
        )
    return table


def _render_dropped_signals(selection: Selection) -> Table:
    labels_by_reason = defaultdict(list)
    for signal in selection.dropped:
        labels_by_reason[signal.reason].append(_format_dropped_signal(signal))
    table = PlainTable()
    table.add_text_column("dropped as")
    table.add_text_column("")
    for reason, labels in sorted(labels_by_reason.items()):
        listing = escape_control_characters(", ".join(labels[:MAX_LISTED_NAMES]))
        if len(labels) > MAX_LISTED_NAMES:
            listing += f" and {len(labels) - MAX_LISTED_NAMES} more"
        table.add_row(escape_control_characters(reason), Text(listing))
    return table


def _format_dropped_signal(signal: Dropped) -> str:
    """Return the signal's name, with the selected signals that replace it."""
    if signal.r2 and signal.sources:
        return f"{signal.name} (R² {signal.r2:.2f} from {' + '.join(signal.sources)})"
    if signal.twin:
        return f"{signal.name} (with {signal.twin})"
    return signal.name


def _render_validation(validation: Validation, has_target_field: bool) -> Text:
    label = f"{get_metric_label(validation)} on held-out {format_identifier(validation.held_out)}: "
    line = Text(escape_control_characters(label))
    line.append(f"{validation.selected:.3f} selected", "bold")
    if has_target_field:  # For coverage, the skill with all signals is always 1.
        line.append(f", {validation.all_signals:.3f} all signals")
    line.append(f", {validation.random:.3f} random sets")
    return line


def _render_health(health: Health, context: list[str]) -> Text:
    label = "Health index"
    if context:
        label += f" in {health.conditions} conditions, identified by {', '.join(context)}"
    return Text(
        f"{escape_control_characters(label)}: monotonicity {health.monotonicity:.2f}, "
        f"trendability {health.trendability:.2f}, prognosability {health.prognosability:.2f}"
    )
