"""Each attribute of Snakemake's objects that we read or set still exists and has its effect."""

import json
import re
import subprocess
import sys

import pytest

from deatlas.utils.filesystem import BUNDLE_DIRECTORY, PACKAGE_DIRECTORY

SNAKEFILE = '''
import json
from pathlib import Path
from deatlas.pipeline.snakemake_internals import WorkflowAdapter

ADAPTER = WorkflowAdapter(workflow)

rule convert:
    """Convert it."""
    input:
        table_directory=["tables/a.csv", "tables/b.csv"],
        absent_directory=[],
    output:
        text_path="out/{name}.txt",
    params:
        stage=7,
    resources:
        gpu_jobs=1,
    script:
        "script.py"

(RULE,) = ADAPTER.iterate_rules()
RULE.set_message("Converting {wildcards.name}")
RULE.set_log_paths("logs/{name}.log", "logs/{name}.tsv")
RULE.add_marker_input(lambda wildcards: (f"{wildcards['name']}.marker", config["is_stale"]))

onstart:
    values = {
        "rule": [RULE.name, RULE.docstring, RULE.params, RULE.wildcard_names, RULE.path_names],
        "config": [[path.name for path in ADAPTER.config_paths], list(ADAPTER.overridden_keys)],
        "command": [list(ADAPTER.targets), ADAPTER.core_count, ADAPTER.conda_environment],
        "process": [ADAPTER.is_main_process, ADAPTER.runs_locally],
        "outputs": [ADAPTER.list_outputs(), ADAPTER.list_outputs(pending_only=True)],
        "resources": [ADAPTER.is_resource_requested(name) for name in ("gpu_jobs", "other")],
    }
    Path("adapter.json").write_text(json.dumps(values, default=str))
'''
SCRIPT = """
import json
from deatlas.pipeline.snakemake_internals import ScriptContext

context = ScriptContext.from_script(snakemake)
context.named_paths["text_path"].write_text(json.dumps(vars(context), default=str))
"""


def run_workflow(directory, is_stale):
    (directory / "config.json").write_text(json.dumps({"is_stale": is_stale}))
    (directory / "x.marker").write_text(str(is_stale))
    arguments = ["out/x.txt", "--cores", "3", "--configfile", "config.json"]
    process = subprocess.run(
        [sys.executable, "-m", "snakemake", *arguments],
        cwd=directory,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    return process.stderr


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """The working directory of `SNAKEFILE`, after one run."""
    directory = tmp_path_factory.mktemp("workflow")
    (directory / "tables").mkdir()
    files = {"Snakefile": SNAKEFILE, "script.py": SCRIPT, "tables/a.csv": "", "tables/b.csv": ""}
    for name, text in files.items():
        (directory / name).write_text(text)
    assert "Converting x" in run_workflow(directory, is_stale=True)
    assert (directory / "logs/x.tsv").is_file()
    return directory


def test_the_adapters_read_the_workflow_and_its_rules(directory):
    path_names = ["table_directory", "absent_directory", "text_path"]
    assert json.loads((directory / "adapter.json").read_text()) == {
        "rule": ["convert", "Convert it.", {"stage": 7}, ["name"], path_names],
        "config": [["config.json"], ["is_stale"]],
        "command": [["out/x.txt"], 3, None],
        "process": [True, True],
        "outputs": [["out/x.txt"], ["out/x.txt"]],
        "resources": [True, False],
    }


def test_a_script_receives_the_named_paths_and_the_added_directives(directory):
    assert json.loads((directory / "out/x.txt").read_text()) == {
        "rule_name": "convert",
        "wildcards": {"name": "x"},
        "config": {"is_stale": True},
        "named_paths": {"table_directory": "tables", "text_path": "out/x.txt"},
        "output_paths": ["out/x.txt"],
        "marker_path": "x.marker",
        "log_path": "logs/x.log",
    }


def test_a_modified_marker_is_ignored_unless_the_job_is_stale(directory):
    assert "Nothing to be done" in run_workflow(directory, is_stale=False)


def test_no_other_file_uses_snakemakes_internals():
    paths = [*PACKAGE_DIRECTORY.rglob("*.py"), *BUNDLE_DIRECTORY.glob("workflow/*/*.smk")]
    # `workflow.basedir` is documented.
    imports = r"^\s*(from|import) snakemake\b"
    attributes = r"(?<![\w.])workflow\.(?!basedir)\w"
    users = {
        path.name
        for path in [*paths, BUNDLE_DIRECTORY / "Snakefile"]
        if re.search(
            imports if path.suffix == ".py" else f"{imports}|{attributes}", path.read_text(), re.M
        )
    }
    assert users == {"snakemake_internals.py"}
