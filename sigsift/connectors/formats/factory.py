"""Create the payload parser and the decoder that the `[input]` config describes."""

from sigsift.connectors.formats.config import InputFormatConfig
from sigsift.connectors.formats.decoder import Decoder
from sigsift.connectors.formats.documents import parse_json
from sigsift.connectors.formats.long_decoder import LongDecoder
from sigsift.connectors.formats.records import PayloadParser
from sigsift.connectors.formats.type_inference import FieldTypeInference
from sigsift.connectors.formats.wide_decoder import WideDecoder


def create_decoder(config: InputFormatConfig, target: str) -> Decoder:
    """Return a decoder for a topic. This makes no request to a schema registry.

    Raises InputError for a DBC or descriptor file that cannot be read.

    >>> from sigsift.connectors.formats.records import PlainRecord
    >>> payloads = [b'{"vin": "v1", "t": 17, "rpm": 812.5, "fault": 1}', b"oops", None]
    >>> decoder = create_decoder(InputFormatConfig(unit="vin", time="t"), "fault")
    >>> rows = decoder.decode([PlainRecord(payload) for payload in payloads])
    >>> rows.names, rows.values.tolist(), dict(rows.rejected)
    (('rpm',), [[812.5]], {'not_json': 1, 'tombstone': 1})
    """
    # A DBC fixes the signal names, so a producer cannot generate new ones.
    field_types = FieldTypeInference(target, delay_new_names=config.dbc is None)
    parse_payload = create_payload_parser(config)
    return assemble_decoder(config, parse_payload, field_types, default_unit="stream")


def assemble_decoder(
    config: InputFormatConfig,
    parse_payload: PayloadParser,
    field_types: FieldTypeInference,
    default_unit: str,
) -> Decoder:
    """Return a CAN, long or wide decoder, according to `config`, that uses the given parts."""
    if config.dbc:
        from sigsift.connectors.formats.can_decoder import CanDecoder

        return CanDecoder(config, parse_payload, field_types, default_unit, config.dbc)
    if config.signal:
        return LongDecoder(config, parse_payload, field_types, default_unit)
    return WideDecoder(config, parse_payload, field_types, default_unit)


def create_payload_parser(config: InputFormatConfig) -> PayloadParser:
    """Return the parser for the wire format in `config`. The default format is JSON."""
    if config.registry:
        from sigsift.connectors.formats.schema_registry import RegistryParser

        return RegistryParser(config).parse_payload
    if config.descriptor:
        from sigsift.connectors.formats.protobuf import create_descriptor_parser

        return create_descriptor_parser(config.descriptor, config.message)
    return parse_json
