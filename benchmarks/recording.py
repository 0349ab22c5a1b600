"""The CPU time that recording runtimes and AOCC adds to a sweep.

Usage: python benchmarks/recording.py
"""

import time

import deatlas

SWEEPS = {
    "DE's grid on rastrigin, D = 16": {"function": "rastrigin", "dim": 16, "seeds": 2},
    "DE's grid on bbob:10, D = 5": {"function": "bbob:10", "dim": 5, "seeds": 4, "budget": 10_000},
    "PSO's grid on bbob:1, D = 5": {
        "function": "bbob:1",
        "method": "pso",
        "dim": 5,
        "seeds": 4,
        "budget": 10_000,
    },
}
REPEAT_COUNT = 5


def measure_cpu_seconds(arguments: dict[str, object]) -> float:
    start_time = time.process_time()
    deatlas.sweep(**arguments, cores=1, progress=False)
    return time.process_time() - start_time


if __name__ == "__main__":
    for name, arguments in SWEEPS.items():
        plain_seconds, recorded_seconds = (
            min(measure_cpu_seconds(arguments | {"runtimes": flag}) for _ in range(REPEAT_COUNT))
            for flag in (False, True)
        )
        print(f"{name}: {plain_seconds:.3f} s, and {recorded_seconds:.3f} s with recording")
