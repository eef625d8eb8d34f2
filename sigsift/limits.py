"""Fixed limits on the input, which bound the memory and time that a faulty producer can use."""

MAX_SIGNALS = 4096
"""Distinct signal names in one input. `memory_limit` decides how many of them are tracked."""
MAX_CLASSES = 64
"""Classes of one target. Each class adds a row to every contingency table."""
MAX_LABEL_NAMES = 1024
"""Stored spellings of text labels. It exceeds `MAX_CLASSES`, as some labels never get a class."""
MAX_NAME_LENGTH = 256
"""Characters in a signal name, including the keys of the objects that it is nested in."""
MAX_TEXT_LENGTH = 256
"""Characters in a text value or a record key. Longer text is neither a reading nor an id."""
MAX_DEPTH = 32
"""Levels of nesting in a record. It also ends the traversal of a recursive schema."""
MAX_RECORD_BYTES = 4 << 20
"""The size of one payload: four times Kafka's default limit for a message."""
MAX_RECORD_VALUES = 1 << 20
"""Values decoded from one record, including those that rows inherit or a schema fills in."""
