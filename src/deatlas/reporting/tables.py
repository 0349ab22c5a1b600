"""A table of a report, and its export to CSV and LaTeX."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from pathlib import Path

import numpy as np
import pandas as pd

from deatlas.results.table_io import escape_csv_formulas

MISSING_TEXT = "n/a"

_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#{}"}
    | {"_": r"\_\allowbreak{}"}
    | {character: f"{{{character}}}" for character in "[]*"}
    | {character: f"${character}$" for character in "<>|"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"±": r"$\pm$", "≤": r"$\le$", "≥": r"$\ge$", "≈": r"$\approx$", "∞": r"$\infty$"}
    | {"\N{MULTIPLICATION SIGN}": r"$\times$", "\N{MINUS SIGN}": "$-$", "²": "$^2$", "\n": " "}
)
# The number of characters of small type that fit in a line of LaTeX's article class.
_LINE_WIDTH = 80


@dataclass(frozen=True)
class Interval:
    """A cell that reads "73% [70%, 79%]", and is three columns of numbers in a CSV file."""

    value: float
    low: float
    high: float
    format_spec: str

    def __str__(self) -> str:
        if np.isnan(self.value):
            return MISSING_TEXT
        # "z", which prints -0 as 0, comes after any sign.
        format_spec = re.sub(r"^\+?", r"\g<0>z", self.format_spec)
        value, low, high = (
            format(number, format_spec) for number in (self.value, self.low, self.high)
        )
        return value if np.isnan(self.low) else f"{value} [{low}, {high}]"


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    """The files' stem and the LaTeX label."""
    caption: str
    frame: pd.DataFrame
    """Its column names are the headings. Its index is not shown."""
    formats: Mapping[str, str] = field(default_factory=dict)
    """Format specifications by column, such as ".0%". Other floats get three digits."""

    @property
    def headings(self) -> list[str]:
        return [str(column) for column in self.frame.columns]

    @property
    def is_numeric(self) -> list[bool]:
        """For each column, whether it holds numbers or intervals."""
        return [
            cells.dtype.kind in "iuf" or _has_intervals(cells) for _, cells in self.frame.items()
        ]

    @property
    def rows(self) -> list[list[str]]:
        """The formatted text of every cell."""
        formats = [self.formats.get(column) for column in self.frame.columns]
        return [
            list(map(_format_cell, row, formats, strict=True))
            for row in self.frame.itertuples(index=False)
        ]

    def save(self, directory: Path) -> None:
        """Write `name`.csv, at full precision, and `name`.tex to `directory`."""
        directory.mkdir(parents=True, exist_ok=True)
        columns = {}
        for name, cells in self.frame.items():
            if _has_intervals(cells):
                for attribute, heading in {
                    "value": name,
                    "low": f"{name}, low",
                    "high": f"{name}, high",
                }.items():
                    columns[heading] = [getattr(cell, attribute, np.nan) for cell in cells]
            else:
                columns[name] = cells.to_numpy()
        escape_csv_formulas(pd.DataFrame(columns)).to_csv(
            directory / f"{self.name}.csv", index=False, lineterminator="\n"
        )
        (directory / f"{self.name}.tex").write_text(self.to_latex(), encoding="utf-8")

    def to_latex(self) -> str:
        """Return a longtable in small type, whose columns wrap if they would not fit the line."""
        rows, caption = self.rows, self.caption.translate(_LATEX_ESCAPES)
        columns = _build_column_spec(list(zip(self.headings, *rows, strict=True)), self.is_numeric)
        heading, *body = (
            " & ".join(cell.translate(_LATEX_ESCAPES) for cell in row) + r" \\"
            for row in [self.headings, *rows]
        )
        return "\n".join(
            [
                r"% Needs \usepackage{array,booktabs,longtable}",
                r"\begingroup\footnotesize\setlength{\tabcolsep}{3pt}",
                rf"\begin{{longtable}}{{{columns}}}",
                rf"\caption{{{caption}}}\label{{tab:{self.name}}} \\",
                *(r"\toprule", heading, r"\midrule", r"\endfirsthead"),
                *(r"\toprule", heading, r"\midrule", r"\endhead"),
                *body,
                *(r"\bottomrule", r"\end{longtable}", r"\endgroup", ""),
            ]
        )


def _has_intervals(cells: pd.Series) -> bool:
    return any(isinstance(cell, Interval) for cell in cells)


def _build_column_spec(columns: list[tuple[str, ...]], is_numeric: list[bool]) -> str:
    """Return LaTeX's column specification for the text in `columns`.

    Each column is as wide as its longest word, and those with longer text divide the remainder.
    """
    full_widths = np.array([max(map(len, cells)) + 2 for cells in columns])
    if full_widths.sum() <= _LINE_WIDTH:
        return "".join("lr"[is_right_aligned] for is_right_aligned in is_numeric)
    words = [re.split("[ _]", " ".join(cells)) for cells in columns]
    min_widths = np.array([max(map(len, column_words)) + 2 for column_words in words])
    weights = np.sqrt(full_widths - min_widths)
    widths = min_widths + max(0, _LINE_WIDTH - min_widths.sum()) * weights / (weights.sum() or 1)
    return "".join(
        rf">{{\ragged{'left' if is_right_aligned else 'right'}\arraybackslash}}"
        rf"p{{\dimexpr{fraction:.3f}\linewidth-2\tabcolsep}}"
        for fraction, is_right_aligned in zip(0.99 * widths / widths.sum(), is_numeric, strict=True)
    )


def _format_cell(value: object, format_spec: str | None) -> str:
    """Return the text of a cell: "n/a" if missing, "yes" or "no", "∞", or a formatted value."""
    if pd.isna(value):
        return MISSING_TEXT
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if not isinstance(value, Real):
        return str(value)
    if np.isinf(float(value)):
        return "-∞" if value < 0 else "∞"
    return format(value, format_spec or ("" if isinstance(value, Integral) else ".3g"))
