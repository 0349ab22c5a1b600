"""The stage that builds the taxonomy under each variant, and compares it with the default's."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from deatlas.analysis.bootstrap import compute_intervals
from deatlas.analysis.partition_agreement import compute_ari
from deatlas.analysis.references import References
from deatlas.analysis.taxonomy_estimates import compute_estimates
from deatlas.analysis.taxonomy_settings import TaxonomySettings
from deatlas.engine.task import Task
from deatlas.results.table_io import write_settings, write_tables
from deatlas.studies.taxonomy.sweep import read_sweep, tabulate_argmins, tabulate_classes
from deatlas.utils.fingerprint import compute_digest


def write_summary_tables(
    variants: Mapping[str, Mapping[str, Sequence[Task]]],
    skip_reasons: Mapping[str, str],
    seed_count: int,
    dims: Sequence[int],
    cut_is_high: bool,
    resample_count: int,
    store_directory: Path,
    table_directory: Path,
) -> None:
    """Write variants.csv, classes.csv, argmins.csv, profiles.csv and settings.json.

    `variants` has each function's tasks under each variant, with the default first.
    """
    taxonomy_settings = TaxonomySettings(cut_is_high=cut_is_high, resamples=resample_count)
    default_draws, parts = None, []
    for variant, tasks in variants.items():
        sweep = read_sweep(list(tasks), tasks, seed_count, store_directory)
        estimates = compute_estimates(sweep.runs, References({}), taxonomy_settings)
        draws = estimates.draws
        default_draws = default_draws or draws
        # All variants share their seeds and their resamples, so each draw is compared with its own.
        agreements = {
            f"{name}.default": list(
                map(
                    compute_ari,
                    draws.stack_labels(name),
                    default_draws.stack_labels(name),
                    strict=True,
                )
            )
            for name in ("profile", "argmin")
        }
        rows = estimates.table.set_index("name")[["value", "low", "high"]]
        statistics = pd.concat(
            [
                rows.loc[draws.measures.columns],
                compute_intervals(pd.DataFrame(agreements)),
                rows.filter(like="halves_", axis="index"),
            ]
        )
        success_rates = sweep.runs.converged.mean(axis=(0, 1, 2))
        cells = pd.DataFrame(sweep.runs.grid, columns=["F", "cr"]).assign(share=success_rates)
        tables = {
            "variants": statistics.rename_axis("name").reset_index(),
            "classes": tabulate_classes(sweep, draws),
            "argmins": tabulate_argmins(sweep, draws),
            "profiles": cells.groupby(["F", "cr"], as_index=False).mean(),
        }
        for table in tables.values():
            table.insert(0, "variant", variant)
        parts.append(tables)
    first_task = next(iter(variants["default"].values()))[0]
    settings = {
        "de": first_task.grid.settings,
        "seeds": seed_count,
        "dims": dims,
        "analysis": {"cut_is_high": cut_is_high, "resamples": resample_count},
        "skipped": skip_reasons,
        "fingerprints": {variant: compute_digest(tasks) for variant, tasks in variants.items()},
    }
    write_tables(
        table_directory, {name: pd.concat(part[name] for part in parts) for name in parts[0]}
    )
    write_settings(table_directory, settings)
