"""Validation of a configuration file's text. Snakemake's own errors name no file and no line."""

import json
import re
import unicodedata
from contextlib import suppress
from pathlib import Path

import yaml

from deatlas.utils.errors import DeatlasError

_QUOTED_OR_COMMENT = re.compile(r""""[^"]*"|'[^']*'|(^|[ \t])#.*""")
# Unicode's separators and format characters, which look like a space or like nothing.
_INVISIBLE_CATEGORIES = ("Zs", "Zl", "Zp", "Cf")


def validate_config_file(path: Path) -> None:
    """Raise a `DeatlasError` unless `path` is a YAML or JSON mapping without duplicate keys."""
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise DeatlasError(f"{path} is not UTF-8 text: save it in that encoding") from None
    with suppress(ValueError):
        # Snakemake tries JSON first, which unlike YAML may be indented with tabs.
        if isinstance(json.loads(text), dict):
            return
    _reject_invisible_characters(path, text)
    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        marks = [mark for mark in (error.context_mark, error.problem_mark) if mark]
        lines = " to ".join(dict.fromkeys(str(mark.line + 1) for mark in marks))
        raise DeatlasError(f"{path}, line {lines}: invalid YAML: {error.problem}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise DeatlasError(f"{path}, line {line}: invalid YAML: {error.reason}") from None
    if not isinstance(root, yaml.MappingNode):
        raise DeatlasError(f"{path} must contain settings as `name: value`, one on each line")
    _reject_duplicate_keys(path, root)


def _reject_invisible_characters(path: Path, text: str) -> None:
    """Raise for an invisible character outside quotes and comments."""
    for line_number, line in enumerate(text.split("\n"), 1):
        for character in _QUOTED_OR_COMMENT.sub("", line).replace(" ", ""):
            if unicodedata.category(character) in _INVISIBLE_CATEGORIES:
                name = f"{unicodedata.name(character).lower()} (U+{ord(character):04X})"
                raise DeatlasError(
                    f"{path}, line {line_number}: YAML does not read a {name} as white space; "
                    "delete it, or replace it with a plain space"
                )


def _reject_duplicate_keys(path: Path, mapping: yaml.MappingNode) -> None:
    """Raise for a repeated key at any depth, of which PyYAML would keep only the last value."""
    first_lines: dict[str, int] = {}
    for key, value in mapping.value:
        name, line = str(key.value), key.start_mark.line + 1
        if name in first_lines:
            raise DeatlasError(
                f"{path}, line {line}: {name} is already set on line {first_lines[name]}"
            )
        first_lines[name] = line
        # An alias has its anchor's earlier position, and may be cyclic.
        if isinstance(value, yaml.MappingNode) and value.start_mark.index > key.start_mark.index:
            _reject_duplicate_keys(path, value)
