"""The design matrix: a row for each sample, and a column for each input, the bias and each unit."""

import numpy as np

from streamrbf.batch.kernels import expand_rows
from streamrbf.jit.record import pad
from streamrbf.jit.vector import LANES, Array
from streamrbf.network.model import Network
from streamrbf.network.state import Samples

CHUNK = 2**22  # Numbers.


def set_units(network: Network, centers: Array, sharpness: float) -> None:
    """Put the draft's units at scaled centers, a row each."""
    net, m, d = network.net, len(centers), network.n_inputs
    if m > network.settings.max_units:
        raise ValueError(f"{m:,} centers are more than max_units={network.settings.max_units:,}.")
    net.draft.n_units = m
    net.draft.centers[:, :m] = centers[:, :d].T
    net.draft.sharpness[:m] = sharpness


def n_terms(network: Network) -> int:
    return network.n_inputs + 1 + network.net.draft.n_units


def design(network: Network, inputs: Array) -> Array:
    n = n_terms(network)
    terms = np.zeros((len(inputs), pad(n) + 2 * LANES))
    expand_rows(network.net, inputs, terms)
    return terms[:, :n]


def chunks(network: Network, n_rows: int) -> list[slice]:
    """Split the rows so that each part's design matrix stays small."""
    step = max(CHUNK // n_terms(network), 1)
    return [slice(start, start + step) for start in range(0, n_rows, step)]


def outputs(network: Network, inputs: Array) -> Array:
    """Return what the draft and the model's weights predict, in scaled units."""
    weights = network.net.model.weights[:, : n_terms(network)].T
    parts = chunks(network, len(inputs))
    return np.vstack([design(network, inputs[rows]) @ weights for rows in parts])


def take(samples: Samples, rows: Array | slice) -> Samples:
    return Samples(*(part[rows] for part in samples))
