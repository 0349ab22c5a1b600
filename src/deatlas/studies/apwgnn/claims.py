"""The paper's ten claims, each as checks on the runs. A gap is a difference of mean log10 error."""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np
import pandas as pd
import xarray as xr

from deatlas.analysis.hypothesis_tests import run_welch_test
from deatlas.reporting.claims import ClaimRegistry
from deatlas.studies.apwgnn import design
from deatlas.studies.apwgnn.checks import Check, Checks, assess_by_checks, resample_seeds
from deatlas.studies.apwgnn.design import AP_WGNN, DIMS, GRID_STEPS, PRECISIONS
from deatlas.studies.apwgnn.results import (
    ApwgnnResults,
    compute_mean_ranks,
    compute_success_rates,
    count_wins_ties_losses,
    rank_values,
)

BASELINES = list(design.BASELINES)
MULTIMODAL_FUNCTIONS = (3, 4, *range(15, 25))
# Below this error a run counts as being in the global optimum's basin.
BASIN_ERROR = PRECISIONS[0]
# A run stagnates if it has no improvement for this many evaluations.
STAGNATION_EVALUATIONS = 300
_UNKNOWN_NETWORKS_CAUSE = (
    "We had to guess the networks' sizes and rates, so ours may be weaker than the authors'."
)
_STRONG_BASELINES_CAUSE = (
    f"{_UNKNOWN_NETWORKS_CAUSE} Also, pymoo's PSO and GA may be stronger than their baselines."
)

CLAIMS = ClaimRegistry[ApwgnnResults]()


def _has_coordinates(dataset: xr.Dataset, **required: Sequence[object]) -> bool:
    """Return whether `dataset` has all the `required` values on each named axis."""
    return all(set(values) <= set(dataset[axis].values) for axis, values in required.items())


def _require_2d_functions(*functions: int) -> Callable[[ApwgnnResults], bool]:
    """Return a predicate that tests whether the results have `functions` at D = 2."""
    return lambda results: _has_coordinates(results.runs, function=functions, dim=[2])


def _has_all_dims(results: ApwgnnResults) -> bool:
    """Return whether the results have each of the paper's `DIMS`."""
    return _has_coordinates(results.runs, dim=DIMS)


def _has_step_grid(results: ApwgnnResults) -> bool:
    """Return whether the results have Figure 5's full grid of training steps on f1 and f15."""
    return _has_coordinates(
        results.grid, function=(1, 15), world_steps=GRID_STEPS, generator_steps=GRID_STEPS
    )


def _has_control(results: ApwgnnResults) -> bool:
    """Return whether the results have the unclustered control and a multimodal function."""
    has_multimodal = bool(results.runs.function.isin(MULTIMODAL_FUNCTIONS).any())
    return has_multimodal and _has_coordinates(results.runs, algorithm=[design.UNCLUSTERED])


def _converges_steadily(trajectory: pd.DataFrame) -> bool:
    """Return whether `trajectory` reaches an error of 1e-3, approaching almost monotonically."""
    distance = np.hypot(trajectory.x - trajectory.optimum_x, trajectory.y - trajectory.optimum_y)
    return (
        trajectory.error.min() <= 1e-3
        and distance.rank().corr(trajectory.evaluations.rank()) <= -0.8
    )


def _escapes_local_optimum(trajectory: pd.DataFrame) -> bool:
    """Return whether `trajectory` stagnates in a local basin, then reaches the global one."""
    # The local optima of f4 have errors of 0.99 and more.
    stagnation_lengths = -trajectory.evaluations.diff(-1)[trajectory.error > 0.5]
    return (
        trajectory.error.min() <= BASIN_ERROR and stagnation_lengths.max() >= STAGNATION_EVALUATIONS
    )


