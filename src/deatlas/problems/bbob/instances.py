"""An instance's shift, rotations and minimum, from COCO's own random numbers.

BLAS and NumPy's vector maths round differently from one processor to the next, so neither is used.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from deatlas.problems.bbob.functions import LUNACEK_NEAR, SCHWEFEL_BEST, powers

_MODULUS = 2**31 - 1


def generate_uniform(count: int, seed: int) -> np.ndarray:
    """Return `count` numbers of Park and Miller's generator, shuffled through a table of 32."""
    state, table, numbers = max(seed, 1), [0] * 32, np.empty(count)
    for slot in range(39, -1, -1):
        state = 16807 * state % _MODULUS
        table[min(slot, 31)] = state
    output = table[0]
    for index in range(count):
        state, slot = 16807 * state % _MODULUS, output // 67108865
        output, table[slot] = table[slot], state
        numbers[index] = output / _MODULUS
    return numbers


def transform_to_normal(uniforms: np.ndarray) -> np.ndarray:
    """Return half as many standard normal numbers as `uniforms`, by the Box-Muller transform."""
    count = len(uniforms) // 2
    numbers = np.empty(count)
    for index in range(count):
        radius = math.sqrt(-2 * math.log(uniforms[index]))
        numbers[index] = radius * math.cos(2 * math.pi * uniforms[count + index])
    return numbers


def _sum_rows(values: np.ndarray) -> np.ndarray:
    """Sum the last axis from left to right, which `np.sum` does not guarantee."""
    return np.cumsum(values, axis=-1)[..., -1]


def _multiply_matrices(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return `left @ right`, summed from left to right on every processor."""
    return np.array([_sum_rows(row * right.T) for row in left])


def _orthonormalize_rows(rows: np.ndarray) -> None:
    """Apply the Gram-Schmidt process to `rows`, in place."""
    for index, row in enumerate(rows):
        row /= math.sqrt(_sum_rows(row * row))
        rows[index + 1 :] -= _sum_rows(rows[index + 1 :] * row)[:, None] * row


@lru_cache(maxsize=16)
def _compute_peak_scales(peak_count: int, dim: int) -> np.ndarray:
    """Return the sorted axis scales of each of Gallagher's peaks, which all instances permute."""
    global_condition = math.sqrt(1000) if peak_count == 101 else 1000
    conditions = [global_condition, *powers(1000, peak_count - 1).tolist()]
    return np.array([powers(condition, dim) / math.sqrt(condition) for condition in conditions])


@dataclass(frozen=True)
class Instance:
    """Instance `number` of a function, whose parameters receive the attributes of their names."""

    function_number: int
    dim: int
    number: int

    # `CompiledInstance` overrides these with machine code.
    _generate_uniform = staticmethod(generate_uniform)
    _transform_to_normal = staticmethod(transform_to_normal)
    _multiply_matrices = staticmethod(_multiply_matrices)
    _orthonormalize_rows = staticmethod(_orthonormalize_rows)

    def _generate_normal(self, count: int, seed: int) -> np.ndarray:
        return self._transform_to_normal(self._generate_uniform(2 * count, seed))

    def _generate_rotation(self, seed: int) -> np.ndarray:
        """Return a random orthogonal matrix."""
        rows = self._generate_normal(self.dim**2, seed).reshape(self.dim, self.dim)
        self._orthonormalize_rows(rows)
        return np.ascontiguousarray(rows.T)

    @property
    def _seed(self) -> int:
        # Two functions are variants of the one before them, and share its numbers.
        return {4: 3, 18: 17}.get(self.function_number, self.function_number) + 10_000 * self.number

    @cached_property
    def f_opt(self) -> float:
        """The instance's minimum value, a multiple of 0.01 in [-1000, 1000]."""
        ratio = (
            self._generate_normal(1, self._seed)[0] / self._generate_normal(1, self._seed + 1)[0]
        )
        return min(1000.0, max(-1000.0, math.floor(100 * 100 * ratio + 0.5) / 100))

    @cached_property
    def x_opt(self) -> np.ndarray:
        """The instance's minimiser."""
        seed = self._seed + (1_000_000 if self.function_number == 12 else 0)
        uniforms = self._generate_uniform(self.dim, seed)
        shift = 8 * np.floor(1e4 * uniforms) / 1e4 - 4
        shift[shift == 0] = -1e-5
        match self.function_number:
            case 4:
                shift[::2] = np.abs(shift[::2])
            case 5:
                return 5 * np.sign(shift)
            case 8:
                return 0.75 * shift
            case 9 | 19:
                return 0.5 * _sum_rows(self.Q.T) / max(1, math.sqrt(self.dim) / 8)
            case 20:
                return SCHWEFEL_BEST / 2 * np.sign(uniforms - 0.5)
            case 21 | 22:
                return self._peak_positions[0]
            case 24:
                return LUNACEK_NEAR / 2 * np.sign(self._generate_normal(self.dim, seed))
        return shift

    @property
    def signs(self) -> np.ndarray:
        return np.sign(self.x_opt)

    @cached_property
    def R(self) -> np.ndarray:
        """COCO's rotation matrix R."""
        return self._generate_rotation(self._seed + 1_000_000)

    @cached_property
    def Q(self) -> np.ndarray:
        """COCO's rotation matrix Q."""
        return self._generate_rotation(self._seed)

    @property
    def RLQ(self) -> np.ndarray:
        """The product of R, the function's diagonal conditioning matrix and Q."""
        condition = {16: 1 / 100, 23: 100, 24: 100}.get(self.function_number, 10)
        return self._multiply_matrices(self.R * powers(math.sqrt(condition), self.dim), self.Q)

    # Gallagher's peaks, the highest first.

    @property
    def _peak_count(self) -> int:
        return 101 if self.function_number == 21 else 21

    @cached_property
    def _peak_positions(self) -> np.ndarray:
        uniforms = self._generate_uniform(self._peak_count * self.dim, self._seed)
        uniforms = uniforms.reshape(-1, self.dim)
        positions = 10 * uniforms - 5 if self.function_number == 21 else 9.8 * uniforms - 4.9
        positions[0] *= 0.8
        return positions

    @property
    def centres(self) -> np.ndarray:
        """The positions of Gallagher's peaks, rotated by `Q`, with a row for each peak."""
        return self._multiply_matrices(self._peak_positions, np.ascontiguousarray(self.Q.T))

    @property
    def steepness(self) -> np.ndarray:
        """The diagonal of the conditioning matrix of each of Gallagher's peaks, one per row."""
        peak_count, seed = self._peak_count, self._seed
        local_order = np.argsort(self._generate_uniform(peak_count - 1, seed))
        scales = _compute_peak_scales(peak_count, self.dim)[np.append(0, 1 + local_order)]
        keys = [self._generate_uniform(self.dim, seed + 1000 * peak) for peak in range(peak_count)]
        return np.take_along_axis(scales, np.argsort(keys, axis=1), axis=1)
