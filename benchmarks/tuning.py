"""Evaluate `deatlas.tune` in SciPy itself, on seeds that the tuning never saw.

uv run --group benchmarks python benchmarks/tuning.py DIRECTORY [fits] [others] [data] [optuna]

DIRECTORY holds NIST's 27 regression files, as for compiler.py. Finished steps are cached in
results/tuning/, so an interrupted run resumes. Delete that directory to start again.
"""

import json
import math
import subprocess
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from compiler import MODELS, load_nist_fit
from scipy.optimize import differential_evolution, least_squares

import deatlas
from deatlas.tuning.scipy_target import STRATEGIES

CACHE_DIRECTORY = Path("results/tuning")
# The search was developed on these. The other 14 are held out.
TRAINING_FITS = list(MODELS)[:13]
OPTUNA_FITS = ("Chwirut2", "Kirby2", "MGH09", "Misra1a", "Rat43")
TIMES = np.linspace(0, 10, 60)


def rastrigin(x):
    return np.sum((x - 0.7) ** 2 + 10 * (1 - np.cos(2 * np.pi * (x - 0.7))))


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def styblinski_tang(x):
    return np.sum(x**4 - 16 * x**2 + 5 * x) / 2


def spring(x):
    """The weight of a coil spring, with a penalty for each violated constraint."""
    wire, coil, turns = x
    shear = (4 * coil**2 - wire * coil) / (12566 * (coil * wire**3 - wire**4))
    violations = (
        1 - coil**3 * turns / (71785 * wire**4),
        shear + 1 / (5108 * wire**2) - 1,
        1 - 140.45 * wire / (coil**2 * turns),
        (wire + coil) / 1.5 - 1,
    )
    return (turns + 2) * coil * wire**2 + 10 * sum(max(0, violation) for violation in violations)


def oscillation(p):
    return p[0] * np.exp(-p[1] * TIMES) * np.cos(p[2] * TIMES + p[3]) + p[4]


def oscillation_loss(p, heights):
    return np.sum((oscillation(p) - heights) ** 2)


OSCILLATION_BOUNDS = [(0, 10), (0, 2), (0, 12), (-math.pi, math.pi), (-5, 5)]


def create_dataset(seed):
    """Return noisy heights for random parameters, and the minimum of `oscillation_loss`."""
    rng = np.random.default_rng(seed)
    parameters = rng.uniform([2, 0.1, 2, -2, -2], [6, 0.5, 8, 2, 2])
    heights = oscillation(parameters) + 0.3 * rng.normal(size=TIMES.size)
    return heights, 2 * least_squares(lambda p: oscillation(p) - heights, parameters).cost


def compute_target(minimum):
    return minimum + 1e-4 * abs(minimum)


# Each with its bounds and its target value.
OTHER_PROBLEMS = {
    "rastrigin, 10": (rastrigin, [(-5.12, 5.12)] * 10, 1e-8),
    "rosenbrock, 10": (rosenbrock, [(-5, 10)] * 10, 1e-8),
    "styblinski_tang, 30": (styblinski_tang, [(-5, 5)] * 30, compute_target(-39.16616570377 * 30)),
    "spring, 3": (spring, [(0.05, 0.2), (0.25, 1.3), (2, 15)], compute_target(0.012665233)),
}


@cache
def load_problem(name):
    """Return the objective function, bounds, target value and args of the problem `name`."""
    if name in OTHER_PROBLEMS:
        return (*OTHER_PROBLEMS[name], ())
    if name.startswith("oscillation"):
        heights, minimum = create_dataset(int(name.split()[-1]))
        return oscillation_loss, OSCILLATION_BOUNDS, compute_target(minimum), (heights,)
    f, bounds, _, minimum = load_nist_fit(Path(sys.argv[1]) / f"{name}.dat")
    return f, bounds, 1e-12 if name == "Lanczos1" else compute_target(minimum), ()


def load_or_compute(key, compute):
    """Return the cached result under `key`, after calling `compute` if there is none."""
    path = CACHE_DIRECTORY / f"{key}.json"
    if not path.exists():
        result = compute()
        CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(result))
    return json.loads(path.read_text())


def tune_problem(name):
    f, bounds, target, args = load_problem(name)
    # The minimum of Lanczos1 is 1e-25, so its target value is a matter of choice.
    target = target if name == "Lanczos1" else None
    return deatlas.tune(f, bounds, args, target=target, progress=False)


