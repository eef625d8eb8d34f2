"""Decode the records of a topic into rows.

A parser (JSON, Avro, Protobuf) turns each payload into a document of plain Python values. A
`Decoder` (wide, long or CAN) extracts columns from the documents, and `RowBuilder` turns those
into a `RowBatch`. A format's library is imported only when that format is used.
"""

from sigsift.connectors.formats.config_suggestions import suggest_input_config
from sigsift.connectors.formats.decoder import Decoder
from sigsift.connectors.formats.factory import create_decoder
from sigsift.connectors.formats.field_limiter import IGNORED_FIELD_REASONS
from sigsift.connectors.formats.records import REJECTION_REASONS, Record

__all__ = [
    "IGNORED_FIELD_REASONS",
    "REJECTION_REASONS",
    "Decoder",
    "Record",
    "create_decoder",
    "suggest_input_config",
]