@CLAIMS.declare(
    "The best point moves steadily to the optimum on unimodal functions; on multimodal ones it"
    " settles in a local basin, then leaves it for the global one.",
    location="Figure 3",
    rule="At D = 2, most runs on f1 and f14 reach an error of 1e-3 with a rank correlation of at"
    " most -0.8 between time and distance to the optimum; most on f4 pause for 300 evaluations"
    " above an error of 0.5, and end below 0.1.",
    likely_cause=_UNKNOWN_NETWORKS_CAUSE,
)
@assess_by_checks(lambda results: {1, 14, 4} <= set(results.trajectories.function))
def _check_trajectories(results: ApwgnnResults) -> Checks:
    by_function = dict(iter(results.trajectories.groupby("function")))
    for function, predicate, description in [
        (1, _converges_steadily, "move steadily"),
        (14, _converges_steadily, "move steadily"),
        (4, _escapes_local_optimum, "leave a local basin for the global one"),
    ]:
        is_satisfied = (
            by_function[function].groupby("seed").apply(predicate).astype(float).to_xarray()
        )
        yield Check(
            f"f{function}: runs that {description}",
            resample_seeds(is_satisfied).mean("seed"),
            ">",
            0.5,
        )


def _compute_gaps(results: ApwgnnResults, function: int) -> xr.DataArray:
    """Return AP-WGNN's mean log10 error minus each baseline's, per draw, at D = 2."""
    means = resample_seeds(np.log10(results.runs.error.sel(function=function, dim=2))).mean("seed")
    return means.sel(algorithm=AP_WGNN, drop=True) - means.sel(algorithm=BASELINES)


@CLAIMS.declare(
    "At D = 2, on f1, f5 and f14, AP-WGNN is level with the others.",
    location="Figure 4",
    rule="Its mean log10 error is within 1 of the median baseline's on each function.",
    likely_cause=_UNKNOWN_NETWORKS_CAUSE,
)
@assess_by_checks(_require_2d_functions(1, 5, 14))
def _check_tie_on_unimodal(results: ApwgnnResults) -> Checks:
    """Yield checks that AP-WGNN's mean log10 error is within 1 of the median baseline's."""
    for function in (1, 5, 14):
        gap = _compute_gaps(results, function).median("algorithm")
        yield Check(f"f{function}: gap to the median baseline", gap, "within ±", 1)


@CLAIMS.declare(
    "At D = 2, on f3 and f15, it is the best of the six.",
    location="Figure 4",
    rule="No baseline has a lower mean log10 error on either function.",
    likely_cause=_STRONG_BASELINES_CAUSE,
)
@assess_by_checks(_require_2d_functions(3, 15))
def _check_lead_on_rastrigin(results: ApwgnnResults) -> Checks:
    """Yield checks that no baseline has a lower mean log10 error on f3 and f15 at D = 2."""
    for function in (3, 15):
        gap = _compute_gaps(results, function).max("algorithm")
        yield Check(f"f{function}: gap to the best baseline", gap, "≤", 0)


@CLAIMS.declare(
    "At D = 2, on f21 and f22, every baseline ends in a local optimum; AP-WGNN is far better"
    " and needs fewer evaluations.",
    location="Figure 4",
    rule="Each baseline reaches an error of 0.1 in under half of its runs. AP-WGNN's mean log10"
    " error is over 1 below each one's, and it needs fewer evaluations for 0.1 on average, a"
    " failure counting as the budget.",
    likely_cause=_STRONG_BASELINES_CAUSE,
)
@assess_by_checks(_require_2d_functions(21, 22))
def _check_lead_on_gallagher(results: ApwgnnResults) -> Checks:
    """Yield checks of baseline success, error gap and runtime ratio on f21 and f22 at D = 2."""
    for function in (21, 22):
        runs = results.runs.sel(function=function, dim=2)
        success_rates = resample_seeds(runs.error.sel(algorithm=BASELINES) <= BASIN_ERROR).mean(
            "seed"
        )
        yield Check(
            f"f{function}: best baseline's success", success_rates.max("algorithm"), "<", 0.5
        )
        gap = _compute_gaps(results, function).max("algorithm")
        yield Check(f"f{function}: gap to the best baseline", gap, "<", -1)
        runtimes = resample_seeds(
            runs[f"evaluations_to_{BASIN_ERROR:g}"].clip(max=runs.budget)
        ).mean("seed")
        ratio = runtimes.sel(algorithm=AP_WGNN) / runtimes.sel(algorithm=BASELINES).min("algorithm")
        yield Check(f"f{function}: evaluations over the quickest baseline's", ratio, "<", 1)


