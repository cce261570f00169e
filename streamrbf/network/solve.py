"""The output layer from a set of samples: ridge regression, with ridges chosen by the evidence.

MacKay (1992), Bayesian interpolation:  w = (ΦᵀVΦ + diag(ridge))⁻¹ ΦᵀV y
"""

import math
from typing import NamedTuple

from streamrbf.jit.compiler import allocating, kernel
from streamrbf.jit.linalg import (
    CHUNK,
    add_gram,
    back_substitute,
    cholesky,
    inverse_root,
    zero_row,
    zeros,
)
from streamrbf.jit.vector import Array, blocks
from streamrbf.network.basis import activate
from streamrbf.network.state import Layer, Net, Samples

LOWEST_RIDGE = 1e-12  # Of the samples' total weight. Lower, and rounding decides the fit.
LOWEST_UNIT_RIDGE = 1e-10
IDLE_RIDGE = 1e-3
SHARING = 0.1  # How many inputs' worth the common ridge counts in each input's own.


class Fit(NamedTuple):
    upper: Array  # The Cholesky factor of the normal equations.
    weights: Array
    squares: Array  # Per output: the weighted squared error,
    cost: Array  # and that plus the ridges' penalty.


@allocating
def normal_equations(net: Net, layer: Layer, samples: Samples) -> Array:
    """Return the weighted Gram matrix of the terms followed by the targets."""
    n, first_target = len(samples.weight), net.n_inputs + 1 + layer.n_units
    columns = first_target + net.n_outputs
    gram, chunk = zeros(columns, columns), zeros(CHUNK, columns + 16)
    for start in range(0, n, CHUNK):
        rows = min(CHUNK, n - start)
        for r in range(rows):
            activate(net, layer, samples.inputs[start + r], chunk[r])
            for output in range(net.n_outputs):
                chunk[r, first_target + output] = samples.targets[start + r, output]
        weigh_rows(chunk, rows, columns, samples.weight[start:])
        add_gram(chunk, rows, columns, gram)
    return gram


@kernel
def weigh_rows(chunk: Array, rows: int, columns: int, weight: Array) -> None:
    for r in range(rows):
        if weight[r] != 1.0:
            root = math.sqrt(weight[r])
            for k in blocks(columns):
                chunk[r, k] *= root


@allocating
def solve(net: Net, gram: Array, ridge: Array, n: int) -> Fit:
    """Solve for the n weights of every output."""
    upper = cholesky(gram, ridge, n, n + net.n_outputs)
    per_output = zeros(2, net.n_outputs)
    fit = Fit(upper, zeros(net.n_outputs, n + 8), per_output[0], per_output[1])
    for output in range(net.n_outputs):
        column, explained = n + output, 0.0
        back_substitute(upper, n, column, fit.weights[output])
        for i in range(n):
            explained += upper[i, column] ** 2
        squares = gram[column, column]
        fit.cost[output] = max(squares - explained, 1e-15 * squares, 1e-200)
        penalty = 0.0
        for i in range(n):
            penalty += ridge[i] * fit.weights[output, i] ** 2
        fit.squares[output] = max(fit.cost[output] - penalty, 1e-3 * fit.cost[output])
    return fit


@allocating
def _reweigh(net: Net, gram: Array, ridge: Array, n: int, fit: Fit, mass: float) -> Array:
    """MacKay's update: ridge = γ σ² / w², where γ counts the well-determined weights.

    The units share one ridge. Each input has its own, drawn toward that of all inputs.
    Returns each output's noise variance σ².
    """
    d, root = net.n_inputs, inverse_root(fit.upper, n)
    determined, power, variance = zero_row(n), zero_row(n), zero_row(n)
    noise, freedom = zero_row(net.n_outputs), mass
    for i in range(n):
        for k in blocks(i + 1):
            variance[k] += root[i, k] * root[i, k]
    for i in range(n):
        determined[i] = min(max(1.0 - ridge[i] * variance[i], 0.0), 1.0)
        freedom -= determined[i]
    for output in range(net.n_outputs):
        noise[output] = fit.squares[output] / max(freedom, 0.1 * mass)
    linear_count = linear_power = unit_count = unit_power = 1e-9
    for i in range(n):
        for output in range(net.n_outputs):
            power[i] += fit.weights[output, i] ** 2 / (noise[output] * net.n_outputs)
        if i < d:
            linear_count, linear_power = linear_count + determined[i], linear_power + power[i]
        elif i > d:
            unit_count, unit_power = unit_count + determined[i], unit_power + power[i]
    if n > d + 1:
        net.unit_ridge = min(max(unit_count / unit_power, LOWEST_UNIT_RIDGE * mass), 10.0 * mass)
    for i in range(n):
        if i > d:
            ridge[i] = net.unit_ridge
        elif i < d and gram[i, i] > 1e-200:
            own = (determined[i] + SHARING) / (power[i] + SHARING * linear_power / linear_count)
            ridge[i] = min(max(own, LOWEST_RIDGE * gram[i, i]), 10.0 * gram[i, i])
    return noise


@allocating
def choose_ridges(net: Net, gram: Array, n: int, mass: float) -> tuple[Array, Array]:
    """Return a ridge for each term and each output's noise variance. `mass` is the total weight."""
    d, ridge = net.n_inputs, zero_row(n)
    scarcity = ((d + 1) / mass) ** 4
    for i in range(n):
        if i > d:
            ridge[i] = max(net.unit_ridge, LOWEST_UNIT_RIDGE * mass)
        elif i == d:
            ridge[i] = 1e-9
        elif gram[i, i] > 1e-200:
            ridge[i] = gram[i, i] * (LOWEST_RIDGE + 0.1 * scarcity / (1.0 + scarcity))
        else:
            ridge[i] = IDLE_RIDGE
    _reweigh(net, gram, ridge, n, solve(net, gram, ridge, n), mass)
    return ridge, _reweigh(net, gram, ridge, n, solve(net, gram, ridge, n), mass)
