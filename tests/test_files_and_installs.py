"""Files that users name, caches and installations: nothing is corrupted, mixed or lost."""

import ast
import io
import os
import re
import shutil
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import packages_distributions
from pathlib import Path

import pandas as pd
import pytest

import deatlas
from deatlas.cli import main
from deatlas.problems.problem import _build_instance
from deatlas.results.table_io import read_table, write_tables
from deatlas.utils.filesystem import BUNDLE_DIRECTORY, PACKAGE_DIRECTORY, PartialFile

SWEEP = ["sweep", "sphere", "--dim", "4", "--F", "0.5", "--seeds", "3", "--budget", "200"]
COMMAND = [sys.executable, "-c", "from deatlas.cli import main; main()"]


@pytest.fixture(autouse=True)
def enter_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def runs():
    return deatlas.sweep("sphere", dim=4, F=0.5, seeds=3, budget=200)


def list_file_names():
    return sorted(path.name for path in Path().iterdir())


@pytest.mark.parametrize(
    ("name", "read", "magic_bytes"),
    [
        ("r.csv", pd.read_csv, b"function,"),
        ("r.csv.gz", pd.read_csv, b"\x1f\x8b"),
        ("r.PARQUET", pd.read_parquet, b"PAR1"),
    ],
)
def test_the_suffix_decides_the_format(name, read, magic_bytes, runs):
    main([*SWEEP, "--out", name])
    assert Path(name).read_bytes().startswith(magic_bytes) and list_file_names() == [name]
    pd.testing.assert_frame_equal(read(name).astype(runs.dtypes), runs)


@pytest.mark.parametrize("name", ["r.xlsx", "my.py", "runs"])
def test_another_suffix_is_rejected(name):
    with pytest.raises(SystemExit, match=r"should end in \.csv or"):
        main([*SWEEP, "--out", name])
    assert not list_file_names()


@pytest.mark.parametrize("exists", [True, False])
def test_a_link_is_followed_and_stays(exists, runs):
    Path("elsewhere").mkdir()
    for suffix in (".csv", ".png"):
        if exists:
            Path(f"elsewhere/target{suffix}").touch(0o600)
        Path(f"link{suffix}").symlink_to(f"elsewhere/target{suffix}")
    main([*SWEEP, "--out", "link.csv"])
    deatlas.plot(runs, "link.png")
    assert Path("link.csv").is_symlink() and Path("link.png").is_symlink()
    pd.testing.assert_frame_equal(pd.read_csv("elsewhere/target.csv").astype(runs.dtypes), runs)
    assert Path("elsewhere/target.png").read_bytes().startswith(b"\x89PNG")
    assert not exists or Path("elsewhere/target.csv").stat().st_mode & 0o777 == 0o600


def test_a_pipe_is_written_to(runs):
    os.mkfifo("pipe")
    Path("link").symlink_to("pipe")
    with ThreadPoolExecutor(1) as reader:
        received = reader.submit(Path("pipe").read_bytes)
        main([*SWEEP, "--out", "link"])
    pd.testing.assert_frame_equal(
        pd.read_csv(io.BytesIO(received.result())).astype(runs.dtypes), runs
    )
    assert Path("pipe").is_fifo() and Path("link").is_symlink()


def test_a_link_to_redirected_standard_output_is_appended_to():
    Path("log").write_text("earlier\n")
    Path("link").symlink_to("log")
    with Path("log").open("a") as log:
        subprocess.run([*COMMAND, *SWEEP, "--out", "link"], stdout=log, check=True)
    assert Path("log").read_text().startswith("earlier\nfunction,dim,")


def test_two_writers_never_mix_and_an_older_partial_file_stays():
    Path("r.csv.partial").write_text("interrupted")
    first, second = PartialFile(Path("r.csv")), PartialFile(Path("r.csv"))
    first.path.write_text("first"), second.path.write_text("second")
    for partial_file, text in ((second, "second"), (first, "first")):
        partial_file.publish()
        assert Path("r.csv").read_text() == text
    assert Path("r.csv.partial").read_text() == "interrupted"


def test_a_read_only_file_is_rejected_before_any_work(runs):
    for name in ("r.csv", "r.png"):
        Path(name).write_text("original")
        Path(name).chmod(0o444)
    for arguments in ([*SWEEP, "--out", "r.csv"], ["classify", "absent.py:f", "--figure", "r.png"]):
        with pytest.raises(SystemExit, match="it is read-only"):
            main(arguments)
    with pytest.raises(deatlas.DeatlasError, match="it is read-only"):
        deatlas.plot(runs, "r.png")
    assert [Path(name).read_text() for name in list_file_names()] == ["original"] * 2


def test_text_stays_text_in_a_table_and_is_read_back_as_it_was():
    texts = ["=1+1", "@x", "+cmd", "-cmd", "'=quoted", "'plain", "-1.5", "bowl"]
    write_tables(Path(), {"t": pd.DataFrame({"name": texts})})
    written = pd.read_csv("t.csv", dtype=str)["name"].tolist()
    assert written == [*(f"'{text}" for text in texts[:5]), *texts[5:]]
    assert read_table(Path("t.csv"))["name"].tolist() == texts


