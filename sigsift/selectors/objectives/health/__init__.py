"""The health objective: selects the signals that track an index of degradation."""