def _resample_errors(results: ApwgnnResults) -> xr.DataArray:
    """Return bootstrap resamples of the final errors of the paper's algorithms at `DIMS`."""
    return resample_seeds(results.runs.error.sel(algorithm=[AP_WGNN, *BASELINES], dim=list(DIMS)))


@CLAIMS.declare(
    "It ranks first at every dimension and precision.",
    location="Table 1",
    rule="No baseline has a lower mean rank in any row of Table 1.",
    likely_cause=_STRONG_BASELINES_CAUSE,
)
@assess_by_checks(_has_all_dims)
def _check_first_rank(results: ApwgnnResults) -> Checks:
    mean_ranks = compute_mean_ranks(_resample_errors(results))
    rank_gaps = mean_ranks.sel(algorithm=AP_WGNN) - mean_ranks.sel(algorithm=BASELINES).min(
        "algorithm"
    )
    for dim, precision in product(DIMS, PRECISIONS):
        label = f"D = {dim}, precision {precision:g}: mean rank minus the best baseline's"
        yield Check(label, rank_gaps.sel(dim=dim, precision=precision), "≤", 0)


@CLAIMS.declare(
    "Its score drops less than the others' with dimension and precision.",
    location="Table 1",
    rule="It loses a smaller part of its successes than each baseline, from D = 2 to 5 and from"
    " precision 0.1 to 1e-8.",
    likely_cause=_UNKNOWN_NETWORKS_CAUSE,
)
@assess_by_checks(_has_all_dims)
def _check_success_decline(results: ApwgnnResults) -> Checks:
    """Yield checks that AP-WGNN's success rate declines least with dimension and precision."""
    success_rates = compute_success_rates(_resample_errors(results))
    for axis, other_axis, name in [
        ("dim", "precision", "dimension"),
        ("precision", "dim", "precision"),
    ]:
        rates = success_rates.mean(other_axis)
        relative_loss = 1 - rates.isel({axis: -1}) / rates.isel({axis: 0})
        excess = relative_loss.sel(algorithm=AP_WGNN) - relative_loss.sel(algorithm=BASELINES).min(
            "algorithm"
        )
        yield Check(f"part lost to {name}, minus the steadiest baseline's", excess, "<", 0)


@CLAIMS.declare(
    "BFGS and Nelder-Mead rank low at every dimension.",
    location="Table 1",
    rule="Averaged over precisions, each one's mean rank is worse than the middle, 3.5.",
    likely_cause=_UNKNOWN_NETWORKS_CAUSE,
)
@assess_by_checks(_has_all_dims)
def _check_local_search_ranks(results: ApwgnnResults) -> Checks:
    mean_ranks = compute_mean_ranks(_resample_errors(results)).mean("precision")
    for name, dim in product((design.BFGS, design.NELDER_MEAD), DIMS):
        yield Check(
            f"{name}, D = {dim}: mean rank", mean_ranks.sel(algorithm=name, dim=dim), ">", 3.5
        )


