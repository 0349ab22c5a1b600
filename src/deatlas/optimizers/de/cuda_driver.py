"""Runs the GPU kernel over a grid of cells and seeds, and validates it against the CPU."""

import threading
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from cuda.bindings import driver
from llvmlite import ir
from numba import cuda
from numba.cuda import libdevice, types
from numba.cuda.extending import intrinsic

from deatlas.compiler.codegen.llvm_emitter import DOUBLE, INT64, Emitter, emit_external_call
from deatlas.compiler.codegen.loop_fusion import build_schedule
from deatlas.compiler.ir.program import Program
from deatlas.compiler.numba_internals import BaseContext, Signature, cgutils, compile_cuda_handle
from deatlas.compiler.runtime.compiled_objective import compile_objective
from deatlas.optimizers.base import KernelAxes
from deatlas.optimizers.de import cpu_driver
from deatlas.optimizers.de.cuda_kernel import (
    SLOTS_PER_POINT,
    DeviceRuns,
    Layout,
    build_sweep_kernel,
    compute_layout,
)
from deatlas.optimizers.de.optimizer import DifferentialEvolution
from deatlas.optimizers.de.params import (
    KernelParams,
    build_run_columns,
    build_sweep_params,
    count_completed_evaluations,
)
from deatlas.optimizers.stopping import StoppingCriteria
from deatlas.problems.normalization import compute_scale
from deatlas.problems.problem import Problem
from deatlas.problems.tile_aggregation import Scale
from deatlas.utils import progress
from deatlas.utils.errors import DeatlasError
from deatlas.utils.fingerprint import compute_digest
from deatlas.utils.memoization import cache_per_object
from deatlas.utils.time_slicing import POLL_INTERVAL_SECONDS, generate_slice_sizes

if TYPE_CHECKING:
    from deatlas.compiler.numba_internals import CUDADispatcher

# numba-cuda reads this alias when it first compiles, and NumPy 2.5 has dropped it.
vars(np).setdefault("row_stack", np.vstack)

WARP_SIZE = 32
# Threads per point and per run, and registers per thread: the fastest choice on an H100.
THREADS_PER_POINT, MAX_THREADS_PER_RUN, _MAX_REGISTERS = 4, 256, 64
_MAX_BATCH_BYTES, _MAX_SCRATCH_SIZE = 2**29, 2**14
# The GPU cannot fall back to the interpreter, so it returns a value far below any minimum there.
_FALLBACK_SENTINEL = -1e150
_launch_lock = threading.Lock()
_kernel_cache: dict[object, CUDADispatcher] = {}


class _DeviceEmitter(Emitter):
    """Emits scalar code for one GPU thread, with libdevice in place of the C maths library."""

    def emit_library_call(self, name: str, operands: list[ir.Value]) -> ir.Value:
        return emit_external_call(self.builder, f"__nv_{name}", operands)

    emit_exact_function = emit_library_call

    def emit_patch(
        self, name: str, value: ir.Value, is_special: ir.Value, operands: list[ir.Value]
    ) -> ir.Value:
        result = cgutils.alloca_once_value(self.builder, value)
        with self.builder.if_then(is_special):
            self.builder.store(self.emit_library_call(name, operands), result)
        return self.builder.load(result)

    def emit_arithmetic(self, operation: str, operands: list[ir.Value]) -> ir.Value:
        # NVIDIA's compilers would fuse a plain product with the addition after it.
        if operation == "multiply":
            return self.emit_library_call("dmul_rn", operands)
        return super().emit_arithmetic(operation, operands)


def get_or_build_kernel(
    program: Program, params: KernelParams, lanes: int, uses_shared_memory: bool
) -> CUDADispatcher:
    """Return the cached kernel for `program`, valid at every dimension, population and budget."""
    conventions = params._replace(population=0, dim=0, tiles=0, budget=0, threshold=0, stop=False)
    key = compute_digest(program), conventions, lanes, uses_shared_memory
    if key not in _kernel_cache:
        device_functions = build_device_objective(program), libdevice.dmul_rn, cuda.shfl_xor_sync
        _kernel_cache[key] = cuda.jit(
            build_sweep_kernel(*device_functions, conventions, lanes, uses_shared_memory),
            max_registers=_MAX_REGISTERS,
        )
    return _kernel_cache[key]


