import numpy as np
import pytest

from deatlas.optimizers.objective import Objective, RunFinished


def create_objective(values, **options):
    values = iter(values)
    return Objective(lambda point: next(values), [0, 0], [1, 2], **options)


def test_the_trace_holds_the_strict_improvements():
    objective = create_objective([np.nan, 5.0, 5.0, np.inf, 3.0, np.nan, 4.0], budget=7)
    result = objective.evaluate_batch(np.linspace([0, 0], [0.6, 0.6], 7))
    assert result.tolist() == [np.inf, 5, 5, np.inf, 3, np.inf, 4]
    assert (objective.trace_evaluations, objective.trace_values) == ([2, 5], [5, 3])
    assert objective.best_x == pytest.approx([0.4, 0.4])


def test_a_batch_is_truncated_at_the_budget():
    objective = create_objective([3.0, 2.0, 1.0], budget=2)
    with pytest.raises(RunFinished):
        objective.evaluate_batch(np.zeros((3, 2)))
    assert (objective.evaluations, objective.remaining_budget, objective.best) == (2, 0, 2)


def test_the_improvement_callback_ends_the_run():
    objective = create_objective(
        [3.0, 2.0, 1.0], budget=9, on_improvement=lambda result: result.best < 2.5
    )
    with pytest.raises(RunFinished):
        objective.evaluate_batch(np.zeros((3, 2)))
    assert (objective.evaluations, objective.remaining_budget, objective.budget) == (2, 0, 9)


@pytest.mark.parametrize(
    ("point", "clipped"), [([-1, 9], [0, 2]), ([-np.inf, np.inf], [0, 2]), ([0.5, 1], [0.5, 1])]
)
def test_points_are_clipped_to_the_box(point, clipped):
    objective = create_objective([1.0], budget=1)
    objective(np.array(point, dtype=float))
    assert objective.best_x.tolist() == clipped


def test_the_best_point_survives_the_reuse_of_its_buffer():
    objective, buffer = create_objective([1.0], budget=1), np.ones(2)
    objective.evaluate_in_box(buffer)
    buffer[:] = 0
    assert objective.best_x.tolist() == [1, 1]
