"""Decode a file with a topic's decoder. JSON lines, CAN logs and long tables are read this way."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from sigsift.batches import RowBatch
from sigsift.connectors.files.source import ColumnMapping, WarningCallback
from sigsift.connectors.formats.decoder import Decoder
from sigsift.connectors.formats.documents import parse_json
from sigsift.connectors.formats.factory import assemble_decoder
from sigsift.connectors.formats.type_inference import FieldTypeInference
from sigsift.errors import InputError
from sigsift.limits import MAX_NAME_LENGTH, MAX_SIGNALS

MAX_SPARSE_BATCH_RECORDS = 8192
"""Each reading may become a whole row, so this bounds a batch to 128 MiB at `MAX_SIGNALS`."""

BatchT = TypeVar("BatchT")


def decode_file(
    path: Path,
    mapping: ColumnMapping,
    batches: Iterable[BatchT],
    decode_batch: Callable[[Decoder, BatchT], RowBatch],
    warn: WarningCallback,
    numeric_fields: Collection[str] = (),
) -> Iterator[RowBatch]:
    """Yield the rows of `batches` under their output names, then report the decoder's warnings.

    `decode_batch` is `Decoder.decode` or `Decoder.decode_rows`. `numeric_fields` are known from the
    file's sample. A field over a limit raises InputError: unlike a stream, a file can be fixed.
    """
    key_fields = mapping.key_fields
    config = mapping.config.model_copy(update={"unit": key_fields.unit, "time": key_fields.time})
    field_types = FieldTypeInference(key_fields.target, mapping.timestamp_columns, numeric_fields)
    field_types.redactor.observe_units(mapping.known_units, -len(mapping.known_units))
    decoder = assemble_decoder(config, parse_json, field_types, mapping.default_unit)
    for batch in batches:
        rows = decode_batch(decoder, batch)
        if field_types.limiter.has_exceeded_limit:
            raise InputError(
                f"{path}: more than {MAX_SIGNALS} signals, or a name longer than "
                f"{MAX_NAME_LENGTH} characters. Save fewer fields, with shorter names."
            )
        yield replace(rows, names=tuple(map(mapping.get_output_name, rows.names)))
    for warning in decoder.get_warnings():
        warn(warning)
