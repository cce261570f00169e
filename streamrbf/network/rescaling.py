"""New scales, ranges and covariance, from judged samples. The model stays the function it was.

With old z = a z' + b:  slope' = a slope,  center' = (center - b) / a,  relevance' = a² relevance
"""

import math

from streamrbf.jit.compiler import allocating, kernel
from streamrbf.jit.linalg import (
    CHUNK,
    add_gram,
    cholesky,
    clip,
    combine,
    copy,
    dot,
    invert,
    zero_row,
    zeros,
)
from streamrbf.jit.vector import Array, blocks, maximum, minimum, splat, sqrt, where
from streamrbf.network.reading import FARTHEST
from streamrbf.network.spread import LOWEST_LEVEL, forget_errors
from streamrbf.network.state import LARGEST, LMS, TREND_NONE, WIDTHS_PER_INPUT, Layer, Net, Samples
from streamrbf.network.tracking import forget_corrections
from streamrbf.network.widths import BOUND
from streamrbf.signals.doubt import FEWEST_TO_DOUBT, FREEDOM, REACH, Scales

HUGE = 1e12


@kernel
def _measure(scales: Scales, values: Array, trust: Array, least: float) -> None:
    """Take each column's range, mean and deviation, over rows with more than the least trust."""
    for k in blocks(values.shape[1]):
        low, high = splat(LARGEST), splat(-LARGEST)
        for row in range(len(values)):
            if trust[row] > least:
                low, high = minimum(values[row, k], low), maximum(values[row, k], high)
        seen = low <= high  # A column that has no value here keeps what it had.
        scales.low[k] = where(seen, low, scales.low[k])
        scales.high[k] = where(seen, high, scales.high[k])
        low, high = where(seen, low, 0.0), where(seen, high, 0.0)
        # Variation within rounding error of the value is no variation.
        varied = high - low > maximum(1e-15 * abs(high), 1e-290)
        span, middle = where(varied, high - low, 1.0), 0.5 * low + 0.5 * high
        shrink = 1.0 / span
        count = first = second = splat(0.0)
        for row in range(len(values)):
            known = abs(values[row, k]) <= (LARGEST if trust[row] > least else -1.0)
            unit = where(known, (values[row, k] - middle) * shrink, 0.0)
            count, first = count + where(known, 1.0, 0.0), first + unit
            second = second + unit * unit
        first, second = first / maximum(count, 1.0), second / maximum(count, 1.0)
        scale = span * sqrt(maximum(second - first * first, 1e-8))
        scales.mean[k] = where(seen, middle + span * where(varied, first, 0.0), scales.mean[k])
        scales.scale[k] = where(varied, scale, 0.0)
        scales.inverse[k] = where(varied, 1.0 / scale, 0.0)
        reach = where(count >= float(FEWEST_TO_DOUBT), REACH * span, 4.0 * LARGEST)
        scales.reach[k] = where(varied, reach, 0.0)


@allocating
def _rescale(
    scales: Scales, values: Array, trust: Array, n: int, center: bool, divide: bool
) -> Array:
    """Set new scales, and scale the values. Return rows a and b such that old z = a * new z + b."""
    change, most = zeros(2, n), 0.0
    copy(scales.inverse, change[0])
    copy(scales.mean, change[1])
    for row in range(len(values)):
        most = max(most, trust[row])
    _measure(scales, values, trust, most / FREEDOM)
    for i in range(n):
        if not center:
            scales.mean[i] = 0.0
            if divide and scales.low[i] <= scales.high[i]:
                scales.scale[i] = max(abs(scales.low[i]), abs(scales.high[i]), 1e-290)
                scales.inverse[i] = 1.0 / scales.scale[i]
        if not divide:
            scales.scale[i] = scales.inverse[i] = 1.0
        old_inverse, old_mean = change[0, i], change[1, i]
        change[0, i] = min(scales.scale[i] * old_inverse, HUGE)
        change[1, i] = clip((scales.mean[i] - old_mean) * old_inverse, HUGE)
    for row in range(len(values)):
        for k in blocks(n):
            z = minimum(
                maximum((values[row, k] - scales.mean[k]) * scales.inverse[k], -FARTHEST), FARTHEST
            )
            values[row, k] = where(abs(values[row, k]) <= LARGEST, z, math.nan)
    return change


@kernel
def _carry_layer(net: Net, layer: Layer, change: Array) -> None:
    """Keep each unit where it was in raw units, and as wide if its widths were learned."""
    scale, varied = net.model.inputs.scale, 0
    carried = layer.n_units > 0 and (net.rules.widths <= WIDTHS_PER_INPUT or net.pinned != 0)
    for i in range(net.n_inputs):
        varied += scale[i] > 0.0
    for i in range(net.n_inputs):
        a, b = change[0, i], change[1, i]
        for unit in range(layer.n_units):
            layer.centers[i, unit] = (
                clip((layer.centers[i, unit] - b) / a, FARTHEST) if a > 0.0 else 0.0
            )
        for unit in range(layer.n_units if len(layer.moves) else 0):
            layer.moves[i, unit] = clip(layer.moves[i, unit] / a, FARTHEST) if a > 0.0 else 0.0
        if scale[i] == 0.0:
            layer.relevance[i] = 0.0
        elif carried and layer.relevance[i] * a > 0.0:
            layer.relevance[i] = min(max(layer.relevance[i] * a * a, 1.0 / HUGE), BOUND)
        else:
            layer.relevance[i] = 1.0 / varied


