"""PSO, L-SHADE and CMA-ES against their reference implementations, and the record of a run."""

import warnings
from contextlib import suppress
from dataclasses import replace

import numba
import numpy as np
import pytest
from reference import kernels as reference_kernels
from scipy import optimize, stats

import deatlas
from deatlas.compiler.runtime.compiled_objective import compile_objective
from deatlas.engine.execution import run_grid
from deatlas.optimizers import counter_rng
from deatlas.optimizers.cmaes.kernel import compute_rates
from deatlas.optimizers.cmaes.optimizer import CmaEs
from deatlas.optimizers.modular_de.optimizer import LShade
from deatlas.optimizers.objective import Objective, RunFinished
from deatlas.optimizers.portfolio.optimizer import Auto
from deatlas.optimizers.pso.optimizer import Pso
from deatlas.optimizers.registry import METHODS
from deatlas.optimizers.stopping import StoppingCriteria
from deatlas.problems.bbob.suite import BBOB
from deatlas.problems.normalization import compute_errors
from deatlas.utils.coco_targets import RUNTIME_COLUMNS, TARGETS

FUNCTIONS = {
    "rugged": lambda x: float(np.sum(np.arange(1, len(x) + 1) * (x - 0.9) ** 2 + np.cos(20 * x))),
    "with ties": lambda x: float(np.floor(8 * x).sum()),
    "half NaN": lambda x: np.nan if x[0] < 0.4 else float(x @ x),
}


def collect_points(search, function, dim, budget):
    points = []

    def record_point(point):
        points.append(point.copy())
        return function(point)

    with suppress(RunFinished):
        search(Objective(record_point, np.zeros(dim), np.ones(dim), budget))
    return np.array(points)


def collect_actual_and_expected(reference, settings, function, dim, budget, seed):
    actual = collect_points(lambda f: settings.search(f, seed), function, dim, budget)
    return actual, collect_points(
        lambda f: reference(f, dim, seed, budget, settings), function, dim, budget
    )


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
@pytest.mark.parametrize("seed", range(6))
def test_pso_and_lshade_equal_their_references_bit_for_bit(function, seed):
    rng, dim = np.random.default_rng(seed), [1, 2, 5, 8, 11, 17][seed]
    size, budget = rng.integers(4, 30), rng.integers(300, 900)
    base_pso = Pso(w=rng.random(), c=2.5 * rng.random(), population=size, max_velocity=rng.random())
    shade = LShade(population=size, p=rng.random(), memory=1 + seed, archive=seed / 2)
    for pso in (base_pso, base_pso.model_copy(update={"bounds": "rebound"})):
        np.testing.assert_array_equal(
            *collect_actual_and_expected(
                reference_kernels.run_pso, pso, function, dim, budget, seed
            )
        )
    np.testing.assert_array_equal(
        *collect_actual_and_expected(
            reference_kernels.run_lshade, shade, function, dim, budget, seed
        )
    )


@pytest.mark.parametrize(("minimizer", "dim"), [(1.2345, 5), (999.9, 10), (0, 10), (1000, 3)])
def test_minimize_with_pso_finds_a_minimizer_near_or_on_a_bound(minimizer, dim):
    def sphere(x):
        return np.sum((x - minimizer) ** 2)

    problem = deatlas.problem(sphere, bounds=[(0, 1000)] * dim)
    for seed in range(5):
        options = {"seed": seed, "target": 1e-8, "compile": True}
        assert deatlas.minimize(problem, problem.bounds, "pso", **options).success


def test_a_pso_sweep_clips_by_default_and_takes_the_bound_rule_as_an_axis():
    options = {"method": "pso", "w": 0.7, "c": 1.5, "dim": 5, "seeds": 3, "budget": 2000}
    default_runs = deatlas.sweep("bbob:8", **options)
    runs = deatlas.sweep("bbob:8", out_of_bounds=["clip", "rebound"], **options)
    errors = runs.groupby("out_of_bounds")["best"].agg(list)
    assert errors["clip"] == default_runs["best"].tolist() != errors["rebound"]


@pytest.mark.parametrize("name", ["with ties", "half NaN"])
def test_cma_es_equals_its_reference_without_an_interquartile_range(name):
    settings = CmaEs(population=8, step=0.5)
    for seed in range(6):
        actual, expected = collect_actual_and_expected(
            reference_kernels.run_cmaes, settings, FUNCTIONS[name], 2, 96, seed
        )
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-11)


