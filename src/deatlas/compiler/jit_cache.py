"""numba compilation with a disk cache that cannot serve stale or foreign code.

numba's own cache misses edits to a callee in another file, and two machines that write it at once
can swap their entries. Here each entry is one file, named after the CPU, the signature and the
fingerprint of the function's module with all that it imports.
"""

import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Self

import numba
from llvmlite import binding
from platformdirs import user_cache_path

from deatlas.compiler.numba_internals import (
    Compiler,
    CompileResultCacheImpl,
    Dispatcher,
    FunctionCache,
    JITCodeLibrary,
    dumps,
    install_cache,
)
from deatlas.utils.filesystem import write_atomically
from deatlas.utils.fingerprint import compute_code_fingerprint, compute_digest

_CHECKSUM_SIZE = sha256().digest_size


class _CacheFiles:
    """A replacement for numba's index and data files, with one file for each entry."""

    def __init__(self, function: Callable[..., object], options: dict[str, object]) -> None:
        self._name = f"{function.__module__}.{function.__name__}"
        fingerprint = compute_code_fingerprint(function.__module__)
        self._version = fingerprint, numba.__version__, str(options)

    def _get_path(self, key: object) -> Path:
        directory = Path(os.environ.get("DEATLAS_CACHE") or user_cache_path("deatlas"))
        return directory / f"{self._name}-{compute_digest(self._version, str(key))}.pickle"

    def load(self, key: object) -> object:
        """Return the entry for `key`, or None if it is missing or corrupt."""
        with suppress(OSError):
            content = self._get_path(key).read_bytes()
            # Corrupt machine code would crash the process.
            if sha256(content[_CHECKSUM_SIZE:]).digest() == content[:_CHECKSUM_SIZE]:
                return pickle.loads(content[_CHECKSUM_SIZE:])
        return None

    def save(self, key: object, compile_result: object) -> None:
        """Write the entry for `key`, a checksum and `compile_result`, ignoring any `OSError`."""
        # A full or read-only disk costs only a later compilation.
        with suppress(OSError):
            content = dumps(compile_result)
            write_atomically(self._get_path(key), sha256(content).digest() + content)


class _NullLocator:
    """A cache locator with empty paths, since numba's own require a writable directory."""

    @classmethod
    def from_function(cls, *_: object) -> Self:
        return cls()

    def _get_empty_string(self) -> str:
        return ""

    get_cache_path = get_source_stamp = get_disambiguator = ensure_cache_path = _get_empty_string


class _CacheImplementation(CompileResultCacheImpl):
    _locator_classes = (_NullLocator,)


class _Cache(FunctionCache):
    _impl_class = _CacheImplementation


def jit(function: Callable[..., object] | None = None, **options: object) -> Dispatcher:
    """Decorate `function` with `numba.njit(**options)` and the disk cache.

    By default the code releases the GIL and follows NumPy's rules for division.
    """
    if function is None:
        return lambda function: jit(function, **options)
    options = {"nogil": True, "error_model": "numpy", **options}
    dispatcher = numba.njit(function, **options)
    install_cache(dispatcher, _Cache(function), _CacheFiles(function, options))
    return dispatcher


class _LinkOnlyLibrary(JITCodeLibrary):
    """Code that is only linked into its callers.

    numba would optimise it and generate its machine code, and then do so again in each caller.
    """

    _final_module: binding.ModuleRef

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        """Finalise a module of only the `NumbaEnv` globals, so that no code is generated."""
        full_module = self._final_module
        # numba fills in the variable that holds a function's environment, so that must exist.
        variables = (
            str(variable)
            for variable in full_module.global_variables
            if "NumbaEnv" in variable.name
        )
        self._final_module = binding.parse_assembly("\n".join(variables))
        super()._finalize_final_module()
        self._final_module = full_module


class _LinkOnlyCompiler(Compiler):
    def define_pipelines(self) -> list[object]:
        """Replace the state's library with a `_LinkOnlyLibrary`, and return numba's pipelines."""
        state = self.state
        state.library = _LinkOnlyLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
        return super().define_pipelines()


def jit_inline(function: Callable[..., object]) -> Dispatcher:
    """Decorate a small `function` that only compiled code calls, so that LLVM inlines it."""
    return numba.njit(
        function,
        pipeline_class=_LinkOnlyCompiler,
        forceinline=True,
        error_model="numpy",
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
    )
