"""The settings of the target `custom`."""

from pydantic import Field

from deatlas.problems.bounds import Dim
from deatlas.problems.options import FunctionEntry, FunctionEntryOrName
from deatlas.utils.validation import OneOrMore, Settings

DEFAULT_FUNCTIONS = (FunctionEntry(name="bbob:1"), FunctionEntry(name="bbob:10"))
DEFAULT_DIM = 5


class CustomSettings(Settings):
    method: str = "pso"
    """A method of `deatlas sweep`, or your own as file.py:name."""
    functions: OneOrMore[FunctionEntryOrName] | None = None
    """As at the top level, or cec2022:5. null: those that you set there, or bbob:1 and bbob:10."""
    dims: OneOrMore[Dim] | None = None
    """Dimensions. null: those that you set at the top level, or the nearest to 5 that fits."""
    settings: dict[str, object] = Field(default_factory=dict)
    """The method's own, and budget, stop, threshold or target. A list makes an axis."""
