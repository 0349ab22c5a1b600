"""The text of a tuning's result: its verdict, its notes and the recommended call."""

import math
import textwrap
from collections.abc import Sequence

import numpy as np

from deatlas.compiler.runtime.validation import VALIDATION_CALL_COUNT
from deatlas.optimizers.user_defined.optimizer import get_method_name
from deatlas.problems.problem import Problem
from deatlas.tuning.result import Estimate, Tuning
from deatlas.tuning.scipy_target import ScipyTarget
from deatlas.tuning.session import RELATIVE_TOLERANCE, Session
from deatlas.tuning.target_algorithm import Settings, TargetAlgorithm
from deatlas.tuning.validation import MIN_RUN_COUNT, EarlyStoppingComparison
from deatlas.utils.progress import format_duration

# With fewer held-out runs, the verdict warns that the evidence is weak.
_MIN_CONCLUSIVE_RUN_COUNT = 30
UNCERTAIN_MINIMUM_NOTE = (
    "The minimum is uncertain: fewer than three independent runs came near the least value found,"
    " so a lower one may exist."
)


def _describe_defaults(algorithm: TargetAlgorithm) -> str:
    """Return the phrase "SciPy's defaults" or "the defaults of METHOD"."""
    method = algorithm.method
    return "SciPy's defaults" if method == "scipy" else f"the defaults of {method}"


def _format_cost_ratio(tuned: Estimate, default: Estimate) -> str:
    """Return "N times fewer" or "N times more", for the evaluations per success of `tuned`."""
    ratio = default.evaluations_per_success / tuned.evaluations_per_success
    return f"{ratio:.1f} times fewer" if ratio >= 1 else f"{1 / ratio:.1f} times more"


def describe_gain(
    algorithm: TargetAlgorithm,
    tuned: Estimate,
    default: Estimate,
    early_stopping: EarlyStoppingComparison | None,
) -> str:
    """Return sentences on the success rate and evaluations of `tuned` against `default`."""
    text = f"These settings solve the problem in {tuned.success:.0%} of calls"
    if not default.success:
        return f"{text}, and {_describe_defaults(algorithm)} in none."
    text += f", against {default.success:.0%} for {_describe_defaults(algorithm)}"
    if early_stopping is None:
        return f"{text}, with {_format_cost_ratio(tuned, default)} evaluations for each success."
    return (
        f"{text}. Neither stops when it has solved the problem: a call spends"
        f" {tuned.evaluations:,.0f} evaluations, against {default.evaluations:,.0f} under the"
        f" default budget. {_describe_early_stopping(early_stopping)}"
    )


def _describe_early_stopping(comparison: EarlyStoppingComparison) -> str:
    """Return a sentence on how much of the gain remains if both calls stop at the target value."""
    tuned, default, improves = comparison
    if min(tuned.runs, default.runs) < MIN_RUN_COUNT or not (tuned.success and default.success):
        return "A smaller budget alone may save as much."
    conclusion = "give no clear gain"
    if improves:
        conclusion = f"need {_format_cost_ratio(tuned, default)} evaluations"
    return (
        "With the value that counts as solved as their target, a success takes"
        f" {tuned.evaluations_per_success:,.0f} against {default.evaluations_per_success:,.0f}, so"
        f" apart from stopping earlier the settings {conclusion}."
    )


def _describe_insufficient_time(algorithm: TargetAlgorithm) -> str:
    """Return the verdict for a time limit that is too short to validate the objective."""
    session = algorithm.session
    seconds = session.python_evaluation_seconds.min()
    validation_seconds = VALIDATION_CALL_COUNT * len(session.problems) * seconds
    return (
        f"Nothing could be learnt: an evaluation of {session.problems[0].name} takes"
        f" {seconds:.2g} s, and the time limit allowed only {sum(map(len, session.samples)):,}."
        f" Keep {_describe_defaults(algorithm)}, or raise time_limit well above the"
        f" {format_duration(validation_seconds)} that validating the function takes."
    )


def describe_ranking(ranking: Sequence[Tuning], unmeasured_methods: Sequence[str]) -> str:
    """Return sentences that name the first method of `ranking`, and `unmeasured_methods`."""
    if not ranking:
        return "The time limit was too short to measure any method."
    methods = f"{len(ranking)} measured method{'s' * (len(ranking) > 1)}"
    winner = f"{ranking[0].method} ranks first" if ranking[0].repeats else "none solved the problem"
    omissions = f" The time limit was too short to measure {', '.join(unmeasured_methods)}."
    return f"Of {methods}, {winner}.{omissions if unmeasured_methods else ''}"


def format_verdict(
    algorithm: TargetAlgorithm,
    recommended: Estimate,
    gain: str | None,
    repeat_count: int,
    reliability: float,
) -> str:
    """Return `Tuning.verdict`: any caveats, then `gain`, then the number of calls required.

    `gain` is from `describe_gain`, or None without a clear gain.
    """
    session, sentences = algorithm.session, []
    if not session.objectives:
        return _describe_insufficient_time(algorithm)
    if not np.isfinite(session.best_values).all():
        return "Nothing could be learnt: no run found a finite value within the time limit."
    if not session.is_certain:
        sentences.append(
            f"{UNCERTAIN_MINIMUM_NOTE} If you know what is good enough, give it as the target."
        )
    if recommended.runs < _MIN_CONCLUSIVE_RUN_COUNT:
        sentences.append(
            f"Little could be learnt: the time limit allowed only {session.call_count:,} calls in"
            f" all, and {recommended.runs} to confirm the advice."
        )
    sentences.append(gain or f"There is no clear gain, so keep {_describe_defaults(algorithm)}.")
    if repeat_count > 1:
        sentences.append(
            f"No call was found that solves {reliability:.0%} of the time. For that, make"
            f" {repeat_count} such calls with different seeds and keep the best."
        )
    elif recommended.runs and not repeat_count:
        target = "your target" if session.user_targets else "the least value found"
        sentences.append(f"None of those calls reached {target}.")
    return " ".join(sentences)


