"""The five functions of any dimension that the study leaves out, since their scale grows with D."""

import numpy as np
from _sources import JAMIL_YANG, SFU

from deatlas import function


@function(bounds=(-32.768, 32.768), f_min=0, normalise=False, source=SFU)
def ackley_nd(x):
    radius = np.sqrt(np.mean(x**2))
    return 20 + np.e - 20 * np.exp(-0.2 * radius) - np.exp(np.mean(np.cos(2 * np.pi * x)))


@function(bounds=(-10, 10), f_min=0, normalise=False, source=SFU)
def dixon_price_nd(x):
    return (x[0] - 1) ** 2 + np.sum(np.arange(2, len(x) + 1) * (2 * x[1:] ** 2 - x[:-1]) ** 2)


@function(bounds=(-5, 10), f_min=0, normalise=False, source=SFU)
def rosenbrock_nd(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (x[:-1] - 1) ** 2)


@function(bounds=(-100, 100), f_min=0, normalise=False, source=JAMIL_YANG)
def schwefel_1_2(x):
    return np.sum(np.cumsum(x) ** 2)


@function(bounds=(-5, 10), f_min=0, normalise=False, source=SFU)
def zakharov_nd(x):
    weighted = np.sum(0.5 * np.arange(1, len(x) + 1) * x)
    return np.sum(x**2) + weighted**2 + weighted**4
