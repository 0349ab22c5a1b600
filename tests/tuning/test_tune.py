"""The recommendations of `tune`, checked in the function that the user will pass them to."""

import json
import math
import re
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import scipy
from tuning.evaluation_clock import EvaluationClock, tune_reproducibly, use_evaluation_clock

import deatlas
from deatlas.cli import main
from deatlas.compiler.frontend.tracer import trace_function
from deatlas.compiler.runtime.compiled_objective import compile_objective
from deatlas.compiler.runtime.validation import Mismatch, Validator
from deatlas.optimizers.registry import METHODS
from deatlas.results.loader import load_bundled_table
from deatlas.tuning.clock import Stopwatch
from deatlas.tuning.de_target import DeTarget
from deatlas.tuning.measurement import run_in_session
from deatlas.tuning.minimize_target import MinimizeTarget
from deatlas.tuning.racing import Race, compute_repeat_count
from deatlas.tuning.scipy_target import ScipyTarget
from deatlas.tuning.session import DeadlineError, Session
from deatlas.tuning.similarity import find_neighbors
from deatlas.tuning.target_algorithm import Candidate, RunRequest
from deatlas.utils.errors import MismatchError

TIMES = np.linspace(0, 8, 25)
BOUNDS = [(0, 20), (0, 3), (-5, 5)]


def decay_loss(p, heights):
    return np.sum((p[0] * np.exp(-p[1] * TIMES) + p[2] - heights) ** 2)


def create_dataset(seed):
    """Return noisy heights of a decay, and the minimum of `decay_loss` for them."""
    rng = np.random.default_rng(seed)
    heights = rng.uniform(4, 9) * np.exp(-rng.uniform(0.4, 1) * TIMES) + rng.normal(0, 0.2, 25)
    fit = scipy.optimize.minimize(
        decay_loss, [6, 0.7, 0], (heights,), method="Nelder-Mead", tol=1e-12
    )
    return heights, fit.fun


HEIGHTS, MINIMUM = create_dataset(0)


def measure_in_scipy(keywords, datasets):
    """Return the success rate and the mean evaluations of a SciPy call on each of `datasets`."""
    outcomes = []
    for seed, (heights, minimum) in enumerate(datasets):
        fit = scipy.optimize.differential_evolution(
            decay_loss, BOUNDS, (heights,), rng=seed, **keywords
        )
        outcomes.append((fit.fun <= minimum * (1 + 1e-4), fit.nfev))
    return np.mean(outcomes, axis=0)


def measure_on_first_dataset(keywords, run_count):
    return measure_in_scipy(keywords, [(HEIGHTS, MINIMUM)] * run_count)


def create_session(problem, targets=(), clock=None):
    """Return a session on one core and an evaluation clock, without a time limit."""
    return Session([problem], targets, 1, Stopwatch(math.inf, clock=clock or EvaluationClock()))


@pytest.fixture(scope="module")
def tuned():
    return tune_reproducibly(decay_loss, BOUNDS, args=(HEIGHTS,), time_limit=3)


def test_the_recommendation_holds_in_scipy_and_beats_its_defaults(tuned):
    assert tuned.fun == pytest.approx(MINIMUM, rel=1e-8)
    assert decay_loss(tuned.x, HEIGHTS) == pytest.approx(tuned.fun)
    success_rate, evaluations = measure_on_first_dataset(tuned.settings, 30)
    assert success_rate >= 0.85 and tuned.success >= 0.9
    assert evaluations == pytest.approx(tuned.evaluations, rel=0.2)
    _, default_evaluations = measure_on_first_dataset({}, 8)
    assert default_evaluations == pytest.approx(tuned.default.evaluations, rel=0.2)
    assert default_evaluations > 1.5 * evaluations


def test_the_call_runs_as_it_is_printed(tuned):
    assert tuned.call in str(tuned).replace("\n    ", "\n")
    namespace = {"scipy": scipy, "decay_loss": decay_loss, "args": (HEIGHTS,)}
    assert min(eval(tuned.call, namespace).fun for _ in range(4)) <= MINIMUM * (1 + 1e-4)


