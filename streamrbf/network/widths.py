"""Setting the widths: by gradient one sample at a time, or by a rule from the centers.

Karayiannis (1999), Reformulated radial basis neural networks trained by gradient descent.
"""

import math

from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.linalg import sum_of
from streamrbf.jit.vector import Array, Vector, blocks, maximum, minimum, splat, total
from streamrbf.network.basis import measure
from streamrbf.network.state import WIDTHS_ISOTROPIC, WIDTHS_NEIGHBORS, WIDTHS_PER_INPUT, Layer, Net

SHARPNESS_STEP = 0.05
RELEVANCE_STEP = 0.3
LARGEST_CHANGE = 0.05
KEPT = 0.3  # Of a width's logarithm, in a new regime.
BOUND = 1e4  # No factor of a width strays further than this from 1.


@inlined
def _stepped(factor: Vector, step: Vector) -> Vector:
    """Take a bounded step on the factor's logarithm."""
    change = minimum(maximum(step, -LARGEST_CHANGE), LARGEST_CHANGE)
    return minimum(maximum(factor * (1.0 + change), 1.0 / BOUND), BOUND)


@inlined
def relevance_gradient(
    net: Net, layer: Layer, z: Array, pull: Array, n_units: int, i: int
) -> float:
    """Return Σ pull[k] d(distance[k]) / d ln(relevance[i])."""
    sums, centers = splat(0.0), layer.centers
    for k in blocks(n_units):
        offset = z[i] - centers[i, k]
        if net.rules.widths == WIDTHS_PER_INPUT:
            sums += pull[k] * layer.shape[i, k] * offset * offset
        else:
            sums += pull[k] * offset * offset
    return layer.relevance[i] * total(sums)


@kernel
def descend_widths(net: Net, layer: Layer, descent: Array) -> None:
    """Step the sharpnesses and relevances. `descent` is -d(loss) / d(distance) for each unit."""
    sharpness, relevance, distance = layer.sharpness, layer.relevance, net.now.distance
    for k in blocks(layer.n_units):
        sharpness[k] = _stepped(sharpness[k], SHARPNESS_STEP * descent[k] * distance[k])
    for i in range(net.n_inputs):
        step = RELEVANCE_STEP * relevance_gradient(net, layer, net.now.z, descent, layer.n_units, i)
        relevance[i] = min(
            relevance[i] * (1.0 + min(max(step, -LARGEST_CHANGE), LARGEST_CHANGE)), BOUND
        )


@kernel
def rebalance_widths(net: Net, layer: Layer) -> None:
    """Only products of relevance and sharpness count, so the two can drift apart. Undo that.

    Also keep both where gradients can still bring them back.
    """
    span, start = sum_of(layer.relevance), net.rules.width**-2
    if span > 0.0:
        for i in range(net.n_inputs):
            if layer.relevance[i] > 0.0:
                layer.relevance[i] = max(layer.relevance[i] / span, 1e-3 / net.n_inputs)
        for unit in range(layer.n_units):
            layer.sharpness[unit] = min(
                max(layer.sharpness[unit] * span, 0.03 * start), 1e3 * start
            )


@kernel
def loosen_widths(net: Net) -> None:
    """RLS: widths that were tuned to another function go most of the way back to their start."""
    layer = net.draft
    for i in range(net.n_inputs):
        layer.relevance[i] = (layer.relevance[i] * net.n_inputs) ** KEPT / net.n_inputs
    for unit in range(layer.n_units):
        layer.sharpness[unit] = (layer.sharpness[unit] * net.rules.width**2) ** KEPT
        layer.sharpness[unit] /= net.rules.width**2


@kernel
def descend_shapes(net: Net, layer: Layer, n_units: int, descent: Array) -> None:
    """Step each unit's own width along each input."""
    z, shape = net.now.z, layer.shape
    for i in range(net.n_inputs):
        for k in blocks(n_units):
            offset = z[i] - layer.centers[i, k]
            part = layer.relevance[i] * shape[i, k] * offset * offset
            shape[i, k] = _stepped(shape[i, k], SHARPNESS_STEP * descent[k] * part)


@kernel
def widths_from_centers(net: Net, layer: Layer) -> None:
    """If a rule sets widths: the mean distance to the two nearest centers, or d_max / √(2 m)."""
    n_units, center, distance = layer.n_units, net.now.work[0], net.now.distance
    if n_units < 2 or not WIDTHS_NEIGHBORS <= net.rules.widths <= WIDTHS_ISOTROPIC:
        return
    farthest = 0.0
    for unit in range(n_units):
        for i in range(net.n_inputs):
            center[i] = layer.centers[i, unit]
        measure(net, layer, center, distance)
        first = second = math.inf
        for other in range(n_units):
            if other != unit:
                farthest = max(farthest, distance[other])
                first, second = (
                    min(first, distance[other]),
                    min(second, max(first, distance[other])),
                )
        mean = 0.5 * (math.sqrt(first) + math.sqrt(second if n_units > 2 else first))
        layer.sharpness[unit] = 1.0 / max((net.rules.width * mean) ** 2, 1e-12)
    if net.rules.widths == WIDTHS_ISOTROPIC:
        for unit in range(n_units):
            layer.sharpness[unit] = 1.0 / max(net.rules.width**2 * farthest / (2 * n_units), 1e-12)
