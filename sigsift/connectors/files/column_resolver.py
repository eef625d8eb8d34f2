"""Find in each file the columns that the options name, or raise an error that explains why not."""

import math
import re
from collections.abc import Collection
from dataclasses import replace
from itertools import chain

from sigsift.batches import NO_TARGET_FIELD
from sigsift.connectors.cells import Cell, KeyFields, mask_digits, parse_number, parse_timestamp
from sigsift.connectors.field_names import (
    format_field_suggestion,
    format_timestamp_field_warning,
    is_row_number_field,
    is_timestamp_field,
)
from sigsift.connectors.files.can_log import CanLogSource
from sigsift.connectors.files.column_names import find_column, unify_spellings
from sigsift.connectors.files.source import (
    ColumnMapping,
    FileSource,
    WarningCallback,
    check_column_limits,
    ignore_report,
)
from sigsift.connectors.files.time_sort import SECONDS_PER_DAY
from sigsift.connectors.files.unit_names import derive_unit_names
from sigsift.connectors.formats.config import InputFormatConfig
from sigsift.connectors.formats.row_builder import SINGLE_UNIT_NAME
from sigsift.connectors.formats.unit_id_redactor import UNIT_ID_WARNING, UnitIdRedactor
from sigsift.errors import InputError, format_option
from sigsift.limits import MAX_SIGNALS


def resolve_row_mappings(
    sources: list[FileSource], config: InputFormatConfig, target: str, warn: WarningCallback
) -> list[ColumnMapping]:
    """Return each file's mapping for `FileSource.read_rows`."""
    if len(sources) > 1:
        unit_names = derive_unit_names([source.path for source in sources])
    else:
        unit_names = [SINGLE_UNIT_NAME]
    mappings = [
        _resolve_mapping(source, unit_name, config, target)
        for source, unit_name in zip(sources, unit_names, strict=True)
    ]
    units = _list_units(sources, mappings)
    mappings = [replace(mapping, known_units=units) for mapping in mappings]
    if config.is_sparse:
        return mappings
    redactions = _redact_column_names(sources, mappings, units)
    signals_by_file = []
    for source, mapping in zip(sources, mappings, strict=True):
        non_signal_columns = mapping.non_signal_columns
        signals = [name for name in source.sample if name not in non_signal_columns]
        check_column_limits(source.path, signals, MAX_SIGNALS)
        signals_by_file.append([name for name in signals if name not in redactions])
        for name in sorted(mapping.timestamp_columns):
            warn(format_timestamp_field_warning(redactions.get(name, name)))
    renames = unify_spellings(signals_by_file, warn) | redactions
    if redactions:
        warn(UNIT_ID_WARNING)
    if target != NO_TARGET_FIELD:
        _check_target_exists(sources, target, warn)
    return [replace(mapping, renames=renames) for mapping in mappings]


def resolve_record_mappings(sources: list[FileSource], unit: str | None) -> list[ColumnMapping]:
    """Return each file's mapping for `FileSource.read_records`."""
    shared_renames = unify_spellings([source.sample for source in sources], ignore_report)
    unit_names = derive_unit_names([source.path for source in sources])
    unit_field = unit or "unit"
    mappings = []
    for source, unit_name in zip(sources, unit_names, strict=True):
        unit_column = _require_column(source, unit, "unit") or find_column("unit", source.sample)
        time_column = "time" if "time" in source.sample else _find_replay_time(source, unit_column)
        renames = {old: new for old, new in shared_renames.items() if "time" not in (old, new)}
        if unit_column and renames.get(unit_column, unit_column) != unit_field:
            renames[unit_column] = unit_field
        key_fields = KeyFields(unit_column, time_column, target="")
        timestamp_columns = _find_timestamp_columns(source)
        mappings.append(ColumnMapping(key_fields, unit_name, timestamp_columns, renames))
    return mappings


def create_no_target_error(
    source: FileSource, config: InputFormatConfig, target: str, signal_names: Collection[str]
) -> InputError:
    """Return the error for files that were read to the end, and held only `signal_names`."""
    if not config.is_sparse:
        return _create_no_column_error(source, target, "target")
    hint = format_field_suggestion(target, signal_names) or " No other signal was read either."
    return InputError(f'{source.path}: no reading of "{target}" ({format_option("target")}).{hint}')


def _list_units(sources: list[FileSource], mappings: list[ColumnMapping]) -> list[Cell]:
    """Return the distinct unit ids that the files show before they are read."""
    units_by_file = (
        source.list_units(mapping) for source, mapping in zip(sources, mappings, strict=True)
    )
    return list(dict.fromkeys(chain.from_iterable(units_by_file)))


def _redact_column_names(
    sources: list[FileSource], mappings: list[ColumnMapping], units: list[Cell]
) -> dict[str, str]:
    """Return a new name for each column that is named after an id like those in `units`."""
    names: list[str] = []
    for source, mapping in zip(sources, mappings, strict=True):
        names += [name for name in source.sample if name not in mapping.key_fields.names]
    redactor = UnitIdRedactor()
    redactor.observe_units(units, first_row_number=0)
    return redactor.redact_columns(dict.fromkeys(names))


