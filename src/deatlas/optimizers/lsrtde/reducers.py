"""Dimensionality reducers for standardised points: AEDE's autoencoder, and PCA as a control."""

import numpy as np

from deatlas.compiler.jit_cache import jit
from deatlas.optimizers.lsrtde.optimizers import Aede
from deatlas.optimizers.neural import network
from deatlas.optimizers.neural.network import ELU, LINEAR, Network

_HIDDEN_SIZES = (64, 32)
_CODE_LAYER = len(_HIDDEN_SIZES) + 1


class Autoencoder:
    """An autoencoder with layers D-64-32-d-32-64-D, whose weights persist between `fit` calls."""

    def __init__(
        self, shape: tuple[int, int], latent_dim: int, settings: Aede, rng: np.random.Generator
    ) -> None:
        capacity, dim = shape
        sizes = (dim, *_HIDDEN_SIZES, latent_dim, *reversed(_HIDDEN_SIZES), dim)
        self.net = network.create_network(sizes, (ELU, ELU, LINEAR) * 2, capacity)
        network.initialize_weights(self.net, rng)
        self._settings = settings
        self._epochs = settings.first_epochs

    def fit(self, points: np.ndarray) -> np.ndarray:
        """Train to reconstruct `points`, one per row, and return their latent codes."""
        net, sample_count = self.net, len(points)
        inputs = network.get_activations(net, 0)
        inputs[:, :sample_count] = points.T
        network.restart_adam(net)
        network.fit(net, inputs, sample_count, self._epochs, self._settings.learning_rate)
        self._epochs = self._settings.epochs
        network.run_forward_range(net, sample_count, 0, _CODE_LAYER)
        return network.get_activations(net, _CODE_LAYER)[:, :sample_count].T.astype(
            float, order="C"
        )

    def decode(self, code: np.ndarray) -> np.ndarray:
        """Return the standardised point for the latent vector `code`."""
        return _decode(self.net, code)


@jit
def _decode(net: Network, code: np.ndarray) -> np.ndarray:
    """Run the decoder layers of `net` on the single latent vector `code`."""
    codes = network.get_activations(net, _CODE_LAYER)
    outputs = network.get_activations(net, 2 * _CODE_LAYER)
    for axis in range(len(code)):
        codes[axis, 0] = code[axis]
    network.run_forward_range(net, 1, _CODE_LAYER, 2 * _CODE_LAYER)
    return outputs[:, 0].astype(np.float64)


class PrincipalComponents:
    """The optimal linear reducer of the same latent dimension, recomputed by each `fit`."""

    def __init__(self, latent_dim: int) -> None:
        self._latent_dim = latent_dim

    def fit(self, points: np.ndarray) -> np.ndarray:
        """Fit principal axes to the centred `points`, one per row, and return their codes."""
        self._axes = np.linalg.svd(points, full_matrices=False).Vh[: self._latent_dim]
        return points @ self._axes.T

    def decode(self, code: np.ndarray) -> np.ndarray:
        """Return the centred point for the latent vector `code`."""
        return code @ self._axes
