"""A damped Gauss-Newton step on the logarithms of the widths, and on the length of k-means' moves.

Marquardt (1963), An algorithm for least-squares estimation of nonlinear parameters:

    (JᵀJ + prior + damping) step = Jᵀ e - prior (θ - θ₀)
"""

import math

from streamrbf.jit.compiler import allocating, kernel
from streamrbf.jit.linalg import (
    CHUNK,
    add_gram,
    back_substitute,
    cholesky,
    clip,
    copy,
    dot,
    uniform,
    zero_row,
    zeros,
)
from streamrbf.jit.vector import Array, blocks, splat, total
from streamrbf.network.basis import activate, unit_pulls
from streamrbf.network.solve import Fit, normal_equations, solve, weigh_rows
from streamrbf.network.state import WIDTHS_PER_INPUT, Layer, Net, Samples
from streamrbf.network.widths import BOUND, relevance_gradient

PRIOR = 4.0  # The precision of a Gaussian prior on each logarithm, about its starting value.
MANY_ROWS = 1100  # From here on, a step rests on every other row.
LEAST_DAMPING, MOST_DAMPING = 1e-4, 10.0


@allocating
def _main_output(net: Net, fit: Fit, noise: Array, n: int) -> Array:
    """Return a mix of the outputs, each over its noise, that leans on the units the most."""
    first, mix, weights = net.n_inputs + 1, zero_row(net.n_outputs), zero_row(n + 8)
    for output in range(net.n_outputs):
        share = (uniform(output, net.seen) - 0.5 + 1e-9) / math.sqrt(noise[output])
        for term in range(first, n):
            weights[term] += share * fit.weights[output, term]
    for output in range(net.n_outputs):  # One step of power iteration, from a random start.
        mix[output] = dot(fit.weights[output], weights, n) / math.sqrt(noise[output])
    length = math.sqrt(dot(mix, mix, net.n_outputs)) + 1e-300
    for output in range(net.n_outputs):
        mix[output] /= length * math.sqrt(noise[output])
    return mix


@allocating
def _linearize(net: Net, layer: Layer, samples: Samples, fit: Fit, noise: Array) -> Array:
    """Return the Gram matrix of the terms, the output's derivatives and the target."""
    d, m, rows_in_all = net.n_inputs, layer.n_units, len(samples.weight)
    n = d + 1 + m
    mix, weights = _main_output(net, fit, noise, n), zero_row(n + 8)
    for output in range(net.n_outputs):
        for k in blocks(n):
            weights[k] += mix[output] * fit.weights[output, k]
    columns, pull, distance = n + m + d + 2, net.now.pull, net.now.distance
    gram, chunk = zeros(columns, columns), zeros(CHUNK, columns + 16)
    stride, weight = 2 if rows_in_all >= MANY_ROWS else 1, zero_row(CHUNK)
    for start in range(net.seen % stride, rows_in_all, stride * CHUNK):
        rows = min(CHUNK, (rows_in_all - start + stride - 1) // stride)
        for r in range(rows):
            sample = start + stride * r
            row, z, weight[r] = chunk[r], samples.inputs[sample], stride * samples.weight[sample]
            activate(net, layer, z, row)
            unit_pulls(net, layer, row, weights, pull)
            by_sharpness = row[n:]
            for k in blocks(m):
                by_sharpness[k] = pull[k] * distance[k]
            for i in range(d):
                row[n + m + i] = relevance_gradient(net, layer, z, pull, m, i)
            by_move = splat(0.0)
            for k in blocks(m):
                along = splat(0.0)
                for i in range(len(layer.moves)):
                    along += layer.relevance[i] * (layer.centers[i, k] - z[i]) * layer.moves[i, k]
                by_move += pull[k] * along
            row[columns - 2] = 2.0 * total(by_move)
            row[columns - 1] = dot(mix, samples.targets[sample], net.n_outputs)
        weigh_rows(chunk, rows, columns, weight)
        add_gram(chunk, rows, columns, gram)
    return gram


@allocating
def _deviations(net: Net, layer: Layer, deviation: Array) -> float:
    """Fill in each logarithm's distance from its prior mean. Return the prior's penalty."""
    m, varied = layer.n_units, 0
    for i in range(net.n_inputs):
        varied += layer.relevance[i] > 0.0
    for unit in range(m):
        deviation[unit] = math.log(layer.sharpness[unit] * net.rules.width**2)
    for i in range(net.n_inputs):
        deviation[m + i] = (
            math.log(layer.relevance[i] * varied) if layer.relevance[i] > 0.0 else 0.0
        )
    return PRIOR * dot(deviation, deviation, m + net.n_inputs)


@kernel
def _misfit(net: Net, fit: Fit, noise: Array) -> float:
    misfit = 0.0
    for output in range(net.n_outputs):
        misfit += fit.cost[output] / noise[output]
    return misfit


@allocating
def tune_widths(
    net: Net, samples: Samples, gram: Array, ridge: Array, fit: Fit, noise: Array
) -> tuple[Array, Fit]:
    """Step the draft's widths if that lowers the cost. Return the Gram matrix and fit that hold."""
    layer, d, m = net.draft, net.n_inputs, net.draft.n_units
    n, n_widths, learned = d + 1 + m, m + d, net.rules.widths <= WIDTHS_PER_INPUT
    unknowns = n + n_widths + 1
    system, deviation = _linearize(net, layer, samples, fit, noise), zero_row(n_widths)
    misfit = _misfit(net, fit, noise)
    to_beat = misfit + _deviations(net, layer, deviation)
    penalties, step, start = zero_row(unknowns), zero_row(unknowns), zero_row(len(layer.block))
    copy(layer.block, start)
    for i in range(n):
        penalties[i] = ridge[i]
    for j in range(n_widths):
        system[n + j, unknowns] -= PRIOR * deviation[j]
    # Unless the samples object, the centers go a third of k-means' way.
    system[unknowns - 1, unknowns] += 0.3 * (PRIOR + net.damping * misfit / net.n_outputs)
    for _ in range(2):
        for j in range(n_widths + 1):
            free = learned or j >= n_widths
            penalties[n + j] = PRIOR + net.damping * misfit / net.n_outputs if free else 1e100
        back_substitute(
            cholesky(system, penalties, unknowns, unknowns + 1), unknowns, unknowns, step
        )
        for j in range(n_widths):
            factor = math.exp(clip(step[n + j], 1.0))
            if j < m:
                layer.sharpness[j] = min(max(layer.sharpness[j] * factor, 1e-12), 1e12)
            else:
                layer.relevance[j - m] = min(layer.relevance[j - m] * factor, BOUND)
        for unit in range(m):
            for i in range(len(layer.moves)):
                layer.centers[i, unit] += clip(step[unknowns - 1], 1.0) * layer.moves[i, unit]
        trial = normal_equations(net, layer, samples)
        trial_fit = solve(net, trial, ridge, n)
        if _misfit(net, trial_fit, noise) + _deviations(net, layer, deviation) < to_beat:
            net.damping = max(net.damping / 3.0, LEAST_DAMPING)
            return trial, trial_fit
        net.damping = min(6.0 * max(net.damping, LEAST_DAMPING), MOST_DAMPING)
        copy(start, layer.block)
    return gram, fit
