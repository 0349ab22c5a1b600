"""The `deatlas` command. Each subcommand imports what it needs, so that help comes at once."""

import argparse
import ast
import json
import re
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from deatlas.utils.errors import DeatlasError, exit_on_error
from deatlas.utils.filesystem import check_writable, find_unused_path

_ARGS_HELP = "what the function takes after the point: numbers, or names in its file"


def _run_workflow(arguments: list[str]) -> None:
    """Replace this process with Snakemake on the bundled workflow."""
    from deatlas.pipeline.launcher import launch_workflow

    launch_workflow(arguments)


def _print_catalogue() -> None:
    """Print the catalogue as a table of name, tile size, family and bounds."""
    from deatlas.problems.catalogue import load_catalogue

    catalogue = load_catalogue()
    width = max(map(len, catalogue.functions))
    print(f"{'name':{width}}  tile  {'family':22}  bounds")
    for name in sorted(catalogue.functions):
        function = catalogue.build_spec(name)
        box = [
            f"[{a:g}, {b:g}]"
            for a, b in zip(function.prototype.lower, function.prototype.upper, strict=True)
        ]
        bounds = " x ".join(box if len(set(box)) > 1 else box[:1])
        print(f"{name:{width}}  {function.tile or '-':>4}  {function.family:22}  {bounds}")


def _run_sweep(
    function: list[str],
    out: Path,
    iohprofiler: Path | None = None,
    figure: Path | None = None,
    **options: Any,
) -> None:
    """Run a sweep into the file `out`, and optionally export it and draw its runtime ECDFs."""
    _validate_figure_path(figure, "--runtimes")
    if iohprofiler and not (iohprofiler if iohprofiler.exists() else iohprofiler.parent).is_dir():
        raise DeatlasError(
            f"--iohprofiler must be a directory or a new name in one, got {iohprofiler}"
        )
    import pyarrow as pa

    from deatlas.api.run_export import write_runs
    from deatlas.api.sweeps import concatenate_tables, prepare_sweep
    from deatlas.results.run_table import get_column_name
    from deatlas.utils import progress

    for name, *values in options.pop("set", []):
        if name in (
            "function",
            "method",
            "dim",
            "instances",
            "seeds",
            "cores",
            "args",
            "f_min",
            "f_max",
        ):
            raise DeatlasError(f"--set {name}: not an optimiser setting; use its own argument")
        options[get_column_name(name)] = list(map(_parse_literal, values))
    tables: list[pa.Table] | None = None
    if iohprofiler or figure:
        tables, options["runtimes"] = [], True
    with progress.override_variable(progress.is_enabled, True):
        sweep = prepare_sweep(function, **options)
        print(f"Wrote {write_runs(sweep, out, tables):,} runs to {out}", file=sys.stderr)
        if tables:
            from deatlas.api.runtimes import plot_runtimes, to_iohprofiler

            with progress.track_phase("Processing the runtimes"):
                if iohprofiler:
                    to_iohprofiler(concatenate_tables(tables), iohprofiler)
                if figure:
                    plot_runtimes(concatenate_tables(tables), figure)


def _run_features(function: list[str], out: Path | None = None, **options: Any) -> None:
    """Compute the landscape features, and write them to `out` or else print them as CSV."""
    import pyarrow as pa

    from deatlas.api.features import compute_features
    from deatlas.api.run_export import validate_table_path, write_table
    from deatlas.results.table_io import escape_csv_formulas

    if out:
        validate_table_path(out)
    with redirect_stdout(sys.stderr):
        features = compute_features(function, **options)
    if out:
        write_table(pa.Table.from_pandas(features, preserve_index=False), out)
    else:
        print(escape_csv_formulas(features).to_csv(index=False), end="", flush=True)


def _run_taxonomy(runs: Path, out: Path, features: Path | None = None, **options: Any) -> None:
    """Print the taxonomy of the saved `runs`, and write its report to `out`."""
    from deatlas.api.taxonomy import build_taxonomy, validate_output_directory
    from deatlas.results.table_io import read_user_table

    validate_output_directory(out)
    feature_table = read_user_table(features) if features else None
    with redirect_stdout(sys.stderr):
        taxonomy = build_taxonomy(read_user_table(runs), features=feature_table, **options)
    print(taxonomy, flush=True)
    print(f"\nThe report is in {taxonomy.write_report(out)}", file=sys.stderr)


def _run_classification(
    function: str, as_json: bool = False, figure: Path | None = None, **options: Any
) -> None:
    """Classify `function`, print the result as text or JSON, and save a figure of its maps."""
    _validate_figure_path(figure)
    from deatlas.api.classification import classify

    # What the user's own code prints must not end up in the JSON.
    with redirect_stdout(sys.stderr):
        result = classify(function, **options)
    print(json.dumps(result.to_dict(), indent=1) if as_json else result, flush=True)
    _save_maps(result.plot, figure, f"{result.grid.attrs['function']}-maps.png")


