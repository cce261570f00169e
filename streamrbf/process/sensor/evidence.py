"""Bayesian regression under drifting noise, with all variances chosen by the evidence.

MacKay (1992), Bayesian interpolation: a variance is the sum of its squared effects over the number
of them that the data determine. Each is drawn toward a default, so that few labels cannot overfit
it. Labels are taken in blocks, between which the drift is independent.
"""

from typing import NamedTuple

import numpy as np

from streamrbf.jit.vector import LANES, Array
from streamrbf.process.sensor import loops
from streamrbf.process.sensor.drift import wild_variance
from streamrbf.process.sensor.state import FAR, Variances
from streamrbf.signals.doubt import FREEDOM

BLOCK = 64
LEAST, MOST = 1e-8, 1e4  # Variances, in the labels' scale.
# A default variance as a share of the labels' squared error, and the labels it is worth.
DRIFT_DEFAULT, DRIFT_WORTH = 0.1, 0.5
NOISE_DEFAULT, NOISE_WORTH = 0.5, 1.0


class Posterior(NamedTuple):
    weights: Array
    covariance: Array
    determined: Array  # The share of each weight's prior variance that the labels removed.
    pull: Array  # K⁻¹ (y - X w), for each label.
    precision: Array  # K⁻¹, by block.
    solved: Array  # K⁻¹ X


class Evidence:
    """Labels in time order, with the variance that is known to blur each."""

    def __init__(self, ages: Array, labels: Array, ignorance: Array) -> None:
        self.ages, self.labels, self.ignorance = ages, labels, ignorance
        blocks = -(-len(labels) // BLOCK)
        self.shape = blocks, -(-len(labels) // blocks)
        self.spare = self.shape[0] * self.shape[1] - len(labels)  # Empty places in the first block.
        self.live = self.blocked(np.ones(len(labels)))
        self.errors = labels  # Of each label, as foreseen by all the others,
        self.expected = np.ones(len(labels))  # and the variance of that.

    def blocked(self, table: Array) -> Array:
        padded = np.concatenate([np.zeros((self.spare, *table.shape[1:])), table])
        return padded.reshape(*self.shape, *table.shape[1:])

    def flat(self, blocked: Array) -> Array:
        return blocked.reshape(self.live.size, *blocked.shape[2:])[self.spare :]

    @property
    def extra_noise(self) -> Array:
        return self.ignorance + wild_variance(self.errors**2, self.expected)

    def place(self, places: Array) -> None:
        """Set where the labels lie, in coordinates whose distances the drift goes by."""
        z, ages = self.blocked(places), self.blocked(self.ages)
        products, squares = z @ z.swapaxes(1, 2), (z * z).sum(axis=2)
        distances = squares[:, :, None] + squares[:, None] - 2.0 * products
        self.kernels = np.empty((products.size, LANES))
        ages = np.abs(ages[:, :, None] - ages[:, None])
        loops.correlate_drifts(ages.ravel(), distances.ravel(), products.ravel(), self.kernels)
        first = self.kernels.reshape(*products.shape, LANES)[0]
        first[: self.spare] = first[:, : self.spare] = 0.0

    def solve(self, design: Array, prior: Array, variances: Variances) -> Posterior:
        size = self.shape[1]
        noise = self.blocked(self.extra_noise) + variances.noise
        precision = (self.kernels @ variances.drift).reshape(-1, size, size)
        loops.invert_each(precision, noise)
        solved, root = self.flat(precision @ self.blocked(design)), np.sqrt(prior)
        shrunk = design.T @ solved * root * root[:, None]
        # Rounding must not outweigh the prior.
        loops.invert_each(shrunk[None], 1.0 + 1e-12 * np.diag(shrunk)[None])
        weights = root * (shrunk @ (root * (self.labels @ solved)))
        pull = self.flat(precision @ self.blocked(self.labels - design @ weights)[..., None])[:, 0]
        determined = (1.0 - np.diag(shrunk)).clip(0.0, 1.0)
        uncertainty = shrunk * root * root[:, None]
        return Posterior(weights, uncertainty, determined, pull, precision, solved)

    def drift(self, posterior: Posterior, variances: Array) -> Array:
        """Return the part of each label that drifts of these variances explain."""
        covariance = (self.kernels @ variances).reshape(*self.shape, -1)
        return self.flat(covariance @ self.blocked(posterior.pull)[..., None])[:, 0]

    def adapt(self, posterior: Posterior, variances: Variances) -> float:
        """Improve the variances and the labels' weights. Return the error of a next label."""
        solved, pull = self.blocked(posterior.solved), self.blocked(posterior.pull)
        explained = self.blocked(posterior.solved @ posterior.covariance) @ solved.swapaxes(1, 2)
        left = posterior.precision - explained
        own = self.flat(np.einsum("bii->bi", left))
        own = np.maximum(own, 1e-9 * self.flat(np.einsum("bii->bi", posterior.precision)))
        self.expected = np.maximum(1.0 / own - self.extra_noise, variances.noise) + self.ignorance
        self.errors = (posterior.pull / own).clip(-FAR, FAR)

        drift, noise = variances.drift, variances.noise
        error = np.minimum(self.errors**2, FREEDOM * self.expected).mean()
        effects = drift**2 * ((pull[:, :, None] * pull[:, None]).ravel() @ self.kernels)
        counts = drift * np.maximum(left.ravel() @ self.kernels, 0.0)
        drift[:] = drawn(effects, counts, DRIFT_DEFAULT * error, DRIFT_WORTH)
        effect, count = noise**2 * posterior.pull @ posterior.pull, noise * own.sum()
        variances.noise = float(drawn(effect, count, NOISE_DEFAULT * error, NOISE_WORTH))
        return error


def drawn(effects: Array, counts: Array, default: Array | float, worth: Array | float) -> Array:
    return np.clip((effects + worth * default) / (counts + worth), LEAST, MOST)
