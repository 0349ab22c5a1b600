"""Resampling seeds or functions with replacement. Runs that share one are drawn together."""

import numpy as np
import pandas as pd


def draw_seed_counts(seed_count: int, resample_count: int) -> np.ndarray:
    """Return `[resample, seed]`: how often each resample draws each seed, for all cells at once.

    Sweeps of equally many seeds get the same draws, so that their resamples are paired.
    """
    return np.random.default_rng(0).multinomial(
        seed_count, np.full(seed_count, 1 / seed_count), resample_count
    )


def draw_seed_indices(shape: tuple[int, ...], resample_count: int) -> np.ndarray:
    """Return bootstrap seed indices as `[draw, problem..., seed]`, independent by problem.

    Draw 0 is the original sample.
    """
    indices = np.random.default_rng(0).integers(shape[-1], size=(resample_count + 1, *shape))
    indices[0] = np.arange(shape[-1])
    return indices


def draw_function_indices(function_count: int, resample_count: int) -> np.ndarray:
    """Return bootstrap function indices as `[draw, function]`. Draw 0 is the original sample.

    Equal counts get the same draws.
    """
    return draw_seed_indices((function_count,), resample_count)


def compute_intervals(draws: pd.DataFrame) -> pd.DataFrame:
    """Return each column's first value, with the central 95% interval of its other values.

    Resampling adds noise, which can move a stability's whole interval off its value. The interval
    is then widened to hold it.
    """
    value, resampled = draws.iloc[0], draws.iloc[1:]
    low = np.minimum(value, resampled.quantile(0.025, interpolation="lower"))
    high = np.maximum(value, resampled.quantile(0.975, interpolation="higher"))
    return pd.DataFrame({"value": value, "low": low, "high": high})
