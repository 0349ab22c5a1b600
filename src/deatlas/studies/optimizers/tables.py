"""The tables behind the six answers."""

from collections.abc import Iterable, Mapping

import pandas as pd

from deatlas.reporting.tables import Interval, Table
from deatlas.results.atlas import METHOD_NAMES, SUITE_NAMES, Atlas
from deatlas.results.marks import LEGEND, append_marks
from deatlas.studies.optimizers.answers import judge_edge, judge_stability
from deatlas.studies.optimizers.questions import ROTATED_FUNCTIONS, SELECTION_CRITERIA
from deatlas.studies.optimizers.results import OptimizersResults

# For each heading, the name of an estimate and its format specification.
type Columns = Mapping[str, tuple[str, str]]


def _select_intervals(
    results: OptimizersResults, scope: str, columns: Columns
) -> dict[str, Interval]:
    """Return a table cell for each of `columns`, from the estimates of `scope`."""
    return {
        heading: results.estimates.get(name, scope).to_interval(format_spec)
        for heading, (name, format_spec) in columns.items()
    }


def _tabulate_by_atlas(
    results: OptimizersResults, atlases: Iterable[Atlas], columns: Columns
) -> pd.DataFrame:
    """Return a row of the estimates `columns` for each of `atlases`."""
    return pd.DataFrame(
        {"Atlas": atlas.title} | _select_intervals(results, atlas.name, columns)
        for atlas in atlases
    )


def _list_field_by_atlas(
    results: OptimizersResults, atlases: Iterable[Atlas], name: str, field: str
) -> list[object]:
    """List `field`, such as "p", of the estimate `name` for each of `atlases`."""
    return [getattr(results.estimates.get(name, atlas.name), field) for atlas in atlases]


def build_contrast_tables(results: OptimizersResults) -> list[Table]:
    """Tabulate the stability of argmins by level of contrast, and by atlas."""
    stability_column = {"Stable argmins": ("argmin.stability", ".0%")}
    levels = pd.DataFrame(
        {
            "Contrast at most": float(scope.split()[1]),
            "Cases": results.estimates.get("cases", scope).value,
        }
        | _select_intervals(results, scope, stability_column)
        | {"By chance": results.estimates.get("argmin.chance", scope).value}
        for scope in results.estimates.list_scopes("contrast ")
    )
    frame = _tabulate_by_atlas(
        results, results.ordered_atlases, {"Contrast": ("contrast", ".2f")} | stability_column
    )
    frame["By chance"] = _list_field_by_atlas(
        results, results.ordered_atlases, "argmin.chance", "value"
    )
    caption = "A case is one optimiser on one function. Chance is what the classes' sizes give."
    return [
        Table("contrast_levels", caption, levels, {"By chance": ".0%", "Cases": ".0f"}),
        Table("contrast", "The same for each atlas.", frame, {"By chance": ".0%"}),
    ]


def build_stability_tables(results: OptimizersResults) -> list[Table]:
    """Tabulate the stability of the profile classes, and the ARI between optimisers."""
    atlases = results.ordered_atlases
    columns = {"Stability": ("profile.stability", ".0%"), "Robust": ("robust.share", ".0%")}
    frame = _tabulate_by_atlas(results, atlases, columns)
    frame.insert(1, "Verdict", [judge_stability(results, atlas) for atlas in atlases])
    frame["Stability by chance"] = _list_field_by_atlas(results, atlases, "profile.chance", "value")
    pairs = [
        (
            title,
            " and ".join(map(METHOD_NAMES.__getitem__, name.split(".")[1:])),
            results.estimates.get(name, suite).to_interval(".2f"),
        )
        for suite, title in SUITE_NAMES.items()
        for name in results.estimates.list_names(suite, "ari.")
        if name != "ari.mean"
    ]
    agreement = pd.DataFrame(pairs, columns=["On", "Optimisers", "ARI"])
    return [
        Table("stability", "The two profile classes.", frame, {"Stability by chance": ".0%"}),
        Table("agreement", "How far two optimisers class the functions alike.", agreement),
    ]


def build_class_tables(results: OptimizersResults) -> list[Table]:
    """Tabulate each function's class under each optimiser, with one table per suite."""
    tables = []
    for suite, title in SUITE_NAMES.items():
        rows = results.classes[results.classes["atlas"].str.startswith(suite)]
        rows = rows.assign(label=append_marks(rows, "class"))
        frame = pd.DataFrame({"Function": rows["function"].unique()})
        for name, atlas_rows in rows.groupby("atlas", sort=False):
            frame[METHOD_NAMES[str(name).partition("-")[2]]] = atlas_rows["label"].to_numpy()
        tables.append(Table(f"classes_{suite}", f"The classes on {title}. {LEGEND}", frame))
    return tables


def build_continuum_table(results: OptimizersResults) -> Table:
    """Tabulate each atlas's test of classes against a continuum."""
    columns = {"First component": ("component.share", ".0%"), "Best cut": ("cut.share", ".0%")}
    frame = _tabulate_by_atlas(results, results.ordered_atlases, columns)
    frame["Holm p"] = _list_field_by_atlas(results, results.ordered_atlases, "cut.share", "p")
    sizes = _list_field_by_atlas(results, results.ordered_atlases, "cut.share", "detail")
    frame["Class sizes"] = [str(text).replace("/", " + ") for text in sizes]
    caption = (
        "The first principal component's share of the profiles' variance, the share of that which"
        " its best cut explains, and the chance of so clean a cut in an even continuum."
    )
    return Table("continuum", caption, frame, {"Holm p": ".4f"})


