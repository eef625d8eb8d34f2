"""Regenerate docs/page.png, the top of the report on a C-MAPSS training file. Needs Chromium.

Usage: python scripts/page_picture.py train_FD001.txt
"""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from playwright.sync_api import sync_playwright

from sigsift.cli.commands.select import select_from_files

PICTURE_PATH = Path(__file__).parents[1] / "docs" / "page.png"

VIEWPORT_PIXELS = {"width": 1120, "height": 800}
"""Wide enough for two sections side by side."""

MAX_REMAINING_CYCLES = 125
"""The customary cap on the C-MAPSS target, because an engine shows no degradation early on."""

COLUMN_NAMES = """engine cycle setting1 setting2 setting3 T2 T24 T30 T50 P2 P15 P30 Nf Nc epr Ps30
    phi NRf NRc BPR farB htBleed Nf_dmd PCNfR_dmd W31 W32"""


def write_report(cmapss_path: str, directory: Path) -> Path:
    """Select signals for each engine's remaining life, and return the path of the report."""
    engines = pd.read_csv(cmapss_path, sep=r"\s+", names=COLUMN_NAMES.split())
    last_cycles = engines.groupby("engine")["cycle"].transform("max")
    engines["cycles_left"] = (last_cycles - engines["cycle"]).clip(upper=MAX_REMAINING_CYCLES)
    data_path = directory / "engines.csv"
    engines.to_csv(data_path, index=False)

    report_path = directory / "engines.html"
    overrides = {"input.unit": "engine", "input.time": "cycle", "target.field": "cycles_left"}
    select_from_files([data_path], None, overrides, as_json=False, report_path=report_path)
    return report_path


def save_screenshot(report_path: Path) -> None:
    """Save the part of the report above the dropped signals to `PICTURE_PATH`."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-lcd-text"]
        )
        tab = browser.new_page(viewport=VIEWPORT_PIXELS)
        tab.goto(report_path.as_uri())
        height = tab.locator("#dropped").bounding_box()["y"]
        clip = {"x": 0, "y": 0, "width": VIEWPORT_PIXELS["width"], "height": height}
        tab.screenshot(path=PICTURE_PATH, full_page=True, clip=clip)


if __name__ == "__main__":
    with TemporaryDirectory() as directory:
        save_screenshot(write_report(sys.argv[1], Path(directory)))