def test_a_recommendation_from_several_datasets_holds_on_others():
    datasets = [create_dataset(seed) for seed in range(4)]
    result = tune_reproducibly(
        decay_loss, BOUNDS, datasets=[(heights,) for heights, _ in datasets], time_limit=2
    )
    assert result.marks == pytest.approx([minimum * (1 + 1e-4) for _, minimum in datasets])
    success_rate, _ = measure_in_scipy(result.settings, map(create_dataset, range(10, 40)))
    assert success_rate >= 0.8


def test_a_call_stays_within_its_budget():
    result = tune_reproducibly(decay_loss, BOUNDS, args=(HEIGHTS,), budget=400, time_limit=1)
    population_size = max(5, 3 * result.settings.get("popsize", 15))
    assert population_size * (result.settings["maxiter"] + 1) <= 400
    assert result.settings["polish"] is False


@pytest.mark.parametrize(
    ("offset", "penalty"), [(1e6, None), (-1e9, None), (1e6, np.inf), (1e6, 1e12)]
)
def test_a_constant_offset_does_not_make_a_poor_fit_count_as_solved(offset, penalty):
    def offset_loss(p):
        if penalty is not None and abs(p[2]) > 0.5:  # 90% of the box
            return penalty
        return offset + decay_loss(p, HEIGHTS)

    session = create_session(deatlas.problem(offset_loss, bounds=BOUNDS))
    run_in_session(session, [], 600, lambda: None)
    assert MINIMUM < session.compute_target_value(0) - offset < 1.001 * MINIMUM
    assert session.is_certain


@pytest.mark.slow
@pytest.mark.parametrize("method", ["scipy", "de"])
def test_the_recommendation_for_a_loss_with_a_constant_offset_gives_a_good_fit(method):
    def offset_loss(p):
        return 1e6 + decay_loss(p, HEIGHTS)

    result = tune_reproducibly(offset_loss, BOUNDS, method=method)
    assert "of its distance from a typical value" in result.solved_means
    solve = scipy.optimize.differential_evolution if method == "scipy" else deatlas.minimize
    values = [solve(offset_loss, BOUNDS, seed=seed, **result.settings).fun for seed in range(10)]
    assert np.median(values) - 1e6 < 1.001 * MINIMUM


@pytest.mark.slow
def test_the_recommendation_holds_in_scipy_with_the_largest_float_as_a_penalty():
    bounds = [(-5, 5)] * 2

    def penalized(x):
        return sys.float_info.max if x[0] + x[1] > 3 else 1 + np.sum(np.abs(x - 1))

    result = tune_reproducibly(penalized, bounds)
    assert result.success > 0.9 and "mean overflows" in result.notes[-1]
    with np.errstate(over="ignore", invalid="ignore"):
        fits = [
            scipy.optimize.differential_evolution(penalized, bounds, rng=seed, **result.settings)
            for seed in range(20)
        ]
    assert np.mean([fit.fun <= result.marks[0] for fit in fits]) >= 0.8


def test_a_call_stays_within_its_budget_while_its_population_is_infinite():
    def disk(x):
        squared_distance = np.sum((x - 2) ** 2)
        return 1 + squared_distance if squared_distance < 0.1 else np.inf

    result = tune_reproducibly(disk, [(-5, 5)] * 2, budget=300, time_limit=1)
    # No call uses more evaluations than one that never finds a finite value.
    fit = scipy.optimize.differential_evolution(lambda _: np.inf, [(-5, 5)] * 2, **result.settings)
    assert fit.nfev <= 300


def test_a_gain_from_a_smaller_budget_is_not_credited_to_the_settings():
    def step(x):
        return 1.0 if x[0] < 0.5 else 2.0

    result = tune_reproducibly(step, [(0, 1)] * 2, method="l-shade", budget=2000, time_limit=0.5)
    assert result.improves and result.evaluations < result.default.evaluations == 2000
    assert "apart from stopping earlier the settings give no clear gain" in result.verdict
    assert "times fewer" not in result.verdict
    # Under any settings the first points are uniform, so a success takes 2 of them on average.
    costs = re.search(r"a success takes (\d+) against (\d+)", result.verdict).groups()
    assert costs == ("2", "2")


