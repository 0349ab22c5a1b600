"""`classify`: a function's nearest neighbours in the bundled atlas, and (F, cr) for it."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from deatlas.analysis.bootstrap import draw_seed_counts
from deatlas.analysis.nearest_neighbors import (
    NEIGHBOR_COUNT,
    compute_profile_distances,
    predict_robust,
)
from deatlas.api.atlases import grid
from deatlas.api.plots import plot
from deatlas.api.recommended_region import Recommendation, recommend_region
from deatlas.api.scale_notes import describe_converged_starts, describe_noise, describe_scale
from deatlas.api.sweeps import PreparedSweep, prepare_sweep
from deatlas.compiler.runtime.compiled_objective import compile_objective
from deatlas.problems.resolver import FunctionReference, validate_single_function
from deatlas.results.atlas import Atlas
from deatlas.results.loader import load_bundled_atlas
from deatlas.results.marks import SHORT_LEGEND, format_marks
from deatlas.utils.progress import is_enabled, override_variable

# Slower backends get fewer seeds.
_VECTORIZED_SEED_COUNT, _COMPILED_SEED_COUNT, _PYTHON_SEED_COUNT = 16, 8, 2
_RESAMPLE_COUNT = 1000


@dataclass(frozen=True, eq=False)
class Classification:
    """The result of `classify`. Printing it gives a summary."""

    label: str | None
    """`robust` or `sensitive`, or None if most random starts have converged already."""
    confidence: float | None
    """The fraction of bootstrap resamples of the seeds with that label; None for one seed."""
    nearest: pd.DataFrame
    """The closest catalogue functions, closest first: function, class, distance."""
    recommendation: Recommendation
    notes: list[str]
    runs: pd.DataFrame
    grid: xr.Dataset

    @property
    def region(self) -> pd.DataFrame:
        """The cells that solve the function itself, best first.

        The columns are F, cr, success, evaluations (for a success) and mean_best.
        """
        return self.recommendation.region

    def plot(self, path: str | Path | None = None) -> Figure:
        """Draw the function's heat maps over (F, cr).

        Args:
            path: The file to save the figure in, if any.

        Returns:
            The figure.

        Raises:
            DeatlasError: If `path` cannot be written.
        """
        return plot(self.grid, path)

    def to_dict(self) -> dict[str, object]:
        """Return the result as JSON-serialisable values, in which an infinite cost is None."""
        region = self.region.astype(object).where(np.isfinite(self.region), None)
        return {
            "function": self.grid.attrs["function"],
            "class": self.label,
            "confidence": self.confidence,
            "nearest": self.nearest["function"].tolist(),
            "distances": self.nearest["distance"].tolist(),
            "region": region.to_dict("records"),
            "solved_means": self.recommendation.solved_means,
            "mean_success": float(self.grid["success"].mean()),
            "dims": self.grid["dim"].values.tolist(),
            "seeds": self.runs["seed"].nunique(),
            "notes": self.notes,
        }

    def __repr__(self) -> str:
        if self.label is None:
            summary = "\n".join(
                [f"{self.grid.attrs['function']} gets no class.", *self._format_recommendation()]
            )
            return "\n\n".join([self.notes[0], summary, *self.notes[1:]])
        seeds = self.runs["seed"].nunique()
        confidence = (
            f"confidence {self.confidence:.0%} over {seeds} seeds" if seeds > 1 else "one seed"
        )
        marks = format_marks(load_bundled_atlas().classes)[self.nearest["function"]]
        nearest = (
            f"{name}{marks[name]} ({label}, {distance:.2f})"
            for name, label, distance in self.nearest.to_numpy()
        )
        rates = self.grid["success"].mean("dim")
        lines = [
            f"{self.grid.attrs['function']} is DE-{self.label} ({confidence}).",
            f"Nearest: {', '.join(nearest)}",
            *(f"  {line}" for line in SHORT_LEGEND.splitlines() if line[0] in "".join(marks)),
            f"At least half of the runs come within 1% of its range in {int((rates >= 0.5).sum())}"
            f" of {rates.size} cells.",
            *self._format_recommendation(),
        ]
        return "\n".join([*lines, *(f"\nNote: {note}" for note in self.notes)])

    def _format_recommendation(self) -> list[str]:
        """Return the summary's lines on the recommended (F, cr) and the baseline, if any."""
        if self.region.empty:
            return []
        lines = [
            "",
            f"To solve it at D = {self.recommendation.dim} by DE/rand/1/bin with 64 points:",
            f"Recommended:  {_format_cell(self.region.iloc[0])}",
            *(
                f"Usual choice: {_format_cell(cell)}"
                for _, cell in self.recommendation.baseline.iterrows()
            ),
        ]
        if len(self.region) > 1:
            lines.append("About as good as recommended:")
            for cr, group in self.region.groupby("cr"):
                lines.append(
                    f"  cr = {cr:<4g} F = {', '.join(map('{:g}'.format, sorted(group['F'])))}"
                )
        solved = f"Solved means {self.recommendation.solved_means}."
        return [*lines, solved, "For SciPy's DE, or for more than F and cr, use `deatlas tune`."]


def _format_cell(cell: pd.Series) -> str:
    """Return a line with the cell's F, cr, success rate, and ERT or else mean best value."""
    cost = f"{cell.evaluations:,.0f} evaluations expected"
    if np.isinf(cell.evaluations):
        cost = f"mean best value {cell.mean_best:.6g}"
    return f"F = {cell.F:g}, cr = {cell.cr:g}: {cell.success:.0%} solve it, {cost}"