def tune_in_subprocess(name):
    """Return the tuning of `name` with its `seconds`, which include start-up and compilation."""

    def compute():
        start_time = time.perf_counter()
        output = subprocess.check_output([sys.executable, __file__, sys.argv[1], "--tune", name])
        return json.loads(output) | {"seconds": time.perf_counter() - start_time}

    return load_or_compute(f"{name} tuned", compute)


def call_scipy(name, settings, seed):
    """Return the evaluations of one SciPy call on `name`, and whether it solved the problem."""
    f, bounds, target, args = load_problem(name)
    with warnings.catch_warnings(action="ignore"):
        result = differential_evolution(f, bounds, args, rng=seed, **settings)
    return result.nfev, bool(result.fun <= target)


def measure_calls(key, names, settings, seed_count):
    """Return a row (evaluations, solved) for each seed on each of `names`, cached under `key`."""

    def compute():
        jobs = [(name, settings, seed) for name in names for seed in range(seed_count)]
        with ProcessPoolExecutor() as pool:
            return list(pool.map(call_scipy, *zip(*jobs, strict=True)))

    return np.array(load_or_compute(key, compute), float)


def compute_cost(calls):
    """Return the evaluations per success of `calls`, counting at least one success."""
    return calls[..., 0].sum(axis=-1) / np.maximum(1, calls[..., 1].sum(axis=-1))


def compute_gain(candidate, baseline):
    """Return the cost of `baseline` over that of `candidate`, with a 95% bootstrap interval."""
    rng = np.random.default_rng(0)
    baseline_costs, candidate_costs = (
        compute_cost(rng.choice(calls, (2000, len(calls)))) for calls in (baseline, candidate)
    )
    low, high = np.quantile(baseline_costs / candidate_costs, [0.025, 0.975])
    gain = compute_cost(baseline) / compute_cost(candidate)
    return {"gain": gain, "gain_low": low, "gain_high": high}


def evaluate_tuning(label, names, tuning, seed_count, baseline_seed_count):
    """Return a table row that compares the call of `tuning` with the baseline on `names`."""
    target = load_problem(names[0])[2]
    tight_settings = {"tol": 1e-5} | ({"atol": target / 10} if target in (1e-8, 1e-12) else {})
    calls = measure_calls(f"{label} advised", names, tuning["settings"], seed_count)

    def measure_cheaper_baseline(suffix, count):
        baselines = [
            measure_calls(f"{label} {variant}{suffix}", names, settings, count)
            for variant, settings in (("default", {}), ("tight", tight_settings))
        ]
        return min(baselines, key=lambda rows: (not rows[:, 1].any(), compute_cost(rows)))

    baseline = measure_cheaper_baseline("", baseline_seed_count)
    # The baseline's calls are long, so it gets more seeds only where a few are inconclusive.
    if compute_gain(calls, baseline)["gain_low"] < 1:
        baseline = measure_cheaper_baseline(" at length", 4 * baseline_seed_count)
    low, high = tuning["advised"]["success_interval"]
    success_rate = calls[:, 1].mean()
    # The few calls made here have a sampling error too.
    margin = 1.96 * math.sqrt(max(low * (1 - low), 0.01) / len(calls))
    return {
        "problem": label,
        "seconds": tuning["seconds"],
        "solved": success_rate,
        "predicted": tuning["success"],
        "success_holds": low - margin <= success_rate <= high + margin,
        "evaluations": calls[:, 0].mean(),
        "over_predicted": calls[:, 0].mean() / tuning["evaluations"],
        "baseline_solved": baseline[:, 1].mean(),
        "baseline_evaluations": baseline[:, 0].mean(),
        **compute_gain(calls, baseline),
    }


def print_table(title, rows):
    """Print `rows` from `evaluate_tuning`, and a line that summarises them."""
    table = pd.DataFrame(rows)
    print(f"\n{title}\n{table.round(2).to_string(index=False)}")
    print(
        f"Gain {np.exp(np.log(table['gain']).mean()):.2f} in geometric mean;"
        f" at least 90% solved on {(table['solved'] >= 0.9).sum()} of {len(table)};"
        f" significantly worse on {(table['gain_high'] < 1).sum()};"
        f" success as predicted on {table['success_holds'].sum()};"
        f" evaluations within 20% on {((table['over_predicted'] - 1).abs() <= 0.2).sum()};"
        f" median {table['seconds'].median():.1f} s",
        flush=True,
    )


