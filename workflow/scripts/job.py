"""The script of every rule that has the parameter `stage`."""

from deatlas.pipeline.job import run_job
from deatlas.pipeline.snakemake_internals import ScriptContext

run_job(snakemake.params.stage, ScriptContext.from_script(snakemake))  # noqa: F821
