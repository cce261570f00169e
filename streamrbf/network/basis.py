"""The radial functions, and the hidden layer's forward pass.

Broomhead and Lowe (1988), Multivariable functional interpolation and adaptive networks:

    terms = (z, 1, φ(r₁), ..., φ(rₘ)),  rₖ² = sharpness[k] Σ relevance[i] (z[i] - centers[i, k])²
"""

import math

from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.lanes import exp
from streamrbf.jit.vector import (
    Array,
    Vector,
    blocks,
    least,
    log,
    maximum,
    positions,
    splat,
    sqrt,
    total,
    where,
)
from streamrbf.network.state import (
    GAUSSIAN,
    INVERSE_MULTIQUADRIC,
    MULTIQUADRIC,
    THIN_PLATE,
    TREND_CONSTANT,
    TREND_LINEAR,
    WIDTHS_PER_INPUT,
    Layer,
    Net,
)


@inlined
def radial(basis: int, u: Vector) -> tuple[Vector, Vector]:
    """Return φ and dφ/du at u = r²."""
    if basis == GAUSSIAN:
        value = exp(-0.5 * u)
        return value, -0.5 * value
    if basis == MULTIQUADRIC:
        value = sqrt(1.0 + u)
        return value, 0.5 / value
    if basis == INVERSE_MULTIQUADRIC:
        value = 1.0 / sqrt(1.0 + u)
        return value, -0.5 * value * value * value
    if basis == THIN_PLATE:
        logarithm = log(maximum(u, 1e-30))
        return 0.5 * u * logarithm, 0.5 * (logarithm + 1.0)  # r² ln r
    decay = exp(-1.0 * u)
    value = 2.0 * decay / (1.0 + decay)  # 2 / (1 + e^u)
    return value, value * (0.5 * value - 1.0)


@inlined
def measure(net: Net, layer: Layer, z: Array, distance: Array) -> None:
    """Fill in each unit's squared distance from z."""
    centers, relevance, shape = layer.centers, layer.relevance, layer.shape
    n_inputs, shaped = net.n_inputs, net.rules.widths == WIDTHS_PER_INPUT
    for k in blocks(layer.n_units):
        squares = splat(0.0)
        for i in range(n_inputs):
            offset = z[i] - centers[i, k]
            if shaped:
                squares += relevance[i] * shape[i, k] * offset * offset
            else:
                squares += relevance[i] * offset * offset
        distance[k] = squares


@kernel
def activate(net: Net, layer: Layer, z: Array, terms: Array) -> None:
    """Write z, the bias and the activations into terms, and zeros to the end of that block."""
    rules, n_inputs, n_units = net.rules, net.n_inputs, layer.n_units
    distance, slope, sharpness = net.now.distance, net.now.slope, layer.sharpness
    measure(net, layer, z, distance)
    linear = 1.0 if rules.trend == TREND_LINEAR else 0.0
    for k in blocks(n_inputs):
        terms[k] = linear * z[k]
    terms[n_inputs] = 1.0 if rules.trend >= TREND_CONSTANT else 0.0

    shift = 0.0
    if rules.normalize and rules.basis == GAUSSIAN:
        # A common factor cancels, so take it out before every activation underflows.
        shift = math.inf
        for k in blocks(n_units):
            u = where(positions(k) < float(n_units), sharpness[k] * distance[k], math.inf)
            shift = min(shift, least(u))

    units, basis, added = terms[n_inputs + 1 :], rules.basis, splat(0.0)
    for k in blocks(n_units):
        live = positions(k) < float(n_units)
        value, derivative = radial(basis, where(live, sharpness[k] * distance[k] - shift, 0.0))
        units[k] = where(live, value, 0.0)
        slope[k] = where(live, derivative, 0.0)
        added += abs(units[k])
    if rules.normalize:
        share = 1.0 / max(total(added), 1e-200)
        for k in blocks(n_units):
            units[k] *= share
            slope[k] *= share
    for k in blocks(1):
        units[-(-n_units // 8) * 8 :][k] = splat(0.0)


@inlined
def unit_pulls(net: Net, layer: Layer, terms: Array, weights: Array, pull: Array) -> None:
    """After `activate`: the derivative of weights @ terms by each unit's `distance`."""
    first, slope, sharpness = net.n_inputs + 1, net.now.slope, layer.sharpness
    unit_weights, mean = weights[first:], 0.0
    if net.rules.normalize:  # Raising one share lowers the others.
        for unit in range(layer.n_units):
            mean += unit_weights[unit] * terms[first + unit]
    for k in blocks(layer.n_units):
        pull[k] = (unit_weights[k] - mean) * slope[k] * sharpness[k]
