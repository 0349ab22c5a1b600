"""Functions with many local minima."""

from itertools import product

from _sources import DIK, DIK_IN_PRECURSOR, JAMIL_YANG, NONLINEAR_JL, PRECURSOR, SFU
from _terrain import bump, ridges
from numpy import cos, e, exp, pi, sin, sqrt

from deatlas import function


def _table_rim(x1, x2):
    return exp(abs(1 - sqrt(x1**2 + x2**2) / pi))


def _waves(wave, t):
    return sum(j * wave((j + 1) * t + j) for j in range(1, 6))


def _repeated(first, period=2 * pi, count=3):
    return [first + period * step for step in range(count)]


# Where _waves(cos, t) is least and greatest.
_TROUGHS, _CRESTS = _repeated(-7.70831374), _repeated(-7.08350641)


@function(
    bounds=(-32.768, 32.768), f_min=0, f_max=22.320334848401284, minimisers=[(0, 0)], source=SFU
)
def ackley(x1, x2):
    radius = sqrt((x1**2 + x2**2) / 2)
    return 20 + e - 20 * exp(-0.2 * radius) - exp((cos(2 * pi * x1) + cos(2 * pi * x2)) / 2)


@function(
    bounds=[(-15, -5), (-3, 3)], f_min=0, f_max=229.178784747792, minimisers=[(-10, 1)], source=SFU
)
def bukin_6(x1, x2):
    return 100 * sqrt(abs(x2 - 0.01 * x1**2)) + 0.01 * abs(x1 + 10)


@function(
    bounds=(-10, 10),
    f_min=-24.15681554739124,
    f_max=-8.417943120959331e-67,
    minimisers=[
        (-9.64616768, -9.64616768),
        (-9.64616766, 9.64616767),
        (9.64616767, -9.64616766),
        (9.64616768, 9.64616769),
    ],
    source=JAMIL_YANG,
)
def carrom_table(x1, x2):
    return -((cos(x1) * cos(x2) * _table_rim(x1, x2)) ** 2) / 30


@function(
    bounds=(-30, 30),
    f_min=-42.944387018990994,
    f_max=1261,
    minimisers=[(6.18986659, 0.5)],
    source=JAMIL_YANG,
)
def chichinadze(x1, x2):
    waves = 10 * cos(pi * x1 / 2) + 8 * sin(5 * pi * x1 / 2)
    return x1**2 - 12 * x1 + 11 + waves - exp(-((x2 - 0.5) ** 2) / 2) / sqrt(5)


@function(
    bounds=(-10, 10),
    f_min=-2.0626118708227392,
    f_max=-9.999999999999996e-05,
    minimisers=[
        (-1.34940652, -1.34940652),
        (-1.34940652, 1.34940652),
        (1.34940652, -1.34940652),
        (1.34940652, 1.34940652),
    ],
    source=SFU,
)
def cross_in_tray(x1, x2):
    """The maximum lies on the axes, in ridges too thin for sampling to find."""
    peak = exp(abs(100 - sqrt(x1**2 + x2**2) / pi))
    return -0.0001 * (abs(sin(x1) * sin(x2) * peak) + 1) ** 0.1


@function(bounds=(-5.12, 5.12), f_min=-1, f_max=0, minimisers=[(0, 0)], source=SFU)
def drop_wave(x1, x2):
    square = x1**2 + x2**2
    return -(1 + cos(12 * sqrt(square))) / (0.5 * square + 2)


@function(
    bounds=(-512, 512),
    f_min=-959.640662720851,
    f_max=1049.1316235044933,
    minimisers=[(512, 404.2318051)],
    source=SFU,
)
def eggholder(x1, x2):
    return -(x2 + 47) * sin(sqrt(abs(x2 + x1 / 2 + 47))) - x1 * sin(sqrt(abs(x1 - x2 - 47)))


