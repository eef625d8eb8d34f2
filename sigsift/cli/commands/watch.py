"""`sigsift watch`: print the selections that a daemon publishes."""

from pathlib import Path

from sigsift.config.loader import load_config
from sigsift.daemon.monitoring.log_config import start_logging
from sigsift.daemon.subscriber import SubscriberConfig, follow_selections
from sigsift.daemon.system import stop_on_signal
from sigsift.report.terminal import render_change, render_selection, stdout_console


def watch_selections(config_path: Path, *, as_json: bool) -> None:
    """Print selections until SIGTERM or Ctrl-C.

    With `as_json` every message is printed, and otherwise those with a new version or validation.
    """
    stop_event = stop_on_signal()
    config = load_config(SubscriberConfig, config_path)
    start_logging(config.log)
    previous_revision = None
    for selection in follow_selections(config, stop_event):
        revision = (selection.version, selection.validation)
        if as_json:
            print(selection.model_dump_json(ensure_ascii=True), flush=True)
        elif revision != previous_revision:
            change = render_change(selection)
            stdout_console.print(change, render_selection(selection), "", sep="\n")
        previous_revision = revision
