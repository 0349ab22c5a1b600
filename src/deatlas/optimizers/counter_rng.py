"""Counter-based random numbers, addressed by (seed, generation, purpose, point, coordinate).

No number depends on another having been drawn, so every cell of a seed, on every backend, sees the
same ones. Each is an output of SplitMix64 (Steele, Lea and Flood, 2014) from a hashed state.
"""

import math

import numpy as np
from numpy import int64, uint64

from deatlas.compiler.jit_cache import jit_inline

POSITION, DONOR, CROSSOVER, J_RAND = range(4)
_GOLDEN_GAMMA = 0x9E3779B97F4A7C15
RESOLUTION = 2.0**53


def _build_ziggurat() -> np.ndarray:
    """Return the half-widths of the normal density's 256 equal-area layers, then a 0.

    They are the ziggurat of Marsaglia and Tsang (2000).
    """
    layer_edge, area = 3.6541528853610088, 0.00492867323399
    half_widths = [area / math.exp(-layer_edge * layer_edge / 2), layer_edge]
    while len(half_widths) < 256:
        layer_edge = math.sqrt(
            -2 * math.log(area / layer_edge + math.exp(-layer_edge * layer_edge / 2))
        )
        half_widths.append(layer_edge)
    return np.array([*half_widths, 0.0])


_HALF_WIDTHS = _build_ziggurat()


@jit_inline
def _mix_bits(state: uint64) -> uint64:
    """Apply SplitMix64's finalizer to `state`."""
    state = (state ^ (state >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> uint64(27))) * uint64(0x94D049BB133111EB)
    return state ^ (state >> uint64(31))


@jit_inline
def _generate_bits(stream_state: int, position: int) -> uint64:
    """Return output number `position` of the SplitMix64 generator that starts at `stream_state`."""
    return _mix_bits(uint64(stream_state) + uint64(position + 1) * uint64(_GOLDEN_GAMMA))


@jit_inline
def create_stream(seed: int, generation: int, purpose: int) -> int64:
    """Return the state of the random stream for `seed`, `generation` and `purpose`.

    Generation 0 gives the initial population. Later `POSITION` streams replace coordinates that
    left the box.
    """
    return int64(_generate_bits(_generate_bits(0, seed), 4 * generation + purpose))


@jit_inline
def draw_integer(stream_state: int, address: int) -> int64:
    """Return a uniform integer below `RESOLUTION`. A coordinate's address is point * D + axis."""
    return int64(_generate_bits(stream_state, address) >> uint64(11))


@jit_inline
def draw_uniform(stream_state: int, address: int) -> float:
    """Return the uniform number in [0, 1) at `address` of the stream."""
    return draw_integer(stream_state, address) / RESOLUTION


@jit_inline
def draw_index(stream_state: int, address: int, count: int) -> int:
    """Return a uniform index in `range(count)`, from `address` of the stream."""
    return ((draw_integer(stream_state, address) >> 5) * count) >> 48


@jit_inline
def fill_uniform(stream_state: int, numbers: np.ndarray, count: int) -> None:
    """Write `count` uniform numbers in [0, 1) to `numbers`, and one more if `count` is odd.

    Each address gives two numbers of 31 bits.
    """
    for address in range((count + 1) // 2):
        bits = _generate_bits(stream_state, address)
        numbers[uint64(2 * address)] = np.int32(bits >> uint64(33)) * 2.0**-31
        numbers[uint64(2 * address + 1)] = np.int32(bits & uint64(2**31 - 1)) * 2.0**-31


@jit_inline
def draw_normal(stream_state: int, address: int) -> float:
    """Return the standard normal number at `address` of the stream, by the ziggurat method.

    The rare rejection steps draw from a second stream, whose state is the first output.
    """
    bits = _generate_bits(stream_state, address)
    while True:
        layer = bits & uint64(255)
        x = (int64(bits) >> 11) * 2.0**-52 * _HALF_WIDTHS[layer]
        inner_width = _HALF_WIDTHS[layer + uint64(1)]
        if abs(x) < inner_width:
            return x
        if layer == 0:
            return math.copysign(_draw_normal_tail(int64(bits)), x)
        low, high = math.exp(-0.5 * _HALF_WIDTHS[layer] ** 2), math.exp(-0.5 * inner_width**2)
        if low + draw_uniform(int64(bits), 0) * (high - low) < math.exp(-0.5 * x * x):
            return x
        bits = _generate_bits(int64(bits), 1)


@jit_inline
def _draw_normal_tail(stream_state: int) -> float:
    """Return a normal number conditioned to lie beyond the ziggurat's base layer."""
    layer_edge, address = _HALF_WIDTHS[1], 0
    while True:
        excess = -math.log(1 - draw_uniform(stream_state, address)) / layer_edge
        if -2 * math.log(1 - draw_uniform(stream_state, address + 1)) >= excess * excess:
            return layer_edge + excess
        address += 2


@jit_inline
def _skip_index(index: int, excluded_index: int, is_enabled: int) -> int:
    """Return `index`, plus 1 if `is_enabled` and it is at least `excluded_index`."""
    return index + (is_enabled & (index >= excluded_index))


@jit_inline
def draw_donor_indices(
    stream_state: int, point: int, population: int, is_distinct: int
) -> tuple[int, ...]:
    """Return five random indices other than `point`, without replacement if `is_distinct` is 1."""
    a = draw_index(stream_state, 5 * point, population - 1)
    b = draw_index(stream_state, 5 * point + 1, population - 1 - is_distinct)
    c = draw_index(stream_state, 5 * point + 2, population - 1 - 2 * is_distinct)
    d = draw_index(stream_state, 5 * point + 3, population - 1 - 3 * is_distinct)
    e = draw_index(stream_state, 5 * point + 4, population - 1 - 4 * is_distinct)
    e = _skip_index(
        _skip_index(_skip_index(_skip_index(e, d, is_distinct), c, is_distinct), b, is_distinct),
        a,
        is_distinct,
    )
    d = _skip_index(_skip_index(_skip_index(d, c, is_distinct), b, is_distinct), a, is_distinct)
    c = _skip_index(_skip_index(c, b, is_distinct), a, is_distinct)
    b = _skip_index(b, a, is_distinct)
    return (
        _skip_index(a, point, 1),
        _skip_index(b, point, 1),
        _skip_index(c, point, 1),
        _skip_index(d, point, 1),
        _skip_index(e, point, 1),
    )
