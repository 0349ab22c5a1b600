"""The stage that writes any study's report."""

from collections.abc import Callable, Mapping
from pathlib import Path

from deatlas.reporting.page import Page, write_page


def write_report(
    build_page: Callable[[Path, Path, Path | None], Page],
    menu_titles: Mapping[str, str],
    table_directory: Path,
    figure_directory: Path,
    report_directory: Path,
    bundled_directory: Path | None = None,
) -> None:
    """Write report.html and tables/ into `report_directory`.

    The page compares the run with the tables in `bundled_directory`, unless that is None.
    """
    page = build_page(table_directory, figure_directory, bundled_directory)
    write_page(report_directory, page, menu_titles)
