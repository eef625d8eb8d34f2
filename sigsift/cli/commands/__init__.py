"""The implementation of each subcommand, one per module."""
