"""The first part of a refit: ranges, scales and the inputs' covariance, from a set of samples."""

from __future__ import annotations

import math

from streamrbf.jit.compiler import allocating, kernel
from streamrbf.jit.linalg import (
    CHUNK,
    add_gram,
    cholesky,
    copy,
    dot,
    invert_upper,
    outer_square,
    zero_row,
    zeros,
)
from streamrbf.jit.vector import Array, blocks, every, maximum, minimum, splat, sqrt, where
from streamrbf.network.monitor import start_afresh
from streamrbf.network.scaling import standardize
from streamrbf.network.state import (
    LARGEST,
    LMS,
    TREND_NONE,
    UNCHECKED,
    WIDTHS_PER_INPUT,
    Layer,
    Net,
    Samples,
    Scaling,
)
from streamrbf.network.widths import BOUND

REACH = 2.5  # In ranges.
FEWEST_TO_DOUBT = 12
MOST_TRIMMED = 8
UPSET = 4.0  # A scale that changes by this factor leaves nothing worth keeping.


@allocating
def _bounds(values: Array, weight: Array) -> Array:
    """Return each column's trimmed low and high in rows 0 and 1, and its extremes in 2 and 3."""
    n, width = values.shape
    depth = 1 if n < FEWEST_TO_DOUBT else min(2 + n // 48, MOST_TRIMMED)
    bounds, lows, highs = zeros(4, width), zeros(depth, width), zeros(depth, width)
    for k in blocks(width):
        for rank in range(depth):
            lows[rank, k], highs[rank, k] = splat(LARGEST), splat(-LARGEST)
        for row in range(n):
            known = abs(values[row, k]) <= (LARGEST if weight[row] > 0.0 else -1.0)
            low, high = (
                where(known, values[row, k], LARGEST),
                where(known, values[row, k], -LARGEST),
            )
            if every((low >= lows[depth - 1, k]) & (high <= highs[depth - 1, k])):
                continue
            for rank in range(depth):  # Insertion into the sorted extremes.
                low, lows[rank, k] = maximum(low, lows[rank, k]), minimum(low, lows[rank, k])
                high, highs[rank, k] = minimum(high, highs[rank, k]), maximum(high, highs[rank, k])
        # Trimming would erase a rare event in a column that is otherwise constant.
        varied = lows[depth - 1, k] < highs[depth - 1, k]
        bounds[0, k] = where(varied, lows[depth - 1, k], lows[0, k])
        bounds[1, k] = where(varied, highs[depth - 1, k], highs[0, k])
        bounds[2, k], bounds[3, k] = lows[0, k], highs[0, k]
    return bounds


@kernel
def _drop_spikes(values: Array, bounds: Array, samples: Samples) -> None:
    """Judge with hindsight the rows that came before anything could be doubted."""
    for row in range(len(values)):
        if samples.status[row] == UNCHECKED:
            for i in range(values.shape[1]):
                low, high, value = bounds[0, i], bounds[1, i], values[row, i]
                if (
                    low < high
                    and value == value
                    and max(low - value, value - high) > REACH * (high - low)
                ):
                    samples.weight[row] = 0.0


@kernel
def _set_scaling(scaling: Scaling, values: Array, bounds: Array, samples: Samples) -> None:
    """Take mean and deviation of the values, clipped to the trimmed range."""
    n = len(values)
    for k in blocks(values.shape[1]):
        seen = bounds[0, k] <= bounds[1, k]
        low, high = where(seen, bounds[0, k], 0.0), where(seen, bounds[1, k], 0.0)
        # Variation within rounding error of the value is no variation.
        varied = high - low > maximum(1e-15 * abs(high), 1e-290)
        span, middle = where(varied, high - low, 1.0), 0.5 * low + 0.5 * high
        shrink = 1.0 / span
        count = first = second = splat(0.0)
        for row in range(n):
            value = values[row, k]
            known = abs(value) <= (LARGEST if samples.weight[row] > 0.0 else -1.0)
            unit = where(known, (minimum(maximum(value, low), high) - middle) * shrink, 0.0)
            count, first, second = (
                count + where(known, 1.0, 0.0),
                first + unit,
                second + unit * unit,
            )
        first, second = first / maximum(count, 1.0), second / maximum(count, 1.0)
        scale = span * sqrt(maximum(second - first * first, 1e-8))
        # A column that has no value here keeps what it had.
        scaling.mean[k] = where(seen, middle + span * where(varied, first, 0.0), scaling.mean[k])
        scaling.scale[k] = where(varied, scale, 0.0)
        scaling.inverse[k] = where(varied, 1.0 / scale, 0.0)
        scaling.low[k] = where(seen, low, scaling.low[k])
        scaling.high[k] = where(seen, high, scaling.high[k])
        reach = REACH * span if n >= FEWEST_TO_DOUBT else splat(4.0 * LARGEST)
        scaling.reach[k] = where(varied, reach, 0.0)


@allocating
def _rescale(
    scaling: Scaling,
    values: Array,
    bounds: Array,
    samples: Samples,
    center: bool,
    divide: bool,
    n: int,
) -> Array:
    """Set a new scaling. Return rows a and b such that old z = a * new z + b."""
    change = zeros(3, n)
    copy(scaling.inverse, change[0])
    copy(scaling.mean, change[1])
    _set_scaling(scaling, values, bounds, samples)
    for i in range(n):
        if not center:
            scaling.mean[i] = 0.0
            if divide and bounds[0, i] <= bounds[1, i]:
                scaling.scale[i] = max(abs(bounds[0, i]), abs(bounds[1, i]), 1e-290)
                scaling.inverse[i] = 1.0 / scaling.scale[i]
        if not divide:
            scaling.scale[i] = scaling.inverse[i] = 1.0
        old_inverse, old_mean = change[0, i], change[1, i]
        change[0, i] = min(scaling.scale[i] * old_inverse, 1e12)
        change[1, i] = min(max((scaling.mean[i] - old_mean) * old_inverse, -1e12), 1e12)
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
                min(max((layer.centers[i, unit] - b) / a, -1e9), 1e9) if a > 0.0 else 0.0
            )
        if scale[i] == 0.0:
            layer.relevance[i] = 0.0
        elif carried and layer.relevance[i] * a > 0.0:
            layer.relevance[i] = min(max(layer.relevance[i] * a * a, 1e-12), BOUND)
        else:
            layer.relevance[i] = 1.0 / varied


