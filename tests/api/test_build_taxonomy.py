"""`build_taxonomy` on planted classes, on the bundled cells, and on degenerate run tables."""

import html
import json
import re
from itertools import product

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.cluster.hierarchy import cophenet, linkage
from scipy.stats import zscore
from sklearn.metrics import adjusted_rand_score

import deatlas
from deatlas.analysis.clustering import cluster_rows
from deatlas.analysis.references import MmdSamples
from deatlas.cli import main
from deatlas.results.loader import load_bundled_table

FAST = {"resamples": 20, "permutations": 99}
GRID = {"w": [0.1, 0.4, 0.7, 0.9], "population": [8, 32, 128]}
NAMES = [f"{kind}_{index}" for kind in ("easy", "hard") for index in range(5)]
EXPECTED_CLASSES = ["robust"] * 5 + ["sensitive"] * 5


def describe_runs(runs, axes, unit="absolute"):
    return runs.assign(
        evaluations=100,
        evaluations_to_threshold=100 * (runs["best"] < 0.01),
        method="pso",
        instance=1,
        error_unit=unit,
        axes=json.dumps(list(axes)),
        settings='{"target":0.01}',
    )


def build_synthetic_runs(names=NAMES, grid=GRID, dims=(2, 4), seed_count=4, unit="absolute"):
    """Easy functions converge everywhere, best at the last cell; the others only at the first."""
    cells = list(product(*grid.values()))
    rows = [
        (name, dim, *cell, seed, 0.005 - 1e-4 * index if "easy" in name else 0.5 * (index > 0))
        for name, dim, (index, cell), seed in product(
            names, dims, enumerate(cells), range(seed_count)
        )
    ]
    runs = pd.DataFrame(rows, columns=["function", "dim", *grid, "seed", "best"])
    return describe_runs(runs.assign(aocc=1 - runs["best"]), grid, unit)


def build_synthetic_features(names=NAMES):
    noise = np.random.default_rng(0).random((2, len(names)))
    signal = np.array(["easy" in name for name in names]) + noise[0] / 2
    columns = {"signal": signal, "noise": noise[1], "constant": 1.0, "missing": np.nan}
    return pd.DataFrame({"function": names, "dim": 2, **columns})[::-1]


def read_page_text(path):
    return re.sub(r'src="data:.*?"', "", path.read_text("utf-8"))


def test_planted_classes_argmins_and_predictors_are_found_in_shuffled_rows():
    runs = build_synthetic_runs().sample(frac=1, random_state=0)
    taxonomy = deatlas.build_taxonomy(runs, features=build_synthetic_features(), **FAST)
    assert taxonomy.classes[NAMES].tolist() == EXPECTED_CLASSES
    rows = taxonomy.functions.loc[["easy_0", "hard_0"]]
    assert rows["mean_profile"].tolist() == approx([1, 1 / 12])
    assert rows["argmin_class"].tolist() == ["high w, high population", "low w, low population"]
    argmins = taxonomy.argmins.set_index(["function", "dim"])
    assert argmins.loc[("easy_3", 4)].tolist() == [0.9, 128, 1]
    estimates = taxonomy.estimates
    assert estimates.loc["profile.stability", ["value", "low", "high"]].tolist() == [1, 1, 1]
    assert estimates.loc["profile.chance_stability", "value"] == 0.5
    assert estimates.loc["continuum.split_variance", "p"] == 0.01
    assert estimates.loc[["model.accuracy", "model.accuracy_baseline"], "value"].min() == 0.5
    assert taxonomy.predictors["feature"].tolist() == ["signal", "noise"]
    assert taxonomy.predictors.loc[0, ["best_value", "robust_side"]].tolist() == [1, "high"]


