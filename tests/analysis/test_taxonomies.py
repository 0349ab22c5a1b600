"""Descriptors, classes and their uncertainty, on sweeps whose answers are planted."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.stats import binomtest

import deatlas
from deatlas.analysis import descriptors
from deatlas.analysis.argmin_axes import PAPER_AXES
from deatlas.analysis.cell_statistics import compute_wilson_interval
from deatlas.analysis.fastest_cell import find_fastest_cells
from deatlas.analysis.taxonomies import (
    Runs,
    build_taxonomies,
    compute_split_half_agreement,
    iterate_bootstrap_maps,
)

GRID = np.array(list(product((0.2, 0.5, 0.8), (0.1, 0.9))))


def build_runs(best):
    return Runs(best, best < 0.01, GRID, 0.01)


def test_wilson_intervals_match_scipy():
    expected = [binomtest(k, 7).proportion_ci(method="wilson") for k in range(8)]
    np.testing.assert_allclose(np.transpose(compute_wilson_interval(np.arange(8), 7)), expected)


def test_expected_running_time_charges_failures_but_not_work_after_success():
    runs = pd.DataFrame(product([0.1, 0.5, 0.9], [0, 1]), columns=["F", "seed"])
    runs.insert(0, "dim", 2)
    runs.insert(0, "function", "f")
    runs = runs.assign(
        best=0.5, evaluations=1000, evaluations_to_threshold=[100, 300, 100, 0, 0, 0]
    )
    assert deatlas.grid(runs)["ert"].sel(dim=2).values.tolist() == [200, 1100, np.inf]


def test_the_fastest_cell_pays_for_what_it_fails_to_solve():
    times = np.array([[[10, 100]], [[np.inf, 400]], [[np.inf, np.inf]]])
    members = np.array([[1, 1, 1], [1, 0, 0], [0, 0, 1]], bool)
    cells, means, _ = find_fastest_cells([times, times[..., ::-1]], members, 10**5, 19)
    assert cells[:, :2].tolist() == [[1, 0], [0, 1]]
    assert means[0] == approx([200, 10, np.inf])


def test_the_fastest_cell_is_significant_only_if_problems_agree_on_it():
    times = np.random.default_rng(0).uniform(100, 200, (2, 20, 10))
    times[1, :, 3] = 90
    *_, p = find_fastest_cells([times], np.eye(2, dtype=bool), 10**5, 199)
    assert p[0] > 0.05 and p[1] == 1 / 200


def test_tied_cells_go_to_the_lowest_weight_and_then_the_lowest_rate():
    means = np.array([[1, 1, 1, 0.1 + 0.2, 0.3, 0.3], [0, 0, 0, 0, 0, 0]])
    assert descriptors.compute_argmins(means, GRID).tolist() == [[0.5, 0.9], [0.2, 0.1]]
    assert descriptors.compute_contrast(means) == approx([0.3 / 0.65, 1])


@pytest.mark.parametrize(("cut_is_high", "name"), [(True, "high F"), (False, "low F")])
def test_a_point_on_the_cut(cut_is_high, name):
    quadrant = descriptors.assign_quadrants(np.array([0.5, 0.9]), np.array([0.5, 0.5]), cut_is_high)
    assert PAPER_AXES.class_names[quadrant] == f"{name}, high cr"


def test_votes_over_the_dimensions():
    labels = np.array([[3, 3, 3], [1, 2, 1], [0, 2, 3], [0, 1, 1]])
    assert descriptors.compute_modes(labels).tolist() == [3, 1, 2, 1]
    assert descriptors.compute_stability(labels) == 0.25
    assert np.isnan(descriptors.compute_stability(labels[:, :1]))
    means = np.array([[0, 0.01, 0.01], [0, 0, 1]])[..., None]
    assert descriptors.find_unconverged(means, 0.01).tolist() == [True, False]


def test_planted_classes_are_found_and_named():
    best = np.full((2, 10, 3, 6), 0.5)
    best[:, :4, :, 0] = 0
    best[:, 4:] = np.linspace(0.005, 0, 6)
    # The last function behaves like the first at the highest D.
    best[:, 9, 2] = best[:, 0, 2]
    runs = build_runs(best)
    taxonomies = build_taxonomies(runs.compute_maps(), runs, True)
    assert taxonomies.robust.tolist() == [False] * 4 + [True] * 6
    for name in ("argmin", "k_means", "argmin_tree", "profile"):
        assert (taxonomies.partitions[name].sizes, taxonomies.partitions[name].stability) == (
            [6, 4],
            0.9,
        )
    assert set(compute_split_half_agreement(runs, True).values()) == {1}


@pytest.mark.parametrize(("value", "robust"), [(0.0, True), (1.0, False)])
def test_functions_that_are_all_alike_form_one_class(value, robust):
    runs = build_runs(np.full((1, 3, 2, 6), value))
    assert build_taxonomies(runs.compute_maps(), runs, True).robust.tolist() == [robust] * 3


def test_the_bootstrap_draws_whole_seeds_and_gives_their_standard_error():
    of_seed = np.random.default_rng(0).random(30)
    runs = build_runs(np.broadcast_to(of_seed[:, None, None, None], (30, 2, 2, 6)))
    means = np.array([maps.means for maps in iterate_bootstrap_maps(runs, 1020)]).reshape(1020, -1)
    assert np.ptp(means, axis=1).max() < 1e-12
    assert means[:, 0].std() == approx(of_seed.std() / np.sqrt(30), rel=0.1)


def test_halves_of_noise_agree_by_chance_alone():
    runs = build_runs(np.random.default_rng(0).random((8, 100, 3, 6)))
    assert compute_split_half_agreement(runs, True, 20)["halves_same_cell"] == approx(
        1 / 6, abs=0.04
    )
