"""The Python API. Users import these names from `sigsift` itself."""