def describe_success_criterion(session: Session) -> str:
    """Return the first data set's target value and its origin, to follow "Solved means"."""
    spec, dataset_count = session.problems[0].spec, len(session.problems)
    if not math.isfinite(target_value := session.compute_target_value(0)):
        return "nothing yet, since no finite value was found"
    digit_count = min(17, 6 - round(math.log10(session.compute_relative_tolerance(0))))
    condition = f"f {'≤' if spec.sign > 0 else '≥'} {spec.sign * target_value:.{digit_count}g}"
    if dataset_count > 1:
        condition += f" on the first of {dataset_count} data sets, which calls take in turn"
    if session.user_targets:
        return f"{condition}, your target"
    source = "found" if spec.f_min is None else "known"
    if session.is_tolerance_capped(0):
        return (
            f"{condition}: within {target_value - session.estimate_minimum(0):.2g} of the best"
            f" value {source}, a small fraction of its distance from a typical value"
        )
    if session.is_minimum_near_zero(0):
        return f"{condition}, since the least value is about 0"
    return f"{condition}: within a relative {RELATIVE_TOLERANCE:g} of the best value {source}"


def collect_notes(
    algorithm: TargetAlgorithm, configuration_count: int, search_timed_out: bool
) -> list[str]:
    """Return the caveats in `Tuning.notes`: on compilation, timeout, NaN, noise and sign.

    `configuration_count` is the number of configurations that the race has run.
    """
    session, notes = algorithm.session, []
    problem = session.problems[0]
    if not session.is_compiled:
        milliseconds = float(f"{1e3 * session.estimate_evaluation_seconds():.2g}")
        notes.append(f"{problem.name} cannot be compiled, and takes {milliseconds:g} ms a call.")
    if not problem.spec.suite:
        fallbacks = (objective.describe_fallback() for objective in session.objectives)
        notes += filter(None, dict.fromkeys(fallbacks))
    if search_timed_out:
        notes.append(
            f"The time limit ended the search after {configuration_count} settings. A longer one,"
            f" now {format_duration(session.stopwatch.time_limit - 1)}, may find a better call."
        )
    if algorithm.method == "scipy" and any(np.isnan(sample).any() for sample in session.samples):
        notes.append(
            f"{problem.name} is NaN in parts of the box. SciPy takes a first point with NaN for the"
            " best and never replaces it, so return np.inf there and tune again."
        )
    if isinstance(algorithm, ScipyTarget) and algorithm.mean_may_overflow:
        notes.append(
            f"{problem.name} has values so large that their mean overflows, which SciPy takes for"
            " convergence unless tol=0. If they are a penalty, return np.inf instead."
        )
    if any(objective.is_noisy for objective in session.objectives):
        notes.append(f"{problem.name} is noisy, so a call may reach the target by luck.")
    if problem.spec.sign < 0:
        notes.append(f"{problem.name} is to be maximised, so the call minimises its negative.")
    return notes


def format_call(algorithm: TargetAlgorithm, keywords: Settings) -> str:
    """Return the source code that calls `algorithm` with `keywords` on the session's problem."""
    problem = algorithm.session.problems[0]
    arguments = [_format_function_argument(problem), _format_bounds(problem)]
    arguments += ["args=args"] if problem.objective_function.args else []
    # NUL stands for the spaces within a keyword, so that no line breaks there.
    keyword_texts = [
        f"{name}={get_method_name(value) if callable(value) else repr(value)}".replace(" ", "\0")
        for name, value in keywords.items()
    ]
    arguments += [", ".join(keyword_texts)] if keyword_texts else []
    wrapper = textwrap.TextWrapper(92, "    ", "    ", break_on_hyphens=False)
    lines = (wrapper.fill(f"{argument},") for argument in arguments)
    is_scipy = algorithm.method == "scipy"
    callee = "scipy.optimize.differential_evolution" if is_scipy else "deatlas.minimize"
    return "\n".join([f"{callee}(", *lines, ")"]).replace("\0", " ")


def _format_function_argument(problem: Problem) -> str:
    """Return the objective's name, within a lambda if it takes scalars or is to be maximised."""
    function = problem.objective_function
    name = problem.name if problem.name.isidentifier() else "f"
    if function.takes_vector and problem.spec.sign > 0:
        return name
    point, args = "x" if function.takes_vector else "*x", ", *args" if function.args else ""
    return f"lambda x{args}: {'-' if problem.spec.sign < 0 else ''}{name}({point}{args})"


def _format_bounds(problem: Problem) -> str:
    """Return the bounds as source code, such as "[(-5, 5)] * 3" if all pairs are equal."""
    pairs = [
        f"({_format_number(low)}, {_format_number(high)})" for low, high in problem.bounds.tolist()
    ]
    if len(set(pairs)) == 1 < len(pairs):
        return f"[{pairs[0]}] * {len(pairs)}"
    return f"[{', '.join(pairs)}]"


def _format_number(value: float) -> str:
    """Return `repr(value)` without a trailing ".0"."""
    return repr(value).removesuffix(".0")
