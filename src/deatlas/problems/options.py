"""The validation of what users state about a function: in `@function`, a call or a config."""

from typing import Annotated, Self

from pydantic import BeforeValidator, model_validator

from deatlas.problems.bounds import Bounds
from deatlas.utils.validation import Arguments, Number, Settings


class FunctionOptions(Settings):
    """The keywords of `@deatlas.function`. `spec_builder` turns them into a `FunctionSpec`."""

    bounds: Bounds | None = None
    args: Arguments = ()
    f_min: Number | None = None
    f_max: Number | None = None
    minimisers: tuple[tuple[Number, ...], ...] = ()
    normalise: bool = True
    family: str = ""
    source: str = ""

    @model_validator(mode="after")
    def _validate_extrema_order(self) -> Self:
        if self.f_min is not None and self.f_max is not None and self.f_min >= self.f_max:
            raise ValueError(f"f_min ({self.f_min:g}) must be below f_max ({self.f_max:g})")
        return self


class FunctionEntry(FunctionOptions):
    """An item of `functions` in the workflow's configuration."""

    name: str


FunctionEntryOrName = Annotated[
    FunctionEntry,
    BeforeValidator(lambda value: {"name": value} if isinstance(value, str) else value),
]


class VariableName(str):
    """An item of `args` that stands for the global variable of this name in the function's file."""
