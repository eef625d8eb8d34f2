"""Array helpers and compiled numerical routines that know nothing of selection."""
