"""Input and output: Kafka, files, wire formats and checkpoints. It contains no selection logic."""
