"""The study's compact tables, and the pairwise tests between algorithms on them."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from deatlas.analysis.hypothesis_tests import (
    apply_holm_correction,
    format_test_sign,
    run_mann_whitney_test,
)
from deatlas.studies.aede.design import ERROR_FLOOR, PROBLEMS, ProblemId, format_problem
from deatlas.studies.results import StudyResults

FINAL_ERROR = "error_100"
_TASK_COLUMNS = ["algorithm", "function", "dim"]


class AedeResults(StudyResults):
    """runs.csv, curves.csv and cycles.csv, grouped by algorithm and problem."""

    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        self._groups = {
            name: dict(iter(self.load_table(name).groupby(_TASK_COLUMNS)))
            for name in ("runs", "curves", "cycles")
        }
        self.algorithms = {algorithm for algorithm, _, _ in self._groups["runs"]}
        first_runs = next(iter(self._groups["runs"].values()))
        self.seed_count, self.budget = len(first_runs), int(first_runs.evaluations.iloc[0])

    def select_rows(self, table_name: str, algorithm: str, problem: ProblemId) -> pd.DataFrame:
        """Return the rows of `algorithm` on `problem` in "runs", "curves" or "cycles"."""
        return self._groups[table_name][algorithm, problem.name, problem.dim]

    def select_sample(
        self, algorithm: str, problem: ProblemId, column: str = FINAL_ERROR
    ) -> np.ndarray:
        """Return `column` of runs.csv for `algorithm` on `problem`, with one value per seed."""
        return self.select_rows("runs", algorithm, problem)[column].to_numpy()

    def compute_log_ratios(
        self, first: str, second: str, problems: Sequence[ProblemId] = PROBLEMS
    ) -> np.ndarray:
        """Return log10(final error of `first` / of `second`) per seed, averaged over `problems`."""
        errors = [
            [self.select_sample(algorithm, problem) for problem in problems]
            for algorithm in (first, second)
        ]
        log_errors = np.log10(np.maximum(errors, ERROR_FLOOR))
        return (log_errors[0] - log_errors[1]).mean(axis=0)

    def run_pairwise_tests(
        self, comparisons: Iterable[tuple[str, str, ProblemId, str]]
    ) -> pd.DataFrame:
        """Run a Mann-Whitney test for each (first algorithm, second algorithm, problem, column).

        Return one row per test. Holm's correction treats all `comparisons` as one family. The
        columns `sign` and `holm_sign` are "+" where the first algorithm is significantly lower.
        """
        rows = []
        for first, second, problem, column in comparisons:
            samples = [self.select_sample(name, problem, column) for name in (first, second)]
            labels = first, second, format_problem(problem), column
            rows.append((*labels, *map(np.median, samples), *run_mann_whitney_test(*samples)))
        columns = ["first", "second", "problem", "column", "first_median", "second_median"]
        tests = pd.DataFrame(rows, columns=[*columns, "p", "effect"])
        tests["holm_p"] = apply_holm_correction(tests.p)
        tests["sign"] = list(map(format_test_sign, tests.p, tests.effect, strict=True))
        tests["holm_sign"] = list(map(format_test_sign, tests.holm_p, tests.effect, strict=True))
        return tests

    def compare_algorithms(self, first: str, second: str, *columns: str) -> pd.DataFrame:
        """Return Mann-Whitney tests of `first` against `second`, by problem and column.

        `columns` defaults to the final error. See `run_pairwise_tests` for the result.
        """
        return self.run_pairwise_tests(
            (first, second, problem, column)
            for column in columns or [FINAL_ERROR]
            for problem in PROBLEMS
        )


class OutcomeCounts(NamedTuple):
    wins: int
    losses: int
    ties: int


def count_outcomes(signs: Iterable[str]) -> OutcomeCounts:
    """Count the "+", "-" and "=" among the `signs` of pairwise tests."""
    return OutcomeCounts(*map(list(signs).count, "+-="))


def format_outcomes(signs: Iterable[str]) -> str:
    """Summarize the `signs` of pairwise tests, as in "wins 3, loses 2 and ties 5"."""
    return "wins {}, loses {} and ties {}".format(*count_outcomes(signs))
