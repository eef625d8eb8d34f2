"""Define the keys of the config's `[input]` section that describe the format of a record."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, JsonValue, SecretStr, model_validator

from sigsift.config_base import ConfigSection
from sigsift.connectors.credentials import is_http_url
from sigsift.errors import format_option

RECORD_KEY = "$key"
"""The value of `unit` that selects the Kafka record's key."""

RECORD_TIMESTAMP = "$timestamp"
"""The value of `time` that selects the Kafka record's timestamp."""

FieldName = Annotated[str, Field(min_length=1)]
"""A column, or a field by its dotted path."""


def _validate_registry_url(url: SecretStr) -> SecretStr:
    text = url.get_secret_value().strip()
    if not is_http_url(text):
        raise ValueError("should be http(s)://HOST:PORT, with any password in it percent-encoded")
    return SecretStr(text)


class InputFormatConfig(ConfigSection):
    """Records are JSON, unless `registry` or `descriptor` says otherwise."""

    unit: str | None = None
    """The field that names the vehicle or engine, or "$key" for the record's key.
    Without one, each file is a unit."""
    time: str | None = None
    """The field with the time or cycle number, or "$timestamp" for the record's timestamp.
    Without one, rows are evenly spaced."""
    rows: FieldName | None = None
    """The field that holds a list of rows, or of pairs. Each inherits the record's other fields."""
    signal: FieldName | None = None
    """Where a row is one reading: the field that names its signal."""
    value: FieldName | None = None
    """Where a row is one reading: the field with its value, typed wrapper or group of values."""
    dbc: Path | None = None
    """A DBC file. Each row is then a raw CAN frame, with the fields `id` and `data`."""
    registry: Annotated[SecretStr, AfterValidator(_validate_registry_url)] | None = None
    """A Schema Registry, as http(s)://[USER:PASSWORD@]HOST:PORT. Records are then Avro, Protobuf
    or JSON in Confluent framing."""
    registry_username: FieldName | None = None
    """For basic authentication, instead of a user in the URL."""
    registry_password: SecretStr | None = None
    """The password of `registry_username`. Prefer `SIGSIFT_INPUT__REGISTRY_PASSWORD`."""
    registry_password_file: Path | None = None
    """A file that holds the password."""
    registry_ca_file: Path | None = None
    """The CA certificates that verify the registry, as PEM. The default is the system's."""
    registry_unencrypted: bool = False
    """Allows sending the password to an http:// registry on another host."""
    descriptor: Path | None = None
    """A file from `protoc --include_imports --descriptor_set_out`. Records are then Protobuf."""
    message: FieldName | None = None
    """The full name of the records' message type in `descriptor`."""
    missing: dict[str, list[float | str]] = Field(default_factory=dict)
    """By signal name or glob, the values that mean "not available"."""
    valid: dict[str, tuple[float, float]] = Field(default_factory=dict)
    """By signal name or glob, the lowest and highest valid value. Any other is missing."""

    @model_validator(mode="after")
    def _validate_field_names(self) -> Self:
        names = [name for name in (self.unit, self.time, self.signal, self.value) if name]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(
                    "unit, time, signal and value should be different fields, "
                    f'but "{name}" is given more than once'
                )
        if (self.signal is None) != (self.value is None):
            options = f"{format_option('signal')}, {format_option('value')}"
            raise ValueError(f"signal and value ({options}) go together: give both")
        if self.unit == RECORD_TIMESTAMP or self.time == RECORD_KEY:
            raise ValueError(f'write unit = "{RECORD_KEY}" or time = "{RECORD_TIMESTAMP}"')
        return self

    @model_validator(mode="after")
    def _validate_schema_source(self) -> Self:
        if self.dbc and self.signal:
            raise ValueError("a DBC names the signals: leave out signal and value, or dbc")
        if self.registry and self.descriptor:
            raise ValueError("schemas have one source: leave out registry or descriptor")
        if self.message and not self.descriptor:
            raise ValueError("message names a type in a descriptor file: give descriptor too")
        return self

    @model_validator(mode="after")
    def _validate_ranges(self) -> Self:
        for name, (lowest, highest) in self.valid.items():
            if not lowest <= highest:
                raise ValueError(
                    f'the valid range of "{name}" is [{lowest:g}, {highest:g}]: '
                    "write it as [lowest, highest]"
                )
        return self

    @model_validator(mode="after")
    def _validate_registry_login(self) -> Self:
        password_sources = [self.registry_password, self.registry_password_file]
        password_count = sum(source is not None for source in password_sources)
        expected_count = 1 if self.registry_username else 0
        if password_count != expected_count:
            raise ValueError(
                "registry_username goes with one of registry_password and registry_password_file"
            )
        if password_count and (not self.registry or "@" in self.registry.get_secret_value()):
            raise ValueError("registry_username needs a registry whose URL has no user in it")
        return self

    @property
    def is_sparse(self) -> bool:
        """Whether a row holds only some of its unit's readings."""
        return bool(self.signal or self.dbc)

    def get_state_fingerprint(self) -> dict[str, JsonValue]:
        """Return the settings whose change would invalidate a checkpoint."""
        settings = self.model_dump(include={"unit", "time", "rows", "signal", "value", "message"})
        return settings | {"dbc": self.dbc is not None}