def _run_tuning(
    function: str, as_json: bool = False, figure: Path | None = None, **options: Any
) -> None:
    """Tune `function`, print the result as text or JSON, and save a figure of any maps."""
    _validate_figure_path(figure)
    from deatlas.api.tuning import tune

    with redirect_stdout(sys.stderr):
        result = tune(function, **options)
    print(json.dumps(result.to_dict(), indent=1) if as_json else result, flush=True)
    if result.maps:
        _save_maps(result.plot, figure, f"{result.function}-tuning.png")
    elif figure:
        print("There are no maps, since no call solved or time ran out.", file=sys.stderr)


def _validate_figure_path(figure: Path | None, flag: str = "--figure") -> None:
    """Raise unless `figure` is None, or a writable .png, .pdf or .svg path."""
    if figure and (figure.suffix not in (".png", ".pdf", ".svg") or not figure.parent.is_dir()):
        raise DeatlasError(
            f"{flag} must be a .png, .pdf or .svg in an existing directory, got {figure}"
        )
    if figure:
        check_writable(figure)


def _save_maps(plot: Callable[[Path], object], figure: Path | None, default_name: str) -> None:
    """Call `plot` with `figure` or an unused path like `default_name`, and print that path."""
    figure = figure or find_unused_path(Path(default_name))
    plot(figure)
    print(f"\nThe maps are in {figure}", file=sys.stderr)


def _parse_literal(token: str) -> object:
    """Return the Python literal that `token` spells, or else `token` itself."""
    try:
        return ast.literal_eval(token)
    except ValueError, SyntaxError:
        return token


def _parse_function_argument(token: str) -> object:
    """Parse a value of --args: a literal, or the name of a variable in the function's file."""
    from deatlas.problems.options import VariableName

    return VariableName(token) if (value := _parse_literal(token)) is token else value


def _add_function_arguments(parser: argparse.ArgumentParser, accepts_several: bool = False) -> None:
    """Add FUNCTION, --bounds and --cores, and make `parser` read -1e3 or -inf as a value."""
    # argparse would take -1e3 for an option.
    parser._negative_number_matcher = re.compile(r"-(\.?\d|inf|pi)")
    add = parser.add_argument
    function_help = "a catalogue name, bbob:10, or file.py:name"
    if accepts_several:
        function_help += "; or a suite, such as bbob, or a range, such as bbob:1-5"
    add("function", nargs="+" if accepts_several else None, metavar="FUNCTION", help=function_help)
    add("--bounds", nargs="+", metavar="LOW HIGH", help="one pair, or one for each coordinate")
    add("--cores", help="cores to use (default: all)")


def _add_definition_arguments(parser: argparse.ArgumentParser) -> None:
    """Add --args, --f-min and --f-max."""
    add = parser.add_argument
    add("--args", nargs="+", type=_parse_function_argument, help=_ARGS_HELP)
    add("--f-min", help="the function's least value (default: estimated)")
    add("--f-max", help="its greatest value (default: estimated)")


def _add_taxonomy_arguments(parser: argparse.ArgumentParser) -> None:
    """Add all arguments of `deatlas taxonomy`."""
    add = parser.add_argument
    add("runs", type=Path, metavar="RUNS", help="a file that `deatlas sweep` wrote")
    add("--out", type=Path, required=True, metavar="DIRECTORY", help="the report's directory")
    add("--score", help="success, aocc, area or targets (default: success, if it is informative)")
    add("--features", type=Path, metavar="FILE", help="a file that `deatlas features` wrote")
    add("--mmd", nargs="+", metavar="FUNCTION", help="the swept functions, to compare them by MMD")
    add("--axes", nargs="+", metavar="NAME", help="the one or two settings of the maps")
    add("--resamples", help="bootstrap resamples (default: 1000, fewer for over 300 functions)")


def _add_feature_arguments(parser: argparse.ArgumentParser) -> None:
    """Add all arguments of `deatlas features`, including the function's."""
    _add_function_arguments(parser, accepts_several=True)
    _add_definition_arguments(parser)
    add = parser.add_argument
    add("--dim", nargs="+", help="dimensions (default: the function's own, or 16 32 64)")
    add("--pflacco", action="store_true", help="add pflacco's features; downloads it on first use")
    add("--points-per-dim", help="sampled points per dimension, up to 5000 in all (default: 50)")
    add("--seed", help="the seed of the sample (default: 0)")
    add("--out", type=Path, help="a .csv, .csv.gz or .parquet file (default: print CSV)")


def _add_sweep_arguments(
    parser: argparse.ArgumentParser, default_seeds: str, accepts_several: bool = False
) -> None:
    """Add the function's arguments, and --args, --f-min, --f-max, --seeds and --backend."""
    _add_function_arguments(parser, accepts_several)
    _add_definition_arguments(parser)
    add = parser.add_argument
    add("--seeds", help=f"runs in each cell (default: {default_seeds})")
    add("--backend", help="cpu (default) or cuda")


