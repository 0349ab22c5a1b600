"""Slice sizes under a simulated clock."""

from itertools import islice

import pytest

from deatlas.utils.time_slicing import generate_slice_sizes


def simulate_slices(step_seconds, **options):
    """Return the first six slice sizes for a kernel whose steps take `step_seconds`."""
    sizes = []
    for size in islice(
        generate_slice_sizes(1, clock=lambda: sum(sizes) * step_seconds, **options), 6
    ):
        sizes.append(size)
    return sizes


@pytest.mark.parametrize(
    ("step_seconds", "options", "expected_sizes"),
    [
        (2**-10, {}, [1, 16, 256, 1024, 1024, 1024]),
        (2**-10, {"max_growth": 4, "max_size": 100}, [1, 4, 16, 64, 100, 100]),
        (2**-2, {"initial_size": 64}, [64, 4, 4, 4, 4, 4]),
        (8, {}, [1] * 6),
        (0, {"max_growth": 2}, [1, 2, 4, 8, 16, 32]),
    ],
    ids=["fast steps", "limits", "shrinking", "steps above the target", "coarse clock"],
)
def test_sizes_approach_the_target_duration(step_seconds, options, expected_sizes):
    assert simulate_slices(step_seconds, **options) == expected_sizes
