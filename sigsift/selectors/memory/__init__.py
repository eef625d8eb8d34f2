"""Divides `memory_limit` among the components, and enforces it."""
