"""The figure of a tuning's maps, around the best settings without a polish."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.figure import Figure

from deatlas.reporting.figures import DPI, apply_style, escape_mathtext, save_figure
from deatlas.reporting.maps import create_log_norm, draw_map
from deatlas.utils.errors import DeatlasError


def draw_tuning_maps(
    function_name: str, maps: Sequence[xr.Dataset], path: str | Path | None
) -> Figure:
    """Draw the success rate above the cost of a success for each of `maps`, and save to `path`."""
    if not maps:
        raise DeatlasError(
            "this tuning has no maps, since no call solved the problem or the time ran out; tune"
            " again with a larger `time_limit`"
        )
    costs = [(dataset["evaluations"] / dataset["success"]).values for dataset in maps]
    cost_norm = create_log_norm(np.concatenate([cost.ravel() for cost in costs]))
    cost_colormap = colormaps["viridis_r"].with_extremes(bad="0.85")
    with apply_style():
        figure = Figure((1.4 + 3.2 * len(maps), 6), dpi=DPI, layout="constrained")
        top_row, bottom_row = figure.subplots(2, len(maps), squeeze=False)
        for top, bottom, dataset, cost in zip(top_row, bottom_row, maps, costs, strict=True):
            ticks = {str(name): dataset[name].values.tolist() for name in dataset["success"].dims}
            success_image = draw_map(top, ticks, dataset["success"].values, label_all_ticks=True)
            cost_image = draw_map(
                bottom, ticks, cost, cost_norm, cost_colormap, label_all_ticks=True
            )
            top.tick_params(labelbottom=False)
            top.set_xlabel("")
            for panel in (top, bottom):
                panel.plot(*[*dataset.attrs["advised"], 0][:2], "w*", mec="black", markersize=11)
        figure.colorbar(success_image, ax=top_row, label="Share of calls that solve")
        figure.colorbar(
            cost_image, ax=bottom_row, label="Evaluations for a success\n(grey: none solves)"
        )
        figure.suptitle(
            escape_mathtext(f"{function_name} around the best settings without a polish (★)\n")
            + f"{maps[0].attrs['runs']} calls in each cell, with the same stop"
        )
        if path is not None:
            save_figure(figure, path)
    return figure