@kernel
def _carry_weights(net: Net, weights: Array, inputs: Array, gain: float, shift: float) -> None:
    n = net.n_inputs
    weights[n] += dot(weights, inputs[1], n) - shift
    for i in range(n):
        weights[i] *= inputs[0, i]
    for k in blocks(len(weights)):
        weights[k] = minimum(maximum(weights[k] * gain, -HUGE), HUGE)


@allocating
def _set_moments(net: Net, samples: Samples) -> None:
    """Set the precision Λ, and each output's line: slopes Λ c, where c is the mean of y z."""
    n, d, spread = len(samples.weight), net.n_inputs, net.spread
    covariance, chunk, ridge, mass = zeros(d, d), zeros(CHUNK, d), zero_row(d), 1e-300
    for start in range(0, n, CHUNK):
        rows = min(CHUNK, n - start)
        for r in range(rows):
            mass += samples.weight[start + r]
            for k in blocks(d):
                chunk[r, k] = math.sqrt(samples.weight[start + r]) * samples.inputs[start + r, k]
        add_gram(chunk, rows, d, covariance)
    # Few samples understate the smallest variances, and whitening would amplify those directions.
    floor = (1e-6 if net.rules.solver == LMS else 1e-8) + 0.1 * (d / n) ** 4 / (1.0 + (d / n) ** 4)
    for i in range(d):
        ridge[i] = floor * covariance[i, i] if covariance[i, i] > mass / HUGE else mass
    precision = invert(cholesky(covariance, ridge, d, d), d)
    for i in range(d):
        for k in blocks(d):
            net.precision[i, k] = mass * precision[i, k]
        net.diagonal[i] = max(net.precision[i, i], 1e-100)
    if not net.n_outputs:
        return
    for i in range(d):
        ridge[i] += 0.01 * covariance[i, i]
    damped, all_mass = invert(cholesky(covariance, ridge, d, d), d), mass
    for output in range(net.n_outputs):
        cross, squares, mass = zero_row(d), 0.0, 1e-300
        for row in range(n):
            target, weight = samples.targets[row, output], samples.weight[row]
            if target == target:
                mass, squares = mass + weight, squares + weight * target * target
                for k in blocks(d):
                    cross[k] += (weight * target) * samples.inputs[row, k]
        for k in blocks(d):
            cross[k] = cross[k] * (all_mass / mass)
        line = spread.line[output]
        combine(cross, damped, d, d, line)
        explained = dot(cross, line, d)
        for i in range(d):
            explained += ridge[i] * line[i] ** 2
        left = (squares / mass - explained / all_mass) / max(1.0 - d / n, 0.1)
        spread.line_level[output] = min(max(left, net.model.level[output]), 1.0)


@allocating
def rescale(net: Net, samples: Samples) -> bool:
    """Rescale the model and the samples. Return whether a target's scale changed vastly."""
    model, rules, n, upset = net.model, net.rules, len(samples.weight), False
    scaled, centered = rules.scale != 0, rules.trend != TREND_NONE
    inputs = _rescale(model.inputs, samples.inputs, samples.trust, net.n_inputs, scaled, scaled)
    targets = _rescale(model.targets, samples.targets, samples.trust, net.n_outputs, centered, True)
    for output in range(net.n_outputs):
        a, b = targets[0, output], targets[1, output]
        upset |= model.targets.scale[output] > 0.0 and not 1.0 / FREEDOM < a * a < FREEDOM
        gain = min(1.0 / a, HUGE) if a > 0.0 else 0.0
        _carry_weights(net, model.weights[output], inputs, gain, b)
        if rules.tracking:
            line = net.tracking.line[output]
            _carry_weights(
                net, line, inputs, 1.0 if rules.classes else gain, 0.0 if rules.classes else b
            )
        model.level[output] = max(model.level[output] * gain * gain, LOWEST_LEVEL)
        net.spread.recent[output] = max(net.spread.recent[output] * gain * gain, LOWEST_LEVEL)
    _carry_layer(net, model.layer, inputs)
    _carry_layer(net, net.draft, inputs)

    mass = trust = 1e-290
    for row in range(n):
        mass, trust = mass + samples.weight[row], trust + samples.trust[row]
    net.mean_weight = max(mass / trust, 1e-290)
    for row in range(n):
        z = samples.inputs[row]
        for k in blocks(net.n_inputs):
            z[k] = where(z[k] == z[k], z[k], 0.0)
        samples.weight[row] /= net.mean_weight
    _set_moments(net, samples)
    if upset and not rules.classes:
        forget_errors(net)
        forget_corrections(net)
    return upset