def build_device_objective(program: Program) -> Callable[..., float]:
    """Return an intrinsic that gives `program`'s value on a tile, or `_FALLBACK_SENTINEL`."""

    def emit_call(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: list[ir.Value]
    ) -> ir.Value:
        tiles = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        emitter = _DeviceEmitter(builder, program, DOUBLE, INT64)
        scratch = cgutils.alloca_once(
            builder, DOUBLE, size=emitter.schedule.scratch_size + 1, zfill=False
        )
        result, needs_fallback = emitter.emit_program(builder.gep(tiles, [arguments[1]]), scratch)
        return (
            result
            if needs_fallback is None
            else builder.select(needs_fallback, DOUBLE(_FALLBACK_SENTINEL), result)
        )

    return intrinsic(lambda context, tiles, start: (types.float64(tiles, types.int64), emit_call))


def run_sweep(
    settings: DifferentialEvolution,
    problem: Problem,
    stopping: StoppingCriteria,
    seeds: Sequence[int],
    axes: KernelAxes,
) -> dict[str, np.ndarray]:
    """Run DE on the GPU for each seed and (F, cr), and return the columns, validated on the CPU.

    Raises:
        DeatlasError: If the objective cannot run on a GPU, the GPU disagrees with the CPU, or a
            value is clearly below the function's assumed minimum.
    """
    with _launch_lock:
        with progress.suspend_counting():
            _validate_against_cpu(settings, problem, stopping)
        columns = run_on_device(settings, problem, stopping, seeds, axes)
    with progress.suspend_counting():
        _rerun_on_cpu(settings, problem, stopping, axes, columns)
    return columns


def _rerun_on_cpu(
    settings: DifferentialEvolution,
    problem: Problem,
    stopping: StoppingCriteria,
    axes: KernelAxes,
    columns: dict[str, np.ndarray],
) -> None:
    """Replace seeds with a negative `best` by CPU runs in `columns`, and validate the best run.

    A negative `best` marks a run that needs the interpreter or went below the minimum. The best run
    is repeated on the CPU, whose driver validates its point against Python.
    """
    for seed in np.unique(columns["seed"][columns["best"] < 0]):
        rows = columns["seed"] == seed
        for name, column in cpu_driver.run_sweep(settings, problem, stopping, [seed], axes).items():
            columns[name][rows] = column
    row = columns["best"].argmin()
    cell = {axis: (columns[axis][row],) for axis in ("F", "cr")}
    cpu_driver.run_sweep(settings, problem, stopping, [columns["seed"][row]], cell)


def _require_program(problem: Problem) -> Program:
    """Return the program of `problem`, or raise `DeatlasError` if it cannot run on a GPU."""
    compiled_objective = compile_objective(problem.objective_function)
    if compiled_objective.program is None:
        raise DeatlasError(
            f"backend=cuda requires a traceable objective, so {problem.name} needs backend=cpu. "
            + compiled_objective.fallback_reasons[0]
        )
    if (size := build_schedule(compiled_objective.program).scratch_size) > _MAX_SCRATCH_SIZE:
        raise DeatlasError(
            f"{problem.name} stores {size:,} intermediate values, and a GPU thread holds at most"
            f" {_MAX_SCRATCH_SIZE:,}, so it needs backend=cpu"
        )
    return compiled_objective.program


