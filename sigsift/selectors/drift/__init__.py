"""Detects that the relation between the signals and the target has changed."""
