"""The scores and argmin classes that the study derives from an atlas."""

import numpy as np

from deatlas.analysis import descriptors
from deatlas.analysis.taxonomies import Partition
from deatlas.results.atlas import Atlas

# The argmin's four classes split each of two axes here. A value on a threshold counts as high.
ARGMIN_THRESHOLDS = {
    "de": {"F": 0.5, "cr": 0.5},
    "pso": {"w": 0.5, "c": 1.5},
    "l-shade": {"population_factor": 10, "p": 0.2},
    "cma-es": {"population_factor": 8, "step": 0.2},
}


def get_finest_scores(atlas: Atlas) -> np.ndarray:
    """Return `area` on BBOB, and otherwise `success`, as `[function, dim, cell]`."""
    return atlas.to_array("area" if atlas.suite == "bbob" else "success")


def compute_argmin_classes(atlas: Atlas) -> Partition:
    """Classify each function by the grid quadrant of its cell with the minimum mean error."""
    thresholds = {
        axis: value for axis, value in ARGMIN_THRESHOLDS[atlas.method].items() if axis in atlas.axes
    }
    coordinates = atlas.grid[list(thresholds)].to_numpy()
    argmins = descriptors.compute_argmins(atlas.to_array("mean_best"), coordinates)
    cuts = np.array(list(thresholds.values()))
    by_dim = descriptors.assign_quadrants(argmins, cuts, cut_is_high=True)
    return Partition(descriptors.compute_modes(by_dim), by_dim)
