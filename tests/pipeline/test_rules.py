"""The rule files agree with the registry and with the signatures of the stage functions."""

import inspect
import pkgutil
import subprocess
import sys
from contextlib import chdir

import pytest
from snakemake.api import SnakemakeApi
from snakemake.settings.types import ResourceSettings

from deatlas.pipeline.config import Config
from deatlas.pipeline.snakemake_internals import WorkflowAdapter
from deatlas.pipeline.stages import JobKey, StudyStage
from deatlas.studies.registry import REPORTS, STUDY_CLASSES
from deatlas.utils.filesystem import BUNDLE_DIRECTORY

SMALL_CONFIG = {
    "functions": "sphere",
    "optimizers": {"bbob": {"functions": "bbob:1"}, "catalogue": {"functions": "sphere"}},
    "apwgnn": {"functions": 1},
}


@pytest.fixture(scope="module")
def rules(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("rules")), SnakemakeApi() as api:
        workflow_api = api.workflow(
            ResourceSettings(cores=1), snakefile=BUNDLE_DIRECTORY / "Snakefile"
        )
        return {rule.name: rule for rule in WorkflowAdapter(workflow_api._workflow).iterate_rules()}


def inspect_signature(function):
    return inspect.signature(
        pkgutil.resolve_name(f"{function.module_name}:{function.function_name}")
    )


def test_every_study_has_a_target_and_a_sweep_rule(rules):
    for study_class in STUDY_CLASSES:
        assert study_class.name in rules
        assert rules[f"{study_class.name}_sweep"].path_names == ["shard_list_path"]
    assert "stage" not in rules


@pytest.mark.parametrize("study_name", [study_class.name for study_class in STUDY_CLASSES])
def test_the_named_paths_and_bound_arguments_fill_each_stages_signature(rules, study_name):
    if study_name == "aede":
        pytest.importorskip("minionpy")
    study, stage_count = Config(**SMALL_CONFIG).studies[study_name], 0
    # These rules have the wildcard `study`.
    shared_rules = [f"shipped_{name}" for name in ("report", "figures") if study_name in REPORTS]
    shared_rules += ["shipped_sheets"] if study_name == "taxonomy" else []
    for name, rule in rules.items():
        stage = rule.params.get("stage")
        is_of_study = JobKey(name).study_name == study_name or name in shared_rules
        if is_of_study and isinstance(stage, StudyStage):
            bound_stage = stage.bind(study)
            paths = dict.fromkeys(rule.path_names)
            inspect_signature(bound_stage.func).bind(**bound_stage.keywords, **paths)
            assert StudyStage.from_reference(stage.reference) == stage
            stage_count += 1
    assert stage_count >= 3


PLANNING_SCRIPT = """
import sys
from deatlas.pipeline import planner
from deatlas.pipeline.config import Config
from deatlas.pipeline.stages import JobKey, StudyStage, SweepStage, bind_report
from deatlas.studies.taxonomy.plan import TaxonomyStudy

config = Config(functions="sphere", seeds=1)
SweepStage().describe_job(config, JobKey("taxonomy_sweep", {"job": "sphere.0"}))
for bind in (TaxonomyStudy.bind_analysis, TaxonomyStudy.bind_figures, bind_report):
    assert StudyStage(bind).describe_job(config, JobKey("taxonomy_stage"))["its code"]
print(*sys.modules)
"""


def test_planning_imports_no_plotting_and_no_kernel(tmp_path):
    output = subprocess.check_output([sys.executable, "-c", PLANNING_SCRIPT], cwd=tmp_path)
    module_names = output.decode().split()
    assert not {"matplotlib", "plotly", "scipy.stats"} & set(module_names)
    assert not [
        name for name in module_names if name.startswith("deatlas") and name.endswith("kernel")
    ]
