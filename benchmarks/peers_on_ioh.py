"""Other libraries' DE, PSO, L-SHADE and CMA-ES on an ioh problem, at deatlas's default settings.

Each function takes the problem, a budget and a seed. The problem's state then holds the outcome.
"""

from inspect import Parameter, Signature

import numpy as np

from deatlas.problems.cec import import_minionpy


def run_modde(problem, budget, seed):
    from modde import ModularDE, Parameters

    # Its metaclass builds this from annotations, which Python 3.14 no longer hands it.
    positional = Parameter.POSITIONAL_OR_KEYWORD
    Parameters.__signature__ = Signature(
        [
            Parameter(name, positional, default=getattr(Parameters, name, Parameter.empty))
            for name in Parameters.__annotations__
        ]
    )
    settings = {"F": np.array([0.5]), "CR": np.array([0.9]), "bound_correction": "saturate"}
    ModularDE(
        problem, lambda_=64, budget=budget, base_sampler="uniform", seed=seed, **settings
    ).run()


def run_pygmo(problem, budget, seed):
    import pygmo

    class Wrapped:
        def fitness(self, x):
            return (problem(x),)

        def get_bounds(self):
            return problem.bounds.lb, problem.bounds.ub

    swarm = pygmo.pso_gen(
        budget // 40 - 1, 0.7298, 1.49618, 1.49618, max_vel=0.5, variant=1, neighb_type=1, seed=seed
    )
    pygmo.algorithm(swarm).evolve(pygmo.population(Wrapped(), 40, seed=seed))


def run_minionpy(problem, budget, seed):
    dim = problem.meta_data.n_variables
    options = {"population_size": 18 * dim, "x_tol": 0.0, "bound_strategy": "reflect-random"}
    import_minionpy().LSHADE(
        problem, [(-5, 5)] * dim, maxevals=budget, seed=seed, options=options
    ).optimize()


def run_modcma(problem, budget, seed):
    from modcma import c_maes

    modules, options = c_maes.parameters.Modules(), c_maes.options
    modules.active, modules.restart_strategy = True, options.RestartStrategy.RESTART
    modules.center_placement = options.CenterPlacement.UNIFORM
    modules.bound_correction = options.CorrectionMethod.MIRROR
    # Its fastest ways to draw and to keep the covariance.
    modules.matrix_adaptation = options.MatrixAdaptationType.CHOLESKY
    dim = problem.meta_data.n_variables
    start = np.random.default_rng(seed).uniform(-5, 5, dim)
    settings = c_maes.Settings(dim, modules, budget=budget, x0=start, seed=seed, fast_sampling=True)
    c_maes.ModularCMAES(c_maes.Parameters(settings)).run(problem)


def run_pycma(problem, budget, seed):
    """Restarted, and with our penalty for leaving the box, which pycma lacks."""
    import cma

    rng, search = np.random.default_rng(seed), None
    while problem.state.evaluations < budget and not problem.state.final_target_found:
        if search is None or search.stop():
            start = rng.uniform(-5, 5, problem.meta_data.n_variables)
            options = {"seed": int(rng.integers(1, 2**31)), "verbose": -9}
            search = cma.CMAEvolutionStrategy(start, 2, options)
        points = np.array(search.ask())
        values, size = np.array(problem(points.clip(-5, 5))), len(points)
        quartile_range = np.ptp(np.sort(values)[[size // 4, 3 * size // 4]]) or 1
        excess = np.mean(((points - points.clip(-5, 5)) / search.stds) ** 2, axis=1)
        search.tell(list(points), values + quartile_range * excess)
