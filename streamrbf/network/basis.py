"""The radial functions, and the hidden layer's forward pass.

Broomhead and Lowe (1988), Multivariable functional interpolation and adaptive networks:

    terms = (z, 1, φ(r₁), ..., φ(rₘ)),  rₖ² = sharpness[k] Σ relevance[i] (z[i] - centers[i, k])²
"""

import math

from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.lanes import exp
from streamrbf.jit.vector import (
    LANES,
    Array,
    Vector,
    block,
    blocks,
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
def _add_square(layer: Layer, z: Array, i: int, k: slice, shaped: bool, sums: Vector) -> Vector:
    offset = z[i] - layer.centers[i, k]
    weighted = layer.relevance[i] * offset
    return sums + (weighted * layer.shape[i, k] if shaped else weighted) * offset


@inlined
def _measure(net: Net, layer: Layer, z: Array, distance: Array, shaped: bool) -> None:
    last = (layer.n_units - 1) // LANES * LANES
    for start in range(0, layer.n_units, 3 * LANES):  # Three sums hide each other's latency.
        p, q, r = block(start), block(min(start + LANES, last)), block(min(start + 2 * LANES, last))
        a = b = c = splat(0.0)
        for i in range(net.n_inputs):
            a = _add_square(layer, z, i, p, shaped, a)
            b = _add_square(layer, z, i, q, shaped, b)
            c = _add_square(layer, z, i, r, shaped, c)
        distance[p], distance[q], distance[r] = a, b, c


@kernel
def measure(net: Net, layer: Layer, z: Array, distance: Array) -> None:
    """Fill in each unit's squared distance from z."""
    if net.rules.widths == WIDTHS_PER_INPUT:  # A constant takes the choice out of the loop.
        _measure(net, layer, z, distance, True)
    else:
        _measure(net, layer, z, distance, False)


@inlined
def _respond(net: Net, layer: Layer, units: Array, basis: int, shift: float) -> None:
    distance, slope, n_units = net.now.distance, net.now.slope, layer.n_units
    for k in blocks(n_units):
        units[k], slope[k] = radial(basis, layer.sharpness[k] * distance[k] - shift)
    if n_units % LANES:
        k = block(n_units - n_units % LANES)
        live = positions(k) < float(n_units)
        units[k], slope[k] = where(live, units[k], 0.0), where(live, slope[k], 0.0)


@kernel
def _respond_by_rules(net: Net, layer: Layer, units: Array) -> None:
    rules, now, n_units, shift = net.rules, net.now, layer.n_units, 0.0
    if rules.normalize and rules.basis == GAUSSIAN:
        # A common factor cancels, so take it out before every activation underflows.
        shift = math.inf
        for unit in range(n_units):
            shift = min(shift, layer.sharpness[unit] * now.distance[unit])
    _respond(net, layer, units, rules.basis, shift)
    if rules.normalize:
        added = splat(0.0)
        for k in blocks(n_units):
            added += abs(units[k])
        share = 1.0 / max(total(added), 1e-200)
        for k in blocks(n_units):
            units[k] *= share
            now.slope[k] *= share


@kernel
def activate(net: Net, layer: Layer, z: Array, terms: Array) -> None:
    """Write z, the bias and the activations into terms, and zeros to the end of that block."""
    rules, n_inputs, units = net.rules, net.n_inputs, terms[net.n_inputs + 1 :]
    measure(net, layer, z, net.now.distance)
    linear = 1.0 if rules.trend == TREND_LINEAR else 0.0
    for k in blocks(n_inputs):
        terms[k] = linear * z[k]
    terms[n_inputs] = 1.0 if rules.trend >= TREND_CONSTANT else 0.0
    if rules.basis == GAUSSIAN and not rules.normalize:
        _respond(net, layer, units, GAUSSIAN, 0.0)
    else:
        _respond_by_rules(net, layer, units)
    units[block(-(-layer.n_units // LANES) * LANES)] = splat(0.0)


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
