"""Runs studies: model-based selection on a copy of the reservoir, apart from ingest."""
