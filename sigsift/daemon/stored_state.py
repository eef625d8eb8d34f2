"""Load a daemon's latest checkpoint, for commands that may run while the daemon does."""

from sigsift.config.schema import DaemonConfig
from sigsift.connectors.checkpoint.store import read_latest_state
from sigsift.daemon.checkpointer import restore_checkpoint
from sigsift.daemon.components import SelectorComponents, create_components
from sigsift.daemon.service import SelectionService
from sigsift.errors import InputError


def load_stored_components(config: DaemonConfig) -> SelectorComponents:
    """Return the components as last checkpointed. It takes no lock and changes no file."""
    checkpoint = read_latest_state(config.state_dir)
    if checkpoint is None:
        raise InputError(f"{config.state_dir}: holds no checkpoint yet. Run the daemon first.")
    components = create_components(config, checkpoint["fingerprint"]["--role"])
    restore_checkpoint(components, checkpoint)
    return components


def load_stored_service(config: DaemonConfig) -> SelectionService:
    """Return the published selection and its pipeline, as last checkpointed."""
    return load_stored_components(config).service
