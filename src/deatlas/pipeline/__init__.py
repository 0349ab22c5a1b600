"""Snakemake support: the configuration, staleness detection, the job entry point and publishing."""
