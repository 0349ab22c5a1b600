"""Every statistic of a taxonomy with its uncertainty, for one set of functions."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from deatlas.analysis.argmin_axes import ArgminAxes
from deatlas.analysis.bootstrap import compute_intervals
from deatlas.analysis.partition_agreement import (
    compute_ari,
    compute_ari_matrix,
    compute_p_value,
    compute_stability_p_value,
    draw_permutations,
)
from deatlas.analysis.predictors import score_predictors
from deatlas.analysis.references import References
from deatlas.analysis.taxonomies import Runs, compute_split_half_agreement
from deatlas.analysis.taxonomy_bootstrap import BootstrapDraws, compute_support, run_bootstrap
from deatlas.analysis.taxonomy_settings import TaxonomySettings


@dataclass(frozen=True, eq=False)
class TaxonomyEstimates:
    draws: BootstrapDraws
    table: pd.DataFrame
    """name, value, low, high, p (of a maximum), and detail (where it lies, or why it is empty)."""
    predictors: pd.DataFrame
    feature_statistics: dict[str, np.ndarray]
    """The statistics of each "ela" feature in `table`, for each draw."""


def compute_estimates(
    runs: Runs,
    references: References,
    settings: TaxonomySettings,
    is_swept: np.ndarray | None = None,
) -> TaxonomyEstimates:
    """Bootstrap the taxonomies of `runs`, and score them against `references`.

    `is_swept` is false for the functions that come from the bundled atlas, and so have no seeds.
    """
    draws = run_bootstrap(runs, settings.cut_is_high, settings.resamples)
    by_draw, notes = _compute_agreements(draws, references, settings)
    scored = {
        source: score_predictors(features, draws.robust, settings)
        for source, features in references.features.items()
    }
    feature_statistics = scored["ela"][1] if "ela" in scored else {}
    by_draw |= feature_statistics
    table = compute_intervals(
        pd.concat([draws.measures, pd.DataFrame(by_draw, dtype=float)], axis=1)
    )
    swept_runs = runs if is_swept is None else runs.select_functions(is_swept)
    halves = pd.Series(compute_split_half_agreement(swept_runs, settings.cut_is_high), name="value")
    note_table = pd.DataFrame.from_dict(notes, "index").reindex(columns=["p", "detail"])
    table = pd.concat([table, halves.to_frame()]).join(note_table.astype({"detail": object}))
    for name in table.index[table["value"].isna()]:
        table.loc[name, "detail"] = _explain_missing_value(name)
    predictors = [rows.assign(source=source) for source, (rows, _) in scored.items()]
    return TaxonomyEstimates(
        draws,
        table.rename_axis("name").reset_index(),
        pd.concat(predictors or [pd.DataFrame()]),
        feature_statistics,
    )


def _explain_missing_value(name: str) -> str:
    """Return the reason why the estimate `name` is NaN, inferred from that name."""
    if name.startswith("halves"):
        return "needs two seeds"
    return "needs two dimensions" if name.endswith("stability") else "the class is empty"


def _compute_agreements(
    draws: BootstrapDraws, references: References, settings: TaxonomySettings
) -> tuple[dict[str, np.ndarray], dict[str, dict[str, object]]]:
    """Return each taxonomy's maximum ARI with each reference, and that maximum's p-value."""
    rng, by_draw, notes = np.random.default_rng(0), {}, {}
    families, profile = references.build_candidates(settings), draws.stack_labels("profile")
    for partition in draws.taxonomies[0].partitions:
        labels = draws.stack_labels(partition)
        permuted_labels = draw_permutations(labels[0], settings.permutations, rng)
        by_draw[f"{partition}.profile"] = np.array(
            list(map(compute_ari, labels, profile, strict=True))
        )
        for family, (names, candidates) in families.items():
            scores = compute_ari_matrix(labels, candidates)
            by_draw[f"{partition}.{family}"] = scores.max(axis=1)
            notes[f"{partition}.{family}"] = {
                "p": compute_p_value(
                    scores[0].max(), compute_ari_matrix(permuted_labels, candidates).max(axis=1)
                ),
                "detail": names[scores[0].argmax()],
            }
    for tree in references.trees:
        for count, scores in enumerate(compute_ari_matrix(families[tree][1], profile), 2):
            by_draw[f"{tree}.K{count}"] = scores
    cut_pairs = draws.taxonomies[0].cut_pairs
    if cut_pairs and cut_pairs[0].by_dim.shape[1] > 1:
        by_dim = np.stack([pair.by_dim for pair in cut_pairs])
        notes["best_cuts.stability"] = {
            "p": compute_stability_p_value(by_dim, settings.permutations, rng)
        }
    return by_draw, notes


def tabulate_cut_stabilities(draws: BootstrapDraws) -> pd.DataFrame:
    """Return the class sizes and stability of the argmin taxonomy at each cut."""
    by_draw = pd.DataFrame(
        [[pair.stability for pair in taxonomies.cut_pairs] for taxonomies in draws.taxonomies]
    )
    sizes = ["/".join(map(str, pair.sizes)) for pair in draws.taxonomies[0].cut_pairs]
    return pd.DataFrame({"sizes": sizes}).join(compute_intervals(by_draw))


def tabulate_profile_classes(draws: BootstrapDraws, runs: Runs) -> pd.DataFrame:
    """Return each function's profile class, its support, and the number of D that agree."""
    taxonomies = draws.taxonomies[0]
    profile = taxonomies.partitions["profile"]
    return pd.DataFrame(
        {
            "class": np.where(taxonomies.robust, "robust", "sensitive"),
            "support": compute_support(draws.robust),
            "mean_profile": runs.converged.mean(axis=(0, 2, 3)),
            "dims_in_class": (profile.by_dim == profile.labels[:, None]).sum(axis=1),
        }
    )


def tabulate_argmin_classes(draws: BootstrapDraws, axes: ArgminAxes) -> pd.DataFrame:
    """Return each function's argmin class with its support, and its other argmin clusters."""
    labels = draws.stack_labels("argmin")
    partitions = draws.taxonomies[0].partitions
    return pd.DataFrame(
        {
            "argmin_class": np.take(axes.class_names, labels[0]),
            "argmin_support": compute_support(labels),
            **{key: partitions[key].labels for key in ("k_means", "argmin_tree")},
        }
    )