def _add_tuning_arguments(parser: argparse.ArgumentParser) -> None:
    """Add all arguments of `deatlas tune`, including the function's."""
    _add_function_arguments(parser)
    add = parser.add_argument
    args_help = f"{_ARGS_HELP}; repeat it for each data set"
    add(
        "--args",
        dest="datasets",
        action="append",
        nargs="+",
        type=_parse_function_argument,
        help=args_help,
    )
    add("--dim", help="the number of coordinates, if neither function nor bounds tell it")
    add("--method", help="scipy (default), a method of deatlas.minimize, file.py:name, or all")
    add("--target", nargs="+", help="the value that counts as solved (default: near the least)")
    add("--budget", help="the most evaluations of one call")
    add("--reliability", help="the share of calls that must solve it (default: 0.95)")
    add("--time-limit", metavar="SECONDS", help="the longest to tune for (default: 60)")
    add("--json", dest="as_json", action="store_true", help="print JSON")
    add("--figure", type=Path, help="the maps' file (default: NAME-tuning.png)")


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="deatlas",
        description="How an optimiser's settings behave on a function, "
        "and which functions behave alike.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add_command(
        name: str, action: Callable[..., None], summary: str
    ) -> argparse.ArgumentParser:
        """Add and return the subparser `name`, which calls `action` and omits unset options."""
        subparser = commands.add_parser(
            name, help=summary, description=summary, argument_default=argparse.SUPPRESS
        )
        subparser.set_defaults(action=action)
        return subparser

    add_command("run", _run_workflow, "run the workflow in this directory")
    add_command("functions", _print_catalogue, "list the catalogue, and your own in ./functions")

    _add_tuning_arguments(
        add_command("tune", _run_tuning, "find the cheapest settings that solve a problem reliably")
    )

    sweep = add_command(
        "sweep", _run_sweep, "run an optimiser over a grid of settings, and write a row per run"
    )
    _add_sweep_arguments(sweep, default_seeds="200", accepts_several=True)
    add = sweep.add_argument
    add("--out", type=Path, required=True, help="the file to write: .csv, .csv.gz or .parquet")
    add(
        "--iohprofiler", type=Path, metavar="DIRECTORY", help="also export the runs for IOHanalyzer"
    )
    add("--runtimes", dest="figure", type=Path, help="also draw their runtime distributions")
    add("--dim", nargs="+", help="dimensions (default: the function's own, or 16 32 64)")
    add("--instances", nargs="+", help="BBOB instances, each with every seed (default: seed + 1)")
    add("--method", help="the optimiser: de (default), pso, l-shade, cma-es, or file.py:name")
    add("--F", nargs="+", help="differential weights (default: 0.1 to 1 in steps of 0.1)")
    add("--cr", nargs="+", help="crossover rates (default: 0 to 1 in steps of 0.1)")
    add("--budget", nargs="+", help="evaluations of one run (default: 100000)")
    add("--population", nargs="+", help="points in the population (DE's default: 64)")
    add("--threshold", nargs="+", help="the share of the range that counts as converged (0.01)")
    add("--target", nargs="+", help="the error f - f_min that counts as converged instead")
    add("--strategy", nargs="+", help="rand1, best1, currenttobest1 or rand2, then bin or exp")
    add("--set", nargs="+", action="append", metavar=("NAME", "VALUE"), help="any other setting")
    for flag, setting, value, summary in (
        ("--no-stop", "stop", False, "spend the whole budget"),
        ("--accept-ties", "ties", "accept", "a trial that equals its parent replaces it"),
        ("--repeat-donors", "donors", "repeat", "a trial's donors need not be distinct"),
        ("--in-place", "update", "in-place", "winners enter at once, not after the generation"),
        ("--redraw", "out_of_bounds", "redraw", "redraw, not clip, what leaves the box"),
    ):
        add(flag, dest=setting, action="store_const", const=value, help=summary)

    _add_feature_arguments(
        add_command("features", _run_features, "compute landscape features of functions")
    )

    _add_taxonomy_arguments(
        add_command("taxonomy", _run_taxonomy, "class the functions of saved runs, with a report")
    )

    classify = add_command(
        "classify", _run_classification, "place a function in the atlas, and recommend (F, cr)"
    )
    _add_sweep_arguments(classify, default_seeds="16, fewer for slow code")
    classify.add_argument("--json", dest="as_json", action="store_true", help="print JSON")
    classify.add_argument("--figure", type=Path, help="the maps' file (default: NAME-maps.png)")
    return parser


def main(arguments: list[str] | None = None) -> None:
    """Parse `arguments` (default: the process's), run the subcommand, and exit on an error."""
    arguments = sys.argv[1:] if arguments is None else arguments
    with exit_on_error():
        if arguments[:1] == ["run"]:
            _run_workflow(arguments[1:])
        options = vars(_build_parser().parse_args(arguments))
        if bounds := options.get("bounds"):
            if len(bounds) % 2:
                raise DeatlasError(f"--bounds takes pairs of LOW HIGH, got {' '.join(bounds)}")
            options["bounds"] = list(zip(bounds[::2], bounds[1::2], strict=True))
        if options.get("cores") == "all":
            del options["cores"]
        options.pop("action")(**options)
