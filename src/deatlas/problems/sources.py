"""Static analysis of a user's source files."""

import ast
from collections.abc import Iterable, Sequence
from pathlib import Path

# With any of these, a function can be reached without its name.
_REFLECTION_NAMES = frozenset({"eval", "exec", "globals", "locals", "vars", "modules", "__dict__"})


def parse_source(path: Path) -> ast.Module:
    """Parse `path`. An invalid file counts as empty, since importing it reports the error."""
    try:
        return ast.parse(path.read_bytes())
    except SyntaxError, OSError:
        return ast.Module([], [])


def collect_imported_packages(tree: ast.AST) -> set[str]:
    """Return the top-level names of all absolute imports, also of those inside functions."""
    names: list[str] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.append(node.module)
    return {name.partition(".")[0] for name in names}


def collect_strings(tree: ast.AST) -> set[str]:
    """Return the string literals, apart from docstrings."""
    nodes = list(ast.walk(tree))
    statements = {node.value for node in nodes if isinstance(node, ast.Expr)}
    constants = (node for node in nodes if isinstance(node, ast.Constant))
    return {
        node.value for node in constants if isinstance(node.value, str) and node not in statements
    }


def collect_names(tree: ast.AST) -> set[str]:
    """Return the identifiers that `tree` refers to: variables, attributes and imported names."""
    fields = {ast.Name: "id", ast.Attribute: "attr", ast.alias: "name"}
    return {getattr(node, fields[type(node)]) for node in ast.walk(tree) if type(node) in fields}


def find_package_files(package: str, search_path: Sequence[str]) -> list[Path]:
    """Return the Python files of the top-level module or `package` under `search_path`."""
    patterns = f"{package}.py", f"{package}/**/*.py"
    return [
        path for entry in search_path for pattern in patterns for path in Path(entry).glob(pattern)
    ]


def find_import_closure(files: Iterable[Path], search_path: Sequence[str]) -> list[Path]:
    """Return `files`, then the modules under `search_path` that they import transitively."""
    closure = list(dict.fromkeys(files))
    for file in closure:
        packages = collect_imported_packages(parse_source(file))
        modules = {path for name in packages for path in find_package_files(name, search_path)}
        closure += sorted(modules.difference(closure))
    return closure


def remove_unreachable_code(tree: ast.Module, root_names: Iterable[str]) -> ast.Module:
    """Drop the `__main__` block, and the top-level functions that `root_names` cannot reach."""
    statements = [node for node in tree.body if not _is_main_guard(node)]
    if not _REFLECTION_NAMES.isdisjoint(collect_names(tree)):
        return ast.Module(statements, [])
    unreachable = [node for node in statements if _is_plain_function(node)]
    pending = [node for node in statements if node not in unreachable]
    names = set(root_names)
    while True:
        names.update(*map(collect_names, pending), *map(collect_strings, pending))
        pending = [node for node in unreachable if getattr(node, "name", "") in names]
        if not pending:
            return ast.Module([node for node in statements if node not in unreachable], [])
        unreachable = [node for node in unreachable if node not in pending]


def _is_main_guard(node: ast.stmt) -> bool:
    is_branch = isinstance(node, ast.If) and not node.orelse
    return is_branch and ast.unparse(node).startswith("if __name__ == '__main__':")


def _is_plain_function(node: ast.stmt) -> bool:
    """Return whether `node` is a function with no decorator but ours. Others may register it."""
    return isinstance(node, ast.FunctionDef) and all(
        ast.unparse(decorator).startswith("deatlas.function(") for decorator in node.decorator_list
    )
