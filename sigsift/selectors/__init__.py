"""The selection algorithms. They use no Kafka, files, clock or metrics."""
