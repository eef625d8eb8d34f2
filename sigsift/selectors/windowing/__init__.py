"""Builds windows from rows. How the rows are batched never changes the windows."""
