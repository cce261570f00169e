"""LMS: the periodic work, after the scales and the whitening have been renewed."""

from __future__ import annotations

import math

from streamrbf.jit.compiler import allocating, kernel
from streamrbf.jit.linalg import combine, copy, dot, fill, zeros
from streamrbf.jit.vector import blocks
from streamrbf.network.basis import activate
from streamrbf.network.forward import n_terms
from streamrbf.network.growth import ON_CREDIT
from streamrbf.network.lms import update_lms
from streamrbf.network.state import TREND_LINEAR, WIDTHS_PER_INPUT, Net, Samples
from streamrbf.network.widths import rebalance_widths, widths_from_centers

HOPELESS = 8.0
EXACT = 1e-5  # A line that leaves less of the variance is as good as exact.


@kernel
def _replay(net: Net, samples: Samples) -> None:
    """Start the weights again, and learn the samples once more."""
    now, model, n = net.now, net.model, net.n_inputs
    net.fitted = 0
    if not net.pinned:
        model.layer.n_units = 0
    for output in range(net.n_outputs):
        fill(model.weights[output], 0.0)
        fill(net.cautious[output], 0.0)
    for turn in range(len(samples.weight)):
        row = turn * 7919 % len(samples.weight)  # Shuffled: LMS learns little from neighbors.
        copy(samples.inputs[row], now.z)
        activate(net, model.layer, now.z, now.terms)
        combine(now.z, net.precision, n, n, now.whitened)
        now.mahalanobis = dot(now.z, now.whitened, n)
        for output in range(net.n_outputs):
            error = samples.targets[row, output] - dot(
                model.weights[output], now.terms, n_terms(net)
            )
            now.error[output] = error if error == error else 0.0
        update_lms(net, samples.weight[row])
        net.fitted += 1


@allocating
def _error_over_line(net: Net, samples: Samples) -> tuple[float, float]:
    """Return the network's squared errors, on the samples and of late, over the best line's."""
    model, terms, d, n = net.model, net.now.terms, net.n_inputs, len(samples.weight)
    cross, ratio, late = zeros(2, d), 0.0, 0.0
    for output in range(net.n_outputs):
        fill(cross[0], 0.0)
        mass = squares = errors = 1e-100
        for row in range(n):
            z, target, weight = (
                samples.inputs[row],
                samples.targets[row, output],
                samples.weight[row],
            )
            if target == target:
                activate(net, model.layer, z, terms)
                predicted = dot(model.weights[output], terms, d + 1 + model.layer.n_units)
                mass, squares = mass + weight, squares + weight * target * target
                errors += weight * (target - predicted) ** 2
                for k in blocks(d):
                    cross[0, k] += (weight * target) * z[k]
        # The line leaves Σ y² - cᵀ Λ c / n, where c = Σ y z, less what it fits by chance.
        combine(cross[0], net.precision, d, d, cross[1])
        line = (squares - dot(cross[0], cross[1], d) / mass) / max(1.0 - d / n, 0.1)
        ratio += (errors + EXACT * squares) / max(line, EXACT * squares) / net.n_outputs
        late += mass * net.monitor.level[output] / max(line, EXACT * squares) / net.n_outputs
    return ratio, late


@allocating
def refresh_lms(net: Net, samples: Samples, trusted: bool) -> None:
    """Allow more units if the network beats the best line, and fewer if not.

    If it is far worse than the line, LMS would take long to undo the harm, so it starts again.
    """
    ratio, late = _error_over_line(net, samples) if trusted else (math.inf, math.inf)
    if min(ratio, late) > HOPELESS and (net.rules.trend == TREND_LINEAR or not trusted):
        _replay(net, samples)
    elif ratio < 1.0:
        net.earned = min(2.0 * net.earned + ON_CREDIT, net.rules.max_units)
    else:
        net.earned *= 0.5
    if net.rules.widths <= WIDTHS_PER_INPUT:
        rebalance_widths(net, net.model.layer)
    widths_from_centers(net, net.model.layer)