@pytest.mark.parametrize("scale", [2.0**-100, 2.0**100])
@pytest.mark.parametrize(
    "function",
    [
        *FUNCTIONS.values(),
        lambda x: 1.0,
        lambda x: 1 + float(x[0] < 0.9),
        lambda x: float(x.sum()) if x[0] > 0.8 else np.inf,
    ],
    ids=[*FUNCTIONS, "constant", "plateau", "mostly infinite"],
)
def test_cma_es_requests_the_same_points_in_any_units(function, scale):
    """A power of two scales without rounding, so the runs must be identical."""

    def search(objective):
        CmaEs(step=0.5).search(objective, 1)

    scaled_points = collect_points(search, lambda x: scale * function(x), 3, 1000)
    np.testing.assert_array_equal(scaled_points, collect_points(search, function, 3, 1000))


@pytest.mark.parametrize(("dim", "size"), [(2, 6), (10, 10), (5, 64)])
def test_cma_es_has_the_covariance_learning_rates_of_pycma(dim, size):
    with warnings.catch_warnings(action="ignore"):
        import cma

    expected = cma.CMAEvolutionStrategy([0.5] * dim, 0.2, {"popsize": size, "verbose": -9}).sp
    rates = compute_rates(dim, size, True)
    assert (rates.c_1, rates.c_mu) == pytest.approx((expected.c1, expected.cmu))


@pytest.mark.parametrize("active", [True, False])
@pytest.mark.parametrize(("dim", "size"), [(2, 6), (5, 9), (8, 40), (11, 11), (17, 12)])
def test_cma_es_equals_its_reference_to_rounding(dim, size, active):
    settings = CmaEs(population=size, step=0.3, active=active)
    actual, expected = collect_actual_and_expected(
        reference_kernels.run_cmaes, settings, FUNCTIONS["rugged"], dim, 30 * size, dim
    )
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-11)


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
@pytest.mark.parametrize("growth", [1, 2])
def test_cma_es_restarts_in_any_units(growth, scale):
    def sphere(x):
        return scale * (1 + np.sum((x - 0.3) ** 2))

    points = collect_points(lambda f: CmaEs(growth=growth).search(f, 0), sphere, 3, 6000)
    distances = np.abs(points - 0.3).max(axis=1)
    restarts = np.flatnonzero((distances[:-1] < 1e-5) & (distances[1:] > 1e-2)) + 1
    lengths = np.diff([0, *restarts])
    assert len(lengths) >= 2
    assert not (lengths % (7 * growth ** np.arange(len(lengths)))).any()


def test_normal_numbers_fit_the_distribution_including_its_tails():
    sample = numba.njit(
        lambda n: np.array([counter_rng.draw_normal(5, address) for address in range(n)])
    )(4_000_000)
    edges = np.array([-np.inf, *np.linspace(-4.2, 4.2, 85), np.inf])
    expected = len(sample) * np.diff(stats.norm.cdf(edges))
    assert stats.chisquare(np.histogram(sample, edges)[0], expected).pvalue > 0.01


@pytest.mark.parametrize("stop", [True, False])
@pytest.mark.parametrize("optimizer", [Pso(), LShade(population=300), CmaEs(), Auto()], ids=type)
@pytest.mark.parametrize("name", ["bbob:8", "ackley"])
def test_a_row_agrees_with_the_sequence_of_evaluations(name, optimizer, stop):
    stopping = StoppingCriteria(budget=2999, target=0.5, stop=stop)
    problem = stopping.scale_problem(deatlas.problem(name, dim=4, instance=1))
    row = {name: column[0] for name, column in run_grid(optimizer, problem, stopping, [3]).items()}

    def evaluate_point(point):
        tiles = compile_objective(problem.objective_function).evaluate(
            point.reshape(-1, problem.objective_function.arity)
        )
        return tiles.mean()

    errors = compute_errors(
        problem, collect_points(lambda f: optimizer.search(f, 3), evaluate_point, 4, 2999)
    )
    converged_counts = np.flatnonzero(errors < 0.5)[:1] + 1
    errors = errors[: converged_counts[0]] if stop and converged_counts.size else errors
    assert (row["best"], row["evaluations"]) == (errors.min(), len(errors))
    assert row["evaluations_to_threshold"] == converged_counts.sum()
    runtimes = [(np.flatnonzero(errors <= target)[:1] + 1).sum() for target in TARGETS]
    assert [row[name] for name in RUNTIME_COLUMNS] == runtimes


