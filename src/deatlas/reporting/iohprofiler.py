"""IOHprofiler's format, which IOHanalyzer and iohinspector read."""

import json
import math
import re
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from deatlas.problems.registry import parse_function_name
from deatlas.utils.filesystem import find_unused_path

_COLUMNS = ["evaluations", "raw_y"]


class Trace(NamedTuple):
    """One run. As in ioh's own logs, its values are errors."""

    function: str
    dim: int
    instance: int
    errors: dict[int, float]
    """The best error so far, by evaluation count."""
    evaluations: int
    best: float
    evaluations_to_best: int
    best_x: Sequence[float] = ()


def write_algorithm(directory: Path, algorithm: str, traces: Iterable[Trace]) -> None:
    """Write the `traces` of `algorithm` to a new subdirectory of `directory`."""
    output_directory = find_unused_path(directory / _sanitize_file_name(algorithm))
    traces_by_problem: dict[str, dict[int, list[Trace]]] = defaultdict(lambda: defaultdict(list))
    for trace in traces:
        traces_by_problem[trace.function][trace.dim].append(trace)
    for name, traces_by_dim in traces_by_problem.items():
        suite, number = _identify_function(name)
        stem = name if suite != "DEATLAS" else f"{_sanitize_file_name(name)}-f{number}"
        index = {
            "version": version("ioh"),
            "suite": suite,
            "function_id": number,
            "function_name": name,
            "maximization": False,
            "algorithm": {"name": algorithm, "info": f"deatlas {version('deatlas')}"},
            "attributes": _COLUMNS,
            "scenarios": [
                _write_scenario(output_directory, stem, suite, runs)
                for runs in traces_by_dim.values()
            ],
        }
        (output_directory / f"IOHprofiler_{stem}.json").write_text(
            json.dumps(index, allow_nan=False)
        )


def _sanitize_file_name(name: str) -> str:
    """Return `name` with "_" for unsafe characters, cut to 80, or "runs" if that is empty."""
    return re.sub(r"[^\w-]+", "_", name).strip("_")[:80] or "runs"


def _identify_function(function: str) -> tuple[str, int]:
    """Return the suite and the number by which readers identify `function`.

    A function outside the suites gets a hash of its name.
    """
    if match := parse_function_name(function):
        return match.suite.name.upper(), match.number
    return "DEATLAS", 1000 + zlib.crc32(function.encode()) % 64_000


def _write_scenario(directory: Path, stem: str, suite: str, runs: list[Trace]) -> dict[str, object]:
    """Write the .dat file of one problem's `runs`, and return its entry in the JSON index."""
    lines, entries = [], []
    for run in runs:
        # Readers find the start of a run by its first evaluation, and its length by the last line.
        errors = {1: math.inf} | run.errors | {run.evaluations: run.best}
        lines += [" ".join(_COLUMNS), *(f"{count} {error!r}" for count, error in errors.items())]
        entries.append(
            {
                "instance": run.instance,
                "evals": run.evaluations,
                "best": {
                    "evals": max(run.evaluations_to_best, 1),
                    # JSON has neither infinity nor NaN.
                    "y": min(run.best, sys.float_info.max),
                    "x": list(run.best_x) if all(map(math.isfinite, run.best_x)) else [],
                },
            }
        )
    path = f"data_{stem}/IOHprofiler_{stem}_DIM{runs[0].dim}.dat"
    (directory / path).parent.mkdir(parents=True, exist_ok=True)
    (directory / path).write_text("\n".join(lines) + "\n")
    return {"dimension": runs[0].dim, "path": path, "runs": entries}
