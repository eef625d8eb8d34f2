"""Parse Protobuf records with a schema from a registry or from a descriptor file."""

from base64 import b64decode
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pool, json_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from sigsift.connectors.formats.confluent_framing import (
    decode_message_indices,
    is_framed,
    split_header,
    split_message_indices,
)
from sigsift.connectors.formats.protobuf_documents import convert_to_document
from sigsift.connectors.formats.records import PayloadParser, RejectedError
from sigsift.errors import InputError, format_suggestion

_INVALID_SCHEMA_ERRORS = (DecodeError, KeyError, TypeError, ValueError)
_INVALID_RECORD_ERRORS = (DecodeError, IndexError, TypeError, ValueError, json_format.Error)

_MESSAGE_CLASS_CACHE_SIZE = 256
"""Per schema. The cache key comes from the record, so the cache must be bounded."""


def create_registered_parser(schema: str, imports: Mapping[str, str]) -> PayloadParser:
    """Return a parser for record bodies, which start with the indices of their message type.

    `schema` and each value of `imports` is a serialized file descriptor in base64.
    """
    try:
        encoded_files = {**imports, "registered schema": schema}
        file_protos = {
            name: FileDescriptorProto.FromString(b64decode(encoded))
            for name, encoded in encoded_files.items()
        }
        schema_file = _build_file_descriptors(file_protos)[-1]
    except _INVALID_SCHEMA_ERRORS as error:
        raise RejectedError("unknown_schema") from error

    @lru_cache(maxsize=_MESSAGE_CLASS_CACHE_SIZE)
    def get_message_class(encoded_indices: bytes) -> Any:
        top_level_index, *nested_indices = decode_message_indices(encoded_indices)
        top_level_name = file_protos[schema_file.name].message_type[top_level_index].name
        descriptor = schema_file.message_types_by_name[top_level_name]
        for index in nested_indices:
            descriptor = descriptor.nested_types[index]
        return GetMessageClass(descriptor)

    def decode_message(body: bytes) -> Any:
        encoded_indices, message_bytes = split_message_indices(body)
        return get_message_class(encoded_indices).FromString(message_bytes)

    return partial(_parse_payload, decode_message)


def create_descriptor_parser(path: Path, message_name: str | None) -> PayloadParser:
    """Return a parser for one message type of a descriptor file. It skips Confluent framing."""
    message_class = GetMessageClass(_load_message_descriptor(path, message_name))

    def decode_message(payload: bytes) -> Any:
        if is_framed(payload):
            _, body = split_header(payload)
            _, payload = split_message_indices(body)
        return message_class.FromString(payload)

    return partial(_parse_payload, decode_message)


def _parse_payload(decode_message: Callable[[bytes], Any], payload: bytes) -> Any:
    try:
        return convert_to_document(decode_message(payload))
    except _INVALID_RECORD_ERRORS:
        raise RejectedError("not_protobuf") from None


def _load_message_descriptor(path: Path, message_name: str | None) -> Any:
    """Return the named message type, or the only one in the descriptor set's last file."""
    try:
        file_protos = FileDescriptorSet.FromString(path.read_bytes()).file
        last_file = _build_file_descriptors({file.name: file for file in file_protos})[-1]
        known_names = [message.full_name for message in last_file.message_types_by_name.values()]
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check input.descriptor.") from error
    except (*_INVALID_SCHEMA_ERRORS, IndexError) as error:
        raise InputError(
            f"{path}: not a complete set of Protobuf descriptors. "
            "Write it with protoc --include_imports --descriptor_set_out."
        ) from error
    if message_name is None and len(known_names) != 1:
        raise InputError(
            f"{path}: set input.message to the records' type: {', '.join(known_names)}."
        )
    try:
        return last_file.pool.FindMessageTypeByName(message_name or known_names[0])
    except KeyError as error:
        suggestion = format_suggestion(message_name or "", known_names)
        raise InputError(
            f'{path}: no message "{message_name}" (input.message).{suggestion}'
        ) from error


def _build_file_descriptors(file_protos: Mapping[str, FileDescriptorProto]) -> list[Any]:
    """Return the descriptor of each file, built with its imports in a new pool."""
    pool = descriptor_pool.DescriptorPool()
    descriptors: dict[str, Any] = {}

    def add_file(name: str) -> Any:
        if name not in descriptors:
            descriptors[name] = None  # Stops the recursion if imports are circular.
            file_proto = file_protos.get(name) or _load_well_known_file(name)
            file_proto.name = name
            for dependency in file_proto.dependency:
                add_file(dependency)
            descriptors[name] = pool.AddSerializedFile(file_proto.SerializeToString())
        return descriptors[name]

    return list(map(add_file, file_protos))


def _load_well_known_file(name: str) -> FileDescriptorProto:
    """Return one of Google's or Confluent's own files, which a registry does not store."""
    import_module("confluent_kafka.schema_registry.protobuf")  # Adds them to the default pool.
    descriptor = descriptor_pool.Default().FindFileByName(name)
    return FileDescriptorProto.FromString(descriptor.serialized_pb)
