"""Which algorithm runs on which problem, and the names that they have in the study's tables."""

from typing import NamedTuple

from deatlas.problems.cec import CEC2017, CEC2022, Cec
from deatlas.problems.problem import Problem
from deatlas.problems.resolver import resolve_problems


class ProblemId(NamedTuple):
    """A problem of the study. Unlike a `Problem`, it needs no `minionpy`, so reports do not."""

    suite: Cec
    number: int
    dim: int

    @property
    def name(self) -> str:
        return self.suite.format_name(self.number)

    @property
    def optimum(self) -> float:
        return self.suite.get_minimum(self.number)

    def resolve(self) -> Problem:
        return resolve_problems(self.suite.format_reference(self.number), [self.dim])[0]


PAPER_BUDGET = 100_000
POPULATION = 200
# Smaller errors count as 0.
ERROR_FLOOR = 1e-8
# The percentages of the budget at which each run's error is recorded.
CHECKPOINT_PERCENTAGES = (5, 10, 25, 50, 100)

PROBLEMS = (
    *(ProblemId(CEC2017, number, dim) for dim in (20, 100) for number in (1, 6, 21, 25)),
    ProblemId(CEC2022, 5, 20),
    ProblemId(CEC2022, 11, 20),
)
# The paper's Tables 4 and 5: each algorithm with an autoencoder, and its base.
PAIRS = {"L-AEDE": "L-SRTDE", "AEDE": "SRTDE"}
ALGORITHMS = tuple(name for pair in PAIRS.items() for name in pair)
LATENT_DIM = {20: 5, 100: 10}

# The paper's Tables 2 and 3.
LATENT_DIMS = {20: (5, 10), 100: (5, 10, 20)}
LATENT_DIM_PROBLEMS = tuple(
    ProblemId(CEC2017, number, dim) for dim in (20, 100) for number in (1, 6, 25)
)
HIGH_DIM_PROBLEMS = tuple(problem for problem in LATENT_DIM_PROBLEMS if problem.dim == 100)

# Our additions, each as the settings that it changes in L-AEDE.
PCA, NO_LATENT = "L-AEDE with PCA", "L-AEDE without latent search"
CONTROLS: dict[str, dict[str, object]] = {PCA: {"reducer": "pca"}, NO_LATENT: {"share": "none"}}
VARIANTS: dict[str, dict[str, object]] = {
    f"L-AEDE {setting}={value}": {setting: value}
    for setting, values in {
        "cycle_budget": (1000, 5000, 10_000),
        "share": ("max",),
        "migrant_fraction": (0.1, 0.5),
        "latent_end_fraction": (1,),
    }.items()
    for value in values
}
VARIANT_PROBLEMS = (
    ProblemId(CEC2017, 21, 20),
    ProblemId(CEC2017, 1, 100),
    ProblemId(CEC2017, 6, 100),
)


def name_latent_dim_variants(problem: ProblemId) -> dict[int, str]:
    """Return L-AEDE's algorithm name for each latent size that is run on `problem`."""
    return {
        latent_dim: "L-AEDE" if latent_dim == LATENT_DIM[problem.dim] else f"L-AEDE d={latent_dim}"
        for latent_dim in LATENT_DIMS[problem.dim]
    }


def format_problem(problem: ProblemId) -> str:
    """Format `problem` as "f1, D = 20". CEC 2022 has a capital F, as in its own report."""
    return f"{'F' if problem.suite == CEC2022 else 'f'}{problem.number}, D = {problem.dim}"
