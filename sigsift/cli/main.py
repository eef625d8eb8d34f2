"""Define the subcommands. Each imports its implementation when it runs, so `--help` is fast."""

import sys

import typer

from sigsift.cli import options
from sigsift.config.option_keys import get_config_overrides
from sigsift.daemon.system import configure_process
from sigsift.errors import SigsiftError

app = typer.Typer(
    help="Select the most informative signals of a sensor stream, with the reason for each choice.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def demo() -> None:
    """Watch the daemon select signals from a simulated fleet. Needs no broker."""
    from sigsift.cli.commands.demo import run_demo

    run_demo()


@app.command()
def run(config: options.ConfigFile, role: options.Role = "all") -> None:
    """Run the daemon. It reads the input topic and publishes selections until SIGTERM."""
    from sigsift.cli.commands.run import run_daemon

    run_daemon(config, role)


@app.command()
def reset(config: options.ConfigFile) -> None:
    """Archive the daemon's state. Its next run starts from scratch."""
    from sigsift.cli.commands.reset import reset_state

    reset_state(config)


@app.command()
def select(
    files: options.Files,
    unit: options.UnitColumn = None,
    time: options.TimeColumn = None,
    target: options.TargetColumn = None,
    health: options.HealthFlag = False,
    context: options.ContextColumns = None,
    kind: options.TargetKind = None,
    lead: options.Lead = None,
    k: options.MaxSignalCount = None,
    window: options.WindowLengths = None,
    method: options.Method = None,
    exclude: options.ExcludePatterns = None,
    keep: options.KeepPatterns = None,
    budget: options.Budget = None,
    step: options.Step = None,
    signal: options.SignalColumn = None,
    value: options.ValueColumn = None,
    dbc: options.DbcFile = None,
    config: options.OptionalConfigFile = None,
    json: options.JsonFlag = False,
    report: options.ReportFile = None,
) -> None:
    """Select signals from files. They predict --target, track --health, or reconstruct the rest."""
    from sigsift.cli.commands.select import select_from_files

    kind = "health" if health else kind
    overrides = get_config_overrides(locals())
    select_from_files(files, config, overrides, as_json=json, report_path=report)


@app.command()
def evaluate(
    files: options.Files,
    unit: options.UnitColumn = None,
    time: options.TimeColumn = None,
    target: options.TargetColumn = None,
    kind: options.TargetKind = None,
    k: options.MaxSignalCount = None,
    window: options.WindowLengths = None,
    exclude: options.ExcludePatterns = None,
    step: options.Step = None,
    signal: options.SignalColumn = None,
    value: options.ValueColumn = None,
    dbc: options.DbcFile = None,
    preset: options.Preset = None,
    model: options.Model = None,
    epochs: options.Epochs = None,
    sweep: options.SweepFlag = False,
    config: options.OptionalConfigFile = None,
    json: options.JsonFlag = False,
) -> None:
    """Compare mRMR, NFS and AgnoS on files. Each is scored on held-out data."""
    from sigsift.cli.commands.evaluate import evaluate_methods

    overrides = get_config_overrides(locals())
    evaluate_methods(files, config, overrides, as_json=json, sweep=sweep)


@app.command()
def export(
    output: options.ModelFile,
    files: options.OptionalFiles = None,
    unit: options.UnitColumn = None,
    time: options.TimeColumn = None,
    target: options.TargetColumn = None,
    kind: options.TargetKind = None,
    lead: options.Lead = None,
    k: options.MaxSignalCount = None,
    window: options.WindowLengths = None,
    method: options.Method = None,
    exclude: options.ExcludePatterns = None,
    keep: options.KeepPatterns = None,
    budget: options.Budget = None,
    step: options.Step = None,
    signal: options.SignalColumn = None,
    value: options.ValueColumn = None,
    dbc: options.DbcFile = None,
    preset: options.Preset = None,
    model: options.Model = None,
    epochs: options.Epochs = None,
    config: options.OptionalConfigFile = None,
    json: options.JsonFlag = False,
) -> None:
    """Train a model on the selected signals. It is written as a torch.export archive."""
    from sigsift.cli.commands.export import export_model

    overrides = get_config_overrides(locals())
    export_model(files or [], config, overrides, output_path=output, as_json=json)


@app.command()
def replay(
    files: options.Files,
    bootstrap_servers: options.BootstrapServers,
    topic: options.Topic,
    unit: options.KeyColumn = None,
    config: options.SecurityConfigFile = None,
) -> None:
    """Write files to a topic, one JSON object per row."""
    from sigsift.cli.commands.replay import replay_files

    replay_files(files, bootstrap_servers, topic, unit, config)


@app.command()
def simulate(bootstrap_servers: options.BootstrapServers, topic: options.Topic) -> None:
    """Write the demo's simulated fleet to a topic, until SIGTERM."""
    from sigsift.cli.commands.simulate import simulate_fleet

    simulate_fleet(bootstrap_servers, topic)


@app.command()
def watch(config: options.ConfigFile, json: options.JsonFlag = False) -> None:
    """Print the current selection, then each change."""
    from sigsift.cli.commands.watch import watch_selections

    watch_selections(config, as_json=json)


@app.command()
def check(config: options.ConfigFile) -> None:
    """Check the config and the connection. Decode a sample, and estimate memory."""
    from sigsift.cli.commands.check import check_config

    check_config(config)


def main() -> None:
    """Run the command. A `SigsiftError` is logged without a traceback and sets the exit status."""
    configure_process()
    try:
        app()
    except SigsiftError as error:
        from sigsift.daemon.monitoring.log_config import log_failure

        log_failure(error)
        sys.exit(error.exit_status)
