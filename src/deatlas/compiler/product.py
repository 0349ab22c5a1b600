"""A product of factors, which are compiled separately so that many products share their code."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np


class Factor(NamedTuple):
    """The function `code(x, *parameters)`, which is traced once for all values of `parameters`."""

    code: Callable[..., float]
    parameters: tuple[np.ndarray, ...]


class Product(ABC):
    """A suite's function of one vector, whose factors are multiplied from left to right."""

    @abstractmethod
    def build_factors(self) -> Sequence[Factor]:
        """Return the factors, without storing them, so that a product takes little memory."""

    def merge_factors(self) -> Factor:
        """Return the whole product as one factor, which can be traced into one program."""
        codes, groups = zip(*self.build_factors(), strict=True)
        index_ranges = tuple(pairwise(accumulate(map(len, groups), initial=0)))

        def multiply_factors(x: np.ndarray, *parameters: np.ndarray) -> float:
            product = 1.0
            for code, (start, stop) in zip(codes, index_ranges, strict=True):
                product = product * code(x, *parameters[start:stop])
            return product

        return Factor(multiply_factors, tuple(array for group in groups for array in group))

    def __call__(self, x: np.ndarray) -> float:
        code, parameters = self.merge_factors()
        return code(x, *parameters)