def classify(
    function: FunctionReference,
    *,
    bounds: object = None,
    args: object = (),
    f_min: float | None = None,
    f_max: float | None = None,
    seeds: int | None = None,
    cores: int | None = None,
    backend: str = "cpu",
    progress: bool = True,
) -> Classification:
    """Sweep a function, label it robust or sensitive by the bundled atlas, and recommend (F, cr).

    Args:
        function: As for `sweep`, which also describes `bounds`, `args`, `f_min`, `f_max`, `cores`
            and `progress`.
        seeds: Runs in each cell. By default 16 on the SIMD backend, 8 on numba's and 2 in Python.
        backend: "cpu" or "cuda".

    Returns:
        The class, the nearest catalogue functions, the recommended (F, cr), and the runs.

    Raises:
        DeatlasError: As `sweep` does.
    """
    validate_single_function(function)
    atlas = load_bundled_atlas()
    classes = atlas.classes["class"][atlas.functions]
    settings = dict(atlas.settings) | {"backend": backend}
    settings["out_of_bounds"] = settings.pop("bounds")
    settings |= {"bounds": bounds, "args": args, "f_min": f_min, "f_max": f_max}
    with override_variable(is_enabled, progress):
        dims = atlas.dims
        (sweep,) = prepare_sweep(
            function, dim=dims, seeds=1 if seeds is None else seeds, cores=cores, **settings
        ).sweeps
        if seeds is None:
            objective = compile_objective(sweep.problems[-1].objective_function)
            sweep.seeds = _COMPILED_SEED_COUNT if objective.is_compiled else _PYTHON_SEED_COUNT
            if objective.is_vectorized:
                sweep.seeds = _VECTORIZED_SEED_COUNT
        runs = sweep.compute_run_table()
        recommendation = _recommend_settings(sweep)

    converged = runs.assign(converged=runs["evaluations_to_threshold"] > 0)
    success_by_seed = converged.pivot_table("converged", "seed", ["F", "cr"]).to_numpy()
    resampled_profiles = (
        draw_seed_counts(sweep.seeds, _RESAMPLE_COUNT) @ success_by_seed / sweep.seeds
    )
    distances = compute_profile_distances(
        atlas.profiles, np.vstack([success_by_seed.mean(axis=0), resampled_profiles])
    )
    is_robust = predict_robust(distances, classes.to_numpy() == "robust")
    nearest = classes.reset_index()
    nearest["distance"] = distances[0]
    result = Classification(
        label="robust" if is_robust[0] else "sensitive",
        confidence=float(np.mean(is_robust[1:] == is_robust[0])) if sweep.seeds > 1 else None,
        nearest=nearest.nsmallest(NEIGHBOR_COUNT, "distance").reset_index(drop=True),
        recommendation=recommendation,
        notes=_collect_notes(sweep, atlas, runs, distances[0].min()) + recommendation.notes,
        runs=runs,
        grid=grid(runs),
    )
    if _measure_converged_starts(sweep, runs) > 0.5:
        return replace(result, label=None, confidence=None, nearest=result.nearest[:0])
    return result


def _measure_converged_starts(sweep: PreparedSweep, runs: pd.DataFrame) -> float:
    """Return the fraction of `runs` that converged within their initial population."""
    return float(np.mean(runs["evaluations_to_threshold"] == sweep.grid.settings["population"]))


def _recommend_settings(sweep: PreparedSweep) -> Recommendation:
    """Run DE to recommend (F, cr), at the dimension of one tile or else at the lowest D."""
    problem = sweep.problems[0]
    if (arity := problem.objective_function.arity) != problem.dim:
        problem = problem.spec.create_problem(arity)
    grid, budget = sweep.grid.kernel_axes, sweep.grid.stopping.budget
    return recommend_region(problem.select_instance(0), grid, budget, sweep.core_count)


def _collect_notes(
    sweep: PreparedSweep, atlas: Atlas, runs: pd.DataFrame, distance: float
) -> list[str]:
    """Return the caveats of a classification whose nearest neighbour is at `distance`."""
    problem, threshold = sweep.problems[-1], sweep.grid.stopping.threshold
    spec, notes = problem.spec, []
    if fraction := _measure_converged_starts(sweep, runs):
        notes.append(describe_converged_starts(fraction, sweep.grid.stopping))
    if compile_objective(problem.objective_function).is_noisy:
        notes.append(describe_noise(spec.name))
    notes += sweep.describe_fallbacks()
    if [problem.dim for problem in sweep.problems] != (dims := atlas.dims):
        notes.append(spec.describe_adjusted_dims(dims))
    if spec.normalise and None in (spec.f_min, spec.f_max):
        notes.append(describe_scale(problem, threshold))
    if not spec.normalise:
        notes.append("Not comparable with the atlas: this function is not normalised.")
    elif spec.tile is None:
        notes.append(
            "The function was run on whole vectors, with extremes for each D. The atlas averages "
            "tiles, so the scales are comparable only if it too is a sum of small terms."
        )
    atlas_distances = compute_profile_distances(atlas.profiles, atlas.profiles)
    if distance > np.sort(atlas_distances, axis=1)[:, 1].max():
        notes.append("It lies further from the atlas than any catalogue function from the others.")
    return notes
