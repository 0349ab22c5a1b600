"""The only module that uses Snakemake's objects beyond the documented syntax of rules.

They may change in any minor release, so pyproject.toml pins one, and
tests/pipeline/test_snakemake_internals.py exercises each attribute that is used here.
"""

import os
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from snakemake.iocontainers import Snakemake
    from snakemake.rules import Rule
    from snakemake.workflow import Workflow

_MARKER_INPUT = "stale"


@dataclass(frozen=True)
class RuleAdapter:
    """A rule that has been parsed, and whose jobs have not yet been planned."""

    _rule: Rule

    @property
    def name(self) -> str:
        return self._rule.name

    @property
    def docstring(self) -> str:
        return self._rule.docstring or ""

    @property
    def params(self) -> dict[str, object]:
        return dict(self._rule.params.items())

    @property
    def wildcard_names(self) -> list[str]:
        return sorted(self._rule.wildcard_names)

    @property
    def path_names(self) -> list[str]:
        """The names of the named inputs and outputs, without the staleness marker."""
        names = [*self._rule.input.keys(), *self._rule.output.keys()]
        return [name for name in names if name != _MARKER_INPUT]

    def set_message(self, message: str) -> None:
        self._rule.message = message

    def set_log_paths(self, log_path: str, benchmark_path: str) -> None:
        """Add the directives `log` and `benchmark`."""
        self._rule.log_modifier = self._rule.benchmark_modifier = self._rule.output_modifier
        self._rule.set_log(log_path)
        self._rule.benchmark = benchmark_path

    def add_marker_input(
        self, find_marker: Callable[[Mapping[str, str]], tuple[str, bool]]
    ) -> None:
        """Add the staleness marker as an input, flagged `ancient` unless the job is stale.

        `find_marker` maps wildcards to `(path, is_stale)`.
        """
        from snakemake.io import ancient

        def get_marker(wildcards: Mapping[str, str]) -> str:
            path, is_stale = find_marker(dict(wildcards.items()))
            return path if is_stale else ancient(path)

        self._rule.input_modifier = self._rule.output_modifier
        self._rule.set_input(**{_MARKER_INPUT: get_marker})


@dataclass(frozen=True)
class WorkflowAdapter:
    """The global `workflow` of a Snakefile."""

    _workflow: Workflow

    @property
    def config_paths(self) -> list[Path]:
        """The files given with --configfile."""
        return list(map(Path, self._workflow.config_settings.configfiles))

    @property
    def overridden_keys(self) -> set[str]:
        """The top-level keys that --config and --configfile set."""
        return set(self._workflow.config_settings.overwrite_config)

    @property
    def targets(self) -> set[str]:
        """The rule names and paths on the command line."""
        return set(self._workflow.dag_settings.targets)

    @property
    def core_count(self) -> int | None:
        return self._workflow.resource_settings.cores

    @property
    def conda_environment(self) -> str | None:
        """The name of environment.yml's conda environment under --sdm conda, and else None."""
        from snakemake.settings.types import DeploymentMethod

        methods = self._workflow.deployment_settings.deployment_method
        return "deatlas" if DeploymentMethod.CONDA in methods else None

    @property
    def is_main_process(self) -> bool:
        """False in the Snakemake process that runs a job on a cluster's node."""
        return self._workflow.is_main_process

    @property
    def runs_locally(self) -> bool:
        return not self._workflow.non_local_exec

    def iterate_rules(self) -> Iterator[RuleAdapter]:
        return map(RuleAdapter, self._workflow.rules)

    def list_outputs(self, pending_only: bool = False) -> list[Path]:
        """Return the outputs of all jobs in the DAG, or only of those that have to run."""
        dag = self._workflow.dag
        jobs = dag.needrun_jobs() if pending_only else dag.jobs
        return [Path(path) for job in jobs for path in job.output]

    def is_resource_requested(self, name: str) -> bool:
        """Return whether a job that has to run requests the resource `name`."""
        return any(job.resources.get(name) for job in self._workflow.dag.needrun_jobs())


@dataclass(frozen=True)
class ScriptContext:
    """The contents of a script's global `snakemake`."""

    rule_name: str
    wildcards: Mapping[str, str]
    config: Mapping[str, object]
    named_paths: Mapping[str, Path]
    """The named inputs and outputs. A list of files becomes their directory, unless empty."""
    output_paths: list[Path]
    marker_path: str
    log_path: Path

    @classmethod
    def from_script(cls, snakemake: Snakemake) -> Self:
        files = dict([*snakemake.input.items(), *snakemake.output.items()])
        marker_path = str(files.pop(_MARKER_INPUT))
        return cls(
            rule_name=snakemake.rule,
            wildcards=dict(snakemake.wildcards.items()),
            config=snakemake.config,
            named_paths={
                name: _convert_to_path(name, value) for name, value in files.items() if value
            },
            output_paths=list(map(Path, snakemake.output)),
            marker_path=marker_path,
            log_path=Path(snakemake.log[0]),
        )


def _convert_to_path(name: str, files: str | list[str]) -> Path:
    """Return the path of one file, or the directory of a list of files."""
    if isinstance(files, str):
        return Path(files)
    directories = {Path(file).parent for file in files}
    if len(directories) > 1:
        raise ValueError(f"the files of `{name}` must share one directory, got {list(files)}")
    return directories.pop()


def make_interpreter_shell_safe() -> None:
    """If `sys.executable` needs quoting, make it a bare name and add its directory to PATH.

    Snakemake starts a script with that path unquoted.
    """
    if shlex.quote(sys.executable) != sys.executable:
        directory, sys.executable = os.path.split(sys.executable)
        os.environ["PATH"] = os.pathsep.join([directory, *os.get_exec_path()])
