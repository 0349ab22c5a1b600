"""The same DE/rand/1/bin as others would write it: a plain numba loop, JAX, and SciPy.

Each `prepare` compiles, and returns a call that runs one (F, cr) and gives the best values.
All are float64, with distinct donors, whole generations, and no stop.
"""

import jax
import jax.numpy as jnp
import numba
import numpy as np
from scipy.optimize import differential_evolution

jax.config.update("jax_enable_x64", True)
POPULATION, BUDGET = 64, 100_000
GENERATIONS = BUDGET // POPULATION - 1
JAX_SEEDS = 8


class Term:
    """Writes a formula out as straight-line source, since numba compiles no generators."""

    def __init__(self, lines, text):
        self.lines, self.name = lines, lines.setdefault(text, f"v{len(lines)}")

    def __str__(self):
        return self.name

    def __array_ufunc__(self, ufunc, method, *inputs):
        if ufunc.nin == 1:
            return Term(self.lines, f"lib.{ufunc.__name__}({self})")
        return Term(self.lines, f"({inputs[0]}) {OPERATORS[ufunc.__name__]} ({inputs[1]})")

    def __neg__(self):
        return Term(self.lines, f"-{self}")

    def __abs__(self):
        return Term(self.lines, f"abs({self})")


OPERATORS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "power": "**"}
for _method, _name in zip(("add", "sub", "mul", "truediv", "pow"), OPERATORS, strict=True):
    _ufunc = getattr(np, _name)
    setattr(Term, f"__{_method}__", lambda a, b, f=_ufunc: f(a, b))
    setattr(Term, f"__r{_method}__", lambda a, b, f=_ufunc: f(b, a))


def build_tile_function(function, lib):
    """g(x, at): the tile that starts at x[at], with the elementary functions of `lib`."""
    lines = {}
    box = enumerate(zip(function.prototype.lower, function.prototype.upper, strict=True))
    point = [Term(lines, f"x[at + {i}] * {high - low} + {low}") for i, (low, high) in box]
    value = (function.prototype.code(*point) - function.f_min) * (
        1 / (function.f_max - function.f_min)
    )
    body = "".join(f"    {name} = {text}\n" for text, name in lines.items())
    scope = {"lib": lib}
    exec(f"def g(x, at):\n{body}    return {value}", scope)
    return scope["g"]


def build_batch_objective(function, lib):
    """The objective of an array whose first axis is the coordinates."""
    g = build_tile_function(function, lib)

    def objective(x):
        tiles = x.reshape(-1, function.tile, *x.shape[1:]).swapaxes(0, 1)
        return lib.maximum(g(tiles, 0), 0).mean(axis=0)

    return objective


def prepare_plain(function):
    g, tile = numba.njit(build_tile_function(function, np), error_model="numpy"), function.tile

    @numba.njit(error_model="numpy")
    def objective(x):
        total = 0.0
        for offset in range(0, x.size, tile):
            total += max(g(x, offset), 0.0)
        return total * tile / x.size

    return build_plain_loop(objective)


def build_plain_loop(objective):
    """For any jitted objective on the unit cube."""

    @numba.njit(error_model="numpy")
    def run(dim, F, cr, generations):
        points = np.random.random((POPULATION, dim))
        trials, values = np.empty_like(points), np.empty(POPULATION)
        for i in range(POPULATION):
            values[i] = objective(points[i])
        for _ in range(generations):
            for i in range(POPULATION):
                a = b = c = i
                while a == i:
                    a = np.random.randint(POPULATION)
                while b in (i, a):
                    b = np.random.randint(POPULATION)
                while c in (i, a, b):
                    c = np.random.randint(POPULATION)
                j_rand = np.random.randint(dim)
                for d in range(dim):
                    if np.random.random() < cr or d == j_rand:
                        mutant = points[a, d] + F * (points[b, d] - points[c, d])
                        trials[i, d] = min(max(mutant, 0.0), 1.0)
                    else:
                        trials[i, d] = points[i, d]
            for i in range(POPULATION):
                value = objective(trials[i])
                if value < values[i]:
                    values[i] = value
                    for d in range(dim):
                        points[i, d] = trials[i, d]
        return values.min()

    run(16, 0.5, 0.5, 1)
    return lambda dim, F, cr: [run(dim, F, cr, GENERATIONS)]


def prepare_jax(function, dim, seeds=JAX_SEEDS):
    objective = jax.vmap(build_batch_objective(function, jnp))
    indices = jnp.arange(POPULATION)

    def run(key, F, cr):
        def run_generation(state, key):
            points, values = state
            # One call to the generator serves donors, the forced coordinate and crossover.
            uniforms = jax.random.uniform(key, (POPULATION, dim + 4))
            a, b, c = ((uniforms[:, k] * (POPULATION - 1 - k)).astype(int) for k in range(3))
            c += c >= b
            a, b, c = a, b + (b >= a), c + (c >= a)
            a, b, c = (donor + (donor >= indices) for donor in (a, b, c))
            j_rand = (uniforms[:, 3:4] * dim).astype(int) == jnp.arange(dim)
            mutants = jnp.clip(points[a] + F * (points[b] - points[c]), 0, 1)
            trials = jnp.where((uniforms[:, 4:] < cr) | j_rand, mutants, points)
            scores = objective(trials)
            is_better = scores < values
            return (
                jnp.where(is_better[:, None], trials, points),
                jnp.where(is_better, scores, values),
            ), None

        keys = jax.random.split(key, GENERATIONS + 1)
        points = jax.random.uniform(keys[0], (POPULATION, dim))
        return jax.lax.scan(run_generation, (points, objective(points)), keys[1:])[0][1].min()

    keys = jax.random.split(jax.random.key(0), seeds)
    compiled = jax.jit(jax.vmap(run, (0, None, None))).lower(keys, 0.5, 0.5).compile()
    return lambda F, cr: np.asarray(compiled(keys, F, cr))


def prepare_scipy(function, dim):
    """SciPy redraws what leaves the box, where the others clip."""
    objective, rng = build_batch_objective(function, np), np.random.default_rng(0)

    def run(F, cr):
        result = differential_evolution(
            objective,
            [(0, 1)] * dim,
            strategy="rand1bin",
            mutation=F,
            recombination=cr,
            init=rng.random((POPULATION, dim)),
            maxiter=GENERATIONS,
            tol=0,
            atol=-1,
            polish=False,
            updating="deferred",
            vectorized=True,
            rng=rng,
        )
        return [result.fun]

    return run
