"""BBOB as `ioh` computes it, on which the study was run.

Our own implementation differs from it in the last digits, which would change the course of a run.
"""

import ioh

from deatlas.problems.bbob.suite import Bbob
from deatlas.problems.problem import FunctionSpec, Problem


class IohBbob(Bbob):
    problem_class = Problem

    def format_instance_id(self, number: int, instance: int) -> str:
        return f"{super().format_instance_id(number, instance)} in ioh"

    def build_instance_spec(self, number: int, dim: int, instance: int) -> FunctionSpec:
        ioh_problem = ioh.get_problem(number, instance, dim)
        return self._build_spec(number, dim, instance, ioh_problem, ioh_problem.optimum.y)


IOH_BBOB = IohBbob()
