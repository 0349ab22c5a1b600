"""numba's undocumented internals: one module imports them, and they are as we assume."""

import ast
import importlib
import inspect
import pkgutil
import re
from importlib.metadata import requires
from importlib.util import find_spec
from pathlib import Path

import numba
import pytest
from llvmlite.binding import RefPruneSubpasses
from numba.core import caching, config

import deatlas
from deatlas.compiler import codegen, jit_cache, numba_internals

DOCUMENTED_MODULES = {
    "numba",
    "numba.extending",
    "numba.cuda",
    "numba.cuda.extending",
    "numba.cuda.cudadrv.devicearray",
}
DOCUMENTED_TOP_LEVEL_NAMES = {"types", "cuda"}
# Python and numba add these to a subclass.
GENERATED_NAME = re.compile("__|_abc_|_is_internal$|pass_id$")
# For each of our subclasses of numba's classes, the inherited attributes that it replaces.
OVERRIDES = {
    "_Cache": {"_impl_class"},
    "_CacheImplementation": {"_locator_classes"},
    "_LinkOnlyLibrary": {"_optimize_final_module", "_finalize_final_module"},
    "_LinkOnlyCompiler": {"define_pipelines"},
    "CheckedLower": {
        "_disable_sroa_like_opt",
        *("pre_lower", "pre_block", "lower_inst", "lower_expr", "post_lower"),
    },
    "CheckedPipeline": {"define_pipelines"},
    "_CheckedLowering": {"_name", "lowering_class"},
    "_InsertSubstitutes": {"run_pass"},
    "_RejectDifferentSemantics": {"run_pass"},
    "Vector": set(),
}


def iterate_internal_uses(tree):
    """Yield the dotted names in `tree` that reach beyond numba's documented modules."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module == "numba":
            aliases = {alias.name for alias in node.names} - DOCUMENTED_TOP_LEVEL_NAMES
            names = [f"numba.{name}" for name in aliases]
        elif isinstance(node, ast.ImportFrom):
            names = [node.module or ""]
        elif isinstance(node, ast.Attribute) and node.attr in ("core", "config", "cpython", "np"):
            names = [ast.unparse(node)]
        else:
            continue
        yield from (n for n in names if n.startswith("numba.") and n not in DOCUMENTED_MODULES)


def test_only_one_module_imports_internals():
    importers = {
        path.name
        for path in Path(deatlas.__file__).parent.rglob("*.py")
        if any(iterate_internal_uses(ast.parse(path.read_bytes())))
    }
    assert importers == {"numba_internals.py"}


def iterate_numba_subclasses():
    """Yield each class of the compiler that derives from numba, with that base class."""
    names = [
        module.name for module in pkgutil.iter_modules(codegen.__path__, f"{codegen.__name__}.")
    ]
    for module in [jit_cache, *map(importlib.import_module, names)]:
        for _, subclass in inspect.getmembers(module, inspect.isclass):
            is_defined_here = subclass.__module__ == module.__name__
            if is_defined_here and subclass.__base__.__module__.startswith("numba."):
                yield subclass, subclass.__base__


def test_every_overridden_attribute_exists():
    """After a rename in numba, an override would never be called and nothing would raise."""
    actual_overrides = {
        subclass.__name__: {
            name for name in vars(subclass).keys() & dir(base) if not GENERATED_NAME.match(name)
        }
        for subclass, base in iterate_numba_subclasses()
    }
    assert actual_overrides == OVERRIDES


def test_every_patched_attribute_exists():
    """After a rename in numba, an assignment would only create an unused attribute."""
    dispatcher = numba.njit(lambda x: x + 1)
    assert isinstance(dispatcher._cache, caching.NullCache)
    assert isinstance(
        caching.FunctionCache(dispatcher.py_func)._cache_file, caching.IndexDataCacheFile
    )
    assert "_definitions" in vars(numba.core.compiler.run_frontend(dispatcher.py_func))
    library = numba_internals.JITCodeLibrary(dispatcher.targetctx.codegen(), "library")
    assert "_final_module" in vars(library)
    compiler = numba_internals.Compiler(
        dispatcher.typingctx, dispatcher.targetctx, None, (), None, numba.core.compiler.Flags(), {}
    )
    assert "library" in compiler.state
    assert {"CPU_NAME", "CPU_FEATURES", "LLVM_REFPRUNE_FLAGS"} <= vars(config).keys()


@pytest.mark.parametrize(
    ("substitute", "original"),
    [
        (jit_cache._CacheFiles, caching.IndexDataCacheFile),
        (jit_cache._NullLocator, caching._CacheLocator),
    ],
)
def test_every_method_of_a_substitute_exists(substitute, original):
    public_names = {name for name in vars(substitute) if not name.startswith("_")}
    assert public_names <= set(dir(original))
    assert getattr(original, "__abstractmethods__", set()) <= public_names


def test_numba_reads_the_reference_pruning_flags():
    read_flags = numba.core.codegen._parse_refprune_flags
    default_flags = read_flags()
    with numba_internals.keep_reference_counts():
        patched_flags = read_flags()
    assert read_flags() == default_flags
    assert default_flags & RefPruneSubpasses.FANOUT_RAISE
    assert patched_flags and not patched_flags & RefPruneSubpasses.FANOUT_RAISE


@pytest.mark.filterwarnings("ignore:The 'generic' unit")  # from importing numba-cuda
@pytest.mark.skipif(not find_spec("numba_cuda"), reason="numba-cuda is not installed")
def test_every_attribute_that_we_use_of_numba_cuda_exists():
    from numba.cuda import codegen, dispatcher
    from numba.cuda.cudadrv import driver

    assert {"compile", "typeof_pyval"} <= set(dir(dispatcher.CUDADispatcher))
    assert hasattr(dispatcher._Kernel, "library")
    assert hasattr(codegen.CUDACodeLibrary, "get_cufunc")
    assert "self.handle =" in inspect.getsource(driver.CudaPythonFunction)


def test_the_minor_release_of_numba_is_pinned():
    major, minor = numba.version_info.major, numba.version_info.minor
    (requirement,) = (line for line in requires("deatlas") if re.match(r"numba[<>=]", line))
    assert set(requirement.removeprefix("numba").split(",")) == {
        f">={major}.{minor}",
        f"<{major}.{minor + 1}",
    }
