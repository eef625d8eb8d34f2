"""Convert a state from an earlier checkpoint format to the current one.

To change the keys, nesting or array types of any `state_dict()`:

1. Write a function that converts a state in the current format N to format N + 1, and add it to
   `MIGRATIONS` under N. It must not call code that a later release may change.
2. Increase `serialization.CHECKPOINT_FORMAT` to N + 1.
3. Release it with samples of the new format in tests/checkpoints, and keep the earlier ones.

Until a format is released, further changes extend its migration.
"""

from collections.abc import Callable

from sigsift.batches import StateDict
from sigsift.connectors.checkpoint.migrate_format_1 import migrate_format_1

Migration = Callable[[StateDict], StateDict]
"""Returns the state in the next format. It may modify and return its argument."""

FIRST_FORMAT = 1
"""The checkpoint format of the first release."""

MIGRATIONS: dict[int, Migration] = {1: migrate_format_1}
"""Maps each earlier format N to the function that converts a state from N to N + 1."""


class MigrationError(Exception):
    """An intact state could not be converted to the next format."""


def migrate_state(state: StateDict, from_format: int, to_format: int) -> StateDict:
    """Return `state` converted from `from_format` to `to_format`, one format at a time.

    `state` may be modified. Raises `MigrationError` if a migration is missing or fails. Its message
    omits the text of the cause, which could quote a unit id or a position from the state.
    """
    for source_format in range(from_format, to_format):
        step = f"the migration from format {source_format} to {source_format + 1}"
        if source_format not in MIGRATIONS:
            raise MigrationError(f"{step} is missing")
        try:
            state = MIGRATIONS[source_format](state)
        except MemoryError:
            raise
        except Exception as error:
            raise MigrationError(f"{step} failed with {type(error).__name__}") from error
    return state
