"""A range or list that is too long is rejected before it is expanded."""

import numpy as np
import pytest

import deatlas
from deatlas import cli

# Expanding any but the last would exhaust the memory at once, not slowly.
LONG_VALUES = {
    "range": range(1, 10**15),
    "range beyond sys.maxsize": range(1, 10**30),
    "nested range": [range(1, 10**15)] * 2,
    "array": np.broadcast_to(2, 10**15),
    "list": [2] * 200_000,
}
BOUNDS = [(0, 1)] * 2


def sphere(x):
    return x @ x


CALLS = [
    ("dim", lambda value: deatlas.sweep("sphere", dim=value)),
    ("seeds", lambda value: deatlas.sweep("sphere", seeds=value)),
    ("budget", lambda value: deatlas.sweep("sphere", budget=value)),
    ("F", lambda value: deatlas.sweep("sphere", F=value)),
    ("population", lambda value: deatlas.sweep("bbob:1", method="pso", population=value)),
    ("hidden", lambda value: deatlas.sweep("bbob:1", method="egl", hidden=value)),
    ("bounds", lambda value: deatlas.sweep(sphere, bounds=value)),
    ("bounds", lambda value: deatlas.classify(sphere, bounds=value)),
    ("bounds", lambda value: deatlas.minimize(sphere, value)),
    ("hidden", lambda value: deatlas.minimize(sphere, BOUNDS, "egl", hidden=value)),
    ("target", lambda value: deatlas.tune(sphere, BOUNDS, target=value)),
    ("dim", lambda value: deatlas.problem("sphere", dim=value)),
    ("minimisers", lambda value: deatlas.function(bounds=BOUNDS, minimisers=value)(sphere)),
    ("functions", lambda value: deatlas.plot(deatlas.atlas(), functions=value)),
]


@pytest.mark.parametrize(("name", "call"), CALLS, ids=[name for name, _ in CALLS])
def test_a_long_argument_is_rejected_by_name(name, call):
    for value in LONG_VALUES.values():
        with pytest.raises(deatlas.DeatlasError, match=f"{name} has too many values"):
            call(value)


@pytest.mark.parametrize("flag", ["--dim", "--budget", "--set population", "--bounds"])
def test_the_command_rejects_a_long_list(flag, tmp_path):
    arguments = ["sweep", "sphere", "--out", str(tmp_path / "runs.csv"), *flag.split()]
    with pytest.raises(SystemExit, match="has too many values"):
        cli.main([*arguments, *["2"] * 100_002])


def test_long_args_are_data():
    data = list(range(200_000))
    result = deatlas.minimize(
        lambda x, values: x @ x + values[1], BOUNDS, "nelder-mead", args=(data,), budget=9
    )
    assert 1 <= result.fun <= 3
