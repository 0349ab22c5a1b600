"""When the evaluation pool uses threads and worker processes."""

import threading
from contextvars import ContextVar

import numpy as np
import psutil
import pytest

from deatlas.compiler.objective_function import ObjectiveFunction
from deatlas.compiler.runtime.compiled_objective import compile_objective
from deatlas.engine.evaluation_pool import EvaluationPool

LABEL = ContextVar("label")


def compile_on_unit_square(code):
    return compile_objective(ObjectiveFunction("f", code, True, (0.0, 0.0), (1.0, 1.0)))


@pytest.mark.parametrize(("core_count", "uses_threads"), [(1, False), (2, True)])
def test_map_keeps_the_order_and_isolates_context_variables(core_count, uses_threads):
    def read_and_set_label(item):
        label = LABEL.get()
        LABEL.set(item)
        return item, label, threading.current_thread() is not caller

    caller = threading.current_thread()
    objective = compile_on_unit_square(lambda x: x @ x)
    with LABEL.set("caller"), EvaluationPool(core_count, [objective]) as pool:
        results = list(pool.map(read_and_set_label, range(5)))
        assert LABEL.get() == "caller"
    assert results == [(item, "caller", uses_threads) for item in range(5)]


def test_a_noisy_objective_stays_on_one_thread():
    objective = compile_on_unit_square(lambda x: x[0] + np.random.rand())
    with EvaluationPool(2, [objective]) as pool:
        assert pool.start_workers() == "is noisy"
        assert pool.thread_count == 1


def test_python_code_gets_threads_only_while_it_has_workers():
    objective = compile_on_unit_square(lambda x: float(str(x[0])))
    children = psutil.Process().children()
    with EvaluationPool(2, [objective]) as pool:
        assert pool.start_workers(min_evaluation_seconds=60) is None
        assert pool.thread_count == 1
        assert pool.start_workers() is None
        assert pool.thread_count == 2
        pool.set_objectives([objective])
        assert pool.thread_count == 1
        assert psutil.Process().children() == children