@function(
    bounds=[(-43.5, -39), (-47.35, -40)],
    f_min=-1.8779867959790217,
    f_max=0.2648928935887771,
    minimisers=[(-40.840704496667314, -41.982297150257104)],
    source=DIK_IN_PRECURSOR,
)
def forest(x1, x2):
    """Negated."""
    hills = 1.01 * bump(x1 + 42, x2 + 43.5, 0.9) + bump(x1 + 40.2, x2 + 46, 0.3)
    return 0.3 * bump(x1 + 42.3, x2 + 46, 0.02) - (ridges(x1, x2) + hills) ** 4


@function(
    bounds=(0.5, 2.5),
    f_min=-0.8690111349894998,
    f_max=5.0625,
    minimisers=[(0.54856344, 0.54856344)],
    source=SFU,
)
def gramacy_lee(x1, x2):
    """The mean of two copies of the one-dimensional function."""
    return sum(sin(10 * pi * t) / (2 * t) + (t - 1) ** 4 for t in (x1, x2)) / 2


@function(bounds=(-600, 600), f_min=0, f_max=181.10750183470643, minimisers=[(0, 0)], source=SFU)
def griewank(x1, x2):
    return 1 + (x1**2 + x2**2) / 4000 - cos(x1) * cos(x2 / sqrt(2))


@function(
    bounds=(-3, 3),
    f_min=-229.91931214218852,
    f_max=39.70181610859444,
    minimisers=[(-1.4809053, 0.62541105)],
    source=DIK_IN_PRECURSOR,
)
def hilly(x1, x2):
    """Negated."""
    hills = (
        -30 * bump(x1 - 1, x2, 0.1)
        + 200 * bump(x1 + 0.47 * pi, x2 - 0.2 * pi, 0.1)
        + 100 * bump(x1 - 0.5, x2 + 0.5, 0.01)
        - 60 * bump(x1 - 1.33, x2 - 2, 0.02)
        - 40 * bump(x1 + 1.3, x2 + 0.2, 0.5)
        + 60 * bump(x1 - 1.5, x2 + 1.5, 0.1)
    )
    return -(rastrigin(x1, x2) + hills)


@function(
    bounds=(-10, 10),
    f_min=-19.208502567886747,
    f_max=0,
    minimisers=[
        (-8.05502346, -9.66459002),
        (-8.05502349, 9.66459003),
        (8.05502346, -9.66459002),
        (8.05502349, 9.66459003),
    ],
    source=SFU,
)
def holder_table(x1, x2):
    return -abs(sin(x1) * cos(x2) * _table_rim(x1, x2))


@function(
    bounds=(0, 10),
    f_min=-4.1558092918477865,
    f_max=5.162126159963983,
    minimisers=[(2.79340221, 1.5972325)],
    source=SFU,
)
def langermann(x1, x2):
    """SciPy's benchmark of this name has the opposite sign."""
    total = 0
    for a, b, weight in ((3, 5, 1), (5, 2, 2), (2, 1, 5), (1, 4, 2), (7, 9, 3)):
        square = (x1 - a) ** 2 + (x2 - b) ** 2
        total += weight * exp(-square / pi) * cos(pi * square)
    return total


@function(bounds=(-10, 10), f_min=0, f_max=95.38280895184609, minimisers=[(1, 1)], source=SFU)
def levy(x1, x2):
    w1, w2 = 1 + (x1 - 1) / 4, 1 + (x2 - 1) / 4
    return (
        sin(pi * w1) ** 2
        + (w1 - 1) ** 2 * (1 + 10 * sin(pi * w1 + 1) ** 2)
        + (w2 - 1) ** 2 * (1 + sin(2 * pi * w2) ** 2)
    )


@function(bounds=(-10, 10), f_min=0, f_max=454.1286489117372, minimisers=[(1, 1)], source=SFU)
def levy_13(x1, x2):
    return (
        sin(3 * pi * x1) ** 2
        + (x1 - 1) ** 2 * (1 + sin(3 * pi * x2) ** 2)
        + (x2 - 1) ** 2 * (1 + sin(2 * pi * x2) ** 2)
    )


@function(bounds=(-5.12, 5.12), f_min=0, f_max=80.70658038767792, minimisers=[(0, 0)], source=SFU)
def rastrigin(x1, x2):
    return 20 + x1**2 + x2**2 - 10 * cos(2 * pi * x1) - 10 * cos(2 * pi * x2)


