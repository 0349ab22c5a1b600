"""The settings of the aede study."""

from typing import Annotated

from pydantic import Field

from deatlas.optimizers.lsrtde.optimizers import AedeHyperparameters
from deatlas.studies.aede.design import PAPER_BUDGET
from deatlas.utils.validation import Integer


class AedeSettings(AedeHyperparameters):
    budget: Annotated[Integer, Field(ge=2000, le=10**7)] = PAPER_BUDGET
    """Evaluations of one run. Verdicts need the paper's 100,000."""
    extras: bool = True
    """Also run the controls and the sensitivity to our choices, which the paper lacks."""
