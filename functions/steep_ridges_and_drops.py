"""Functions with steep ridges and drops."""

from _sources import DIK_IN_PRECURSOR, SFU
from _terrain import bump, ridges
from numpy import cos, exp, floor, pi, sin

from deatlas import function


@function(
    bounds=(-65.536, 65.536),
    f_min=0.9980038377944498,
    f_max=499.99985236411925,
    minimisers=[(-31.97833239, -31.97833239)],
    source=SFU,
)
def de_jong_5(x1, x2):
    centres = (-32, -16, 0, 16, 32)
    holes = (
        1 / (5 * row + column + 1 + (x1 - a) ** 6 + (x2 - b) ** 6)
        for column, a in enumerate(centres)
        for row, b in enumerate(centres)
    )
    return 1 / (0.002 + sum(holes))


@function(
    bounds=(-100, 100),
    f_min=-1,
    f_max=0.009005678148573865,
    minimisers=[(3.14159265, 3.14159265)],
    source=SFU,
)
def easom(x1, x2):
    return -cos(x1) * cos(x2) * exp(-((x1 - pi) ** 2) - (x2 - pi) ** 2)


@function(
    bounds=[(-10, -2), (-10.5, 10)],
    f_min=-12,
    f_max=2,
    minimisers=[(-3.14159265, 2)],
    source=DIK_IN_PRECURSOR,
)
def megacity(x1, x2):
    """Negated. The minimum is one small plateau, and the maximum a single point."""
    return floor(2 * bump(x1 + 9.5, x2 + 7.5, 0.4)) - floor(ridges(x1, x2) ** 4)


@function(
    bounds=(0, pi),
    f_min=-1.8013034100985537,
    f_max=0,
    minimisers=[(2.20290552, 1.57079633)],
    source=SFU,
)
def michalewicz(x1, x2):
    return -sin(x1) * sin(x1**2 / pi) ** 20 - sin(x2) * sin(2 * x2**2 / pi) ** 20