@CLAIMS.declare(
    "By t-test it beats each baseline, except PSO at D = 2.",
    location="Table 2",
    rule="In Table 2 it has more wins than losses in every row, but fewer against PSO at D = 2.",
    likely_cause=_STRONG_BASELINES_CAUSE,
)
@assess_by_checks(_has_all_dims)
def _check_t_test_wins(results: ApwgnnResults) -> Checks:
    for name, dim in product(BASELINES, DIMS):
        wins, _, losses = count_wins_ties_losses(results.runs.error, name, dim, run_welch_test)
        label = f"against {name}, D = {dim}: wins minus losses"
        yield Check(label, wins - losses, "<" if (name, dim) == (design.PSO, 2) else ">", 0)


@CLAIMS.declare(
    "Similar Nw and Ng work best, a small Nw is bad, results differ between functions when both"
    " are small, and 50 to 100 is a good range.",
    location="Figure 5",
    rule="By mean log10 error on f1 and f15: Nw = Ng beats a ratio of 4 or more; Nw = 10 is worse"
    " than the larger ones at every Ng; 50 to 100 beats the rest; and the place of Nw = Ng = 10"
    " among the cells differs between the functions by over a third of them.",
    likely_cause=_UNKNOWN_NETWORKS_CAUSE,
)
@assess_by_checks(_has_step_grid)
def _check_training_steps(results: ApwgnnResults) -> Checks:
    steps = list(GRID_STEPS)
    errors = results.grid.error.sel(function=[1, 15], world_steps=steps, generator_steps=steps)
    means = resample_seeds(np.log10(errors)).mean("seed")
    cells = means.stack(cell=["world_steps", "generator_steps"])
    world, generator = cells.world_steps, cells.generator_steps
    is_unequal = (world >= 4 * generator) | (generator >= 4 * world)
    is_recommended = world.isin([50, 100]) & generator.isin([50, 100])

    def compute_gap(first: xr.DataArray, second: xr.DataArray) -> xr.DataArray:
        """Return the mean of the cells in the mask `first` minus that of those in `second`."""
        return cells.where(first).mean("cell") - cells.where(second).mean("cell")

    large_nw_means = means.isel(world_steps=slice(1, None)).mean("world_steps")
    small_nw_gap = (means.isel(world_steps=0) - large_nw_means).min("generator_steps")
    for function in (1, 15):
        name, selection = f"f{function}", {"function": function}
        equal_steps_gap = compute_gap(world == generator, is_unequal)
        yield Check(
            f"{name}: gap from unequal to equal steps", equal_steps_gap.sel(selection), "<", 0
        )
        yield Check(f"{name}: least gap from larger Nw to 10", small_nw_gap.sel(selection), ">", 0)
        yield Check(
            f"{name}: gap from the rest to 50-100",
            compute_gap(is_recommended, ~is_recommended).sel(selection),
            "<",
            0,
        )
    relative_rank = rank_values(cells, "cell").isel(cell=0) / cells.sizes["cell"]
    rank_difference = abs(relative_rank.sel(function=1) - relative_rank.sel(function=15))
    yield Check("Nw = Ng = 10: difference of place between f1 and f15", rank_difference, ">", 0.33)


@CLAIMS.declare(
    "Clustering keeps diversity and helps find the global optimum.",
    location="Its text, which does not test it",
    rule="On the multimodal functions, with clustering the archive is wider after 100 iterations,"
    " and more runs reach an error of 0.1, than without.",
    likely_cause=_UNKNOWN_NETWORKS_CAUSE,
)
@assess_by_checks(_has_control)
def _check_clustering_benefit(results: ApwgnnResults) -> Checks:
    runs = results.runs.sel(function=results.runs.function.isin(MULTIMODAL_FUNCTIONS))
    for label, values in {
        "gain in the archive's spread, in box widths": runs.archive_spread,
        "gain in the share of runs that reach 0.1": (runs.error <= BASIN_ERROR) * 1.0,
    }.items():
        gain = values.sel(algorithm=AP_WGNN) - values.sel(algorithm=design.UNCLUSTERED)
        yield Check(label, resample_seeds(gain).mean(["function", "dim", "seed"]), ">", 0)
