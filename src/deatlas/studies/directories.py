"""The workflow's output directories, relative to the working directory."""

from pathlib import Path

RESULTS_DIRECTORY = Path("results")
STORE_DIRECTORY = RESULTS_DIRECTORY / "runs"
FIGURES_DIRECTORY = Path("figures")
