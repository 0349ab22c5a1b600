"""The footnote marks † and ‡, which follow a function's name wherever its results are shown."""

import pandas as pd

CONVERGED_AT_START_NOTE = (
    "The function's range is so wide that a random start can already count as converged, so success"
    " says little about the optimiser."
)
NEVER_CONVERGES_NOTE = (
    "In most dimensions no setting makes every run converge, and even the best mean error misses"
    " the goal. The paper calls that “never converges”, but a low dimension may well be solved."
)
LEGEND = f"† {CONVERGED_AT_START_NOTE} ‡ {NEVER_CONVERGES_NOTE}"
SHORT_LEGEND = (
    "† A random start can already count as converged.\n"
    "‡ In most dimensions, no setting makes every run converge."
)


def format_marks(classes: pd.DataFrame) -> pd.Series:
    """Return "†" (converged at start), "‡" (never converges), both or "" for each row.

    `classes` has the columns of classes.csv.
    """
    daggers = (classes["converged_at_start"] > 0).map({True: "†", False: ""})
    return daggers + classes["never_converges"].map({True: "‡", False: ""})


def append_marks(classes: pd.DataFrame, column: str = "function") -> pd.Series:
    """Return the text of `column` in `classes`, followed by each row's † and ‡, if any."""
    return (classes[column] + " " + format_marks(classes)).str.strip()
