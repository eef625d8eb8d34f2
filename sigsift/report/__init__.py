"""Present a selection on a terminal, or as one HTML page with no script or external asset."""
