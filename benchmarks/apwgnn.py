"""The CPU time of an AP-WGNN run of 50,000 evaluations at D = 5, on one core.

    OMP_NUM_THREADS=1 python benchmarks/apwgnn.py [FUNCTION ...]

Where PyTorch is installed, the same steps are also timed in PyTorch with scikit-learn. Last
comes the number of the study's instances on which it solves the 2-D sphere.
"""

import sys
import time
import warnings
from contextlib import suppress
from importlib.util import find_spec

import numpy as np

from deatlas.engine.execution import run_grid
from deatlas.optimizers.neural import apwgnn
from deatlas.optimizers.neural.optimizers import ApWgnn
from deatlas.optimizers.objective import Objective, RunFinished
from deatlas.optimizers.stopping import StoppingCriteria
from deatlas.studies.apwgnn.problems import IOH_BBOB

DIM, BUDGET = 5, 50_000


def run_in_torch(objective, settings, rng):
    import torch
    from sklearn.cluster import AffinityPropagation
    from torch import nn

    torch.set_num_threads(1)
    torch.manual_seed(0)

    def build_network(inputs, outputs, rate):
        layers = []
        for size in [inputs, *[settings.width] * (settings.depth - 1)]:
            layers += [nn.Linear(size, settings.width), nn.LeakyReLU()]
        net = nn.Sequential(*layers, nn.Linear(settings.width, outputs))
        return net, torch.optim.Adam(net.parameters(), rate, fused=True)

    def apply_gradient_step(adam, loss):
        adam.zero_grad()
        loss.backward()
        adam.step()

    noise = (settings.batch, settings.noise_per_dim * DIM)
    world, world_adam = build_network(DIM, 1, settings.world_rate)
    generator, generator_adam = build_network(noise[1], DIM, settings.generator_rate)
    points = objective.sample_uniform(rng, settings.archive)
    values = objective.evaluate_batch(points)
    while objective.remaining_budget:
        mean, deviations = points.mean(axis=0), points.std(axis=0).clip(min=1e-12)
        inputs = torch.tensor((points - mean) / deviations, dtype=torch.float32)
        scores = torch.tensor(apwgnn.compute_z_scores(values)[:, None], dtype=torch.float32)
        world.requires_grad_(True)
        for _ in range(settings.world_steps):
            apply_gradient_step(world_adam, nn.functional.mse_loss(world(inputs), scores))
        world.requires_grad_(False)
        if settings.restart_generator:
            generator, generator_adam = build_network(noise[1], DIM, settings.generator_rate)
        for _ in range(settings.generator_steps):
            predictions = world(generator(torch.randn(noise)))
            if settings.generator_loss == "squared":
                predictions = (predictions - scores.min()) ** 2
            apply_gradient_step(generator_adam, predictions.mean())
        new = objective.clip(generator(torch.randn(noise)).detach().numpy() * deviations + mean)
        points, values = np.vstack([points, new]), np.append(values, objective.evaluate_batch(new))
        with warnings.catch_warnings(action="ignore"):
            clusters = AffinityPropagation(random_state=0).fit_predict(points)
        selected_indices = apwgnn.select_survivors(
            values, clusters, settings.archive, settings.fill
        )
        points, values = points[selected_indices], values[selected_indices]


def time_run(run, number, budget):
    """Seconds and final error. No run stops before its budget is spent."""
    problem = IOH_BBOB.create_problem(number, DIM)
    objective = Objective(problem.evaluate_for_run, *problem.bounds.T, budget)
    start_time = time.process_time()
    with suppress(RunFinished):
        run(objective, ApWgnn(), np.random.default_rng(0))
    return time.process_time() - start_time, objective.best - problem.f_min


if __name__ == "__main__":
    runs = {"deatlas": apwgnn.run_apwgnn} | (
        {"PyTorch": run_in_torch} if find_spec("torch") else {}
    )
    for run in runs.values():
        # Compiles and imports.
        time_run(run, 1, 300)
    for number in map(int, sys.argv[1:] or [15]):
        for name, run in runs.items():
            seconds, error = time_run(run, number, BUDGET)
            print(f"f{number:<3}{name:8}{seconds:7.2f} s, error {error:.1e}", flush=True)
    runs = run_grid(
        ApWgnn(),
        IOH_BBOB.create_problem(1, 2),
        StoppingCriteria(budget=BUDGET, target=1e-8),
        range(15),
    )
    times = runs["evaluations_to_threshold"]
    print(f"2-D sphere: error 1e-8 on {np.count_nonzero(times)} of 15 instances")
