"""The 24 BBOB functions, each with the minimum 0. Their names follow COCO's documentation.

Each parameter after the point receives the attribute of `Instance` that has its name: R and Q are
rotations. Reports print these definitions with their helpers, so a rename changes published text.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy import ndarray as Array

SCHWEFEL_BEST, LUNACEK_NEAR = 4.2096874637, 2.5
# Keeps a logarithm finite at 0, where its factor makes the result 0 anyway.
_TINY = 1e-150


def ramp(count: int) -> Array:
    return np.arange(count) / (count - 1)


def powers(base: float, count: int) -> Array:
    """From 1 to `base` in equal ratios."""
    return np.array([math.pow(base, index / (count - 1)) for index in range(count)])


def stretched(x: Array, condition: float) -> Array:
    return powers(math.sqrt(condition), len(x)) * x


def oscillated(x: Array) -> Array:
    size = np.log(np.abs(x) + _TINY)
    waves = np.sin(np.where(x > 0, 10, 5.5) * size) + np.sin(np.where(x > 0, 7.9, 3.1) * size)
    return x * np.exp(0.049 * waves)


def skewed(x: Array, beta: float) -> Array:
    size = np.abs(x) + _TINY
    return np.where(x > 0, x * np.exp(beta * ramp(len(x)) * np.sqrt(size) * np.log(size)), x)


def outside(x: Array, reach: float = 5) -> float:
    return np.sum(np.maximum(np.abs(x) - reach, 0) ** 2)


def _ripples(z: Array) -> float:
    return 10 * (len(z) - np.sum(np.cos(2 * np.pi * z)))


def _valleys(z: Array) -> Array:
    return 100 * (z[:-1] ** 2 - z[1:]) ** 2 + (z[:-1] - 1) ** 2


def _valley_scale(x: Array) -> float:
    return max(1, math.sqrt(len(x)) / 8)


def sphere(x: Array, x_opt: Array) -> float:
    return np.sum((x - x_opt) ** 2)


def ellipsoidal(x: Array, x_opt: Array) -> float:
    return np.sum(powers(1e6, len(x)) * oscillated(x - x_opt) ** 2)


def rastrigin(x: Array, x_opt: Array) -> float:
    z = stretched(skewed(oscillated(x - x_opt), 0.2), 10)
    return _ripples(z) + np.sum(z**2)


def bueche_rastrigin(x: Array, x_opt: Array) -> float:
    y = oscillated(x - x_opt)
    boosts = np.where(np.arange(len(x)) % 2, 1.0, 10.0)
    z = stretched(np.where(y > 0, boosts * y, y), 10)
    return _ripples(z) + np.sum(z**2) + 100 * outside(x)


def linear_slope(x: Array, signs: Array) -> float:
    return np.sum(powers(10, len(x)) * np.maximum(5 - signs * x, 0))


def attractive_sector(x: Array, x_opt: Array, RLQ: Array) -> float:
    z = RLQ @ (x - x_opt)
    return oscillated(np.sum(np.where(z * x_opt > 0, 100 * z, z) ** 2)) ** 0.9


def step_ellipsoidal(x: Array, x_opt: Array, R: Array, Q: Array) -> float:
    y = stretched(Q @ (x - x_opt), 10)
    z = R @ np.where(np.abs(y) > 0.5, np.floor(0.5 + y), np.floor(0.5 + 10 * y) / 10)
    return 0.1 * np.maximum(np.abs(y[0]) / 1e4, np.sum(powers(100, len(x)) * z**2)) + outside(x)


def rosenbrock(x: Array, x_opt: Array) -> float:
    return np.sum(_valleys(_valley_scale(x) * (x - x_opt) + 1))


def rotated_rosenbrock(x: Array, Q: Array) -> float:
    return np.sum(_valleys(_valley_scale(x) * (Q @ x) + 0.5))


def rotated_ellipsoidal(x: Array, x_opt: Array, R: Array) -> float:
    return np.sum(powers(1e6, len(x)) * oscillated(R @ (x - x_opt)) ** 2)


def discus(x: Array, x_opt: Array, R: Array) -> float:
    z = oscillated(R @ (x - x_opt))
    return 1e6 * z[0] ** 2 + np.sum(z[1:] ** 2)


def bent_cigar(x: Array, x_opt: Array, R: Array) -> float:
    z = R @ skewed(R @ (x - x_opt), 0.5)
    return z[0] ** 2 + 1e6 * np.sum(z[1:] ** 2)


def sharp_ridge(x: Array, x_opt: Array, RLQ: Array) -> float:
    z = RLQ @ (x - x_opt)
    return z[0] ** 2 + 100 * np.sqrt(np.sum(z[1:] ** 2))


def different_powers(x: Array, x_opt: Array, R: Array) -> float:
    size = np.log(np.abs(R @ (x - x_opt)) + _TINY)
    return np.sqrt(np.sum(np.exp((2 + 4 * ramp(len(x))) * size)))


def rotated_rastrigin(x: Array, x_opt: Array, R: Array, RLQ: Array) -> float:
    z = RLQ @ skewed(oscillated(R @ (x - x_opt)), 0.2)
    return _ripples(z) + np.sum(z**2)


def weierstrass(x: Array, x_opt: Array, R: Array, RLQ: Array) -> float:
    angles = 2 * np.pi * (RLQ @ oscillated(R @ (x - x_opt)) + 0.5)
    waves = sum(0.5**k * (np.cos(3**k * angles) + 1) for k in range(12))
    return 10 * np.mean(waves) ** 3 + 10 / len(x) * outside(x)


def _schaffer(z: Array) -> float:
    size = np.log(z[:-1] ** 2 + z[1:] ** 2 + _TINY)
    return np.mean(np.exp(0.25 * size) * (1 + np.sin(50 * np.exp(0.1 * size)) ** 2)) ** 2


def schaffer_f7(x: Array, x_opt: Array, R: Array, Q: Array) -> float:
    return _schaffer(stretched(Q @ skewed(R @ (x - x_opt), 0.5), 10)) + 10 * outside(x)


def ill_conditioned_schaffer_f7(x: Array, x_opt: Array, R: Array, Q: Array) -> float:
    return _schaffer(stretched(Q @ skewed(R @ (x - x_opt), 0.5), 1000)) + 10 * outside(x)


def griewank_rosenbrock(x: Array, Q: Array) -> float:
    valleys = _valleys(_valley_scale(x) * (Q @ x) + 0.5)
    return 10 * np.mean(valleys / 4000 - np.cos(valleys)) + 10


def schwefel(x: Array, signs: Array) -> float:
    y = 2 * signs * x - SCHWEFEL_BEST
    coupled = y + 0.25 * np.concatenate([np.zeros(1), y[:-1]])
    z = 100 * (stretched(coupled, 10) + SCHWEFEL_BEST)
    return 0.01 * (418.9828872724339 - np.mean(z * np.sin(np.sqrt(np.abs(z)))) + outside(z, 500))


def gallagher(x: Array, Q: Array, centres: Array, steepness: Array) -> float:
    lesser = len(centres) - 1
    heights = [math.log(10)] + [math.log(1.1 + 8 * at / (lesser - 1)) for at in range(lesser)]
    falls = np.sum(steepness * (Q @ x - centres) ** 2, axis=1) * (0.5 / len(x))
    return oscillated(10 - np.exp(np.max(np.array(heights) - falls))) ** 2 + outside(x)


def katsuura(x: Array, x_opt: Array, RLQ: Array) -> float:
    z, dim = RLQ @ (x - x_opt), len(x)
    teeth = sum(np.abs(2**j * z - np.rint(2**j * z)) * 0.5**j for j in range(1, 33))
    product = np.exp(10 / dim**1.2 * np.sum(np.log(1 + np.arange(1, dim + 1) * teeth)))
    return 10 / dim**2 * (product - 1) + outside(x)


def lunacek(x: Array, signs: Array, RLQ: Array) -> float:
    y, width = 2 * signs * x, 1 - 0.5 / (math.sqrt(len(x) + 20) - 4.1)
    far = -math.sqrt((LUNACEK_NEAR**2 - 1) / width)
    bowls = np.minimum(np.sum((y - LUNACEK_NEAR) ** 2), len(x) + width * np.sum((y - far) ** 2))
    return bowls + _ripples(RLQ @ (y - LUNACEK_NEAR)) + 1e4 * outside(x)


FUNCTIONS: dict[int, tuple[str, Callable[..., float]]] = {
    1: ("Sphere", sphere),
    2: ("Ellipsoidal", ellipsoidal),
    3: ("Rastrigin", rastrigin),
    4: ("Bueche-Rastrigin", bueche_rastrigin),
    5: ("Linear slope", linear_slope),
    6: ("Attractive sector", attractive_sector),
    7: ("Step ellipsoidal", step_ellipsoidal),
    8: ("Rosenbrock", rosenbrock),
    9: ("Rotated Rosenbrock", rotated_rosenbrock),
    10: ("Rotated ellipsoidal", rotated_ellipsoidal),
    11: ("Discus", discus),
    12: ("Bent cigar", bent_cigar),
    13: ("Sharp ridge", sharp_ridge),
    14: ("Different powers", different_powers),
    15: ("Rotated Rastrigin", rotated_rastrigin),
    16: ("Weierstrass", weierstrass),
    17: ("Schaffer F7", schaffer_f7),
    18: ("Ill-conditioned Schaffer F7", ill_conditioned_schaffer_f7),
    19: ("Griewank-Rosenbrock", griewank_rosenbrock),
    20: ("Schwefel", schwefel),
    21: ("Gallagher 101-me", gallagher),
    22: ("Gallagher 21-hi", gallagher),
    23: ("Katsuura", katsuura),
    24: ("Lunacek bi-Rastrigin", lunacek),
}
