"""The long-running process: its run loop, roles, checkpoints, studies and monitoring."""