def build_landscape_tables(results: OptimizersResults) -> list[Table]:
    """Tabulate the agreement of classes with landscape features, and the effect of rotation."""
    atlases = results.select_atlases("bbob")
    frame = _tabulate_by_atlas(results, atlases, {"ARI with the groups": ("groups.ari", ".2f")})
    frame["p, groups"] = _list_field_by_atlas(results, atlases, "groups.ari", "p")
    frame["Best feature"] = _list_field_by_atlas(results, atlases, "feature.ari", "detail")
    frame["Its ARI"] = [
        results.estimates.get("feature.ari", atlas.name).to_interval(".2f") for atlas in atlases
    ]
    frame["p, any feature"] = _list_field_by_atlas(results, atlases, "feature.ari", "p")
    centroids = pd.DataFrame(
        {"Pair": f"{original} and {rotated}"}
        | {
            f"{axis}, {side}": results.estimates.get(f"{axis}.{side}", original).value
            for axis in ("cr", "F")
            for side in ("plain", "rotated")
        }
        for original, rotated in ROTATED_FUNCTIONS.items()
        if results.estimates.has_value("cr.shift", original)
    )
    caption = (
        "BBOB's profile classes against its five groups, and against the best split of any of our"
        " 15 landscape features. The p-values are before Holm's correction."
    )
    centroid_caption = "The centre of DE's best tenth of cells by area, as a mean over D."
    return [
        Table("landscapes", caption, frame, dict.fromkeys(("p, groups", "p, any feature"), ".3f")),
        Table("rotation", centroid_caption, centroids, dict.fromkeys(centroids.columns[1:], ".2f")),
    ]


def build_edge_table(results: OptimizersResults) -> Table:
    """Tabulate the measured edges of convergence against Zaharie's and Poli's stability bounds."""
    atlases = results.select_atlases(with_estimate="edge.inside")
    columns = {
        "Edge inside the bound by": ("edge.inside", ".2f"),
        "Successes beyond it": ("beyond.runs", ".1%"),
    }
    frame = _tabulate_by_atlas(results, atlases, columns)
    frame["Cells beyond it"] = _list_field_by_atlas(results, atlases, "beyond.cells", "value")
    frame["Follows"] = [judge_edge(results, atlas) for atlas in atlases]
    caption = (
        "Edges in F for DE, and in c for PSO. One follows theory if it is within a grid step. On"
        " the catalogue, the measured edge is often just the end of the grid, which tests little."
    )
    return Table("edges", caption, frame, {"Cells beyond it": ".0%"})


def build_effect_table(results: OptimizersResults) -> Table:
    """Tabulate each setting's fraction of the variance."""
    rows = [
        (
            atlas.title,
            name.removeprefix("effect."),
            results.estimates.get(name, atlas.name).to_interval(".0%"),
        )
        for atlas in results.ordered_atlases
        for name in results.estimates.list_names(atlas.name, "effect.")
    ]
    caption = (
        "Each setting's share of the variance over the grid, in area on BBOB and in success on the"
        " catalogue. “together” is their interactions, and the seeds' noise."
    )
    return Table("effects", caption, pd.DataFrame(rows, columns=["Atlas", "Setting", "Share"]))


def build_defaults_table(results: OptimizersResults) -> Table:
    """Tabulate the scores of each optimiser's defaults on BBOB."""
    columns = {
        "Area": ("area", ".3f"),
        "Targets": ("targets", ".0%"),
        "Converged": ("success", ".0%"),
        "Gain in area": ("area.gain", "+.3f"),
        "Gain in targets": ("targets.gain", "+.1%"),
    }
    rows = []
    for atlas in results.select_atlases("bbob"):
        for scope in results.estimates.list_scopes(f"{atlas.method}: "):
            name = scope.partition(": ")[2]
            if name in SELECTION_CRITERIA:
                name = f"The {name}: {results.estimates.get('area', scope).detail}"
            labels = {"Optimiser": atlas.method_title, "Default": name}
            rows.append(labels | _select_intervals(results, scope, columns))
    caption = (
        "Defaults on BBOB, with their gains over each optimiser's first, the usual one. The"
        " quickest has most area, and the most thorough reaches most targets by the end. For these"
        " two, each function is scored at the cell that the others choose."
    )
    return Table("defaults", caption, pd.DataFrame(rows))


def build_settings_table(results: OptimizersResults) -> Table:
    """Tabulate each atlas's grid, dimensions and run counts."""
    rows = [
        (
            atlas.title,
            "; ".join(
                f"{axis}: {', '.join(f'{value:g}' for value in values)}"
                for axis, values in atlas.axis_values.items()
            ),
            ", ".join(map(str, atlas.dims)),
            len(atlas.functions),
            atlas.cells["runs"].max(),
            atlas.cells["runs"].sum(),
        )
        for atlas in results.ordered_atlases
    ]
    frame = pd.DataFrame(rows, columns=["Atlas", "Grid", "D", "Functions", "Seeds", "Runs"])
    return Table(
        "settings",
        "What was run. The default grids are thinned, mostly in their populations.",
        frame,
        {"Runs": ","},
    )
