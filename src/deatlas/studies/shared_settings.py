"""The top level of the workflow's configuration, which every study can read."""

from functools import cached_property
from typing import Self

from pydantic import ConfigDict, model_validator

from deatlas.engine.grid import Grid
from deatlas.optimizers.de.optimizer import STUDY_DIMS, DifferentialEvolution
from deatlas.problems.bounds import Dim
from deatlas.problems.options import FunctionEntry, FunctionEntryOrName
from deatlas.utils.errors import DeatlasError
from deatlas.utils.validation import OneOrMore, SeedCount, Settings


def validate_single_backend(grid: Grid) -> None:
    """Raise a `DeatlasError` if `backend` is an axis of `grid`."""
    if "backend" in grid.axes:
        raise DeatlasError(
            f"backend takes one value, since both give the same runs, got {grid.axes['backend']}"
        )


def _is_de(method: object) -> bool:
    return str(method).lower() == "de"


class SharedSettings(Settings):
    """The fields below, and the settings of `method` as extra fields."""

    model_config = ConfigDict(extra="allow")

    seeds: SeedCount | None = None
    """Seeds for every study that is run; null gives each its own number."""
    method: str = "de"
    """The taxonomy's optimiser: a method of `deatlas sweep`, or your own as file.py:name."""
    dims: OneOrMore[Dim] = STUDY_DIMS
    """Dimensions of the sweep, each a multiple of every function's tile."""
    functions: OneOrMore[FunctionEntryOrName] = (FunctionEntry(name="all"),)
    """all, catalogue names, bbob, bbob:1-5, file.py, file.py:name, or {name: ..., bounds: ...}."""
    sweep_catalogue: bool = False
    """Sweep the catalogue even where your functions could join its shipped results."""
    pflacco: bool = True
    """Also compute pflacco's features. Its first run downloads packages."""

    @classmethod
    def list_valid_keys(cls) -> list[str]:
        return [*cls.model_fields, *DifferentialEvolution.list_valid_keys()]

    @classmethod
    def accepts_unknown_keys(cls, values: dict[str, object]) -> bool:
        return not _is_de(values.get("method", "de"))

    @property
    def uses_de(self) -> bool:
        """Whether `method` is DE. Another's settings are validated when its study is planned."""
        return _is_de(self.method)

    @property
    def uses_gpu(self) -> bool:
        return (self.model_extra or {}).get("backend") in ("cuda", ["cuda"], ("cuda",))

    @cached_property
    def grid(self) -> Grid:
        """DE's grid under the top-level settings.

        Raises:
            DeatlasError: If `method` is another optimiser, to which those settings then belong.
        """
        if not self.uses_de:
            raise DeatlasError(
                f"this target sweeps DE, but method is {self.method!r}: remove that setting, or "
                "run only the target taxonomy"
            )
        return Grid.from_settings(DifferentialEvolution, self.model_extra or {})

    @model_validator(mode="after")
    def _validate_grid(self) -> Self:
        if self.uses_de:
            validate_single_backend(self.grid)
        return self

    @property
    def sweep_settings(self) -> dict[str, object]:
        """The top-level method, functions, dims and optimiser settings that the user specified."""
        names = [name for name in ("method", "functions", "dims") if name in self.model_fields_set]
        return {name: getattr(self, name) for name in names} | (self.model_extra or {})
