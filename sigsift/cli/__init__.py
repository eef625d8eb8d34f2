"""The `sigsift` command."""
