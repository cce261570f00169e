"""The output layer for a given hidden layer. Each output learns from the rows that have it."""

import numpy as np
from scipy import linalg
from scipy.spatial import KDTree

from streamrbf.batch.design import chunks, design, n_terms, outputs, take
from streamrbf.batch.kernels import SOLVE, solve_by_evidence
from streamrbf.batch.plan import Plan
from streamrbf.jit.vector import Array
from streamrbf.network.lms import LMS_RIDGE
from streamrbf.network.model import Network
from streamrbf.network.state import Samples


def solve_weights(network: Network, samples: Samples, plan: Plan) -> None:
    """Set the model's weights for the draft layer."""
    weights, known = network.net.model.weights, ~np.isnan(samples.targets)
    groups: dict[bytes, list[int]] = {}
    for output in range(network.n_outputs):
        groups.setdefault(known[:, output].tobytes(), []).append(output)
    weights[:] = 0.0
    for group in groups.values():
        rows = known[:, group[0]]
        if not rows.any():
            continue
        part = samples if rows.all() else take(samples, rows)
        if plan.weights == "targets":
            solved = _nearest_targets(network, part, group)
        elif plan.by_evidence:
            solved = _evidence_ridge(network, part, group)
        else:
            solved = _least_squares(network, part, group, plan.ridge or 0.0)
        weights[group, : n_terms(network)] = solved


def completed(network: Network, samples: Samples) -> Samples:
    """Return samples in which the model's predictions stand in for missing targets."""
    if not np.isnan(samples.targets).any():
        return samples
    targets = samples.targets.copy()
    used = targets[:, : network.n_outputs]
    np.copyto(used, outputs(network, samples.inputs), where=np.isnan(used))
    return samples._replace(targets=targets)


def _evidence_ridge(network: Network, samples: Samples, group: list[int]) -> Array:
    if len(group) < network.n_outputs:  # The kernel solves for all outputs, so repeat the group's.
        targets = np.zeros_like(samples.targets)
        targets[:, : network.n_outputs] = samples.targets[:, np.resize(group, network.n_outputs)]
        samples = samples._replace(targets=targets)
    mass = samples.weight.sum()
    weights = solve_by_evidence(network.net, samples, mass, SOLVE)
    if network.settings.solver == "lms" and network.net.unit_ridge < LMS_RIDGE * mass:
        return _least_squares(network, samples, list(range(len(group))), LMS_RIDGE * mass)
    return weights[: len(group), : n_terms(network)]


def _least_squares(network: Network, samples: Samples, group: list[int], ridge: float) -> Array:
    """Return the shortest weights of least cost, by way of a QR factor that grows in chunks."""
    n, first = n_terms(network), network.n_inputs + 1
    upper = np.sqrt(ridge) * np.eye(n - first, n + len(group), first)
    for rows in chunks(network, len(samples.weight)):
        block = np.hstack([design(network, samples.inputs[rows]), samples.targets[rows, group]])
        upper = np.linalg.qr(np.vstack([upper, np.sqrt(samples.weight[rows, None]) * block]), "r")
    return linalg.lstsq(upper[:, :n], upper[:, n:], cond=n * np.finfo(float).eps)[0].T


def _nearest_targets(network: Network, samples: Samples, group: list[int]) -> Array:
    """Give each unit the mean target of the samples nearest to it. Equal centers share theirs."""
    layer, d = network.net.draft, network.n_inputs
    weights = np.zeros((len(group), n_terms(network)))
    if not layer.n_units:
        return weights
    places, place_of_unit = np.unique(
        layer.centers[:, : layer.n_units].T, axis=0, return_inverse=True
    )
    inputs, targets = samples.inputs[:, :d], samples.targets[:, group]
    nearest = KDTree(places).query(inputs)[1]
    mass = np.bincount(nearest, samples.weight, len(places))
    means = np.zeros((len(places), len(group)))
    np.add.at(means, nearest, targets * (samples.weight / mass[nearest])[:, None])
    if (lonely := mass == 0).any():
        means[lonely] = targets[KDTree(inputs).query(places[lonely])[1]]
    weights[:, d + 1 :] = means[place_of_unit].T
    return weights
