"""Compares selection methods and trains models on held-out data, for `evaluate` and `export`."""
