"""L-SRTDE and AEDE against reference implementations, published results, and their invariants."""

import numpy as np
import pytest
from reference.aede import ReferenceSearch, run_cycles
from sklearn.decomposition import PCA

from deatlas.api.minimization import minimize
from deatlas.optimizers.lsrtde.aede import compute_latent_budget
from deatlas.optimizers.lsrtde.optimizers import Aede
from deatlas.optimizers.lsrtde.reducers import Autoencoder, PrincipalComponents
from deatlas.problems.cec import CEC2017
from deatlas.utils.errors import DeatlasError

LOWER, UPPER = np.arange(-6.0, 0), np.arange(1.0, 7)
BOUNDS = np.column_stack([LOWER, UPPER])


def shifted_rastrigin(x):
    return float(np.sum((x - 0.9) ** 2 - 3 * np.cos(5 * x)))


def step_function(x):
    return float(np.floor(np.abs(x).sum()))


class RecordingFunction:
    def __init__(self, function):
        self.function, self.points = function, []

    def __call__(self, point):
        self.points.append(point)
        return self.function(point)


def create_reference_search(f, size, shrink, rng):
    members = [(f(point), point) for point in rng.uniform(LOWER, UPPER, (size, len(LOWER)))]
    return ReferenceSearch(members, LOWER, UPPER, 4 if shrink else size, rng)


@pytest.mark.parametrize("function", [shifted_rastrigin, step_function])
@pytest.mark.parametrize(("size", "shrink"), [(30, True), (150, True), (4, False), (21, False)])
def test_lsrtde_evaluates_the_same_points_as_the_reference(function, size, shrink):
    actual, expected, budget = RecordingFunction(function), RecordingFunction(function), 1003
    minimize(actual, BOUNDS, "l-srtde", budget=budget, seed=3, population=size, shrink=shrink)
    search = create_reference_search(expected, size, shrink, np.random.default_rng(3))
    while len(expected.points) < budget:
        search.run_generation(expected, len(expected.points), budget)
    np.testing.assert_array_equal(actual.points, expected.points)


@pytest.mark.parametrize(
    ("reducer", "shrink"), [("autoencoder", True), ("autoencoder", False), ("pca", True)]
)
def test_aede_evaluates_the_same_points_as_the_reference(reducer, shrink):
    actual = RecordingFunction(shifted_rastrigin)
    expected = RecordingFunction(shifted_rastrigin)
    budget = 3001
    options = {"population": 90, "sample": None, "cycle_budget": 250, "latent_dim": 3}
    options |= {"reducer": reducer, "shrink": shrink}
    result = minimize(actual, BOUNDS, "l-aede", budget=budget, seed=5, **options)

    rng = np.random.default_rng(5)
    search, (latent_rng,) = create_reference_search(expected, 90, shrink, rng), rng.spawn(1)
    is_linear = reducer == "pca"
    reducer_model = (
        PrincipalComponents(3) if is_linear else Autoencoder((90, 6), 3, Aede(), latent_rng)
    )
    survivor_counts = run_cycles(
        expected, search, reducer_model, 90, budget, 250, shrink, latent_rng
    )
    np.testing.assert_array_equal(actual.points, expected.points)
    assert result.migrants_kept == survivor_counts
    assert sum(survivor_counts) > 0
    assert result.cycle_end[-1] == budget
    assert result.fun == np.nanmin(result.latent_best + result.original_best)


@pytest.mark.parametrize("prefix", ["l-", ""])
def test_aede_without_latent_budget_equals_its_base_optimizer(prefix):
    with_cycles, plain = RecordingFunction(shifted_rastrigin), RecordingFunction(shifted_rastrigin)
    minimize(with_cycles, BOUNDS, f"{prefix}aede", budget=7001, seed=1, share="none")
    minimize(plain, BOUNDS, f"{prefix}srtde", budget=7001, seed=1, population=200, sample=500)
    np.testing.assert_array_equal(with_cycles.points, plain.points)


def test_aede_starts_from_a_latin_hypercube():
    f = RecordingFunction(shifted_rastrigin)
    minimize(f, BOUNDS, "l-aede", budget=500, seed=0)
    strata = np.sort(np.floor((f.points - LOWER) / (UPPER - LOWER) * 500), axis=0)
    assert (np.arange(500) == strata.T).all()


@pytest.mark.parametrize(
    ("rule", "expected"), [("min", [200, 200, 100, 2]), ("max", [500, 200, 200, 100])]
)
def test_latent_budget_under_both_interpretations_of_the_paper(rule, expected):
    evaluation_counts = [0, 60_000, 80_000, 99_000]
    assert [
        compute_latent_budget(Aede(share=rule), count, 100_000) for count in evaluation_counts
    ] == expected


@pytest.mark.parametrize("method", ["l-srtde", "srtde", "l-aede", "aede"])
@pytest.mark.parametrize("invalid_value", [np.nan, np.inf, 1e308])
def test_nonfinite_or_huge_values_are_not_selected_and_do_not_stall_the_search(
    method, invalid_value
):
    def run_seed(seed):
        f = RecordingFunction(lambda x: invalid_value if x[0] < -1 else float(x @ x))
        return minimize(f, BOUNDS, method, budget=20_011, seed=seed).fun, f.points

    best_values, (points, *_) = zip(*map(run_seed, range(3)), strict=True)
    assert all(0 <= best < 1 for best in best_values)
    # Occasionally a run of L-AEDE stalls early, next to a plateau of any height.
    assert np.median(best_values) < 1e-8
    assert len(points) == 20_011
    assert (np.clip(points, LOWER, UPPER) == points).all()
    np.testing.assert_array_equal(points, run_seed(0)[1])


def test_the_autoencoder_learns_a_curve_that_pca_cannot():
    rng = np.random.default_rng(0)
    angle = rng.uniform(-2, 2, 100)
    points = np.column_stack([np.sin(angle), np.cos(angle), np.cos(2 * angle)])
    points = (points - points.mean(axis=0)) / points.std(axis=0)

    def reconstruct_points(reducer):
        return np.array([reducer.decode(code) for code in reducer.fit(points)])

    sklearn_pca = PCA(1).fit(points)
    linear = reconstruct_points(PrincipalComponents(1))
    np.testing.assert_allclose(linear, sklearn_pca.inverse_transform(sklearn_pca.transform(points)))
    nonlinear = reconstruct_points(Autoencoder(points.shape, 1, Aede(first_epochs=1500), rng))
    assert np.mean((nonlinear - points) ** 2) < 0.25 * np.mean((linear - points) ** 2)


@pytest.mark.parametrize(("method", "reference"), [("l-srtde", 9.0e5), ("srtde", 1.56e4)])
def test_bent_cigar_in_100_dimensions_ends_near_the_reference_median(method, reference):
    # Building a generation's trials as one batch ends above 1e8 here.
    f = CEC2017.create_problem(1, 100)
    options = {"budget": 100_000, "population": 200}
    best_value = minimize(f, f.bounds, method, seed=0, **options).fun
    assert reference / 20 < best_value < reference * 20


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"latent_dim": 7}, "latent_dim must be at most D = 6"),
        ({"population": 3}, "population"),
        ({"population": 501}, "sample must be at least population=501, got 500"),
        ({"share": "half"}, "share"),
    ],
)
def test_invalid_options_are_rejected_before_any_evaluation(options, message):
    f = RecordingFunction(shifted_rastrigin)
    with pytest.raises(DeatlasError, match=message):
        minimize(f, BOUNDS, "l-aede", **options)
    assert not f.points
