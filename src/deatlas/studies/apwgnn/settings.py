"""The settings of the apwgnn study."""

from typing import Annotated

from pydantic import Field

from deatlas.optimizers.neural.optimizers import (
    ApWgnnHyperparameters,
    EglHyperparameters,
    StepCount,
)
from deatlas.studies.apwgnn.design import BUDGET, DIMS, FUNCTIONS, GRID_STEPS
from deatlas.utils.validation import Integer, OneOrMore, Settings

_FunctionNumber = Annotated[Integer, Field(ge=1, le=24)]
_Dim = Annotated[Integer, Field(ge=2, le=40)]
_Budget = Annotated[Integer, Field(ge=10, le=10**6)]


class ApwgnnSettings(Settings):
    functions: OneOrMore[_FunctionNumber] = FUNCTIONS
    """Numbers of BBOB functions, 1 to 24."""
    dims: OneOrMore[_Dim] = DIMS
    """Dimensions, 2 to 40."""
    budget: _Budget = BUDGET
    """Evaluations of one run."""
    extras: bool = True
    """Also run restarted Nelder-Mead and BFGS, IPOP-CMA-ES, and AP-WGNN without clustering."""
    grid_steps: Annotated[OneOrMore[StepCount], Field(max_length=12)] = GRID_STEPS
    """The training steps, Nw and Ng, that Figure 5 crosses; at most 12."""
    grid_functions: OneOrMore[_FunctionNumber] = (1, 15)
    """Figure 5's functions."""
    grid_dim: _Dim = 5
    """Figure 5's dimension."""
    grid_budget: _Budget = 10_000
    """Evaluations of one run of Figure 5."""
    method: ApWgnnHyperparameters = Field(default_factory=ApWgnnHyperparameters)
    """AP-WGNN's own settings."""
    egl: EglHyperparameters = Field(default_factory=EglHyperparameters)
    """EGL's own settings."""
