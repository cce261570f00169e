"""Placing centers without looking at the targets. All rows here are scaled."""

import itertools
import warnings

import numpy as np
from scipy.cluster.vq import kmeans2

from streamrbf.jit.vector import Array

KMEANS_ROUNDS = 20


def random_rows(inputs: Array, count: int, random: np.random.Generator) -> Array:
    """Return up to `count` distinct rows."""
    return random.permutation(np.unique(inputs, axis=0))[:count]


def kmeans(inputs: Array, count: int, random: np.random.Generator) -> Array:
    start = random_rows(inputs, count + 1, random)
    if len(start) <= count:
        return start
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "One of the clusters is empty")  # It keeps its center.
        return kmeans2(inputs, start[:count], KMEANS_ROUNDS, minit="matrix")[0]


def even(inputs: Array, count: int, random: np.random.Generator) -> Array:
    """Return the finest full grid that fits in `count`.

    If even the corners do not fit, each input takes `count` evenly spaced values, paired at
    random with those of the others: a Latin hypercube.
    """
    low, high = inputs.min(axis=0), inputs.max(axis=0)
    n_varied = int((low < high).sum())
    steps = int(count ** (1 / n_varied) + 1e-9) if n_varied else 2
    if steps < 2:
        return random.permuted(np.linspace(low, high, count), axis=0)
    axes = [np.linspace(a, b, steps if a < b else 1) for a, b in zip(low, high, strict=True)]
    return np.array(list(itertools.product(*axes)))


PLACEMENTS = {"random": random_rows, "kmeans": kmeans, "even": even}
