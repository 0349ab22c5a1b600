"""The tables of a taxonomy's classes, checks and predictors."""

from collections.abc import Iterable, Mapping

import pandas as pd

from deatlas.analysis.descriptors import MODERATE_ARI, STABILITY_THRESHOLD
from deatlas.analysis.feature_tables import SELF_DEFINED_FEATURES
from deatlas.analysis.landscape import FEATURE_NAMES
from deatlas.reporting.tables import Interval, Table
from deatlas.reporting.taxonomy.summary import CLASSES, TaxonomySummary

# LaTeX cannot break a cell across pages.
_MAX_MEMBER_COUNT = 80


def select_columns(rows: pd.DataFrame, headings: Mapping[str, str]) -> pd.DataFrame:
    """Return the columns of `rows` that `headings` names, under their headings."""
    return rows[list(headings)].rename(columns=headings)


def format_names(names: Iterable[str], max_count: int) -> str:
    """Return the first `max_count` of the sorted `names`, and the number of any others."""
    names = sorted(names)
    other_count = len(names) - max_count
    return ", ".join(names[:max_count]) + f" and {other_count:,} more" * (other_count > 0)


def format_sizes(summary: TaxonomySummary, key: str) -> str:
    """Return the class sizes of the taxonomy `key`, as in "44/23"."""
    sizes = [summary.estimates[f"{key}.size_{rank}"].value for rank in range(1, 5)]
    return "/".join(f"{size:.0f}" for size in sizes if size)


def tabulate_checks(summary: TaxonomySummary, keys: Iterable[str]) -> pd.DataFrame:
    """Return each stability and ARI of the taxonomies `keys`, and whether it passes."""
    estimates, rows = summary.estimates, []
    checks = {
        "stability": ("Stability", ".0%", STABILITY_THRESHOLD),
        **{
            key: (f"ARI with {name}", ".2f", MODERATE_ARI)
            for key, name in summary.references.items()
        },
        "profile": ("ARI with profile classes", ".2f", MODERATE_ARI),
    }
    for key in keys:
        name = f"{summary.taxonomy_names[key]} (sizes {format_sizes(summary, key)})"
        for check, (heading, format_spec, threshold) in checks.items():
            if f"{key}.{check}" not in estimates:
                continue
            estimate = estimates[f"{key}.{check}"]
            passed = None if pd.isna(estimate.value) else estimate.value > threshold
            location = estimate.detail.split(".", 1)[-1] if check in summary.references else ""
            rows.append(
                (name, heading, estimate.to_interval(format_spec), passed, estimate.p, location)
            )
    return pd.DataFrame(rows, columns=["Taxonomy", "Check", "Value", "Passes", "p", "Best at"])


def tabulate_classes(summary: TaxonomySummary, caption: str) -> Table:
    """Return each profile class's size, mean profile and members."""
    rows = [
        {
            "Class": summary.class_prefix + name,
            "Functions": summary.estimates[f"{name}.size"].to_interval(".0f"),
            "Mean profile": summary.estimates[f"{name}.mean"].to_interval(".2f"),
            "Members": format_names(summary.select_class(name)["label"], _MAX_MEMBER_COUNT),
        }
        for name in CLASSES
    ]
    return Table("two_classes", caption, pd.DataFrame(rows))


def tabulate_predictors(summary: TaxonomySummary, source: str, subject: str) -> Table:
    """Return the scores of the features from `source`, which the caption calls `subject`."""
    rows = summary.predictors[summary.predictors["source"] == source].copy()
    for split in ("median", "best"):
        bounds = rows[[f"{split}_{part}" for part in ("value", "low", "high")]].to_numpy()
        rows[split] = [Interval(value, low, high, ".2f") for value, low, high in bounds]
    author = "you" if source == "ela" else "pflacco"
    rows["definition"] = [
        "us" if name in SELF_DEFINED_FEATURES else "the paper" if name in FEATURE_NAMES else author
        for name in rows["feature"]
    ]
    headings = {
        "feature": "Feature",
        "definition": "Defined by",
        "median": "ARI at the median",
        "best": "ARI at the best quantile",
        "quantile": "Quantile",
        "above": "Above",
        "below": "Below",
        "robust_side": "Robust side",
        "accuracy": "Accuracy",
        "left_out_accuracy": "Left out",
        "p": "p",
        "p_any": "p, any feature",
    }
    caption = subject + (
        " as predictors of the profile classes. Left out is the leave-one-out accuracy. The first"
        " p-value allows for choosing the quantile, the second also for choosing the feature."
    )
    if "model_importance" in rows:
        headings["model_importance"] = "Importance in the model"
    formats = {"Accuracy": ".0%", "Left out": ".0%", "p": ".3f", "p, any feature": ".3f"}
    return Table(f"predictors_{source}", caption, select_columns(rows, headings), formats)
