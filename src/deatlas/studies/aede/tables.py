"""The paper's Tables 2 to 5 with the printed values beside ours, and the tables that we add."""

import pandas as pd

from deatlas.reporting.tables import Table
from deatlas.studies.aede import design, published
from deatlas.studies.aede.design import ALGORITHMS, PAIRS, PROBLEMS, format_problem
from deatlas.studies.aede.results import FINAL_ERROR, AedeResults, count_outcomes

_STATISTIC_HEADINGS = {"min": "Minimum", "median": "Median", "mean": "Mean", "std": "SD"}
_TEST_COLUMNS = {
    "effect": "Cliff's delta",
    "p": "p",
    "holm_p": "Holm p",
    "holm_sign": "Holm sign",
}
_TEST_FORMATS = {"Cliff's delta": "+.2f", "p": ".2g", "Holm p": ".2g"}


def _build_value_table(name: str, caption: str, rows: list[dict[str, object]]) -> Table:
    """Build a table of objective values, with 5 significant digits and 3 for SDs."""
    frame = pd.DataFrame(rows)
    formats = {column: ".3g" if "SD" in column else ".5g" for column in frame.select_dtypes(float)}
    return Table(name, caption, frame, formats)


def build_latent_dim_table(
    results: AedeResults, table_number: int, statistics: tuple[str, str]
) -> Table:
    """Build the paper's Table 2 or 3: `statistics` of the final value, by latent size."""
    rows: list[dict[str, object]] = []
    for problem in design.LATENT_DIM_PROBLEMS:
        for latent_dim, algorithm in design.name_latent_dim_variants(problem).items():
            values = pd.Series(results.select_sample(algorithm, problem) + problem.optimum)
            rows.append({"Problem": format_problem(problem), "d": latent_dim})
            for statistic in statistics:
                published_entry = published.find_entry(
                    table_number, problem, latent_dim=latent_dim, statistic=statistic
                )
                heading = _STATISTIC_HEADINGS[statistic]
                rows[-1] |= {
                    heading: values.agg(statistic),
                    f"{heading}, paper": published_entry.value,
                }
    caption = f"Table {table_number}. L-AEDE's final values, bias included, for each latent size d."
    return _build_value_table(f"table{table_number}", caption, rows)


def build_algorithm_table(results: AedeResults, table_number: int, statistic: str) -> Table:
    """Build the paper's Table 4 or 5: `statistic` of the final value, by algorithm."""
    rows: list[dict[str, object]] = []
    for problem in PROBLEMS:
        errors = {
            name: pd.Series(results.select_sample(name, problem)).agg(statistic)
            for name in ALGORITHMS
        }
        published_entries = {
            name: published.find_entry(table_number, problem, algorithm=name) for name in ALGORITHMS
        }
        flags = [f"{name} {entry.flag}" for name, entry in published_entries.items() if entry.flag]
        rows += [
            {"Problem": format_problem(problem), "Source": "ours"}
            | {name: error + problem.optimum for name, error in errors.items()}
            | {"Doubts": ""},
            {"Problem": format_problem(problem), "Source": "paper"}
            | {name: entry.value for name, entry in published_entries.items()}
            | {"Doubts": ", ".join(flags)},
        ]
    heading = _STATISTIC_HEADINGS[statistic]
    caption = f"Table {table_number}. {heading} of the final values, bias included."
    return _build_value_table(f"table{table_number}", caption, rows)


def build_significance_table(results: AedeResults) -> Table:
    """Build the signs of the paper's Table 5, with corrected p-values and effect sizes."""
    parts = [
        results.compare_algorithms(base, name).assign(printed=published.list_signs(base))
        for name, base in PAIRS.items()
    ]
    columns = {"first": "Base", "problem": "Problem", "printed": "Sign, paper", "sign": "Sign"}
    return _build_test_table(
        "table5_tests",
        "Table 5, continued. Two-sided Mann-Whitney tests at 0.05 of each base algorithm against"
        " its version with an autoencoder: + if the base is better. Holm's correction covers the"
        " ten problems of one pair.",
        pd.concat(parts),
        columns,
    )


