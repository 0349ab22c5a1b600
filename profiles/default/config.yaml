cores: all
scheduler: greedy
show-failed-logs: true
rerun-incomplete: true
# With backend=cuda, this many sweeps share the card. More would only take turns and its memory.
resources:
  - gpu_jobs=8
