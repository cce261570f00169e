"""How fast a healthy plant wanders, in each of some directions.

Each is a random walk under noise (Harvey 1989, Forecasting, structural time series models and the
Kalman filter), fitted to the slowest cosines of the log, whose variances are R + q / ω².
"""

from typing import NamedTuple

import numpy as np
from scipy import fft, linalg, ndimage, special

from streamrbf.jit.vector import Array

SLOWEST, COSINES = 4, 24
JUMPY = 3.0  # A mean square of changes, over what their median suggests.
FASTEST = 0.05


class Wandering(NamedTuple):
    loadings: Array  # From the tags to the directions, a row each,
    patterns: Array  # and back.
    steps: Array  # The variance q.
    gains: Array  # Of the Kalman filter, and 0 where the plant jumps between modes.


def _jumps(along: Array) -> Array:
    jumpy = np.zeros(along.shape[1], dtype=bool)
    along = ndimage.median_filter(along, (3, 1))  # A spike is no jump.
    for lag in (lag for lag in (4, 16, 64) if 16 * lag <= len(along)):
        means = ndimage.uniform_filter1d(along, lag, axis=0)
        squares = (means[lag:] - means[:-lag]) ** 2
        jumpy |= squares.mean(axis=0) >= JUMPY * np.median(squares, axis=0) / 0.455
    return jumpy


def wandering(z: Array) -> Wandering:
    """`z` is standardized and complete."""
    (n, d), cosines = z.shape, fft.dct(z, axis=0, norm="ortho")
    # The directions are chosen by some cosines, and tested fairly by the others.
    order = np.arange(n)
    choosing = (order > SLOWEST) & (order % 2 == 1)
    tested = order[~choosing][1 : COSINES + 1]
    slow, quick = cosines[choosing & (order < n // 8)], cosines[n // 8 :]
    noise = quick.T @ quick / len(quick)
    noise += np.diag(1e-10 + (1e-6 + (d / n) ** 2) * np.diag(noise))
    slow = slow / np.arange(SLOWEST, SLOWEST + len(slow))[:, None] ** 0.5
    vectors = linalg.eigh(slow.T @ slow, noise)[1]
    jumpy = _jumps(along := z @ vectors)
    vectors[:, ~jumpy] -= vectors[:, jumpy] @ np.linalg.lstsq(along[:, jumpy], along[:, ~jumpy])[0]
    squares, omega = (cosines[tested] @ vectors) ** 2 + 1e-30, np.pi / n * tested
    ratios = (np.pi / n * 2.0 ** np.arange(-2.0, 8.0, 0.5)) ** 2  # q / R
    shapes = 1.0 + ratios[:, None] / omega**2
    noises = (1.0 / shapes) @ squares / COSINES
    likelihood = -0.5 * (COSINES * np.log(noises) + np.log(shapes).sum(axis=1)[:, None])
    chances = special.softmax(likelihood, axis=0)
    # What holds for the other directions is the prior for each.
    prior = chances.mean(axis=1) + 0.2 / len(ratios)
    chances = special.softmax(likelihood + np.log(prior)[:, None], axis=0)
    steps = (chances * ratios[:, None] * noises).sum(axis=0)
    gains = np.exp(0.5 * np.log(ratios) @ chances).clip(max=FASTEST) * ~jumpy
    return Wandering(vectors.T, np.linalg.inv(vectors), steps, gains)
