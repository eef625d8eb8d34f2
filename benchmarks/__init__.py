"""Benchmarks of speed and selection quality. Run each with `python -m benchmarks.NAME`."""
