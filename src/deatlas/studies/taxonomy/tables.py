"""The report's tables: the paper's four, and ours."""

import pandas as pd

from deatlas.reporting.tables import Table
from deatlas.reporting.taxonomy import tables
from deatlas.reporting.taxonomy.summary import CLASSES
from deatlas.reporting.taxonomy.tables import select_columns, tabulate_checks
from deatlas.results.loader import load_published_taxonomy
from deatlas.studies.taxonomy.results import TaxonomyResults


def tabulate_local_descriptors(results: TaxonomyResults) -> Table:
    caption = (
        "The local descriptors against the paper's bars, 70% for stability and 0.3 for an ARI (its"
        " Table 1). Each ARI with a tree or a feature is a maximum, so it comes with that"
        " maximum's permutation p-value and place."
    )
    keys = ["argmin", "best_cuts", "k_means", "argmin_tree"]
    return Table("local_descriptors", caption, tabulate_checks(results.summary, keys))


def tabulate_classes(results: TaxonomyResults) -> Table:
    caption = "The two profile classes (the paper's Table 2)."
    return tables.tabulate_classes(results.summary, caption)


def tabulate_predictors(results: TaxonomyResults, source: str) -> Table:
    subject = "The 15 features (the paper's Table 3)" if source == "ela" else "pflacco's features"
    return tables.tabulate_predictors(results.summary, source, subject)


def tabulate_local_and_global(results: TaxonomyResults) -> Table:
    frame = tabulate_checks(results.summary, ["argmin", "profile", "profile_3"])
    caption = "The local descriptor against the global one (the paper's Table 4)."
    return Table("local_and_global", caption, frame)


def tabulate_functions(results: TaxonomyResults) -> Table:
    headings = {
        "function": "Function",
        "class": "Class",
        "published": "In the paper",
        "support": "Support",
        "mean_profile": "Mean profile",
        "dims_in_class": "D in class",
        "never_converges": "No sure setting (‡)",
        "converged_at_start": "Start converged (†)",
    }
    named = {function: name for name in CLASSES for function in load_published_taxonomy()[name]}
    rows = pd.concat(map(results.summary.select_class, CLASSES))
    rows["published"] = [named.get(function, "") for function in rows["function"]]
    caption = (
        "Each function's class. Support is the share of resamples that give the same class. Start"
        " converged is the share of random starts below the threshold, at its largest over D."
    )
    percent_columns = ("Support", "Mean profile", "Start converged (†)")
    formats = dict.fromkeys(percent_columns, ".0%")
    return Table("functions", caption, select_columns(rows, headings), formats)


def tabulate_argmins(results: TaxonomyResults) -> Table:
    headings = {"function": "Function", "marks": "Marks"}
    headings |= {"argmin_class": "Class", "argmin_support": "Support"}
    frame, rows = select_columns(results.classes, headings), results.load_table("argmins")
    dims = results.settings["dims"]
    for index, dim in enumerate(dims):
        for axis in ("F", "cr"):
            frame[f"{axis}* at D = {dim}"] = rows[axis].to_numpy()[index :: len(dims)]
    caption = "Each function's argmin class, its support over resamples, and (F*, cr*) at each D."
    return Table("argmins", caption, frame, {"Support": ".0%"})


def tabulate_cut_pairs(results: TaxonomyResults) -> Table:
    headings = {"F": "F cut", "cr": "cr cut", "sizes": "Class sizes"}
    headings |= {"value": "Stability", "low": "From", "high": "To"}
    frame = select_columns(results.load_table("cut_pairs"), headings)
    formats = dict.fromkeys(("Stability", "From", "To"), ".0%")
    return Table("cut_pairs", "The 16 threshold pairs.", frame, formats)


def tabulate_fastest_cells(results: TaxonomyResults, per_function: bool) -> Table:
    rows = results.load_table("fastest")
    rows = rows[(rows["scope"] == "function") == per_function]
    headings = {"name": "Functions"}
    if per_function:
        rows = rows.merge(
            results.classes[["function", "marks"]], left_on="name", right_on="function"
        )
        headings = {"name": "Function", "marks": "Marks"}
    headings |= {"F": "F", "cr": "cr"}
    headings |= {axis: axis for axis in results.extra_axes}
    headings |= {"support": "Support", "p": "p", "ert": "ERT", "ert_low": "From", "ert_high": "To"}
    headings |= {"solved": "Solved", "problems": "Of"}
    caption = (
        "The cell of least expected running time (ERT, in evaluations; geometric mean), and how"
        " many of the (function, D) pairs it solved at least once. Support is the share of"
        " resamples that pick the same cell. The p-value shuffles the cells of each pair."
    )
    name = "fastest_by_function" if per_function else "fastest"
    formats = dict.fromkeys(("ERT", "From", "To"), ",.0f") | {"Support": ".0%", "p": ".3f"}
    return Table(name, caption, select_columns(rows, headings), formats)


def tabulate_pflacco_differences(results: TaxonomyResults) -> Table:
    headings = {"feature": "Ours", "pflacco": "pflacco's", "samples": "Samples"}
    frame = select_columns(
        results.load_table("oracle"), headings | {"difference": "Largest difference"}
    )
    return Table("oracle", "Our features against pflacco's, where the definitions coincide.", frame)
