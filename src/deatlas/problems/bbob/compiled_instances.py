"""Instances whose data are generated in machine code, with the same bits as in `instances`.

That module does without numba, so that planning a workflow need not import it.
"""

import math

import numpy as np

from deatlas.compiler.jit_cache import jit
from deatlas.problems.bbob.instances import Instance, generate_uniform, transform_to_normal


@jit
def _multiply_matrices(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    product = np.zeros((left.shape[0], right.shape[1]))
    for row in range(left.shape[0]):
        for index in range(left.shape[1]):
            for column in range(right.shape[1]):
                product[row, column] += left[row, index] * right[index, column]
    return product


@jit
def _orthonormalize_rows(rows: np.ndarray) -> None:
    dim = len(rows)
    for row in range(dim):
        for previous in range(row + 1):
            dot_product = 0.0
            for index in range(dim):
                dot_product += rows[row, index] * rows[previous, index]
            for index in range(dim):
                if previous < row:
                    rows[row, index] -= dot_product * rows[previous, index]
                else:
                    rows[row, index] /= math.sqrt(dot_product)


class CompiledInstance(Instance):
    _generate_uniform = staticmethod(jit(generate_uniform))
    _transform_to_normal = staticmethod(jit(transform_to_normal))
    _multiply_matrices = staticmethod(_multiply_matrices)
    _orthonormalize_rows = staticmethod(_orthonormalize_rows)