@pytest.mark.parametrize("method", ["scipy", pytest.param("l-shade", marks=pytest.mark.slow)])
def test_tune_restarts_after_a_mismatch(method, monkeypatch):
    """The compiled code is too low near the minimiser, where validation has no points."""

    def sphere(x):
        return 1 + np.sum((x - 0.3) ** 2)

    def miscompiled_sphere(x):
        return sphere(x) - 0.5 * (sphere(x) < 1.000001)

    monkeypatch.setattr(
        "deatlas.compiler.objective_function.trace_function",
        lambda _, *arguments: trace_function(miscompiled_sphere, *arguments),
    )
    problem = deatlas.problem(sphere, bounds=[(-2, 2)] * 2)
    assert compile_objective(problem.objective_function).is_vectorized
    result = tune_reproducibly(problem, method=method, time_limit=0.5)
    assert "The SIMD backend rejected a compiled value of 0.5" in result.notes[0]
    assert result.fun == pytest.approx(1) and 1 < result.marks[0] <= 1.0002


def test_a_mismatch_within_a_run_of_minimize_is_not_scored_as_a_failure(monkeypatch):
    """NaN values are validated during a run, so the error passes through the optimiser."""
    session = create_session(deatlas.problem(lambda x: np.sqrt(x[0]), bounds=[(-1, 1)] * 2))
    monkeypatch.setattr(
        Validator, "find_mismatch", lambda _, points, values: Mismatch(points[0], values[0], 0.0)
    )
    request = RunRequest(Candidate({"budget": 400}), range(1))
    with pytest.raises(MismatchError, match="but was nan"):
        MinimizeTarget(session, None, "pso").run_requests([request])


@pytest.fixture(scope="module")
def unpolished():
    """A budget turns the polish off, so that the maps are centred on the recommended call."""
    clock = EvaluationClock(compiled_seconds=1e-7)
    return tune_reproducibly(
        decay_loss, BOUNDS, args=(HEIGHTS,), budget=6000, time_limit=60, clock=clock
    )


@pytest.mark.slow
def test_importance_is_the_cost_ratio_in_scipy(unpolished):
    defaults = {**ScipyTarget.default_candidate.settings, "tol": 0.01}
    changed_names = {name for name, value in defaults.items() if unpolished.settings[name] != value}
    assert unpolished.importance.keys() >= changed_names >= {"popsize"}
    factors = list(unpolished.importance.values())
    assert factors == sorted(factors, reverse=True)
    success_rate, evaluations = measure_on_first_dataset(unpolished.settings, 30)
    for name in changed_names - {"tol"}:
        ablation = unpolished.settings | {name: defaults[name], "maxiter": 1000}
        ablated_success_rate, ablated_evaluations = measure_on_first_dataset(ablation, 20)
        expected = (ablated_evaluations / ablated_success_rate) / (evaluations / success_rate)
        assert unpolished.importance[name] == pytest.approx(expected, rel=0.3)


@pytest.mark.slow
def test_the_center_and_corners_of_each_map_match_scipy(unpolished):
    axes = ScipyTarget(create_session(deatlas.problem("bbob:1", dim=3)), 6000).axes
    axis_pairs = [dataset["success"].dims for dataset in unpolished.maps]
    assert axis_pairs == [("mutation", "recombination"), ("strategy", "popsize")]
    for dataset, names in zip(unpolished.maps, axis_pairs, strict=True):
        for name, index in zip(names, dataset.attrs["advised"], strict=True):
            assert str(dataset[name].values[index]) == str(unpolished.settings[name])
        for position in [dataset.attrs["advised"], *product((0, -1), repeat=2)]:
            indices = dict(zip(names, position, strict=True))
            keywords = unpolished.settings | {name: axes[name][indices[name]] for name in names}
            # Each cell may use as many evaluations as the recommended call.
            population_ratio = unpolished.settings["popsize"] / keywords["popsize"]
            keywords["maxiter"] = math.ceil(keywords["maxiter"] * population_ratio)
            success_rate, evaluations = measure_on_first_dataset(keywords, 16)
            assert dataset["success"][indices].item() == pytest.approx(success_rate, abs=0.4)
            assert dataset["evaluations"][indices].item() == pytest.approx(evaluations, rel=0.35)


def test_an_unreliable_call_comes_with_a_repeat_count():
    def needle(x):
        return 2 - np.exp(-300 * np.sum((x - 0.8) ** 2)) + 0.1 * np.sum(x**2)

    result = tune_reproducibly(needle, [(-1, 1)] * 2, budget=120, target=1.6)
    assert 0 < result.success < 0.9
    assert 1 - (1 - result.success) ** result.repeats >= 0.95
    assert f"make {result.repeats} such calls" in result.verdict
    assert compute_repeat_count(np.array([0.5, 0.99]), 0.75).tolist() == pytest.approx([2, 1])


