"""RLS: choosing which units stay, by backward elimination.

Hassibi and Stork (1993), Second order derivatives for network pruning: optimal brain surgeon.
"""

import math

from streamrbf.jit.compiler import allocating
from streamrbf.jit.linalg import invert, zero_row, zeros
from streamrbf.jit.vector import Array, blocks
from streamrbf.network.growth import move_unit
from streamrbf.network.solve import solve
from streamrbf.network.state import Layer, Net

LENIENCY = 16.0
SIGNIFICANT = 2.0  # A unit stays if it is worth this many times what chance would make it.


@allocating
def prune(net: Net, layer: Layer, gram: Array, ridge: Array, noise: Array) -> Array:
    """Drop units, least significant first, until the rest fit the budget and earn their place.

    Dropping term k raises the cost by w[k]² / P[k, k]. Returns the Gram matrix of what is left.
    """
    first = net.n_inputs + 1
    n = first + layer.n_units
    fit = solve(net, gram, ridge, n)
    covariance, weights = invert(fit.upper, n), fit.weights
    # Where the units together explain much, weak ones may stay: tuning can make them useful.
    unexplained = 0.0
    for output in range(net.n_outputs):
        by_units = 0.0
        for term in range(first, n):
            by_units += fit.upper[term, n + output] ** 2
        unexplained += fit.cost[output] / (fit.cost[output] + by_units) / net.n_outputs
    significant = (1.0 + (SIGNIFICANT - 1.0) / math.sqrt(net.n_outputs)) * unexplained**LENIENCY
    dropped, left = zero_row(n + net.n_outputs), layer.n_units
    while left:
        weakest, lowest, lowest_margin = 0, math.inf, math.inf
        for term in range(first, n):
            if not dropped[term]:
                loss, variance = 0.0, max(covariance[term, term], 1e-200)
                for output in range(net.n_outputs):
                    loss += weights[output, term] ** 2 / (variance * noise[output])
                if loss < lowest or weakest == 0:
                    # By chance alone, a useless unit would cost its share of a degree of freedom.
                    chance = max(1.0 - ridge[term] * variance, 0.05) * net.n_outputs
                    weakest, lowest, lowest_margin = term, loss, loss / chance
        if left <= net.rules.max_units and lowest_margin > significant:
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
