"""Plate-shaped functions."""

from itertools import permutations

from _sources import SFU
from numpy import sin

from deatlas import function


@function(bounds=(-10, 10), f_min=0, f_max=2594, minimisers=[(1, 3)], source=SFU)
def booth(x1, x2):
    return (x1 + 2 * x2 - 7) ** 2 + (2 * x1 + x2 - 5) ** 2


@function(bounds=(-10, 10), f_min=0, f_max=100, minimisers=[(0, 0)], source=SFU)
def matyas(x1, x2):
    return 0.26 * (x1**2 + x2**2) - 0.48 * x1 * x2


@function(
    bounds=[(-1.5, 4), (-3, 4)],
    f_min=-1.9132229549810362,
    f_max=44.09847214410396,
    minimisers=[(-0.54719755, -1.54719755)],
    source=SFU,
)
def mccormick(x1, x2):
    return sin(x1 + x2) + (x1 - x2) ** 2 - 1.5 * x1 + 2.5 * x2 + 1


@function(
    bounds=(0, 4),
    f_min=0,
    f_max=875224,
    minimisers=sorted(set(permutations((1, 2, 2, 3)))),
    source=SFU,
)
def power_sum(x1, x2, x3, x4):
    targets = enumerate((8, 18, 44, 114), start=1)
    return sum((x1**i + x2**i + x3**i + x4**i - target) ** 2 for i, target in targets)


@function(bounds=(-5, 10), f_min=0, f_max=51050, minimisers=[(0, 0)], source=SFU)
def zakharov(x1, x2):
    weighted = 0.5 * x1 + x2
    return x1**2 + x2**2 + weighted**2 + weighted**4