@pytest.mark.parametrize(
    ("options", "note", "absent_pattern"),
    [
        ({"dims": (2,)}, "needs two dimensions", "stability|best_cuts"),
        ({"seed_count": 1}, "need two seeds", "halves"),
        ({"grid": {"rule": ["a", "b", "c"]}}, "Argmins are left out", "argmin|k_means|contrast"),
        ({"names": NAMES[4:7]}, "they need 8 functions", "continuum"),
    ],
)
def test_what_the_runs_cannot_give_is_absent_and_explained(options, note, absent_pattern):
    taxonomy = deatlas.build_taxonomy(build_synthetic_runs(**options), **FAST)
    assert note in " ".join(taxonomy.notes)
    assert not taxonomy.estimates.index.str.contains(absent_pattern).any()
    assert taxonomy.estimates["value"].notna().all()
    assert taxonomy.functions.notna().all(axis=None)
    assert taxonomy.classes[["easy_4", "hard_0"]].tolist() == ["robust", "sensitive"]


def test_one_shared_argmin_has_no_stability_and_an_infinite_error_no_argmin():
    runs = build_synthetic_runs()
    shared = deatlas.build_taxonomy(runs.assign(best=runs["w"]), **FAST)
    assert "all functions are in one class" in " ".join(shared.notes)
    assert not shared.estimates.index.str.contains("argmin|k_means|best_cuts").any()
    infinite = deatlas.build_taxonomy(runs.assign(best=runs["best"].replace(0.5, np.inf)), **FAST)
    assert infinite.argmins.empty
    assert infinite.classes.tolist() == EXPECTED_CLASSES


@pytest.mark.parametrize("evaluation_count", [0, 100])
def test_aocc_replaces_an_uninformative_success_rate(evaluation_count):
    runs = build_synthetic_runs().assign(evaluations_to_threshold=evaluation_count)
    taxonomy = deatlas.build_taxonomy(runs, **FAST)
    assert (taxonomy.score, taxonomy.classes.tolist()) == ("aocc", EXPECTED_CLASSES)
    assert "says nothing" in taxonomy.notes[0]
    for table, score, message in (
        (runs.assign(error_unit="relative"), None, "cannot tell the functions apart"),
        (runs, "success", "does not split"),
        (runs.assign(aocc=0.0), None, "does not split"),
    ):
        with pytest.raises(deatlas.DeatlasError, match=message):
            deatlas.build_taxonomy(table, score)


def test_classes_of_pure_noise_are_called_noise():
    runs = build_synthetic_runs(names=[f"f{index}" for index in range(30)], dims=(2,))
    best = np.random.default_rng(0).uniform(0, 0.02, len(runs))
    taxonomy = deatlas.build_taxonomy(describe_runs(runs.assign(best=best), GRID), **FAST)
    assert "may be noise" in str(taxonomy)
    assert "consistent with a continuum" in str(taxonomy)


@pytest.mark.parametrize(
    ("query", "options", "message"),
    [
        ("function == 'easy_0'", {}, "at least 3 functions"),
        ("function != 'hard_1' or dim == 2", {}, "values of dim, but hard_1 has 1"),
        ("function != 'hard_1' or seed < 3", {}, "seed, but hard_1 has 3"),
        ("function != 'hard_1' or w < 0.9", {}, "hard_1 has 72 runs"),
        ("dim > 0", {"score": "ert"}, "`score` must be one of"),
        ("dim > 0", {"score": "area"}, "needs runtimes"),
        ("dim > 0", {"axes": "F"}, r"swept settings \(w, population\)"),
        ("dim > 0", {"resample": 20}, "did you mean 'resamples'"),
        ("dim > 0", {"features": build_synthetic_features(NAMES[1:])}, "lacks easy_0"),
        ("dim > 0", {"features": build_synthetic_features().assign(x="a")}, "'x' of `features`"),
        ("dim > 0", {"mmd": "sphere"}, "`mmd` must cover"),
    ],
)
def test_invalid_arguments_are_named(query, options, message):
    with pytest.raises(deatlas.DeatlasError, match=message):
        deatlas.build_taxonomy(build_synthetic_runs().query(query), **options)


def test_the_tree_of_many_profiles_equals_scipys_and_keeps_ties():
    rows = np.random.default_rng(0).random((320, 20))
    rows[1] = rows[0]
    tree = cluster_rows(rows)
    assert tree[0].tolist() == [0, 1, 0, 2]
    np.testing.assert_allclose(cophenet(tree), cophenet(linkage(zscore(rows), "average")))


