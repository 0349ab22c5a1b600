"""The optimisers' own cost, and an autoencoder step beside PyTorch's, in CPU time on one core.

Run `OMP_NUM_THREADS=1 python benchmarks/aede_speed.py`. The second part needs PyTorch.
"""

import time
from importlib.util import find_spec
from statistics import median

import numpy as np

from deatlas.api.minimization import minimize
from deatlas.optimizers.lsrtde.optimizers import Aede
from deatlas.optimizers.lsrtde.reducers import Autoencoder
from deatlas.optimizers.neural import network
from deatlas.problems.cec import CEC2017

BUDGET, BATCH, STEPS = 100_000, 200, 300
METHODS = {
    "L-SRTDE": {"method": "l-srtde", "population": 200},
    "SRTDE": {"method": "srtde", "population": 200},
    "L-AEDE without training": {"method": "l-aede", "first_epochs": 0, "epochs": 0},
    "AEDE without training": {"method": "aede", "first_epochs": 0, "epochs": 0},
    "L-AEDE with PCA": {"method": "l-aede", "reducer": "pca"},
    "L-AEDE": {"method": "l-aede"},
    "AEDE": {"method": "aede"},
}


def measure_microseconds(operation, count):
    """The median of five repeats after a warm-up, for each of `count` items."""
    operation()
    seconds = []
    for _ in range(5):
        start_time = time.process_time()
        operation()
        seconds.append(time.process_time() - start_time)
    return median(seconds) / count * 1e6


def measure_overhead(options):
    """Time `minimize` on a function that only plays back the values of a real run."""
    function = CEC2017.create_problem(21, 20)
    values = []

    def record_value(point):
        values.append(function(point))
        return values[-1]

    def run(f):
        minimize(f, function.bounds, budget=BUDGET, seed=0, **options)

    def replay_run():
        next_value = iter(values).__next__
        run(lambda point: next_value())

    run(record_value)
    return measure_microseconds(replay_run, BUDGET)


def build_pytorch_model(net):
    import torch

    torch.set_num_threads(1)
    modules = []
    for layer in range(1, len(net.layers)):
        weights = torch.tensor(network.get_layer_matrix(net.layers, net.weights, layer))
        linear = torch.nn.Linear(weights.shape[1] - 1, len(weights))
        linear.load_state_dict({"weight": weights[:, :-1], "bias": weights[:, -1]})
        modules += [linear, torch.nn.ELU()] if layer % 3 else [linear]
    return torch.nn.Sequential(*modules)


def compare_steps(dim, latent_dim):
    import torch

    rng = np.random.default_rng(0)
    points = rng.normal(size=(BATCH, dim)).astype(np.float32)
    autoencoder = Autoencoder(points.shape, latent_dim, Aede(first_epochs=STEPS, epochs=STEPS), rng)
    model, batch = build_pytorch_model(autoencoder.net), torch.tensor(points)

    def train():
        # The fused Adam is PyTorch's quickest on a CPU.
        adam = torch.optim.Adam(model.parameters(), fused=True)
        for _ in range(STEPS):
            adam.zero_grad()
            torch.nn.functional.mse_loss(model(batch), batch).backward()
            adam.step()

    train()
    decoded = np.array([autoencoder.decode(code) for code in autoencoder.fit(points)])
    losses = [np.mean((out - points) ** 2) for out in (decoded, model(batch).detach().numpy())]
    deatlas_time, pytorch_time = (
        measure_microseconds(lambda: autoencoder.fit(points), STEPS),
        measure_microseconds(train, STEPS),
    )
    print(
        f"D = {dim}, d = {latent_dim}: {deatlas_time:.0f} us a step; PyTorch {torch.__version__}"
        f" {pytorch_time:.0f} us ({pytorch_time / deatlas_time:.1f} times);"
        f" losses after {STEPS} steps {losses[0]:.5f} and {losses[1]:.5f}"
    )


if __name__ == "__main__":
    for name, options in METHODS.items():
        print(f"{name}: {measure_overhead(options):.2f} us an evaluation at D = 20")
    if find_spec("torch"):
        compare_steps(20, 5)
        compare_steps(100, 10)
    else:
        print("PyTorch is not installed, so no step was compared.")
