"""Valley-shaped functions."""

from _sources import JAMIL_YANG, SFU

from deatlas import function


@function(bounds=(-10, 10), f_min=0, f_max=102010121, minimisers=[(1, 1)], source=JAMIL_YANG)
def cube(x1, x2):
    return 100 * (x2 - x1**3) ** 2 + (1 - x1) ** 2


@function(
    bounds=(-10, 10),
    f_min=0,
    f_max=88321,
    minimisers=[(1, -0.70710678), (1, 0.70710678)],
    source=SFU,
)
def dixon_price(x1, x2):
    return (x1 - 1) ** 2 + 2 * (2 * x2**2 - x1) ** 2


@function(bounds=(-5, 5), f_min=0, f_max=90036, minimisers=[(1, 1)], source=SFU)
def rosenbrock(x1, x2):
    """On the precursor benchmark's box; the source gives [-5, 10]."""
    return 100 * (x2 - x1**2) ** 2 + (x1 - 1) ** 2


@function(
    bounds=[(-3, 3), (-2, 2)],
    f_min=-1.0316284534898776,
    f_max=162.9,
    minimisers=[(-0.08984201, 0.7126564), (0.08984202, -0.7126564)],
    source=SFU,
)
def six_hump_camel(x1, x2):
    return (4 - 2.1 * x1**2 + x1**4 / 3) * x1**2 + x1 * x2 + (4 * x2**2 - 4) * x2**2


@function(bounds=(-5, 5), f_min=0, f_max=2047.9166666666665, minimisers=[(0, 0)], source=SFU)
def three_hump_camel(x1, x2):
    return 2 * x1**2 - 1.05 * x1**4 + x1**6 / 6 + x1 * x2 + x2**2
