"""The Python examples in the manual of 0.2.0 keep working."""

import re
from pathlib import Path

import pytest

from deatlas.utils.filesystem import BUNDLE_DIRECTORY

MANUAL = (Path(__file__).parent / "released/0.2.0/manual.md").read_text("utf-8")
EXAMPLES = dict(re.findall(r"^## (\S+)\n\n```python\n(.*?)```", MANUAL, re.DOTALL | re.MULTILINE))


def is_in_current_manual(page):
    """Return whether test_docs.py runs all the examples of `page` already."""
    path = BUNDLE_DIRECTORY / ("" if page == "README.md" else "docs") / page
    blocks = re.findall(r"```python\n(.*?)```", path.read_text("utf-8"), re.DOTALL)
    remainder = EXAMPLES[page]
    for block in blocks:
        remainder = remainder.replace(block, "", 1)
    return not remainder.strip()


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in EXAMPLES if not is_in_current_manual(page)])
def test_the_examples_of_a_page_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = {"__name__": "example"}
    exec(compile(EXAMPLES[page], tmp_path / "example.py", "exec"), scope)
    assert scope.keys() > {"__name__", "__builtins__"}
