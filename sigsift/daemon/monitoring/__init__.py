"""What the daemon reports about itself: the log, metrics, status and HTTP endpoints."""
