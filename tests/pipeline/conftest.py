import os
import shutil

import pytest

from deatlas.utils.filesystem import BUNDLE_DIRECTORY


@pytest.fixture
def checkout(tmp_path):
    """Return a copy of the project to edit, and the environment that makes Python import it."""
    directory = tmp_path / "checkout"
    for name in ("src", "workflow", "profiles", "functions", "data"):
        shutil.copytree(BUNDLE_DIRECTORY / name, directory / name)
    shutil.copy(BUNDLE_DIRECTORY / "Snakefile", directory)
    return directory, os.environ | {"PYTHONPATH": str(directory / "src")}
