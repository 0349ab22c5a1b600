"""References to stage functions that do not import them, so that planning loads no plotting code.

`with defer_imports(): from module import function` substitutes for `lazy from module import
function`, which needs Python 3.15. Type checkers see an ordinary import.
"""

import builtins
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from threading import get_ident
from types import SimpleNamespace

from deatlas.utils.fingerprint import compute_code_fingerprint, compute_digest


@dataclass(frozen=True)
class DeferredFunction:
    """A function whose module is imported by the first call."""

    module_name: str
    function_name: str

    def __call__(self, *args: object, **kwargs: object) -> object:
        return getattr(import_module(self.module_name), self.function_name)(*args, **kwargs)

    @property
    def fingerprint(self) -> str:
        """A hash of the source code that the function can reach, computed without importing it."""
        return compute_digest(self.function_name, compute_code_fingerprint(self.module_name))


@contextmanager
def defer_imports() -> Iterator[None]:
    """Make each `from module import function` in the block bind a `DeferredFunction`."""
    original_import, thread_id = builtins.__import__, get_ident()

    def import_deferred(
        name: str,
        globals: dict[str, object] | None = None,
        locals: dict[str, object] | None = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> object:
        if get_ident() != thread_id or not fromlist:
            return original_import(name, globals, locals, fromlist, level)
        return SimpleNamespace({member: DeferredFunction(name, member) for member in fromlist})

    vars(builtins)["__import__"] = import_deferred
    try:
        yield
    finally:
        builtins.__import__ = original_import
