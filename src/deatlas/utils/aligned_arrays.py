"""Aligned arrays for SIMD code."""

import math

import numpy as np
from numpy.typing import DTypeLike

_CACHE_LINE_BYTES = 64


def allocate_aligned(*shape: int, dtype: DTypeLike = float) -> np.ndarray:
    """Return zeros that start on a cache line, so that no SIMD vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + _CACHE_LINE_BYTES, np.uint8)
    return memory[-memory.ctypes.data % _CACHE_LINE_BYTES :][:size].view(dtype).reshape(shape)
