"""`deatlas run`: Snakemake on the bundled workflow, with settings in any form."""

import argparse
import json
import os
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile

import yaml
from platformdirs import user_cache_path

from deatlas.pipeline.config_validation import validate_config_file
from deatlas.utils.errors import DeatlasError
from deatlas.utils.filesystem import BUNDLE_DIRECTORY, write_atomically
from deatlas.utils.fingerprint import compute_digest

_DESCRIPTION = "Run the workflow in this directory. Only what is stale is run, into results/."
_OTHER_TARGETS = {
    "studies": "all of those that end in a report",
    "site": "rewrite results/index.html and its atlas from the results that exist",
    "figures": "redraw the site of bundled results into figures/, with no sweep",
}
_EPILOG = f"""\
Any other option goes to Snakemake, such as --cores 4 (default: all), or -n to see what
would run and why. `snakemake --help` lists them.

example:
  deatlas run --config seeds=4 F=0.5 population=[32,64] analysis.resamples=50

Every setting is explained in {BUNDLE_DIRECTORY / "workflow/config.yaml"}"""


class _RunParser(argparse.ArgumentParser):
    def format_help(self) -> str:
        """Return the help text, after adding the list of targets to the description."""
        # The registry takes a second to import, which only --help should cost.
        from deatlas.studies.registry import STUDY_CLASSES

        targets = {cls.name: cls.description for cls in STUDY_CLASSES} | _OTHER_TARGETS
        lines = (f"  {name:<12} {description}" for name, description in targets.items())
        self.description = "\n".join([_DESCRIPTION, "", "targets:", *lines])
        return super().format_help()


def launch_workflow(arguments: list[str]) -> None:
    """Replace this process with Snakemake, given the `arguments` after `deatlas run`.

    Raises:
        DeatlasError: A setting or a configuration file is malformed, or the working directory is
            not writable.
    """
    parser = _RunParser(
        prog="deatlas run",
        usage="%(prog)s [TARGET ...] [--config NAME=VALUE ...] [OPTION ...]",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add_list_option = partial(parser.add_argument, nargs="*", action="extend", default=[])
    add_list_option("--config", "-C", metavar="NAME=VALUE", help="settings; a.b=1 is nested")
    add_list_option("--configfile", "--configfiles", metavar="FILE", help="settings in YAML")
    options, other_arguments = parser.parse_known_args(arguments)
    # Both options also consume any targets that follow them.
    files = [value for value in options.configfile if Path(value).suffix or Path(value).is_file()]
    targets = [value for value in options.config if "=" not in value]
    targets += [value for value in options.configfile if value not in files]
    for file in files:
        validate_config_file(Path(file))
    _prepare_directories()
    if settings := _parse_assignments([value for value in options.config if "=" in value]):
        # In a file, since Snakemake's own --config takes neither `F` nor nested names.
        files.append(str(Path(f".snakemake/settings/{compute_digest(settings)}.json").resolve()))
        write_atomically(Path(files[-1]), json.dumps(settings).encode())
    command = [*targets, *other_arguments, "--snakefile", str(BUNDLE_DIRECTORY / "Snakefile")]
    if files:
        command += ["--configfile", *files]
    os.execv(sys.executable, [sys.executable, "-P", "-m", "snakemake", *command])


def _prepare_directories() -> None:
    """Create .snakemake/ or raise, and move XDG_CACHE_HOME there if it is not writable.

    Snakemake would otherwise end in a traceback.
    """
    if not _is_writable(Path(".snakemake")):
        raise DeatlasError(f"cannot write in {Path.cwd()}: run from a writable directory")
    if not _is_writable(user_cache_path("snakemake")):
        os.environ["XDG_CACHE_HOME"] = str(Path(".snakemake/cache").resolve())


def _is_writable(directory: Path) -> bool:
    """Create `directory` if it is missing, and return whether a file can be written in it."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=directory).close()
    except OSError:
        return False
    return True


def _parse_assignments(assignments: list[str]) -> dict[str, object]:
    """Convert strings such as `analysis.resamples=50` to nested settings."""
    settings: dict[str, object] = {}
    for assignment in assignments:
        name, _, text = assignment.partition("=")
        *section_names, key = name.split(".")
        section: object = settings
        for section_name in section_names:
            section = section.setdefault(section_name, {}) if isinstance(section, dict) else None
        if not isinstance(section, dict):
            raise DeatlasError(f"{assignment} is inside a setting that was given as one value")
        try:
            section[key] = json.loads(json.dumps(yaml.safe_load(text), default=str))
        except yaml.YAMLError:
            raise DeatlasError(f"cannot read {assignment}: write a list as [1,2]") from None
    return settings
