"""The stage that evaluates the functions without DE: ELA features, MMD's samples and surfaces."""

from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from deatlas.api.features import evaluate_finite_errors, measure_problems, sample_for_mmd
from deatlas.problems.normalization import find_unit_minimizers
from deatlas.problems.problem import Problem
from deatlas.results.table_io import escape_csv_formulas
from deatlas.studies.taxonomy.settings import SamplingSettings

_SURFACE_PIXELS = 128


def measure_landscapes(
    problems: Mapping[str, Sequence[Problem]],
    surface_problems: Sequence[Problem],
    sampling: SamplingSettings,
    features_path: Path,
    samples_path: Path,
    surfaces_path: Path,
    mmd_problems: Sequence[Problem] = (),
) -> None:
    """Write features.csv, samples.npz and surfaces.parquet."""
    table, samples = measure_problems(
        list(chain.from_iterable(problems.values())), sampling.points_per_dim, sampling.sample_seed
    )
    escape_csv_formulas(table).to_csv(features_path, index=False)
    points, values = sample_for_mmd(
        mmd_problems, sampling.mmd_dim, sampling.mmd_points, sampling.sample_seed
    )
    np.savez(samples_path, mmd_points=points, mmd_values=values, allow_pickle=False, **samples)
    surfaces = [
        (problem.name, problem.dim, _render_surface(problem)) for problem in surface_problems
    ]
    table = pd.DataFrame(surfaces, columns=["function", "dim", "shades"])
    table.to_parquet(surfaces_path, compression="zstd")


def _render_surface(problem: Problem) -> bytes:
    """Return row-major uint8 heights over coordinates 0 and 1, the rest at a minimiser.

    Each byte is the square root of a height, from 0 at the lowest pixel to 255 at the highest.
    """
    points = np.tile(
        np.resize(find_unit_minimizers(problem)[0], problem.dim), (_SURFACE_PIXELS**2, 1)
    )
    plane = (np.indices((_SURFACE_PIXELS,) * 2)[::-1].reshape(2, -1).T + 0.5) / _SURFACE_PIXELS
    points[:, :2] = plane[:, : problem.dim]
    values = evaluate_finite_errors(problem, points)
    scaled_values = (values - values.min()) / (np.ptp(values) or 1)
    return np.round(255 * np.sqrt(scaled_values)).astype(np.uint8).tobytes()
