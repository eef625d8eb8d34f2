import pytest

from sigsift.connectors.files import parquet, text_reader, time_sort
from testing.tables import format_csv, format_json_lines, make_fleet_table, read_files, save_file


@pytest.fixture(scope="session")
def fleet_rows(tmp_path_factory):
    """The rows of `make_fleet_table`, read from a plain CSV file."""
    path = tmp_path_factory.mktemp("fleet") / "fleet.csv"
    return read_files(save_file(path, format_csv(make_fleet_table())))


@pytest.fixture(params=[format_csv, format_json_lines])
def format_text(request):
    """Each function that formats a table as text."""
    return request.param


@pytest.fixture
def small_batches(monkeypatch):
    """Make a small file take the code paths of one that does not fit in memory."""
    monkeypatch.setattr(text_reader, "CHUNK_CHARACTERS", 1200)
    monkeypatch.setattr(parquet, "CELLS_PER_FRAME", 200)
    monkeypatch.setattr(time_sort, "MAX_CACHED_BYTES", 0)
    monkeypatch.setattr(time_sort, "SORTED_BATCH_CELLS", 100)
