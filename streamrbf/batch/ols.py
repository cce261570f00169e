"""Forward selection of centers by orthogonal least squares.

Chen, Cowan and Grant (1991), Orthogonal least squares learning algorithm for radial basis
function networks. The bias and the linear path are in the model from the start.
"""

import dataclasses
from collections.abc import Callable

import numpy as np
from scipy import linalg

from streamrbf.batch.centers import random_rows
from streamrbf.batch.design import design, set_units
from streamrbf.jit.vector import Array
from streamrbf.network.model import Network
from streamrbf.network.state import Samples

CANDIDATES = 1000
DEPENDENT = 1e-16  # A column with less of its squared length left adds nothing new.
EXACT = 1e-24  # A mean squared error, in scaled units.


def select_centers(
    network: Network,
    samples: Samples,
    sharpness: float,
    goal: Array,
    random: np.random.Generator,
    advance: Callable[[], object],
) -> Array:
    """Return centers in the order picked, until each output's mean squared error meets its goal."""
    d, budget = network.n_inputs, network.settings.max_units
    candidates = random_rows(samples.inputs, max(CANDIDATES, 2 * budget), random)
    root = np.sqrt(samples.weight / samples.weight.sum())[:, None]
    terms = design(_network_of(network, candidates, sharpness), samples.inputs)
    terms *= root
    columns, residual = np.asfortranarray(terms[:, d + 1 :]), root * samples.targets
    residual, trend = residual[:, : network.n_outputs], linalg.orth(terms[:, : d + 1])
    del terms
    least = DEPENDENT * np.einsum("ij,ij->j", columns, columns)
    picked: list[int] = []
    basis = trend
    while True:
        # Modified Gram-Schmidt: take what is in the model out of the targets and all candidates.
        residual = residual - basis @ (basis.T @ residual)
        if basis.size:
            columns = linalg.blas.dgemm(-1.0, basis, basis.T @ columns, 1.0, columns, overwrite_c=1)
        if len(picked) == budget or ((residual**2).sum(axis=0) <= np.maximum(goal, EXACT)).all():
            break
        # A column q would remove (qᵀ r)² / qᵀq of the squared error.
        lengths = np.einsum("ij,ij->j", columns, columns)
        removed = ((residual.T @ columns) ** 2).sum(axis=0) / np.where(
            lengths > least, lengths, np.inf
        )
        best = int(removed.argmax())
        if removed[best] <= EXACT:
            break
        picked.append(best)
        basis = columns[:, [best]] / np.sqrt(lengths[best])
        advance()
    return candidates[picked]


def _network_of(network: Network, candidates: Array, sharpness: float) -> Network:
    """Return a network with a unit at each candidate. Normalizing would tie them together."""
    settings = dataclasses.replace(
        network.settings,
        max_units=len(candidates),
        solver="lms",
        widths="fixed",
        memory=0,
        normalize=False,
    )
    scratch = Network(settings, network.n_inputs)
    set_units(scratch, candidates, sharpness)
    scratch.net.draft.relevance[:] = network.net.draft.relevance
    return scratch
