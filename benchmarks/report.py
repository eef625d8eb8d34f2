"""Time a function, and print sigsift's result beside its baseline's, their ratio and the target."""

import time
from collections.abc import Callable

LABEL_WIDTH = 72


def measure_seconds(
    function: Callable[[], object],
    repeat_count: int = 1,
    clock: Callable[[], float] = time.perf_counter,
) -> float:
    """Return the shortest duration of `repeat_count` calls of `function`."""
    durations = []
    for _ in range(repeat_count):
        start_time = clock()
        function()
        durations.append(clock() - start_time)
    return min(durations)


def print_heading(title: str) -> None:
    """Print the title and the column names of a table."""
    print()
    _print_row(title, "sigsift", "baseline", "ratio", "target")


def print_measurement(label: str, value: float, target: str = "") -> None:
    """Print a result that has no baseline. `target` is the goal for `value`."""
    _print_row(f"  {label}", _format_number(value), "", "", target)


def print_rate_comparison(label: str, rate: float, baseline_rate: float, target: str = "") -> None:
    """Print two rates and sigsift's speedup, which should be at least `target`."""
    _print_comparison(label, rate, baseline_rate, rate / baseline_rate, target)


def print_duration_comparison(
    label: str, seconds: float, baseline_seconds: float, target: str = ""
) -> None:
    """Print two durations and sigsift's speedup, which should be at least `target`."""
    _print_comparison(label, seconds, baseline_seconds, baseline_seconds / seconds, target)


def print_cost_growth(label: str, large_cost: float, small_cost: float, max_ratio: float) -> None:
    """Print the costs of a large and a small input, whose ratio should be at most `max_ratio`."""
    ratio = large_cost / small_cost
    _print_comparison(label, large_cost, small_cost, ratio, f"at most {max_ratio:g}")


def _print_comparison(label: str, value: float, baseline: float, ratio: float, target: str) -> None:
    _print_row(
        f"  {label}", _format_number(value), _format_number(baseline), f"{ratio:.2f}", target
    )


def _print_row(label: str, value: str, baseline: str, ratio: str, target: str) -> None:
    print(f"{label:{LABEL_WIDTH}}{value:>11}{baseline:>11}{ratio:>8}  {target}", flush=True)


def _format_number(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"