def test_the_verdict_reports_an_unreachable_target():
    result = tune_reproducibly(lambda x: x @ x + 1, [(-1, 1)] * 2, target=0, budget=300)
    assert result.verdict.startswith("There is no clear gain")
    assert "None of those calls reached your target" in result.verdict
    assert (result.success, result.repeats, result.fun) == (0, 0, pytest.approx(1))


def test_the_verdict_starts_with_an_uncertain_minimum():
    def rugged(x):
        return (
            3 + np.sin(1e9 * x[0]) + np.sum(np.sin(1e7 * x * x[::-1])) / 6 + np.sin(1e5 * x.sum())
        )

    result = tune_reproducibly(rugged, [(0, 1)] * 12, time_limit=0.3)
    assert result.verdict.startswith("The minimum is uncertain") and not result.certain


@pytest.mark.parametrize("method", ["de", "l-srtde"])
def test_the_recommendation_holds_in_minimize_on_other_seeds(method):
    def ellipsoid(x):
        return 1 + (x[0] - 0.3) ** 2 + 5 * (x[1] - x[0]) ** 2

    bounds = [(-2, 2)] * 2
    clock = EvaluationClock(python_seconds=2e-5, compiled_seconds=2e-6)
    result = tune_reproducibly(
        ellipsoid, bounds, method=method, budget=6000, reliability=0.9, time_limit=3, clock=clock
    )
    runs = [deatlas.minimize(ellipsoid, bounds, seed=seed, **result.settings) for seed in range(20)]
    assert result.improves and result.evaluations == runs[0].nfev < 3000
    assert np.mean([run.fun <= 1.0001 for run in runs]) >= 0.7


@pytest.mark.slow
def test_only_measured_methods_are_ranked():
    result = tune_reproducibly(lambda x: 1 + x @ x, [(-1, 2)] * 2, method="all", time_limit=5)
    ranked_methods = {entry.method for entry in result.ranking}
    assert ranked_methods >= {"scipy", "auto", "de", "pso", "l-shade", "cma-es"}
    assert all(entry.advised.runs >= 4 for entry in result.ranking)
    assert f"Of {len(ranked_methods)} measured methods" in result.verdict
    omitted_methods = result.verdict.partition("too short to measure ")[2].rstrip(".").split(", ")
    assert {"scipy", *METHODS} - ranked_methods == set(omitted_methods) - {""}
    costs = [entry.evaluations * entry.repeats for entry in result.ranking if entry.repeats]
    assert costs == sorted(costs) and result.settings == result.ranking[0].settings
    assert f"{result.method} ranks first" in result.verdict
    assert "The measured methods, each at its best:" in str(result)


def test_the_command_prints_json_and_saves_a_figure_under_an_unused_name(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    Path("my.py").write_text(
        "import math\nA, B = 1, 2\ndef f(x, y, c): return c + abs(x - 1) + y*y"
    )
    Path("f-tuning.png").write_text("earlier")
    arguments = "my.py:f --bounds -pi pi --args A --args B --time-limit 2 --cores 2 --json"
    with use_evaluation_clock():
        main(["tune", *arguments.split()])
    output = json.loads(capsys.readouterr().out)
    assert output["marks"] == pytest.approx([1.0001, 2.0002])
    assert f"lambda x, *args: f(*x, *args),\n    [({-math.pi}, {math.pi})] * 2" in output["call"]
    assert Path("f-tuning.png").read_text() == "earlier"
    assert Path("f-tuning-2.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "scypi"}, "did you mean 'scipy'"),
        ({"reliability": 95}, "reliability should be less"),
        ({"time_limit": 0}, "time_limit should be greater"),
        ({"target": [1, 2]}, r"one for each data set \(1\), got 2 values"),
        ({"target": "low"}, "target should be a number"),
        ({"datasets": []}, "list of 1 to 100 tuples of args, got 0"),
        ({"datasets": [(1,)], "args": (1,)}, "move `args` into `datasets`"),
        ({"dim": 4}, "is tuned as it is, but dim=4"),
        ({"bounds": (0, 1), "function": lambda x: x @ x}, "needs dim"),
        ({"bounds": [(0, 1)] * 101, "function": lambda x: x @ x}, "supports at most 100"),
        ({"bounds": [(0, 1)] * 30, "function": lambda x: x @ x, "budget": 20}, "budget=20 is too"),
        ({"function": lambda x: x[0] + np.random.default_rng().random()}, "is noisy"),
    ],
)
def test_invalid_arguments_raise_an_error_that_names_them(options, message):
    with pytest.raises(deatlas.DeatlasError, match=message):
        deatlas.tune(**{"function": lambda x: x[0] * x[1], "bounds": [(0, 1)] * 2} | options)


