# snakemake --workflow-profile slurm [TARGET]; see docs/clusters.md.
# Each rule states its own threads, memory and run time.
__use_yte__: true
__definitions__:
  - from deatlas.pipeline import slurm

executor: slurm
jobs: 200
# The CPUs of one allocation, at most.
cores: ?slurm.query_allocation_cpus()
?if slurm.is_accounting_disabled():
  slurm-status-command: squeue
latency-wait: 60
# A sweep that times out keeps its shards, and requests more time at each retry.
retries: 2
scheduler: greedy
show-failed-logs: true
rerun-incomplete: true
set-threads:
  taxonomy_pflacco: 2
# Eight sweeps share one allocation, and run side by side in it.
groups: ?slurm.list_sweep_groups()
group-components: ?slurm.list_group_sizes(8)
