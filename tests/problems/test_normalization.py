"""The scale on which convergence is measured."""

import ioh
import numpy as np
import pytest

import deatlas
from deatlas import DeatlasError
from deatlas.problems import normalization
from deatlas.problems.normalization import compute_extrema
from deatlas.problems.resolver import resolve_function

ONE_CELL = {"F": 0.5, "cr": 0.9, "seeds": 2, "budget": 3000, "cores": 1}
VOLTS = np.linspace(-0.2, 0.59, 26)
AMPS = 0.76 - 3.2e-7 * np.expm1(VOLTS / 0.039) - VOLTS / 54


def compute_offsets(count):
    return np.sin(1.7 * np.arange(count) + 0.3)


def rugged(x):
    z = x - 3 * compute_offsets(len(x))
    z -= 2 * z.mean()
    return np.sum(z * z + 10 * (1 - np.cos(2 * np.pi * z)))


def chebyshev_distance(x):
    return np.abs(x - 50 * compute_offsets(len(x))).max()


def levy_rotated(x):
    """Evaluate a function as rugged as CEC 2017's f9, which only the Python backend can run."""
    rotation = np.linalg.qr(np.random.RandomState(0).normal(size=(10, 10)))[0]
    w = 1 + rotation @ (x - 60 * compute_offsets(10)) / 4
    return 900 + np.sum((w - 1) ** 2 * (1 + 10 * np.sin(np.pi * w + 1) ** 2))


def solar_cell(x):
    diode_voltage = VOLTS + AMPS * x[2]
    model = x[0] - x[1] * np.expm1(diode_voltage / (0.0264 * x[4])) - diode_voltage / x[3]
    return np.sqrt(np.mean((model - AMPS) ** 2))


def penalized(x, y):
    return 1e10 if x + y > 6 else x * x + y * y - 10 * (np.cos(6.28 * x) + np.cos(6.28 * y))


@pytest.mark.parametrize("dim", [16, 64])
@pytest.mark.slow
def test_f_min_is_required_if_searches_disagree(dim):
    with pytest.raises(DeatlasError, match=f"at D = {dim} is uncertain.*--f-min"):
        deatlas.sweep(rugged, bounds=(-5.12, 5.12), dim=dim, **ONE_CELL)
    runs = deatlas.sweep(rugged, bounds=(-5.12, 5.12), f_min=0, dim=dim, **ONE_CELL)
    assert not runs["evaluations_to_threshold"].any()


def test_a_low_budget_search_in_python_is_not_accepted(monkeypatch):
    monkeypatch.setattr(normalization, "list_budget_levels", lambda objective: range(1))
    with pytest.raises(DeatlasError, match="is uncertain"):
        compute_extrema(
            resolve_function(levy_rotated, bounds=[(-100, 100)] * 10).create_problem(10),
            tolerance=1e-3,
        )


@pytest.mark.parametrize(
    ("code", "bound", "dim"),
    [
        (rugged, 5.12, 4),
        (chebyshev_distance, 100, 32),
        (lambda x: np.sum((x - compute_offsets(len(x))) ** 2), 5, 300),
    ],
)
def test_finds_a_minimum_off_the_diagonal(code, bound, dim):
    f_min, f_max = compute_extrema(
        resolve_function(code, bounds=(-bound, bound)).create_problem(dim)
    )
    assert abs(f_min) < 1e-4 * f_max


def test_the_estimate_is_corrected_if_a_run_improves_on_it():
    runs = deatlas.sweep(
        chebyshev_distance, bounds=(-100, 100), dim=16, stop=False, **ONE_CELL | {"budget": 100_000}
    )
    assert runs["best_value"].between(0, 1e-2).all()


def test_sweep_logs_its_scale_and_returns_raw_values(capsys):
    runs = deatlas.sweep(
        lambda x, y: 7 + x * x + y * y, bounds=(-1, 1), f_max=9, dim=16, **ONE_CELL
    )
    assert (
        "from 7 (estimated) to 9 (known), so a run has converged below 7.02"
        in capsys.readouterr().err
    )
    assert runs["best_value"].tolist() == pytest.approx((7 + 2 * runs["best"]).tolist())


@pytest.mark.parametrize(
    ("code", "bounds", "dim"),
    [(solar_cell, [(0, 1), (0, 1e-6), (0, 0.5), (0, 100), (1, 2)], 15), (penalized, (-5, 5), 16)],
)
def test_the_first_note_reports_converged_initial_populations(capsys, code, bounds, dim):
    deatlas.sweep(code, bounds=bounds, dim=dim, **ONE_CELL)
    notes = [line for line in capsys.readouterr().err.splitlines() if line.endswith(".")]
    assert ": In 100% of runs the random start is already within 0.01" in notes[0]


def test_an_ioh_problem_provides_its_optimum():
    problem = ioh.get_problem(15, 1, 10)
    assert compute_extrema(resolve_function(problem).create_problem(10))[0] == problem.optimum.y


def test_an_ioh_problem_provides_its_direction(capsys):
    himmelblau = ioh.get_problem(1104, 1, 2, ioh.ProblemClass.REAL)
    runs = deatlas.sweep(himmelblau, dim=2, stop=False, **ONE_CELL)
    assert "is maximised, and is measured from 200 (known) to -1986" in capsys.readouterr().err
    assert runs["best_value"].between(199.5, 200).all()
    with pytest.raises(DeatlasError, match="above its given maximum of 150: give a higher f_max"):
        deatlas.sweep(himmelblau, f_max=150, dim=2, **ONE_CELL)
