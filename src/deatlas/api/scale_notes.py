"""Notes for the user on how convergence is measured, and when it is uninformative."""

from deatlas.optimizers.stopping import StoppingCriteria
from deatlas.problems.normalization import compute_extrema
from deatlas.problems.problem import Problem


def describe_scale(problem: Problem, threshold: float) -> str:
    """Return a note on the extrema of `problem`, and the value that meets `threshold`."""
    spec = problem.spec
    best, worst = (spec.sign * value + 0.0 for value in compute_extrema(problem, threshold))
    best_source, worst_source = (
        "estimated" if value is None else "known" for value in (spec.f_min, spec.f_max)
    )
    if spec.suite:
        unit = " of its range" if problem.normalise else ""
        instance_note = " Each seed has its own instance." if problem.varies_by_seed else ""
        return (
            f"A run on a {spec.suite.name} function counts as converged within "
            f"{threshold:g}{unit} of its optimum.{instance_note}"
        )
    dim_clause = "" if spec.tile else f" at D = {problem.dim}"
    relation = "below" if spec.sign > 0 else "above"
    criterion = f"{relation} {best + threshold * (worst - best):.8g}"
    range_clause = f" to {worst:.8g} ({worst_source})" if problem.normalise else " in its own units"
    direction = "" if spec.sign > 0 else " is maximised, and"
    return (
        f"{spec.name}{dim_clause}{direction} is measured from {best:.8g} ({best_source})"
        f"{range_clause}, so a run has converged {criterion}."
    )


def describe_converged_starts(fraction: float, stopping: StoppingCriteria) -> str:
    """Return a warning that a `fraction` of runs meet `stopping` with their first points."""
    if stopping.target is not None:
        return (
            f"In {fraction:.0%} of runs the random start is already within {stopping.target:g} of "
            "the least value. Such runs say nothing of the optimiser: give a lower target."
        )
    threshold = stopping.threshold
    return (
        f"In {fraction:.0%} of runs the random start is already within {threshold:g} of the range. "
        "Such runs say nothing of the optimiser, and are not comparable with the atlas. Usually a "
        "few huge values set the scale: narrow the bounds, or give a lower f_max."
    )


def describe_noise(name: str) -> str:
    """Return a warning that the function `name` is noisy, so its runs are not reproducible."""
    return (
        f"{name} is noisy: it gives different values at the same point. A run's best is the "
        "lowest value that it saw, and the same seed will not give it again."
    )