@function(bounds=(-100, 100), f_min=0, f_max=0.9984331454739754, minimisers=[(0, 0)], source=SFU)
def schaffer_2(x1, x2):
    return 0.5 + (sin(x1**2 - x2**2) ** 2 - 0.5) / (1 + 0.001 * (x1**2 + x2**2)) ** 2


@function(
    bounds=(-100, 100),
    f_min=0.2925786320359804,
    f_max=1,
    minimisers=[
        (-1.25313183, 1e-08),
        (1e-08, -1.25313183),
        (1e-08, 1.25313183),
        (1.25313183, 1e-08),
    ],
    source=SFU,
)
def schaffer_4(x1, x2):
    return 0.5 + (cos(sin(abs(x1**2 - x2**2))) ** 2 - 0.5) / (1 + 0.001 * (x1**2 + x2**2)) ** 2


@function(
    bounds=(-500, 500),
    f_min=2.5455132345086895e-05,
    f_max=1675.9315745448675,
    minimisers=[(420.96874622, 420.96874667)],
    source=SFU,
)
def schwefel(x1, x2):
    """The rounded constant leaves the minimum slightly above 0."""
    return 2 * 418.9829 - x1 * sin(sqrt(abs(x1))) - x2 * sin(sqrt(abs(x2)))


@function(
    bounds=(-10, 10),
    f_min=-1.999755859375,
    f_max=1.999755859375,
    minimisers=list(product(_repeated(-5 - pi, period=2, count=10), repeat=2)),
    source=PRECURSOR,
)
def shifted_weierstrass(x1, x2):
    """With 13 of the source's 27 terms, which moves values by under 1e-4 of the range."""
    return sum(0.5**k * cos(7**k * pi * (t + pi)) for t in (x1, x2) for k in range(13)) / 2


@function(
    bounds=(-10, 10),
    f_min=-186.73090883102384,
    f_max=210.482294015554,
    minimisers=[*product(_TROUGHS, _CRESTS), *product(_CRESTS, _TROUGHS)],
    source=SFU,
)
def shubert(x1, x2):
    return _waves(cos, x1) * _waves(cos, x2)


@function(
    bounds=(-10, 10),
    f_min=-29.675900051421188,
    f_max=24.06249888433429,
    minimisers=list(product(_repeated(-7.39728500), repeat=2)),
    source=JAMIL_YANG,
)
def shubert_3(x1, x2):
    """SciPy's benchmark of this name has the opposite sign."""
    return _waves(sin, x1) + _waves(sin, x2)


@function(
    bounds=(-10, 10),
    f_min=-25.741770995451382,
    f_max=29.016015854390073,
    minimisers=list(product(_TROUGHS, repeat=2)),
    source=JAMIL_YANG,
)
def shubert_4(x1, x2):
    """SciPy's benchmark of this name has the opposite sign."""
    return _waves(cos, x1) + _waves(cos, x2)


@function(
    bounds=(-10, 10),
    f_min=-560.1927264930715,
    f_max=631.4468820466619,
    minimisers=[*product(*[_TROUGHS, _CRESTS] * 2), *product(*[_CRESTS, _TROUGHS] * 2)],
    source=NONLINEAR_JL,
)
def shubert_coupled(x1, x2, x3, x4):
    """With four coordinates, because with two it repeats shubert."""
    w1, w2, w3, w4 = (_waves(cos, t) for t in (x1, x2, x3, x4))
    return w1 * w2 + w2 * w3 + w3 * w4


@function(
    bounds=(-6, 6),
    f_min=-14.060606995534904,
    f_max=4.318210646829817,
    minimisers=[(-3.31569907, -3.07248496)],
    source=DIK,
)
def skin(x1, x2):
    """Negated."""
    swell = (sin(x1 / 2) - 1.2) ** 2 + (sin(x2 / 2) - 1.2) ** 2
    return -((cos(2 * x1**2) - 1.1) ** 2 - (cos(2 * x2**2) - 1.1) ** 2 + swell)
