"""Which studies a command requests, and whether they use the settings that it specifies."""

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from deatlas.pipeline.config import Config
from deatlas.studies.directories import RESULTS_DIRECTORY
from deatlas.studies.registry import DEFAULT_STUDY_NAME, REPORTS, STUDY_CLASSES
from deatlas.utils.errors import DeatlasError

_STUDIES_BY_TARGET = {"all": [DEFAULT_STUDY_NAME], "studies": list(REPORTS)}


def find_requested_studies(targets: Collection[str]) -> list[str]:
    """Return the names of the studies behind `targets`, which are rules or paths in results/."""
    paths = []
    for target in targets or ["all"]:
        path = Path(os.path.relpath(target)).as_posix()
        paths += _STUDIES_BY_TARGET.get(path, [path])
    # As in custom, custom_sweep, results/custom/figures and results/sweeps/custom/bbob-f1.0.txt.
    prefix = rf"({RESULTS_DIRECTORY}/(sweeps/)?)?"
    return [
        cls.name
        for cls in STUDY_CLASSES
        if any(re.match(rf"{prefix}{cls.name}($|[/_])", path) for path in paths)
    ]


def reject_unused_settings(config: Config, study_names: Sequence[str]) -> None:
    """Raise a `DeatlasError` if none of the named studies reads a top-level sweep setting."""
    studies = [config.studies[name] for name in study_names]
    unused_names = [
        name
        for name, value in config.sweep_settings.items()
        if (name, value) != ("backend", "cpu")
        and not any(study.accepts_setting(name) for study in studies)
    ]
    if unused_names and studies:
        hints = (
            f"{study.name} takes its settings from {study.describe_settings_source()}"
            for study in studies
        )
        raise DeatlasError(
            f"no requested target uses the top-level {', '.join(unused_names)}: {'; '.join(hints)}"
        )
