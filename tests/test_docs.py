"""The Python examples of each page run, in order, in an empty directory."""

import re

import pytest

from deatlas.utils.filesystem import BUNDLE_DIRECTORY

PAGES = {
    path.name: blocks
    for path in [BUNDLE_DIRECTORY / "README.md", *sorted(BUNDLE_DIRECTORY.glob("docs/*.md"))]
    if (blocks := re.findall(r"```python\n(.*?)```", path.read_text("utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("page", PAGES)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "example.py"
    scope = {"__name__": "example"}
    exec(compile("\n".join(PAGES[page]), script, "exec"), scope)
    assert scope.keys() > {"__name__", "__builtins__"}
