"""The base rule. It is no part of the workflow: `use rule stage from base` derives from it.

A derived rule is named <study>_<stage>. Its stage function gets the rule's named inputs and outputs
as keyword arguments: a path, or the directory of a list of files. Unnamed inputs are dependencies
only. `Planner.complete_rules` adds the message, the log, the benchmark and the staleness marker.
"""

from deatlas.pipeline.snakemake_internals import WorkflowAdapter


rule stage:
    resources:
        mem_mb=1000,
        runtime=10,
    conda:
        lambda wildcards: WorkflowAdapter(workflow).conda_environment
    script:
        "../scripts/job.py"
