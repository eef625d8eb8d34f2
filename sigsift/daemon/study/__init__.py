"""Schedule studies, and run each one in a subprocess."""
