"""Declare the command-line options, most of which several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

# Input

Files = Annotated[
    list[Path],
    Argument(metavar="FILE...", help="Tables, Parquet, JSON lines or CAN logs, gzipped or not."),
]
OptionalFiles = Annotated[
    list[Path] | None,
    Argument(metavar="[FILE]...", help="Default: the checkpoint of the daemon in --config."),
]
ConfigFile = Annotated[Path, Option(metavar="FILE", help="The TOML config.")]
OptionalConfigFile = Annotated[
    Path | None, Option(metavar="FILE", help="A TOML config. Options override its keys.")
]
UnitColumn = Annotated[
    str | None, Option(metavar="COL", help="The unit id. Default: each file is one unit.")
]
TimeColumn = Annotated[str | None, Option(metavar="COL", help="The time or cycle number.")]
SignalColumn = Annotated[
    str | None, Option(metavar="COL", help="With one reading per row: the signal's name.")
]
ValueColumn = Annotated[
    str | None, Option(metavar="COL", help="With one reading per row: the signal's value.")
]
Step = Annotated[
    str | None, Option(metavar="100ms", help="Resample the readings to a grid with this step.")
]
DbcFile = Annotated[Path | None, Option(metavar="FILE", help="Decode CAN logs with this DBC.")]

# Target

TargetColumn = Annotated[
    str | None, Option(metavar="COL", help="The label or quantity to predict.")
]
TargetKind = Annotated[
    str | None,
    Option(metavar="class|number", help="The target's kind. Default: inferred from its values."),
]
Lead = Annotated[int | None, Option(metavar="N", help="Predict N steps ahead.")]
HealthFlag = Annotated[bool, Option("--health", help="Select the signals that track degradation.")]
ContextColumns = Annotated[
    list[str] | None,
    Option(metavar="COL", help="With --health: sets the operating condition. Repeatable."),
]

# Selection

MaxSignalCount = Annotated[
    str | None, Option("--k", metavar="N|auto", help="The most signals to select. Default: 8.")
]
WindowLengths = Annotated[
    list[int] | None,
    Option(metavar="N", help="A window length in steps. Repeatable. Default: 8 and 32."),
]
Method = Annotated[
    str | None, Option(metavar="auto|mrmr|cmim|nfs", help="The selection method. Default: auto.")
]
ExcludePatterns = Annotated[
    list[str] | None, Option(metavar="GLOB", help="Never select these signals. Repeatable.")
]
KeepPatterns = Annotated[
    list[str] | None, Option(metavar="GLOB", help="Always select these signals. Repeatable.")
]
Budget = Annotated[float | None, Option(help="The highest total cost of the selected signals.")]

# Training

Preset = Annotated[str | None, Option(metavar="default|paper", help="The NFS training settings.")]
Model = Annotated[
    str | None,
    Option(metavar="NAME", help="lstm (default), resnet, mcnn, mcdcnn, tlenet or transformer."),
]
Epochs = Annotated[int | None, Option(metavar="N", help="The training epochs of each network.")]
SweepFlag = Annotated[bool, Option("--sweep", help="Also evaluate 1, 2, 4, 8, ... signals.")]

# Kafka

Role = Annotated[
    Literal["all", "reader", "selector"],
    Option(help="To scale out, run several readers and one selector."),
]
BootstrapServers = Annotated[str, Option(metavar="HOST:PORT", help="The Kafka brokers.")]
Topic = Annotated[
    str, Option(metavar="NAME", help="The topic to write to. Created if it does not exist.")
]
KeyColumn = Annotated[
    str | None, Option(metavar="COL", help="The unit id, which becomes the record key.")
]
SecurityConfigFile = Annotated[
    Path | None, Option(metavar="FILE", help="A TOML config, for its TLS and SASL keys.")
]

# Output

JsonFlag = Annotated[bool, Option("--json", help="Print JSON.")]
ReportFile = Annotated[Path | None, Option(metavar="FILE", help="Also write an HTML report.")]
ModelFile = Annotated[Path, Option(metavar="FILE.pt2", help="The torch.export archive to write.")]
