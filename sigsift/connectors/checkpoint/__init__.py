"""Checkpoints on disk: the state directory, the file format and migrations between formats."""
