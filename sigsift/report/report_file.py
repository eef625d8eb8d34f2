"""Write the HTML page to a file, for `--report` and `report=`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sigsift.errors import InputError, format_option
from sigsift.message import Selection
from sigsift.report.page import SelectionPage
from sigsift.selectors.pipeline import SelectionPipeline


def check_report_path(path: Path) -> None:
    """Raise `InputError` now, before the slow work, if `path` cannot be written. It is unchanged.

    Only an HTML file can be overwritten, because `--report *.csv` names the first input file.
    """
    with _convert_os_errors(path):
        is_html = path.suffix.lower() in (".html", ".htm")
        if path.is_file() and path.stat().st_size and not is_html:
            raise InputError(
                f"{path}: {format_option('report')} would overwrite it. "
                "Name a file that ends in .html."
            )
        existed = path.exists() or path.is_symlink()
        path.open("a").close()
        if not existed:
            path.unlink()


def write_report(path: Path, pipeline: SelectionPipeline, selection: Selection) -> None:
    """Write the report on `selection`, with charts from `pipeline`, to `path`."""
    page = SelectionPage()
    page.update(pipeline, selection, "first selection")
    with _convert_os_errors(path):
        path.write_text(page.render_html(), "utf-8")


@contextmanager
def _convert_os_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        option = format_option("report")
        raise InputError(f"{path}: cannot be written ({option}): {error.strerror}.") from error
