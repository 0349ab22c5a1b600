"""Whether a taxonomy's statistics carry information, and what chance or a continuum would give."""

import numpy as np
import pandas as pd

from deatlas.analysis.cluster_tendency import compute_first_component, find_best_split
from deatlas.analysis.descriptors import find_minimum_cells
from deatlas.analysis.taxonomies import Partition, Taxonomies


def count_flat_maps(means: np.ndarray) -> int:
    """Count the (function, D) pairs of `means[function, dim, cell]` whose cells are all tied."""
    return int(find_minimum_cells(means).all(axis=-1).sum())


def find_trivial_partitions(taxonomies: Taxonomies) -> dict[str, str]:
    """Return the reason for each partition whose stability and ARI follow from its sizes alone."""
    reasons = {}
    for name, partition in taxonomies.partitions.items():
        if len(partition.sizes) == 1:
            reasons[name] = "all functions are in one class"
        elif partition.sizes[0] == 1:
            reasons[name] = "each function is in a class of its own"
    return reasons


def compute_chance_stability(partition: Partition) -> float:
    """Return the expected stability if the functions were permuted independently at each D."""
    labels = partition.by_dim
    fractions = (labels == np.unique(labels)[:, None, None]).mean(axis=1)
    return float(fractions.prod(axis=1).sum())


def estimate_continuum(
    profiles: np.ndarray, simulation_count: int
) -> tuple[pd.DataFrame, np.ndarray]:
    """Test two classes against a continuum, on the first component of `profiles[function, cell]`.

    Returns:
        Rows for a table of estimates, and the mask of the functions above the best split.
    """
    is_above, fraction, p = find_best_split(profiles, simulation_count)
    rows = [
        {"name": "continuum.first_component", "value": compute_first_component(profiles)[1]},
        {"name": "continuum.split_variance", "value": fraction, "p": p},
        {"name": "continuum.upper_size", "value": is_above.sum()},
    ]
    return pd.DataFrame(rows), is_above
