"""The coverage objective: selects the signals from which the others can be reconstructed."""
