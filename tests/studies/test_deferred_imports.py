import builtins
import sys

import pytest

from deatlas.studies.deferred_imports import defer_imports


def test_the_module_is_imported_by_the_first_call(tmp_path, monkeypatch):
    (tmp_path / "deferred_example.py").write_text("def add(a, b):\n    return a + b\n")
    monkeypatch.syspath_prepend(tmp_path)
    with defer_imports():
        from deferred_example import add
    assert "deferred_example" not in sys.modules
    assert add(1, b=2) == 3
    del sys.modules["deferred_example"]


def test_an_error_in_the_block_restores_ordinary_imports():
    original_import = builtins.__import__
    with pytest.raises(KeyError), defer_imports():
        raise KeyError
    assert builtins.__import__ is original_import