def test_the_cell_that_classify_recommends_solves_the_problem():
    def rosenbrock(x):
        return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    bounds = [(-5, 10)] * 8
    with use_evaluation_clock():
        best = deatlas.classify(rosenbrock, bounds=bounds, seeds=1, progress=False).region.iloc[0]
    runs = deatlas.sweep(
        rosenbrock, bounds=bounds, F=best.F, cr=best.cr, f_min=0, target=1e-8, seeds=40
    )
    assert best.success > 0.8
    assert np.mean(runs["evaluations_to_threshold"] > 0) == pytest.approx(best.success, abs=0.2)


def test_a_much_cheaper_polished_call_is_decided_after_the_follow_up_phase_times_out(monkeypatch):
    def quadratic(x):
        return 1 + x @ x + x[0] * x[1]

    bounds = [(-5, 4)] * 4
    session = create_session(deatlas.problem(quadratic, bounds=bounds), targets=[1.0001])
    race = Race(ScipyTarget(session, None), 0.95)
    race.race_configurations([ScipyTarget.default_candidate], 10_000)
    initial = race.select_best()

    def raise_after_four_follow_up_runs():
        follow_ups = (
            history for history in race.histories.values() if history is not initial.history
        )
        if any(history.run_count >= 4 for history in follow_ups):
            raise DeadlineError

    with monkeypatch.context() as patch, pytest.raises(DeadlineError):
        patch.setattr(session, "check_deadline", raise_after_four_follow_up_runs)
        race.race_follow_ups()
    assert race.select_best().history is initial.history
    race.decide_follow_ups()
    final = race.select_best()
    assert final.mean_evaluations < initial.mean_evaluations / 4
    keywords = final.build_call(race.algorithm).settings
    for seed in range(10):
        fit = scipy.optimize.differential_evolution(quadratic, bounds, rng=seed, **keywords)
        assert fit.fun <= 1.0001


@pytest.mark.parametrize("number", [2, 11])
def test_an_unseen_instance_has_its_own_function_among_its_neighbors(number):
    clock = EvaluationClock(compiled_seconds=1e-7)
    session = create_session(deatlas.problem(f"bbob:{number}", dim=5, instance=101), clock=clock)
    neighbors = run_in_session(session, [], 60, lambda: find_neighbors(session))
    assert f"bbob:{number}" in [neighbor.function for neighbor in neighbors]
    assert neighbors[0].dim == 5 and neighbors[0].correlation > 0.7
    area = deatlas.atlas("bbob", "de")["area"].sel(
        function=neighbors[0].function.replace(":", "-f"), dim=5
    )
    assert area.sel(neighbors[0].settings) == area.max()


def test_a_slow_objective_has_no_neighbors():
    clock = EvaluationClock(compiled_seconds=1e-3)
    assert find_neighbors(create_session(deatlas.problem("bbob:2", dim=5), clock=clock)) == []


@pytest.mark.parametrize("method", ["de", "pso", "l-shade", "cma-es"])
def test_the_race_starts_from_the_best_defaults_of_the_study(method):
    session = create_session(deatlas.problem("bbob:1", dim=2))
    algorithm = DeTarget(session, None) if method == "de" else MinimizeTarget(session, None, method)
    estimates = load_bundled_table("optimizers", "estimates").set_index("scope")
    candidates = algorithm.initial_candidates[1:3]
    for criterion, candidate in zip(("quickest", "most thorough"), candidates, strict=True):
        for setting in estimates["detail"][f"{method}: {criterion}"].iloc[0].split(", "):
            name, value = setting.split("=")
            assert candidate.settings[name] == float(value)
            assert candidate.settings[name] in algorithm.axes[name]