def _resolve_mapping(
    source: FileSource, unit_name: str, config: InputFormatConfig, target: str
) -> ColumnMapping:
    """Return the mapping of one file, with every name as this file spells it."""
    if isinstance(source, CanLogSource):
        if config.dbc is None:
            raise InputError(
                f"{source.path}: a CAN log. Name its DBC file with {format_option('dbc')}."
            )
        frame_config = config.model_copy(update={"rows": None})
        return ColumnMapping(KeyFields(None, "time", target), unit_name, config=frame_config)
    if config.dbc and source.has_fixed_columns:
        raise InputError(
            f"{source.path}: a table, not a CAN log. Leave out {format_option('dbc')}."
        )
    if config.is_sparse:
        config = _resolve_reading_columns(source, config)
        return ColumnMapping(_resolve_key_fields(source, config, target), unit_name, config=config)
    key_fields = _resolve_key_fields(source, config, target)
    timestamp_columns = _find_timestamp_columns(source).difference(key_fields.names)
    return ColumnMapping(key_fields, unit_name, timestamp_columns, config=config)


def _resolve_key_fields(source: FileSource, config: InputFormatConfig, target: str) -> KeyFields:
    unit = _require_column(source, config.unit, "unit")
    time = _require_column(source, config.time, "time")
    if time is None and config.is_sparse:
        time = _require_single_time_column(source)
    key_fields = KeyFields(unit, time, find_column(target, source.sample) or target)
    names = [name for name in key_fields.names if name is not None]
    if len(set(names)) < len(names):
        raise InputError(
            f"{source.path}: {format_option('unit')}, {format_option('time')} and "
            f"{format_option('target')} need a column each."
        )
    if time is not None:
        _check_times_are_parsable(source, time)
    return key_fields


def _resolve_reading_columns(source: FileSource, config: InputFormatConfig) -> InputFormatConfig:
    """Return `config` with `signal` and `value` as this file spells them."""
    signal = _require_column(source, config.signal, "signal")
    # A JSON value may be an object, of which the sample lists only the nested fields.
    is_object = not source.has_fixed_columns and any(
        name.startswith(f"{config.value}.") for name in source.sample
    )
    value = config.value if is_object else _require_column(source, config.value, "value")
    return config.model_copy(update={"signal": signal, "value": value})


def _require_column(source: FileSource, name: str | None, option: str) -> str | None:
    """Return the file's spelling of `name`, which is the value of `option`, if it is set."""
    if name is None:
        return None
    column = find_column(name, source.sample)
    if column is None:
        raise _create_no_column_error(source, name, option)
    return column


def _create_no_column_error(source: FileSource, name: str, option: str) -> InputError:
    column_count = len(source.sample)
    if list(source.sample) == [f"c{number}" for number in range(1, column_count + 1)]:
        hint = f" The file has no header, so its columns are c1 to c{column_count}."
    else:
        hint = format_field_suggestion(name, source.sample)
    return InputError(f'{source.path}: no column "{name}" ({format_option(option)}).{hint}')


def _check_target_exists(sources: list[FileSource], target: str, warn: WarningCallback) -> None:
    """Check the files with fixed columns. In JSON lines the target may first appear late."""
    absent_count = sum(
        source.has_fixed_columns and find_column(target, source.sample) is None
        for source in sources
    )
    if absent_count == len(sources):
        raise _create_no_column_error(sources[0], target, "target")
    if absent_count:
        warn(
            f'Column "{target}" ({format_option("target")}) is absent from {absent_count} of '
            f"{len(sources)} files."
        )


def _find_timestamp_columns(source: FileSource) -> frozenset[str]:
    """Return the columns that hold times or row numbers."""
    sample = source.sample
    return frozenset(name for name, cells in sample.items() if is_timestamp_field(name, cells))


def _find_time_columns(source: FileSource) -> list[str]:
    """Return those without row numbers, which do not show which readings are simultaneous."""
    return sorted(name for name in _find_timestamp_columns(source) if not is_row_number_field(name))


def _find_replay_time(source: FileSource, unit_column: str | None) -> str | None:
    """Return a time column for a daemon. With dates alone, it would drop rows as duplicates."""
    for name in _find_time_columns(source):
        cells = filter(None, source.sample[name])
        has_time_of_day = any(parse_timestamp(cell) % SECONDS_PER_DAY for cell in cells)
        if name != unit_column and has_time_of_day and not _find_unparsable_time(source, name):
            return name
    return None


def _require_single_time_column(source: FileSource) -> str:
    time_columns = _find_time_columns(source)
    if len(time_columns) != 1:
        hint = f' Perhaps "{time_columns[0]}".' if time_columns else ""
        raise InputError(
            f"{source.path}: single readings need a time. Give {format_option('time')}.{hint}"
        )
    return time_columns[0]


def _find_unparsable_time(source: FileSource, column: str) -> Cell:
    """Return the first cell that is not a time, if most of the sample's cells are not."""
    cells = source.sample[column]
    texts = [cell for cell in cells if cell and parse_number(str(cell).replace(",", ".")) is None]
    unparsable = [text for text in texts if math.isnan(parse_timestamp(text))]
    return unparsable[0] if 2 * len(unparsable) > len(cells) else None


def _check_times_are_parsable(source: FileSource, column: str) -> None:
    cell = _find_unparsable_time(source, column)
    if cell:
        option = format_option("time")
        # The column may hold unit ids or coordinates, so only the form of the cell is shown.
        masked_cell = mask_digits(re.sub(r"[^\W\d_]", "x", str(cell)))
        raise InputError(
            f'{source.path}: "{masked_cell}" in column "{column}" ({option}) is not an '
            f"unambiguous time. Write it like 2024-01-31 08:19:47, or leave out {option}."
        )
