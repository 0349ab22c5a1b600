"""The capabilities of each backend, and the fallback after a mismatch."""

import numpy as np
import pytest

from deatlas.compiler.objective_function import ObjectiveFunction
from deatlas.compiler.runtime.compiled_objective import compile_objective
from deatlas.utils.errors import MismatchError


def test_each_mismatch_replaces_the_objective_with_a_slower_one():
    function = ObjectiveFunction("f", lambda x, y: x + 2 * y, False, (0.0, 0.0), (1.0, 1.0))
    unit_points, wrong_values = np.array([[0.5, 0.25]]), np.array([7.0])
    objectives = []
    for _ in range(3):
        objectives.append(objective := compile_objective(function))
        assert compile_objective(function) is objective
        objective.validate(unit_points)
        with pytest.raises(MismatchError, match=f"is 1 at .* 7 there on the {objective.backend} "):
            objective.validate(unit_points, wrong_values)
    objectives.append(compile_objective(function))

    assert [
        (
            item.backend,
            item.is_vectorized,
            item.is_compiled,
            item.is_noisy,
            len(item.fallback_reasons),
        )
        for item in objectives
    ] == [
        ("SIMD", True, True, False, 0),
        ("numba", False, True, False, 1),
        ("Python", False, False, False, 2),
        ("Python", False, False, True, 2),
    ]
    # A thread that still holds a replaced objective causes no further fallback.
    with pytest.raises(MismatchError):
        objectives[0].validate(unit_points, wrong_values)
    assert compile_objective(function) is objectives[-1]
    objectives[-1].validate(unit_points, wrong_values)
