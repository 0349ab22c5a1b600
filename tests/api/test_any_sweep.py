"""Any optimiser on any problem, with any setting as an axis."""

import ioh
import numpy as np
import pandas as pd
import pytest

import deatlas
from deatlas.cli import main
from deatlas.optimizers.registry import METHODS

QUIET = {"seeds": 2, "progress": False}
ONE_CELL = {"F": 0.5, "cr": 0.9}


def valley(x):
    return (x[0] - 1) ** 2 + 3 * (x[1] - x[2]) ** 2 + 7


# Each with the minimum under each seed.
PROBLEMS = {
    "a tiled one of the catalogue": ("sphere", {"dim": 4}, [0, 0]),
    "a whole vector": ("rosenbrock_nd", {"dim": 4}, [0, 0]),
    "BBOB": ("bbob:1", {"dim": 4}, [79.48, 394.48]),
    "CEC": ("cec2022:1", {"dim": 10}, [300, 300]),
    "ioh's own": (ioh.get_problem(1, 1, 4), {}, [79.48, 79.48]),
    "a user's": (valley, {"bounds": [(-3, 3), (0, 4), (2, 2)], "f_min": 7}, [7, 7]),
}


def select_one_cell(method):
    return {name: values[2] for name, values in METHODS[method][0].kernel_axes.items()}


@pytest.mark.parametrize("method", METHODS)
def test_every_optimizer_runs_on_every_type_of_problem(method):
    settings = {"method": method, "target": 1e-9, **QUIET, **select_one_cell(method)}
    for function, overrides, minima in PROBLEMS.values():
        short, long = (
            runs.reset_index()
            for _, runs in deatlas.sweep(
                function, budget=[64, 700], **overrides, **settings
            ).groupby("budget")
        )
        assert (long["best_value"] - long["best"]).tolist() == pytest.approx(minima)
        assert (long["best"] >= 0).all()
        assert long["best"].sum() < max(short["best"].sum(), 2e-9)
        assert (long["evaluations"] <= 700).all()
        assert ((long["best"] < 1e-9) == (long["evaluations_to_threshold"] > 0)).all()


def test_a_sweep_makes_the_runs_of_minimize():
    runs = deatlas.sweep("bbob:8", method="l-srtde", dim=3, population=[8, 20], budget=500, **QUIET)
    for run in runs.itertuples():
        problem = deatlas.problem("bbob:8", dim=3, instance=run.seed + 1)
        options = {"population": run.population, "budget": 500, "seed": run.seed}
        expected = deatlas.minimize(problem, problem.bounds, "l-srtde", **options)
        assert run.best == expected.fun - problem.f_min


def test_a_cell_does_not_depend_on_its_grid():
    axes = {"population": [8, 16], "out_of_bounds": ["clip", "redraw"], "F": [0.9, 0.3]}
    shared = {"dim": 4, "cr": 0.5, "budget": 400, "stop": False, **QUIET}
    runs = deatlas.sweep("rastrigin", **axes, **shared)
    assert list(runs)[:7] == ["function", "dim", "F", "cr", "population", "out_of_bounds", "seed"]
    atlas = deatlas.grid(runs)
    for values, cell in runs.groupby(list(axes)):
        coordinates = dict(zip(axes, values, strict=True))
        expected = deatlas.sweep("rastrigin", **coordinates, **shared)["best"]
        assert cell["best"].tolist() == expected.tolist()
        assert atlas["mean_best"].sel(coordinates).item() == pytest.approx(expected.mean())
    assert len(deatlas.plot(atlas).axes) == 3 * 2 + 3


def test_the_command_takes_any_setting_as_an_axis(tmp_path):
    arguments = (
        "bbob:1 --method egl --dim 2 --seeds 1 --budget 200 --set steps 1 2 --set hidden 4, 4,4"
    )
    main(["sweep", *arguments.split(), "--out", str(tmp_path / "runs.csv")])
    runs = pd.read_csv(tmp_path / "runs.csv")
    assert dict(deatlas.grid(runs).sizes) == {"dim": 1, "steps": 2, "hidden": 2}
    assert deatlas.plot(runs).axes[2].get_xlabel() == "steps"


def test_a_target_is_an_error_in_the_functions_own_units():
    options = {"bounds": [(-3, 3)] * 3, "f_min": 7, "f_max": 1007, **ONE_CELL, **QUIET}
    absolute = deatlas.sweep(valley, target=1e-3, **options)
    relative = deatlas.sweep(valley, threshold=1e-6, **options)
    assert absolute["dim"].tolist() == [3, 3]
    assert absolute["evaluations"].equals(relative["evaluations"])
    assert absolute["best"].tolist() == pytest.approx(1000 * relative["best"])


def test_the_default_dims_apply_unless_the_bounds_imply_one():
    def collect_dims(function, **overrides):
        return deatlas.sweep(function, budget=64, **overrides, **ONE_CELL, **QUIET)["dim"].unique()

    assert (
        list(collect_dims("branin"))
        == list(collect_dims(lambda x, y: x + y, bounds=(0, 1)))
        == [16, 32, 64]
    )
    assert list(collect_dims(lambda x, y: x + y, bounds=[(0, 1), (0, 2)])) == [2]
    assert list(collect_dims(lambda x, y: x + y, bounds=[(0, 1), (0, 2)], dim=8)) == [8]


def test_a_problem_is_a_callable_on_points_and_rows():
    problem, reference = deatlas.problem("bbob:10", dim=10, instance=3), ioh.get_problem(10, 3, 10)
    rows = np.random.default_rng(0).uniform(*problem.bounds.T, (3, 10))
    assert [*problem(rows), problem(rows[0])] == pytest.approx(reference(rows[[0, 1, 2, 0]]), 1e-12)
    assert problem.f_min == reference.optimum.y
    assert deatlas.problem("sphere", dim=4)([1, 2, 3, 0]) == (5 + 9) / 2
    with pytest.raises(deatlas.DeatlasError, match="takes 10 coordinates"):
        problem([1, 2])


def test_selected_functions_of_the_bundled_atlas_are_drawn_side_by_side():
    atlas, names = deatlas.atlas(), ["sphere", "eggholder"]
    assert dict(atlas["success"].sizes) == {"function": 67, "dim": 3, "F": 10, "cr": 11}
    assert atlas["class"].sel(function=names).values.tolist() == ["robust", "sensitive"]
    panels = deatlas.plot(atlas, functions=names).axes
    assert [panel.get_title() for panel in panels[:2]] == ["sphere", "eggholder ‡"]
    drawn = panels[3].images[0].get_array()
    assert (atlas["success"].sel(function="eggholder", dim=32) == drawn.T).all()
    assert len(deatlas.plot(atlas.sel(function="sphere", dim=16, cr=0.5)).axes) == 3 + 3
    with pytest.raises(deatlas.DeatlasError, match="201 maps"):
        deatlas.plot(atlas)


def test_a_plot_of_the_bundled_atlas_carries_its_marks():
    figure = deatlas.plot(deatlas.atlas().sel(dim=16), functions=["sphere", "beale", "eggholder"])
    assert [axes.get_title() for axes in figure.axes[:3]] == ["sphere", "beale †", "eggholder ‡"]
    assert "random start" in figure.get_supxlabel()
    assert not deatlas.plot(deatlas.atlas().sel(function="sphere")).get_supxlabel()
    with pytest.raises(deatlas.DeatlasError, match="success, ert, mean_best, got 'area'"):
        deatlas.plot(deatlas.atlas(), score="area")
