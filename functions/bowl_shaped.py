"""Bowl-shaped functions."""

from _sources import JAMIL_YANG, PRECURSOR, SFU
from numpy import cos, exp, pi, sin

from deatlas import function


@function(
    bounds=(-500, 500), f_min=1, f_max=750001.3516210788, minimisers=[(0, 0)], source=JAMIL_YANG
)
def bartels_conn(x1, x2):
    return abs(x1**2 + x2**2 + x1 * x2) + abs(sin(x1)) + abs(cos(x2))


@function(bounds=(-100, 100), f_min=0, f_max=30000, minimisers=[(0, 0)], source=SFU)
def bohachevsky_1(x1, x2):
    return x1**2 + 2 * x2**2 - 0.3 * cos(3 * pi * x1) - 0.4 * cos(4 * pi * x2) + 0.7


@function(bounds=(-100, 100), f_min=0, f_max=30000, minimisers=[(0, 0)], source=SFU)
def bohachevsky_2(x1, x2):
    return x1**2 + 2 * x2**2 - 0.3 * cos(3 * pi * x1) * cos(4 * pi * x2) + 0.3


@function(bounds=(-100, 100), f_min=0, f_max=30000, minimisers=[(0, 0)], source=SFU)
def bohachevsky_3(x1, x2):
    return x1**2 + 2 * x2**2 - 0.3 * cos(3 * pi * x1 + 4 * pi * x2) + 0.3


@function(bounds=(-10, 10), f_min=0, f_max=800, minimisers=[(-10, -10)], source=JAMIL_YANG)
def brent(x1, x2):
    return (x1 + 10) ** 2 + (x2 + 10) ** 2 + exp(-(x1**2) - x2**2)


@function(bounds=(-5, 5), f_min=0, f_max=15650, minimisers=[(0, 0)], source=PRECURSOR)
def different_powers(x1, x2):
    return x1**2 + x2**6


@function(bounds=(-5, 5), f_min=0, f_max=25000025, minimisers=[(0, 0)], source=PRECURSOR)
def ellipsoid(x1, x2):
    return x1**2 + 1e6 * x2**2


@function(
    bounds=(-2, 2),
    f_min=0,
    f_max=10053,
    minimisers=[(0.47826087, 0.97826087), (1, 0.5)],
    source=SFU,
)
def perm_0_d_beta(x1, x2):
    """With beta = 10."""
    return sum((11 * (x1**i - 1) + 12 * (x2**i - 1 / 2**i)) ** 2 for i in (1, 2))


@function(
    bounds=(-65.536, 65.536), f_min=0, f_max=42949.67296, minimisers=[(0, 0, 0, 0)], source=SFU
)
def rotated_hyper_ellipsoid(x1, x2, x3, x4):
    """With four coordinates, because with two it repeats sum_squares."""
    return 4 * x1**2 + 3 * x2**2 + 2 * x3**2 + x4**2


@function(
    bounds=(-10, 10),
    f_min=0,
    f_max=345.4029149457704,
    minimisers=[(-3.14159265, -3.14159265)],
    source=PRECURSOR,
)
def shifted_sphere(x1, x2):
    return (x1 + pi) ** 2 + (x2 + pi) ** 2


@function(bounds=(-5.12, 5.12), f_min=0, f_max=52.4288, minimisers=[(0, 0)], source=SFU)
def sphere(x1, x2):
    return x1**2 + x2**2


@function(bounds=(-1, 1), f_min=0, f_max=2, minimisers=[(0, 0)], source=SFU)
def sum_of_different_powers(x1, x2):
    return abs(x1) ** 2 + abs(x2) ** 3


@function(bounds=(-10, 10), f_min=0, f_max=300, minimisers=[(0, 0)], source=SFU)
def sum_squares(x1, x2):
    return x1**2 + 2 * x2**2


@function(bounds=(-4, 4), f_min=-2, f_max=50, minimisers=[(2, 2)], source=SFU)
def trid(x1, x2):
    return (x1 - 1) ** 2 + (x2 - 1) ** 2 - x1 * x2
