"""Functions outside the named families."""

from _sources import JAMIL_YANG, SFU
from numpy import cos, e, exp, pi, sin

from deatlas import function


@function(
    bounds=[(-1, 2), (-1, 1)],
    f_min=-2.021806783359787,
    f_max=1.0771503060790901,
    minimisers=[(2, 0.10578347)],
    source=JAMIL_YANG,
)
def adjiman(x1, x2):
    return cos(x1) * sin(x2) - x1 / (x2**2 + 1)


@function(bounds=(-4.5, 4.5), f_min=0, f_max=181853.61328125, minimisers=[(3, 0.5)], source=SFU)
def beale(x1, x2):
    return (
        (1.5 - x1 + x1 * x2) ** 2 + (2.25 - x1 + x1 * x2**2) ** 2 + (2.625 - x1 + x1 * x2**3) ** 2
    )


@function(
    bounds=(0, 20), f_min=0, f_max=282.53376606671065, minimisers=[(1, 10)], source=JAMIL_YANG
)
def biggs_exp_2(x1, x2):
    first, second = exp(-0.1 * x1), exp(-0.1 * x2)
    return sum(
        (first**i - 5 * second**i - (e ** (-0.1 * i) - 5 * e**-i)) ** 2 for i in range(1, 11)
    )


@function(
    bounds=(-2 * pi, 2 * pi),
    f_min=-106.76453674926478,
    f_max=175.63839658892434,
    minimisers=[(-1.58214218, -3.13024681), (4.70104313, 3.1529385)],
    source=JAMIL_YANG,
)
def bird(x1, x2):
    return sin(x1) * exp((1 - cos(x2)) ** 2) + cos(x2) * exp((1 - sin(x1)) ** 2) + (x1 - x2) ** 2


@function(
    bounds=[(-5, 10), (0, 15)],
    f_min=0.39788735772973816,
    f_max=308.12909601160663,
    minimisers=[(-3.14159265, 12.275), (3.14159265, 2.275), (9.42477796, 2.475)],
    source=SFU,
)
def branin(x1, x2):
    valley = x2 - 5.1 / (4 * pi**2) * x1**2 + 5 / pi * x1 - 6
    return valley**2 + 10 * (1 - 1 / (8 * pi)) * cos(x1) + 10


@function(bounds=(-10, 10), f_min=0, f_max=2304082, minimisers=[(1, 1, 1, 1)], source=SFU)
def colville(x1, x2, x3, x4):
    """SciPy's benchmark of this name has another first term."""
    valleys = 100 * (x1**2 - x2) ** 2 + (x1 - 1) ** 2 + (x3 - 1) ** 2 + 90 * (x3**2 - x4) ** 2
    return valleys + 10.1 * ((x2 - 1) ** 2 + (x4 - 1) ** 2) + 19.8 * (x2 - 1) * (x4 - 1)


@function(
    bounds=(-20, 20),
    f_min=-24776.518342317697,
    f_max=43456400,
    minimisers=[(0, -14.94511215), (0, 14.94511219)],
    source=JAMIL_YANG,
)
def deckkers_aarts(x1, x2):
    square = x1**2 + x2**2
    return 1e5 * x1**2 + x2**2 - square**2 + 1e-5 * square**4


@function(
    bounds=(0, 1),
    f_min=-6.020740055767083,
    f_max=15.829731945974109,
    minimisers=[(0.75724876, 0.75724876)],
    source=SFU,
)
def forrester(x1, x2):
    """The mean of two copies of the one-dimensional function."""
    return sum((6 * t - 2) ** 2 * sin(12 * t - 4) for t in (x1, x2)) / 2


@function(bounds=(-2, 2), f_min=3, f_max=1015690.2717980595, minimisers=[(0, -1)], source=SFU)
def goldstein_price(x1, x2):
    first = 19 - 14 * x1 + 3 * x1**2 - 14 * x2 + 6 * x1 * x2 + 3 * x2**2
    second = 18 - 32 * x1 + 12 * x1**2 + 48 * x2 - 36 * x1 * x2 + 27 * x2**2
    return (1 + (x1 + x2 + 1) ** 2 * first) * (30 + (2 * x1 - 3 * x2) ** 2 * second)


@function(
    bounds=(0, 1),
    f_min=-3.1344941412224,
    f_max=1.3095406214559708,
    minimisers=[(0.18739527, 0.19415153, 0.55791778, 0.26477962)],
    source=SFU,
)
def hartmann_4(x1, x2, x3, x4):
    wells = (
        (1.0, (10, 3, 17, 3.5), (0.1312, 0.1696, 0.5569, 0.0124)),
        (1.2, (0.05, 10, 17, 0.1), (0.2329, 0.4135, 0.8307, 0.3736)),
        (3.0, (3, 3.5, 1.7, 10), (0.2348, 0.1451, 0.3522, 0.2883)),
        (3.2, (17, 8, 0.05, 10), (0.4047, 0.8828, 0.8732, 0.5743)),
    )
    total = 0
    for depth, steepness, centre in wells:
        terms = zip(steepness, (x1, x2, x3, x4), centre, strict=True)
        total += depth * exp(-sum(a * (x - p) ** 2 for a, x, p in terms))
    return (1.1 - total) / 0.839


@function(
    bounds=(-2, 2), f_min=0, f_max=110.5, minimisers=[(1, 2), (1.76923077, 1.07692308)], source=SFU
)
def perm_d_beta(x1, x2):
    """With beta = 0.5."""
    return sum((1.5 * (x1**i - 1) + (2**i + 0.5) * ((x2 / 2) ** i - 1)) ** 2 for i in (1, 2))


@function(bounds=(-4, 5), f_min=0, f_max=105962, minimisers=[(0, 0, 0, 0)], source=SFU)
def powell(x1, x2, x3, x4):
    return (x1 + 10 * x2) ** 2 + 5 * (x3 - x4) ** 2 + (x2 - 2 * x3) ** 4 + 10 * (x1 - x4) ** 4


@function(
    bounds=(0, 10),
    f_min=-10.53644315348353,
    f_max=-0.08091142138813415,
    minimisers=[(4.00074687, 3.99950948, 4.00074687, 3.99950948)],
    source=SFU,
)
def shekel(x1, x2, x3, x4):
    """With ten wells. SciPy's Shekel10 puts the seventh elsewhere."""
    wells = zip(
        (4, 1, 8, 6, 3, 2, 5, 8, 6, 7),
        (4, 1, 8, 6, 7, 9, 3, 1, 2, 3.6),
        (0.1, 0.2, 0.2, 0.4, 0.4, 0.6, 0.3, 0.7, 0.5, 0.5),
        strict=True,
    )
    return -sum(
        1 / ((x1 - a) ** 2 + (x2 - b) ** 2 + (x3 - a) ** 2 + (x4 - b) ** 2 + c) for a, b, c in wells
    )


@function(
    bounds=(-5, 5),
    f_min=-78.33233140754285,
    f_max=250,
    minimisers=[(-2.90353403, -2.90353403)],
    source=SFU,
)
def styblinski_tang(x1, x2):
    return sum(t**4 - 16 * t**2 + 5 * t for t in (x1, x2)) / 2
