"""Signatures, bounds and files as users write them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import deatlas
from deatlas import DeatlasError
from deatlas.cli import main
from deatlas.problems.normalization import compute_extrema
from deatlas.problems.resolver import resolve_function

ONE_CELL = {"F": 0.5, "cr": 0.9, "seeds": 2, "budget": 1000, "cores": 1, "progress": False}
TIMES = np.linspace(0, 5, 20)
HEIGHTS = 3 * np.exp(-0.7 * TIMES) + 1
BOX = [(0, 10), (0, 2), (-2, 2)]


def decay(p, t, y):
    return np.sum((y - p[0] * np.exp(-p[1] * t) - p[2]) ** 2)


def shifted(x, center):
    return np.sum((x - center) ** 2)


def bowl(x, y):
    return (x - 1) ** 2 + y * y


def easom(x):
    return -np.cos(x[0]) * np.cos(x[1]) * np.exp(-((x[0] - np.pi) ** 2) - (x[1] - np.pi) ** 2)


def decorated(*values, **keywords):
    return (lambda x: bowl(x[0], x[1]))(*values, **keywords)


@pytest.mark.parametrize("bounds", [(-5, 5), [(-5, 5)] * 2], ids=["one pair", "two pairs"])
@pytest.mark.parametrize(
    ("code", "args"),
    [
        (lambda x=0.0, y=0.0: bowl(x, y), ()),
        (lambda *x: bowl(x[0], x[1]), ()),
        (lambda x, scale=1: scale * bowl(*x), ()),
        (lambda x, y, scale=1: scale * bowl(x, y), ()),
        (lambda x, y, scale: scale * bowl(x, y), (1,)),
        (lambda x, scale=3: scale * bowl(*x), 1),
        (lambda x, *rest: bowl(x[0] * rest[0], x[1] * rest[1]), [1, 1]),
        (decorated, ()),
    ],
)
def test_every_signature_of_two_coordinates_gives_the_same_runs(code, args, bounds):
    options = {"f_min": 0, "f_max": 61, "dim": 4} | ONE_CELL
    runs = deatlas.sweep(code, bounds=bounds, args=args, **options)
    assert runs["best"].equals(deatlas.sweep(bowl, bounds=(-5, 5), **options)["best"])


def test_a_default_is_a_coordinate_if_it_has_bounds():
    assert resolve_function(lambda x, y=0.0: bowl(x, y), bounds=[(-5, 5)] * 2).tile == 2
    assert resolve_function(lambda x, y, z=0.0: bowl(x, y) + z, bounds=[(-5, 5)] * 3).tile == 3


def test_a_variadic_function_receives_all_coordinates():
    problem = resolve_function(
        lambda *x: len(x) + np.sum(np.square(x)), bounds=(-1, 1)
    ).create_problem(6)
    assert compute_extrema(problem) == pytest.approx((6, 12))


def test_args_are_forwarded():
    assert (
        compute_extrema(
            resolve_function(decay, bounds=BOX, args=(TIMES, HEIGHTS)).create_problem(3)
        )[0]
        < 1e-9
    )
    result = deatlas.minimize(decay, BOX, "de", args=(TIMES, HEIGHTS), budget=8000, seed=0)
    assert result.x == pytest.approx([3, 0.7, 1], abs=1e-3)


@pytest.mark.parametrize(
    ("code", "bounds"),
    [(decay, BOX), (decay, BOX[:2]), (shifted, (-5, 5)), (lambda p, t: float(str(p[0])), (0, 1))],
)
def test_missing_args_are_named_as_the_cause(code, bounds):
    with pytest.raises(DeatlasError, match="counts as a coordinate: give the others with --args"):
        resolve_function(code, bounds=bounds)


def test_the_command_takes_numbers_and_names_as_args(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my.py").write_text(
        "OFFSET = [4, 1]\ndef f(x, y, offset, center):\n    return offset[0] + abs(x - center) + y"
    )
    command = (
        "sweep my.py:f --bounds -2 0 0 1 --dim 2 --F 0.5 --cr 0.9 --seeds 1 --out o.csv --args"
    )
    main([*command.split(), "OFFSET", "-1.5"])
    assert 4 <= pd.read_csv("o.csv")["best_value"].item() < 4.03
    with pytest.raises(SystemExit, match=r"defines no 'offset' \(did you mean 'OFFSET'"):
        main([*command.split(), "offset", "1"])


@pytest.mark.parametrize("code", [easom, lambda x: float(str(easom(x)))], ids=["traced", "python"])
def test_a_mostly_flat_function_of_two_coordinates_is_a_tile(code):
    assert resolve_function(code, bounds=(-100, 100)).tile == 2


def test_a_constant_function_in_python_needs_bounds_for_each_coordinate():
    with pytest.raises(DeatlasError, match="give a pair of bounds for each"):
        resolve_function(lambda x: float(str(easom(x))), bounds=(-1e6, 1e6))


def test_equal_bounds_fix_a_coordinate():
    box = [(-5, 5), (0.4, 0.4)]
    runs = deatlas.sweep(bowl, bounds=box, dim=2, stop=False, **ONE_CELL)
    assert runs["best_value"].tolist() == pytest.approx([0.16, 0.16], abs=1e-4)
    for method in ("de", "l-aede"):
        result = deatlas.minimize(lambda x: bowl(*x), box, method, budget=2000, seed=0)
        assert result.x.tolist() == [pytest.approx(1, abs=1e-3), 0.4]
    for call in (
        lambda: resolve_function(bowl, bounds=(1, 1)),
        lambda: deatlas.minimize(sum, [(1, 1)]),
    ):
        with pytest.raises(DeatlasError, match="nothing to search"):
            call()


@pytest.mark.parametrize("body", ["x + y + helper.OFFSET", "float(str(x + y + helper.OFFSET))"])
def test_each_file_imports_its_own_helper(tmp_path, body):
    specs = {}
    for offset in (10, 20):
        (directory := tmp_path / str(offset)).mkdir()
        (directory / "helper.py").write_text(f"OFFSET = {offset}")
        (directory / "m.py").write_text(f"def f(x, y):\n    import helper\n    return {body}")
        specs[offset] = resolve_function(f"{directory}/m.py:f", bounds=(0, 1))
    for offset, function in specs.items():
        assert compute_extrema(function.create_problem(2)) == pytest.approx((offset, offset + 2))


def test_functions_of_the_working_directory_are_resolved_by_name(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("functions").mkdir()
    source = (
        "import deatlas\n@deatlas.function(bounds=(-5, 5))\ndef mine(x, y): return x * x + y * y"
    )
    Path("functions/own.py").write_text(source)
    main(["functions"])
    assert "\nmine " in capsys.readouterr().out
    main(["classify", "mine", "--seeds", "1", "--json"])
    assert json.loads(capsys.readouterr().out)["class"] == "robust"
    Path("functions/unrelated.py").write_text("raise SystemExit")
    assert resolve_function("sphere").tile == 2
