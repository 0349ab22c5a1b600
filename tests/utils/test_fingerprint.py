"""The fingerprint of our own code, and the versions of its libraries."""

from importlib.metadata import PackageNotFoundError

import pytest

from deatlas.utils import fingerprint

SOURCES = {
    "__init__.py": "from deatlas.unused import value",
    "unused.py": "",
    "sibling.py": "",
    "first/__init__.py": "",
    "first/main.py": "from . import near\nfrom ..sibling import x\nfrom deatlas.second import y",
    "first/near.py": "",
    "second/__init__.py": "from .exported import y",
    "second/exported.py": "",
}


@pytest.fixture(autouse=True)
def clear_caches():
    def clear_all():
        for function in vars(fingerprint).values():
            getattr(function, "cache_clear", lambda: None)()

    clear_all()
    yield clear_all
    clear_all()


@pytest.mark.parametrize("edited_name", SOURCES)
def test_exactly_the_modules_that_an_import_runs_count(
    tmp_path, monkeypatch, clear_caches, edited_name
):
    package = tmp_path / "deatlas"
    monkeypatch.setattr(fingerprint, "PACKAGE_DIRECTORY", package)
    for name, source in SOURCES.items():
        (package / name).parent.mkdir(exist_ok=True)
        (package / name).write_text(source)
    original = fingerprint.compute_code_fingerprint("deatlas.first.main")
    (package / edited_name).write_text(f"{SOURCES[edited_name]}\nedited = True")
    clear_caches()
    is_changed = fingerprint.compute_code_fingerprint("deatlas.first.main") != original
    assert is_changed == (edited_name != "unused.py")


def test_a_library_that_is_not_installed_has_no_version(monkeypatch):
    def get_version(name):
        if name == "minionpy":
            raise PackageNotFoundError(name)
        return "1.0"

    monkeypatch.setattr(fingerprint, "version", get_version)
    versions = fingerprint.get_library_versions()
    assert "minionpy" not in versions
    assert versions["numpy"] == "1.0"
