"""Runs the taxonomy's stages on made-up runs, whose classes are known."""

from functools import cache
from itertools import product

import numpy as np
import pytest

from deatlas.compiler.objective_function import ObjectiveFunction
from deatlas.engine.grid import Grid
from deatlas.engine.runner import compute_missing_runs
from deatlas.engine.store import Store
from deatlas.engine.task import Experiment, Task
from deatlas.optimizers.de.optimizer import DifferentialEvolution
from deatlas.problems.problem import FunctionSpec
from deatlas.studies.taxonomy.landscapes import measure_landscapes
from deatlas.studies.taxonomy.pflacco_stage import run_pflacco
from deatlas.studies.taxonomy.results import TaxonomyResults
from deatlas.studies.taxonomy.settings import AnalysisSettings, SamplingSettings
from deatlas.studies.taxonomy.summary import write_summary_tables

SURFACES = {
    "easy": lambda x: (x - 0.5) ** 2,
    "hard": lambda x: np.sin(99 * (x - 0.5)) ** 2,
    "steps": lambda x: np.floor(2 * x),
    "constant": lambda x: 0 * x,
}


@cache
def planted(name, function_class):
    declaration = {"f_min": 0, "f_max": 2, "minimisers": ((0.5,),), "family": function_class}
    return FunctionSpec(
        ObjectiveFunction(name, SURFACES[function_class], False, (0,), (1,)), 1, **declaration
    )


class PlantedDE(DifferentialEvolution):
    """Solves easy functions soonest at the last cell, and hard ones only at cr = 0."""

    @property
    def modules(self):
        return ()

    def _run_grid(self, problem, stopping, seeds, axes):
        function_class, cells = problem.spec.family, len(axes["F"]) * len(axes["cr"])
        seed, F, cr = np.transpose(list(product(seeds, axes["F"], axes["cr"])))
        noise = np.concatenate([np.random.default_rng(s).random(cells) for s in seeds])
        solved = {"easy": F > 0, "hard": cr == 0, "steps": F < 0, "constant": F > 0}[function_class]
        time = self.population if function_class == "constant" else 5000 - 1000 * (F + cr)
        best = np.where(solved, stopping.threshold * noise, 0.5) * (function_class != "constant")
        return {
            **{"F": F, "cr": cr, "seed": seed.astype(int), "best": best},
            "evaluations": np.where(solved, time, stopping.budget).astype(int),
            "evaluations_to_threshold": np.where(solved, time, 0).astype(int),
        }


@pytest.fixture(scope="session")
def planted_tasks():
    def tasks(kinds, store, seeds, dims=(2, 4), **de):
        """Each function's tasks, with their runs in the store."""
        grid = Grid.from_settings(PlantedDE, {"F": (0.25, 0.75), "cr": (0, 0.5, 1)} | de)
        made = {
            name: [Task(planted(name, function_class).create_problem(dim), grid) for dim in dims]
            for name, function_class in kinds.items()
        }
        for own in made.values():
            compute_missing_runs(Experiment(tuple(own), range(seeds)), Store(store))
        return made

    return tasks


@pytest.fixture(scope="session")
def analysed(tmp_path_factory, planted_tasks):
    def run(kinds, seeds=3, dims=(2, 4), pflacco=False, **de):
        directory = tmp_path_factory.mktemp("taxonomy")
        tasks = planted_tasks(kinds, directory / "runs", seeds, dims, **de)
        problems = {name: [task.problem for task in own] for name, own in tasks.items()}
        planes = [planted(*pair).create_problem(2) for pair in kinds.items()]
        paths = [directory / name for name in ("features.csv", "samples.npz", "surfaces.parquet")]
        measure_landscapes(
            problems, planes, SamplingSettings(mmd_dim=2, mmd_points=40), *paths, planes
        )
        if pflacco:
            run_pflacco(directory / "samples.npz", directory / "pflacco.csv")
        settings = AnalysisSettings(resamples=20, permutations=199)
        sweep = problems, tasks, seeds, dims
        write_summary_tables(
            kinds, kinds, *sweep, settings, pflacco, directory / "runs", directory, directory
        )
        return TaxonomyResults(directory)

    return run
