"""The only importer of numba's undocumented internals, and the patches that we apply to them.

They can change in any minor release, so pyproject.toml pins it. Before raising that pin, run
tests/compiler/test_numba_internals.py, which checks each attribute that we override or patch.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from llvmlite import binding
from numba import types
from numba.core import cgutils, config
from numba.core import ir as numba_ir
from numba.core.analysis import compute_cfg_from_blocks
from numba.core.base import BaseContext
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.callconv import RETCODE_NONE, RETCODE_OK, RETCODE_USEREXC
from numba.core.codegen import JITCodeLibrary, get_host_cpu_features
from numba.core.compiler import Compiler, CompilerBase, DefaultPassBuilder, StateDict
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.dispatcher import Dispatcher
from numba.core.ir_utils import build_definitions, get_definition, guard
from numba.core.lowering import Lower
from numba.core.serialize import dumps
from numba.core.typed_passes import NativeLowering, NopythonTypeInference
from numba.core.types import CompileResultWAP
from numba.core.typing import Signature
from numba.core.untyped_passes import InlineClosureLikes
from numba.core.utils import OPERATORS_TO_BUILTINS
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.np.unsafe.ndarray import to_fixed_tuple

if TYPE_CHECKING:
    # numba-cuda is optional, so this name serves only in annotations.
    from numba.cuda.dispatcher import CUDADispatcher as CUDADispatcher

__all__ = [
    "OPERATORS_TO_BUILTINS",
    "RETCODE_NONE",
    "RETCODE_OK",
    "RETCODE_USEREXC",
    "BaseContext",
    "CompileResultCacheImpl",
    "Compiler",
    "CompilerBase",
    "DefaultPassBuilder",
    "Dispatcher",
    "FunctionCache",
    "FunctionPass",
    "InlineClosureLikes",
    "JITCodeLibrary",
    "Lower",
    "NativeLowering",
    "NopythonTypeInference",
    "Signature",
    "StateDict",
    "cgutils",
    "compile_c_wrapper",
    "compile_cuda_handle",
    "compute_cfg_from_blocks",
    "dumps",
    "get_cpu_features",
    "get_cpu_name",
    "get_definition",
    "guard",
    "install_cache",
    "keep_reference_counts",
    "numba_ir",
    "rebuild_definitions",
    "register_pass",
    "to_fixed_tuple",
    "trailing_zeros",
]


def get_cpu_name() -> str:
    """Return LLVM's name of the CPU that numba compiles for."""
    return config.CPU_NAME or binding.get_host_cpu_name()


def get_cpu_features() -> str:
    """Return LLVM's feature string of the CPU that numba compiles for."""
    return get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES


def install_cache(dispatcher: Dispatcher, cache: FunctionCache, files: object) -> None:
    """Make `dispatcher` use `cache`, which reads and writes through `files.load` and `.save`."""
    cache._cache_file = files
    dispatcher._cache = cache


@contextmanager
def keep_reference_counts() -> Iterator[None]:
    """Hold numba's compiler lock, and disable reference count pruning on `raise` paths.

    That pruning assumes that a `raise` frees nothing.
    """
    with global_compiler_lock:
        default_flags = config.LLVM_REFPRUNE_FLAGS
        config.LLVM_REFPRUNE_FLAGS = "per_bb,diamond,fanout"
        try:
            yield
        finally:
            config.LLVM_REFPRUNE_FLAGS = default_flags


def rebuild_definitions(function_ir: numba_ir.FunctionIR) -> None:
    """Update the table that `get_definition` reads, after a pass has changed `function_ir`."""
    function_ir._definitions = build_definitions(function_ir.blocks)


def compile_c_wrapper(dispatcher: Dispatcher, argument_types: tuple[types.Type, ...]) -> int:
    """Compile `dispatcher` for `argument_types`, and return the address of its C entry point."""
    dispatcher.compile(argument_types)
    return CompileResultWAP(dispatcher.overloads[argument_types]).address


def compile_cuda_handle(kernel: CUDADispatcher, arguments: tuple[object, ...]) -> object:
    """Compile `kernel` for `arguments`, and return the CUDA driver's handle of it."""
    compiled = kernel.compile(tuple(map(kernel.typeof_pyval, arguments)))
    return compiled.library.get_cufunc().handle
