"""Publishes the studies, and reports each outcome on the terminal and in the log."""

from pathlib import Path

from deatlas.pipeline.publication import publish_studies
from deatlas.utils.errors import exit_on_error

with exit_on_error(), Path(snakemake.log[0]).open("w") as log:  # noqa: F821
    for outcome in publish_studies():
        print(outcome, flush=True)
        print(outcome, file=log)