@kernel
def _carry_weights(net: Net, weights: Array, inputs: Array, gain: float, shift: float) -> None:
    """Keep a function of z the same, as a function of raw values."""
    n = net.n_inputs
    weights[n] += dot(weights, inputs[1], n) - shift
    for i in range(n):
        weights[i] *= inputs[0, i]
    for k in blocks(len(weights)):
        weights[k] = minimum(maximum(weights[k] * gain, -1e12), 1e12)


@allocating
def _set_precision(net: Net, samples: Samples) -> None:
    n, d = len(samples.weight), net.n_inputs
    covariance, chunk, ridge = zeros(d, d), zeros(CHUNK, d), zero_row(d)
    mass = 1e-300
    for start in range(0, n, CHUNK):
        rows = min(CHUNK, n - start)
        for r in range(rows):
            weight, z = samples.weight[start + r], samples.inputs[start + r]
            mass += weight
            for k in blocks(d):
                chunk[r, k] = math.sqrt(weight) * z[k]
        add_gram(chunk, rows, d, covariance)
    # Few samples understate the smallest variances, and whitening would amplify those directions.
    floor = (1e-6 if net.rules.solver == LMS else 1e-8) + 0.1 * (d / n) ** 4 / (1.0 + (d / n) ** 4)
    for i in range(d):
        ridge[i] = floor * covariance[i, i] if covariance[i, i] > 1e-12 * mass else mass
    precision = outer_square(invert_upper(cholesky(covariance, ridge, d, d), d), d)
    for i in range(d):
        for k in blocks(d):
            net.precision[i, k] = mass * precision[i, k]


@allocating
def survey(net: Net, samples: Samples) -> bool:
    """Rescale the model and the samples. Return whether the scales changed beyond recognition."""
    model, rules, n = net.model, net.rules, len(samples.weight)
    input_bounds = _bounds(samples.inputs, samples.weight)
    target_bounds = _bounds(samples.targets, samples.weight)
    if rules.robust:
        _drop_spikes(samples.inputs, input_bounds, samples)
        _drop_spikes(samples.targets, target_bounds, samples)
    inputs = _rescale(
        model.inputs,
        samples.inputs,
        input_bounds,
        samples,
        rules.scale != 0,
        rules.scale != 0,
        net.n_inputs,
    )
    targets = _rescale(
        model.targets,
        samples.targets,
        target_bounds,
        samples,
        rules.trend != TREND_NONE,
        n > 0,
        net.n_outputs,
    )

    upset = False
    for output in range(net.n_outputs):
        a, b = targets[0, output], targets[1, output]
        upset |= model.targets.scale[output] > 0.0 and not 1.0 / UPSET < a < UPSET
        gain = min(1.0 / a, 1e12) if a > 0.0 else 0.0
        _carry_weights(net, model.weights[output], inputs, gain, b)
        _carry_weights(net, net.cautious[output], inputs, gain, b)
        if rules.tracking:
            _carry_weights(net, net.tracker.weights[output], inputs, gain, 0.0)
        net.monitor.level[output] = max(net.monitor.level[output] * gain * gain, 1e-26)
        net.monitor.recent[output] = max(net.monitor.recent[output] * gain * gain, 1e-26)
    if upset:
        start_afresh(net)
    _carry_layer(net, model.layer, inputs)
    _carry_layer(net, net.draft, inputs)

    kept, net.mean_weight = 0, 0.0
    for row in range(n):
        kept += samples.weight[row] > 0.0
        net.mean_weight += samples.weight[row]
    net.mean_weight = max(net.mean_weight / max(kept, 1), 1e-290)
    for row in range(n):
        z = samples.inputs[row]
        standardize(model.inputs, z, z)
        for output in range(net.n_outputs):
            target = (
                samples.targets[row, output] - model.targets.mean[output]
            ) * model.targets.inverse[output]
            samples.targets[row, output] = (
                min(max(target, -1e9), 1e9) if target == target else math.nan
            )
        samples.weight[row] /= net.mean_weight
        if rules.robust:  # No row may outweigh the rest by lying far out.
            samples.weight[row] *= (
                min(1.0, 100.0 * (net.n_inputs + 1) / (dot(z, z, net.n_inputs) + 1.0))
                if rules.scale
                else 1.0
            )
    _set_precision(net, samples)
    return upset