@pytest.mark.slow
def test_the_bundled_cells_give_the_bundled_classes_stabilities_and_agreements():
    cells = load_bundled_table("taxonomy", "cells").astype({"function": "category"})
    # Each cell gets its 200 runs back, with its count of converged ones and its mean error.
    runs = cells.loc[
        cells.index.repeat(200), ["function", "dim", "F", "cr", "converged", "mean_best"]
    ]
    runs = runs.assign(seed=np.tile(range(200), len(cells))).rename(columns={"mean_best": "best"})
    converged = runs["seed"] < runs.pop("converged")
    runs = describe_runs(runs, ["F", "cr"]).assign(evaluations_to_threshold=100 * converged)
    features = load_bundled_table("taxonomy", "features")
    taxonomy = deatlas.build_taxonomy(runs, features=features, **FAST)
    classes = load_bundled_table("taxonomy", "classes").set_index("function")
    for column in ("class", "argmin_class", "k_means", "argmin_tree", "profile_3"):
        assert taxonomy.functions[column].to_dict() == classes[column].to_dict()
    expected = load_bundled_table("taxonomy", "estimates").set_index("name")["value"]
    actual = taxonomy.estimates["value"].filter(regex="^(?!halves)")
    names = actual.index.intersection(expected.index)
    assert {"profile.stability", "argmin.stability", "profile.ela", "fdc.ari"} <= set(names)
    assert actual[names].to_dict() == approx(expected[names].to_dict(), abs=1e-8)
    assert actual["k_means.profile"] == approx(
        adjusted_rand_score(classes["class"], classes["k_means"])
    )


@pytest.mark.slow
def test_the_report_keeps_names_as_text(tmp_path):
    odd_name = r"=<i>$\easy_{&%$"
    names = [odd_name, *NAMES[1:]]
    points = np.random.default_rng(0).random((20, 2))
    samples = MmdSamples(names, points, points[:, 0] ** np.arange(1, 11)[:, None])
    features = build_synthetic_features(names).rename(columns={"signal": r"$\x<i>$"})
    runs = build_synthetic_runs(names).assign(method=r"_<i>$\m$")
    path = deatlas.build_taxonomy(runs, None, features, mmd=samples, **FAST).write_report(
        tmp_path / "new"
    )
    page = read_page_text(path)
    assert html.escape(odd_name) in page
    assert not re.search(r"<i>|\bnan\b", page)
    links = re.findall(r'href="((?!#|data:).*?)"', page)
    assert {
        f"figures/{name}.pdf"
        for name in ("dendrogram", "embedding", "class_maps", "predictors", "mmd")
    } <= set(links)
    assert all((path.parent / link).is_file() for link in links)
    latex = (path.parent / "tables/functions.tex").read_text()
    assert r"=$<$i$>$\$\textbackslash{}easy\_\allowbreak{}\{\&\%\$ &" in latex


@pytest.mark.slow
def test_the_command_reports_on_one_axis_one_dimension_and_one_seed(tmp_path, capsys):
    build_synthetic_runs(grid={"w": GRID["w"]}, dims=(2,), seed_count=1).to_csv(
        tmp_path / "runs.csv", index=False
    )
    main(["taxonomy", str(tmp_path / "runs.csv"), "--score", "aocc", "--out", str(tmp_path)])
    assert "5 robust" in capsys.readouterr().out
    assert pd.read_csv(tmp_path / "tables/functions.csv")["Class"].tolist() == EXPECTED_CLASSES
    assert not re.search(r"\bnan\b", read_page_text(tmp_path / "report.html"))


def test_the_command_names_an_unreadable_table(tmp_path):
    (tmp_path / "runs.parquet").write_text("text")
    with pytest.raises(SystemExit, match=r"cannot read .*runs\.parquet"):
        main(["taxonomy", str(tmp_path / "runs.parquet"), "--out", str(tmp_path)])
