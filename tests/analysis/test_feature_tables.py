import numpy as np
import pandas as pd
import pytest

from deatlas.analysis.feature_tables import average_over_dims
from deatlas.analysis.partition_agreement import split_at_quantiles


@pytest.mark.parametrize("seed", range(3))
def test_rounding_noise_splits_no_functions_whose_features_are_equal(seed):
    # Exact quadratics have an R2 of 1, give or take what the linear algebra library loses.
    exact = np.repeat([0.3, 0.3 + 1e-9, 0.7, 1, 1, 1, 1, 1], 3)
    noisy = exact + np.random.default_rng(seed).integers(-4, 5, exact.size) * 2.0**-53
    rows = pd.DataFrame({"function": np.repeat(list("abcdefgh"), 3), "dim": [16, 32, 64] * 8})
    quantiles = np.arange(1, 10) / 10
    means = average_over_dims(rows.assign(r2=noisy)).to_numpy()
    assert (
        split_at_quantiles(means, quantiles) == split_at_quantiles(exact[::3, None], quantiles)
    ).all()
