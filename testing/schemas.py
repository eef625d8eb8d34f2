"""Build Protobuf types without protoc, and serialize records with Confluent's own serializers."""

import json

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pool, text_format, timestamp_pb2
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.message_factory import GetMessageClass

_CONTEXT = SerializationContext("telemetry", MessageField.VALUE)


def parse_descriptor_set(*texts):
    """Return the proto3 files in `texts` (text format), preceded by Google's timestamp.proto."""
    timestamp_file = FileDescriptorProto.FromString(timestamp_pb2.DESCRIPTOR.serialized_pb)
    files = [text_format.Parse(text, FileDescriptorProto(syntax="proto3")) for text in texts]
    return FileDescriptorSet(file=[timestamp_file, *files])


def create_message_class(descriptor_set, message_name):
    """Return the class of one message type, built in a new pool."""
    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_set.file:
        pool.Add(file)
    return GetMessageClass(pool.FindMessageTypeByName(message_name))


def make_avro_record_schema(name, /, **field_types):
    """Return the schema of an Avro record with the given fields."""
    fields = [{"name": field, "type": field_type} for field, field_type in field_types.items()]
    return {"type": "record", "name": name, "fields": fields}


def serialize_protobuf(registry_url, messages):
    """Register the type of `messages`, and return their framed payloads."""
    serializer = ProtobufSerializer(type(messages[0]), SchemaRegistryClient({"url": registry_url}))
    return [serializer(message, _CONTEXT) for message in messages]


def serialize_avro(registry_url, schema, documents):
    """Register `schema` (a dict or a `Schema`), and return the framed payloads of `documents`."""
    if isinstance(schema, dict):
        schema = json.dumps(schema)
    serializer = AvroSerializer(SchemaRegistryClient({"url": registry_url}), schema)
    return [serializer(document, _CONTEXT) for document in documents]
