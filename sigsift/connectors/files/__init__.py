"""Read data files as rows for a selection, or as records to replay to a topic."""

from sigsift.connectors.files.reader import read_frame_rows, read_records, read_rows

__all__ = ["read_frame_rows", "read_records", "read_rows"]
