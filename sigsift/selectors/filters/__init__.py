"""Finds signals that should not be selected, however relevant they appear."""
