"""The settings of the robustness study."""

from typing import Annotated

from pydantic import AfterValidator, Field

from deatlas.engine.grid import Grid
from deatlas.optimizers.de.optimizer import DifferentialEvolution
from deatlas.utils.validation import OneOrMore, Settings


def apply_variant(grid: Grid, variant: str) -> Grid:
    """Return `grid` with the one change that `variant` names, such as "ties=accept"."""
    name, separator, value = variant.partition("=")
    if not separator or name in ("F", "cr"):
        raise ValueError("should be setting=value, for a setting of DE other than F and cr")
    return Grid.from_settings(DifferentialEvolution, grid.settings | {name: value})


def _validate_variant(variant: str) -> str:
    """Return `variant`, or raise if it does not apply to DE's default grid."""
    apply_variant(Grid(DifferentialEvolution()), variant)
    return variant


class RobustnessSettings(Settings):
    variants: Annotated[
        OneOrMore[Annotated[str, AfterValidator(_validate_variant)]], Field(max_length=40)
    ] = (
        *("donors=repeat", "update=in-place", "bounds=redraw", "ties=accept", "stop=false"),
        *("threshold=0.1", "threshold=0.001"),
        *("strategy=best1bin", "strategy=currenttobest1bin", "strategy=rand2bin"),
        "strategy=rand1exp",
    )
    """Each changes one setting of the sweep, as setting=value."""
