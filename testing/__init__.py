"""Data generators, servers and harnesses that the tests and the benchmarks share."""
