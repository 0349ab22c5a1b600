"""The parts that the functions of Dik's test stand share."""

from numpy import cos, exp, sin, sqrt


def bump(dx, dy, width):
    return exp((dx**2 + dy**2) * (-1 / width))


def ridges(x1, x2):
    slope = sin(sqrt(abs(x1 - 1.13) + abs(x2 - 2)))
    return slope + cos(sqrt(abs(sin(x1))) + sqrt(abs(sin(x2 - 2))))
