"""The client libraries that can fetch records for a `KafkaRecordSource`."""