def run_on_device(
    settings: DifferentialEvolution,
    problem: Problem,
    stopping: StoppingCriteria,
    seeds: Sequence[int],
    axes: KernelAxes,
) -> dict[str, np.ndarray]:
    """Return the columns of `run_sweep`, as the GPU computes them, without validation."""
    params = build_sweep_params(settings, problem, stopping)
    scale = compute_scale(problem, stopping.tolerance)
    layout = compute_layout(params, WARP_SIZE if params.in_place else THREADS_PER_POINT)
    cells = [axis.ravel() for axis in np.meshgrid(seeds, axes["cr"], axes["F"], indexing="ij")]
    # Other jobs may share the device.
    available_bytes = min(_MAX_BATCH_BYTES, cuda.current_context().get_memory_info().free // 8)
    batch_count = -(
        -cells[0].size // max(1, available_bytes // _compute_bytes_per_run(params, layout))
    )
    program = _require_program(problem)
    outcomes = [
        _run_to_completion(
            program, params, scale, layout, _allocate_runs(params, layout, seed, F, cr)
        )
        for seed, cr, F in zip(*(np.array_split(axis, batch_count) for axis in cells), strict=True)
    ]
    return build_run_columns(axes, seeds, *map(np.concatenate, zip(*outcomes, strict=True)))


def _compute_bytes_per_run(params: KernelParams, layout: Layout) -> int:
    return 8 * layout.size + 4 * SLOTS_PER_POINT * params.population


def _allocate_runs(
    params: KernelParams, layout: Layout, seed: np.ndarray, F: np.ndarray, cr: np.ndarray
) -> DeviceRuns:
    """Copy `seed`, `F` and `cr` to the GPU, and allocate each run's counters and buffers."""
    counts = np.zeros(seed.size, np.int64)
    device_arrays = map(cuda.to_device, (seed, F, cr, np.zeros(seed.size), counts, counts))
    floats = cuda.device_array((seed.size, layout.size), np.float64)
    slots = cuda.device_array((seed.size, SLOTS_PER_POINT * params.population), np.int32)
    return DeviceRuns._make([*device_arrays, floats, slots])


def _run_to_completion(
    program: Program, params: KernelParams, scale: Scale, layout: Layout, runs: DeviceRuns
) -> tuple[np.ndarray, ...]:
    """Launch the kernel until all `runs` finish, reporting progress, and return their outcomes.

    Returns their best values, their evaluation counts, and their evaluations to the threshold.
    """
    shared_bytes = _compute_bytes_per_run(params, layout)
    if shared_bytes > cuda.get_current_device().MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
        shared_bytes = 0  # the runs then work in the device's global memory
    kernel = get_or_build_kernel(program, params, layout.lanes, shared_bytes > 0)
    _set_shared_memory_limit(kernel, (params, scale, layout, runs, 1), shared_bytes)
    useful_thread_count = layout.lanes * (1 if params.in_place else params.population)
    thread_count = min(MAX_THREADS_PER_RUN, -(-useful_thread_count // WARP_SIZE) * WARP_SIZE)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Grid size")  # a small sweep leaves the GPU half idle
        launch_kernel = kernel[runs.seed.size, thread_count, 0, shared_bytes]
    generation_counts = generate_slice_sizes(2 * POLL_INTERVAL_SECONDS, initial_size=2)
    reported_count = 0
    while True:
        launch_kernel(params, scale, layout, runs, next(generation_counts))
        evaluations = runs.evaluations.copy_to_host()
        to_threshold = runs.to_threshold.copy_to_host()
        completed_count = count_completed_evaluations(params, evaluations, to_threshold)
        progress.progress_callback.get()(completed_count - reported_count)
        reported_count = completed_count
        if completed_count == params.budget * runs.seed.size:
            return runs.best.copy_to_host(), evaluations, to_threshold


def _set_shared_memory_limit(
    kernel: CUDADispatcher, arguments: tuple[object, ...], size: int
) -> None:
    """Let `kernel` use `size` bytes of shared memory. numba has no public way to exceed 48 kB."""
    attribute = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    handle = compile_cuda_handle(kernel, arguments)
    driver.cuKernelSetAttribute(attribute, size, handle, cuda.get_current_device().id)


@cache_per_object
def _validate_against_cpu(
    settings: DifferentialEvolution, problem: Problem, stopping: StoppingCriteria
) -> None:
    """Compare a few short runs on the GPU and the CPU, and raise `DeatlasError` if they differ."""
    overrides = {"budget": min(stopping.budget, 6 * settings.population + 1), "stop": False}
    short_stopping, axes = stopping.model_copy(update=overrides), {"F": [0.9], "cr": [0.1, 0.9]}
    on_gpu, on_cpu = (
        backend(settings, problem, short_stopping, [0, 1], axes)
        for backend in (run_on_device, cpu_driver.run_sweep)
    )
    # Only functions from the two maths libraries may round differently.
    instructions = _require_program(problem).instructions
    tolerance = 1e-9 if any(step.operation in ("call", "patch") for step in instructions) else 0
    is_comparable = on_gpu["best"] >= 0
    for name, column in on_cpu.items():
        if not np.allclose(
            on_gpu[name][is_comparable], column[is_comparable], rtol=tolerance, atol=0
        ):
            raise DeatlasError(
                f"the GPU and the CPU disagree on {problem.name} at D = {problem.dim}: {name} is "
                f"{on_gpu[name].tolist()} against {column.tolist()}. Use backend=cpu"
            )