@pytest.mark.parametrize("update", ["generation", "in-place"])
def test_de_runtimes_are_exact_to_one_evaluation(update):
    settings = {"F": [0.4, 0.7], "cr": [0.2, 0.9], "population": 10, "update": update}
    runs = deatlas.sweep("bbob:1", dim=3, seeds=2, budget=900, **settings)
    for run in runs.to_dict("records")[1::3]:
        de = METHODS["de"][0](**settings | {"F": run["F"], "cr": run["cr"]})
        for name, target in list(zip(RUNTIME_COLUMNS, TARGETS, strict=True))[20::6]:

            def compute_best_error(budget, de=de, seed=run["seed"]):
                stopping = StoppingCriteria(budget=budget, target=1e-8)
                return run_grid(de, BBOB.create_problem(1, 3), stopping, [seed])["best"][0]

            if run[name]:
                assert compute_best_error(run[name]) <= target < compute_best_error(run[name] - 1)
            else:
                assert run["best"] > target


@pytest.mark.parametrize("method", ["pso", "l-shade", "cma-es"])
def test_a_run_depends_on_no_other_cell_seed_or_core(method):
    axis, values = next(iter(METHODS[method][0].kernel_axes.items()))
    common = {"method": method, "dim": 3, "budget": 300}
    full_runs = deatlas.sweep("bbob:15", seeds=3, cores=2, **common)
    cell_runs = deatlas.sweep("bbob:15", seeds=2, cores=1, **common, **{axis: values[2]})
    assert len(full_runs) == 3 * np.prod(
        [len(axis_values) for axis_values in METHODS[method][0].kernel_axes.values()]
    )
    assert (
        full_runs[(full_runs[axis] == values[2]) & (full_runs.seed < 2)]
        .reset_index(drop=True)
        .equals(cell_runs)
    )


def test_a_population_replaces_its_factor_as_an_axis():
    runs = deatlas.sweep("bbob:1", method="cma-es", population=[6, 9], dim=2, seeds=1, budget=50)
    assert dict(deatlas.grid(runs).sizes) == {"dim": 1, "step": 6, "population": 2}


def test_a_wrong_minimum_is_detected():
    with pytest.raises(deatlas.DeatlasError, match="below its given minimum"):
        deatlas.sweep(lambda x, y: x + y, method="pso", bounds=(0, 1), f_min=0.5, dim=2, seeds=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "pso", "backend": "cuda"}, "only DE runs on a GPU"),
        ({"method": "l-shade", "population": 8, "population_factor": 2}, "but not both"),
        ({"method": "cma-es", "population": 5000}, "may be 4,096 at most"),
        ({"method": "pso", "runtimes": [True, False]}, "runtimes takes one value"),
        ({"backend": "cuda", "runtimes": True}, "runtimes=True needs backend=cpu"),
    ],
)
def test_invalid_settings_raise_an_error_that_names_them(options, message):
    with pytest.raises(deatlas.DeatlasError, match=message):
        deatlas.sweep("bbob:1", dim=2, seeds=1, **options)


@pytest.mark.parametrize("seed", range(4))
def test_cma_es_finds_an_optimum_that_lies_on_several_faces(seed):
    rng = np.random.default_rng(seed)
    matrix = np.logspace(0, 2, 8)[:, None] * stats.ortho_group.rvs(8, random_state=rng)
    observations = matrix @ rng.uniform(-0.5, 1.5, 8)
    expected = optimize.lsq_linear(matrix, observations, (0, 1), method="bvls")
    assert expected.active_mask.any()
    result = deatlas.minimize(
        lambda x: np.sum((matrix @ x - observations) ** 2),
        [(0, 1)] * 8,
        "cma-es",
        seed=seed,
        compile=True,
    )
    assert result.fun == pytest.approx(2 * expected.cost, rel=1e-9)


def test_a_search_that_ends_in_a_cusp_stays_compiled():
    """There the last bit of a sum decides the eighth digit of the value."""
    for seed in range(15):
        bundled_spec = BBOB.create_instance(18, 5, 1 + seed).spec
        user_problem = replace(
            bundled_spec,
            prototype=replace(
                bundled_spec.prototype, args=bundled_spec.prototype.parameters, parameters=()
            ),
            suite=None,
        ).create_problem(5)
        run_grid(
            Pso(), user_problem, StoppingCriteria(budget=50_000, target=1e-8, stop=False), [seed]
        )
        assert compile_objective(user_problem.objective_function).backend == "SIMD"