def test_run_reports_an_unwritable_directory():
    Path(".snakemake").touch()  # a file at this path blocks even root
    with pytest.raises(SystemExit, match="cannot write in"):
        main(["run"])


AVERAGE_SCRIPT = """
import numpy as np
from deatlas.problems.tile_aggregation import Scale, compute_tile_means
means = compute_tile_means(np.arange(4.0), 4, Scale(0.0, 1.0, 0.0, -1.0))
print(means, len(compute_tile_means.stats.cache_hits))
"""


@pytest.mark.slow
def test_a_corrupt_kernel_is_rebuilt_where_nothing_but_the_cache_can_be_written(tmp_path):
    # A file at a directory's path prevents its creation, even by root.
    shutil.copytree(PACKAGE_DIRECTORY, "src/deatlas", ignore=shutil.ignore_patterns("__pycache__"))
    for blocked_path in ("src/deatlas/problems/__pycache__", "home"):
        Path(blocked_path).touch()
    paths = {
        "PYTHONPATH": "src",
        "HOME": "home",
        "XDG_CACHE_HOME": "home",
        "DEATLAS_CACHE": "cache",
    }
    environment = os.environ | {name: str(tmp_path / path) for name, path in paths.items()}

    def run_script():
        return subprocess.check_output(
            [sys.executable, "-c", AVERAGE_SCRIPT], env=environment, text=True
        )

    assert run_script() == "[1.5] 0\n"
    (kernel,) = Path("cache").iterdir()
    content = kernel.read_bytes()
    kernel.write_bytes(content[:1000] + bytes(4096) + content[5096:])
    assert [run_script(), run_script()] == ["[1.5] 0\n", "[1.5] 1\n"]


@pytest.mark.parametrize(
    ("version", "cec_message", "cuda_message"),
    [((3, 14), "need minionpy", "needs the extra"), ((3, 15), "Python 3.14", "Python 3.14")],
)
def test_a_missing_library_is_explained(version, cec_message, cuda_message, monkeypatch):
    options = {"dim": 2, "F": 0.5, "cr": 0.5, "budget": 64, "seeds": 1}
    assert len(deatlas.sweep("sphere", **options)) == 1
    monkeypatch.setitem(sys.modules, "minionpy", None)
    monkeypatch.setitem(sys.modules, "numba_cuda", None)
    monkeypatch.setattr(sys, "version_info", version)
    _build_instance.cache_clear()  # an earlier test may have built this problem
    with pytest.raises(deatlas.DeatlasError, match=cec_message):
        deatlas.problem("cec2022:1", dim=10)
    with pytest.raises(deatlas.DeatlasError, match=cuda_message):
        deatlas.sweep("sphere", backend="cuda", **options)


def test_a_clones_functions_directory_replaces_the_installed_catalogue(capsys):
    def list_functions():
        main(["functions"])
        return capsys.readouterr().out

    installed_listing, installed_value = list_functions(), deatlas.problem("sphere", dim=2)([1, 2])
    shutil.copytree(BUNDLE_DIRECTORY / "functions", "functions")
    assert list_functions() == installed_listing
    path = Path("functions/bowl_shaped.py")
    definition = "def sphere(x1, x2):\n    return "
    path.write_text(path.read_text().replace(definition, f"{definition}x1**2 + "))
    assert deatlas.problem("sphere", dim=2)([1, 2]) == installed_value + 1


def test_a_users_function_cannot_take_a_catalogue_name():
    Path("functions").mkdir()
    source = "import deatlas\n@deatlas.function(bounds=(0, 1))\ndef sphere(x, y):\n    return x\n"
    Path("functions/bowl_shaped.py").write_text(source)
    with pytest.raises(deatlas.DeatlasError, match="sphere is defined in both"):
        deatlas.problem("sphere", dim=2)


def test_what_is_imported_is_declared_and_what_is_declared_is_imported():
    project = tomllib.loads((BUNDLE_DIRECTORY / "pyproject.toml").read_text())["project"]
    requirements = [*project["dependencies"], *project["optional-dependencies"]["cuda"]]
    declared = {re.match(r"[\w-]+", entry)[0] for entry in requirements} - {
        "numba-cuda",
        "minionpy",
    }
    imported = set()
    # pflacco's script declares its own.
    for path in set(PACKAGE_DIRECTORY.rglob("*.py")) - set(
        PACKAGE_DIRECTORY.rglob("pflacco_script.py")
    ):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                imported.add(getattr(node, "module", node.names[0].name).partition(".")[0])
    distributions = packages_distributions() | {"cuda": ["cuda-bindings"], "numba": ["numba"]}
    third_party = imported - sys.stdlib_module_names - {"deatlas"}
    assert {distributions[name][0].lower().replace("_", "-") for name in third_party} == declared
