"""The config: its schema, its sources and its errors."""
