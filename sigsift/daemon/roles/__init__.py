"""The two roles that the run loop drives: the selector, and the readers that feed it."""