def evaluate_nist_fits():
    tunings = {name: tune_in_subprocess(name) for name in MODELS}
    rows = [evaluate_tuning(name, [name], tunings[name], 50, 16) for name in MODELS]
    training_rows = [row for row in rows if row["problem"] in TRAINING_FITS]
    print_table("The fits that it was built on", training_rows)
    print_table("The other fits", [row for row in rows if row["problem"] not in TRAINING_FITS])
    print_table("All fits", rows)


def evaluate_other_problems():
    tunings = {name: tune_in_subprocess(name) for name in [*OTHER_PROBLEMS, "oscillation 0"]}
    rows = [evaluate_tuning(name, [name], tuning, 30, 8) for name, tuning in tunings.items()]
    print_table("Other kinds", rows)


def evaluate_unseen_datasets():
    """Tune on five data sets, and evaluate the recommended call on twenty others."""

    def compute():
        start_time = time.perf_counter()
        datasets = [(create_dataset(seed)[0],) for seed in range(1, 6)]
        tuning = deatlas.tune(
            oscillation_loss, OSCILLATION_BOUNDS, datasets=datasets, progress=False
        )
        return tuning.to_dict() | {"seconds": time.perf_counter() - start_time}

    tuning = load_or_compute("five data sets", compute)
    unseen_names = [f"oscillation {seed}" for seed in range(6, 26)]
    row = evaluate_tuning("twenty", unseen_names, tuning, 10, 3)
    print_table("Tuned on five data sets, judged on twenty others", [row])


def tune_with_optuna(name, seconds):
    """Return the best settings that Optuna finds by calling SciPy, for the same goal as `tune`."""
    import optuna

    def score_trial(trial):
        settings = {
            "strategy": trial.suggest_categorical("strategy", STRATEGIES),
            "popsize": trial.suggest_int("popsize", 3, 40, log=True),
            "mutation": trial.suggest_float("mutation", 0.3, 1),
            "recombination": trial.suggest_float("recombination", 0, 1),
            "tol": trial.suggest_float("tol", 1e-9, 1, log=True),
            "maxiter": trial.suggest_int("maxiter", 1, 1000, log=True),
            "polish": trial.suggest_categorical("polish", (True, False)),
        }
        scores = (earlier.value for earlier in study.get_trials(False) if earlier.value)
        calls, best_score = [], min(scores, default=20)
        for seed in range(1000, 1020):
            calls.append(call_scipy(name, settings, seed))
            evaluations, success_rate = np.mean(calls, axis=0)
            # Each failure among the twenty calls costs a factor of two.
            score = math.log(evaluations) + 20 * (1 - success_rate) * math.log(2)
            if score > best_score + 1 or not success_rate:
                break
        return score

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(score_trial, timeout=seconds)
    return {"settings": study.best_params, "trials": len(study.trials)}


def load_or_tune_with_optuna(name, seconds):
    return load_or_compute(f"{name} optuna", lambda: tune_with_optuna(name, seconds))


def compare_with_optuna():
    tunings = {name: tune_in_subprocess(name) for name in OPTUNA_FITS}
    # One core for 40 times as long matches two cores for 20 times.
    time_limits = [40 * tuning["seconds"] for tuning in tunings.values()]
    with ProcessPoolExecutor(2) as pool:
        optuna_tunings = list(pool.map(load_or_tune_with_optuna, tunings, time_limits))
    rows = []
    for name, optuna_tuning in zip(tunings, optuna_tunings, strict=True):
        call_tables = [
            measure_calls(f"{name} {tuner} at length", [name], tuning["settings"], 100)
            for tuner, tuning in (("advised", tunings[name]), ("optuna", optuna_tuning))
        ]
        means = np.ravel([calls.mean(axis=0) for calls in call_tables])
        rows.append((name, optuna_tuning["trials"], *means, *compute_gain(*call_tables).values()))
    columns = "problem trials evaluations solved optuna_evaluations optuna_solved gain low high"
    table = pd.DataFrame(rows, columns=columns.split()).round(2)
    print(f"\nAgainst Optuna\n{table.to_string(index=False)}")


if __name__ == "__main__":
    if sys.argv[2:3] == ["--tune"]:
        print(json.dumps(tune_problem(sys.argv[3]).to_dict()))
    else:
        sections = {
            "fits": evaluate_nist_fits,
            "others": evaluate_other_problems,
            "data": evaluate_unseen_datasets,
            "optuna": compare_with_optuna,
        }
        for section in sys.argv[2:] or sections:
            sections[section]()