def build_outcome_count_table(results: AedeResults) -> Table:
    """Tabulate each base algorithm's wins, losses and ties, as published and as measured."""
    rows = []
    for name, base in PAIRS.items():
        tests = results.compare_algorithms(base, name)
        sources = {
            "paper": published.list_signs(base),
            "ours": tests.sign,
            "ours, Holm": tests.holm_sign,
        }
        rows += [
            (f"{base} against {name}", source, *count_outcomes(signs))
            for source, signs in sources.items()
        ]
    frame = pd.DataFrame(rows, columns=["Pair", "Source", "Wins", "Losses", "Ties"])
    return Table("table5_tallies", "Table 5, tallies. Wins, losses and ties of the base.", frame)


def _build_test_table(
    name: str, caption: str, tests: pd.DataFrame, columns: dict[str, str]
) -> Table:
    """Build a table of pairwise `tests`. `columns` maps its leading columns to their headings."""
    columns = columns | _TEST_COLUMNS
    return Table(name, caption, tests[list(columns)].rename(columns=columns), _TEST_FORMATS)


def build_control_table(results: AedeResults, name: str, control: str) -> Table:
    """Tabulate L-AEDE against the algorithm `control`, at 10% and 100% of the budget."""
    tests = pd.concat(
        results.compare_algorithms("L-AEDE", control, column)
        for column in ("error_10", FINAL_ERROR)
    )
    tests["column"] = tests.column.str.removeprefix("error_") + "%"
    medians = {"first_median": "Median error", "second_median": "Control's"}
    return _build_test_table(
        name,
        f"L-AEDE against {control}: + if the autoencoder is better. Holm's correction covers"
        " the ten problems at one stage.",
        tests,
        {"column": "Budget spent", "problem": "Problem"} | medians,
    )


def run_sensitivity_tests(results: AedeResults) -> pd.DataFrame:
    """Test each one-setting variant of L-AEDE against L-AEDE, by final error."""
    cases = [(name, problem) for problem in design.VARIANT_PROBLEMS for name in design.VARIANTS]
    tests = results.run_pairwise_tests(
        (name, "L-AEDE", problem, FINAL_ERROR) for name, problem in cases
    )
    return tests.assign(
        first=tests["first"].str.removeprefix("L-AEDE "),
        kept=[results.select_sample(*case, "migrants_kept").mean() for case in cases],
    )


def build_sensitivity_table(results: AedeResults) -> Table:
    """Tabulate the tests of each one-setting variant of L-AEDE against L-AEDE."""
    medians = {"first_median": "Median error", "second_median": "Unchanged"}
    return _build_test_table(
        "sensitivity",
        "L-AEDE with one choice changed: + if the change is better at the end of the run.",
        run_sensitivity_tests(results),
        {"problem": "Problem", "first": "Change", "kept": "Migrants kept"} | medians,
    )


def count_migrants(results: AedeResults) -> pd.DataFrame:
    """Return the mean counts of offered and accepted migrants, by algorithm and problem."""
    rows = []
    for name in (name for name in (*PAIRS, design.PCA) if name in results.algorithms):
        for problem in PROBLEMS:
            cycles = results.select_rows("cycles", name, problem)
            early_count = cycles.migrants_kept[cycles.evaluations <= results.budget / 4].sum()
            totals = cycles.migrants_offered.sum(), cycles.migrants_kept.sum()
            rows.append((name, format_problem(problem), *totals, early_count))
    columns = ["Algorithm", "Problem", "Offered", "Kept", "Kept in the first quarter"]
    return pd.DataFrame(rows, columns=columns)


def build_migrant_table(results: AedeResults) -> Table:
    frame = count_migrants(results)
    caption = "Migrants in one run, averaged over seeds."
    return Table("migrants", caption, frame, dict.fromkeys(frame.columns[3:], ".1f"))
