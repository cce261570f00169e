"""The output layer from a set of samples: ridge regression, with ridges chosen by the evidence."""

from __future__ import annotations

import math
from typing import NamedTuple

from streamrbf.core.basis import activate
from streamrbf.core.compiler import allocating, kernel
from streamrbf.core.growth import move_unit
from streamrbf.core.linalg import (
    add_gram,
    back_substitute,
    cholesky,
    dot,
    invert_upper,
    outer_square,
    zero_row,
    zeros,
)
from streamrbf.core.state import Layer, Net, Samples
from streamrbf.core.survey import CHUNK
from streamrbf.core.vector import Array, blocks

LOWEST_RIDGE = 1e-12  # Of the samples' total weight. Lower, and rounding decides the fit.
LOWEST_UNIT_RIDGE = 1e-10
IDLE_RIDGE = 1e-3
SIGNIFICANT = 2.0


class Fit(NamedTuple):
    upper: Array  # The Cholesky factor of the normal equations.
    weights: Array
    cost: Array  # Per output: squared error plus the ridges' penalty.
    noise: Array  # Per output: the variance of the noise.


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
    fit = Fit(upper, zeros(net.n_outputs, n + 8), zero_row(net.n_outputs), zero_row(net.n_outputs))
    for output in range(net.n_outputs):
        column, explained = n + output, 0.0
        back_substitute(upper, n, column, fit.weights[output])
        for i in range(n):
            explained += upper[i, column] ** 2
        fit.cost[output] = max(gram[column, column] - explained, 1e-15 * gram[column, column], 1e-200)
    return fit


@allocating
def reweigh_ridges(net: Net, gram: Array, ridge: Array, n: int, fit: Fit, mass: float) -> None:
    """MacKay's update: ridge = γ σ² / w², where γ counts the well-determined weights.

    The units share one ridge. Each input has its own, drawn toward that of all inputs.
    """
    d, root = net.n_inputs, invert_upper(fit.upper, n)
    determined, power = zero_row(n), zero_row(n)
    used = 0.0
    for i in range(n):
        determined[i] = min(max(1.0 - ridge[i] * dot(root[i], root[i], n), 0.0), 1.0)
        used += determined[i]
    for output in range(net.n_outputs):
        penalty = 0.0
        for i in range(n):
            penalty += ridge[i] * fit.weights[output, i] ** 2
        squares = max(fit.cost[output] - penalty, 1e-3 * fit.cost[output])
        fit.noise[output] = squares / max(mass - used, 0.1 * mass)
        for i in range(n):
            power[i] += fit.weights[output, i] ** 2 / (fit.noise[output] * net.n_outputs)

    linear_count = linear_power = unit_count = unit_power = 1e-9
    for i in range(n):
        if i < d:
            linear_count, linear_power = linear_count + determined[i], linear_power + power[i]
        elif i > d:
            unit_count, unit_power = unit_count + determined[i], unit_power + power[i]
    if n > d + 1:
        net.unit_ridge = min(max(unit_count / unit_power, LOWEST_UNIT_RIDGE * mass), 10.0 * mass)
    for i in range(n):
        if i > d:
            ridge[i] = net.unit_ridge
        elif i < d and gram[i, i] > 0.0:
            own = (determined[i] + SHARING) / (power[i] + SHARING * linear_power / linear_count)
            ridge[i] = min(max(own, LOWEST_RIDGE * gram[i, i]), 10.0 * gram[i, i])


SHARING = 0.1


@allocating
def prune(net: Net, layer: Layer, gram: Array, ridge: Array, fit: Fit) -> Array:
    """Drop units, least significant first, until the rest fit the budget and earn their place.

    Dropping term k raises the cost by w[k]² / P[k, k]. Returns the Gram matrix of what is left.
    """
    first = net.n_inputs + 1
    n = first + layer.n_units
    covariance, weights = outer_square(invert_upper(fit.upper, n), n), fit.weights
    dropped, left = zero_row(n + net.n_outputs), layer.n_units
    while left:
        weakest, lowest, lowest_margin = 0, math.inf, math.inf
        for term in range(first, n):
            if not dropped[term]:
                loss, variance = 0.0, max(covariance[term, term], 1e-200)
                for output in range(net.n_outputs):
                    loss += weights[output, term] ** 2 / (variance * fit.noise[output])
                if loss < lowest or weakest == 0:
                    # By chance alone, a useless unit would cost its share of a degree of freedom.
                    chance = max(1.0 - ridge[term] * variance, 0.05) * net.n_outputs
                    weakest, lowest, lowest_margin = term, loss, loss / chance
        if left <= net.rules.max_units and lowest_margin > 1.0 + (SIGNIFICANT - 1.0) / math.sqrt(net.n_outputs):
            break
        dropped[weakest], left = 1.0, left - 1
        pivot = max(covariance[weakest, weakest], 1e-200)
        for output in range(net.n_outputs):
            share = weights[output, weakest] / pivot
            for k in blocks(n):
                weights[output, k] -= share * covariance[weakest, k]
        for term in range(first, n):
            if not dropped[term]:
                share = covariance[term, weakest] / pivot
                for k in blocks(n):
                    covariance[term, k] -= share * covariance[weakest, k]

    columns = n + net.n_outputs
    smaller, row = zeros(columns, columns), 0
    for i in range(columns):
        if not dropped[i]:
            column = row
            for j in range(i, columns):
                smaller[row, column] = gram[i, j]
                column += 0 if dropped[j] else 1
            if first <= i < n:
                move_unit(layer, i - first, row - first)
            row += 1
    layer.n_units = left
    return smaller
