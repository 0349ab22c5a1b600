import iohinspector
import pytest

from deatlas.engine.grid import Grid
from deatlas.engine.runner import compute_missing_runs, read_run_table
from deatlas.engine.store import Store
from deatlas.engine.task import Experiment, Task
from deatlas.optimizers.stopping import StoppingCriteria
from deatlas.optimizers.third_party.optimizers import Bfgs, NelderMead
from deatlas.problems.bbob.suite import BBOB
from deatlas.problems.cec import CEC2022
from deatlas.studies.iohprofiler import export_traces

PROBLEMS = {
    BBOB.create_problem(1, 2): ("BBOB", [1, 2]),
    BBOB.create_problem(1, 3): ("BBOB", [1, 2]),
    CEC2022.create_problem(5, 10): ("CEC2022", [1, 1]),
}


def test_iohinspector_loads_every_run_as_it_was_stored(tmp_path):
    tasks = {
        name: [
            Task(problem, Grid(method(), StoppingCriteria(budget=150, target=1e-8)))
            for problem in PROBLEMS
        ]
        for name, method in {"Simplex, d=2/3": NelderMead, "BFGS": Bfgs}.items()
    }
    for algorithm_tasks in tasks.values():
        compute_missing_runs(Experiment(tuple(algorithm_tasks), range(2)), Store(tmp_path / "runs"))
    export_traces(tasks, 2, tmp_path / "runs", tmp_path / "iohprofiler")
    manager = iohinspector.DataManager()
    manager.add_folder(str(tmp_path / "iohprofiler"))
    assert len(manager.overview) == 12

    for name, algorithm_tasks in tasks.items():
        for task, (problem, (suite, instances)) in zip(
            algorithm_tasks, PROBLEMS.items(), strict=True
        ):
            selection = manager.select(
                algorithms=[name], function_ids=[problem.spec.number], dimensions=[problem.dim]
            )
            loaded = selection.load(monotonic=False)
            stored = read_run_table(task, range(2), Store(tmp_path / "runs")).to_pylist()
            entries = selection.overview.sort("run_id").to_dicts()
            for run, entry, instance in zip(stored, entries, instances, strict=True):
                assert (entry["suite"], entry["instance"]) == (suite, instance)
                assert entry["evals"] == run["evaluations"]
                assert entry["best_y"] == run["best_value"] - run["optimum"]
                trace = loaded.filter(data_id=entry["data_id"]).head(len(run["trace_values"]))
                assert trace["evaluations"].to_list() == run["trace_evaluations"]
                assert list(trace["raw_y"] + run["optimum"]) == pytest.approx(run["trace_values"])
