"""Adding units where the error is high and no unit is near, and removing useless ones."""

from __future__ import annotations

import math

from streamrbf.core.basis import measure
from streamrbf.core.centers import nearest
from streamrbf.core.compiler import inlined, kernel
from streamrbf.core.state import (
    LMS,
    WIDTHS_PER_INPUT,
    Layer,
    Net,
)
from streamrbf.core.vector import blocks
from streamrbf.core.widths import widths_from_centers

CANDIDATES = 12  # RLS: new units that compete at each refit.
NEAR = 0.01  # A squared distance, in variances averaged over the inputs.
LMS_NEAR = 0.2  # LMS cannot tell overlapping units apart.
HIGH_ERROR = 1.0  # A squared error, over its running level.
NEW_MASS = 5.0
LMS_NEW_MASS = 200.0
# LMS judges a unit by its running utility, as a share of the error level.
UTILITY_RATE = 0.01
PROBATION = 600
USELESS = 0.002
SHORTEST_PAUSE, LONGEST_PAUSE = 8.0, 2000.0


@inlined
def is_apart(net: Net, layer: Layer, distance: float) -> bool:
    span = 0.0
    for i in range(net.n_inputs):
        span += layer.relevance[i]
    return distance > (LMS_NEAR if net.rules.solver == LMS else NEAR) * span > 0.0


@kernel
def place_unit(net: Net, layer: Layer, unit: int, mass: float) -> None:
    """Center a unit on the sample, with the typical width of the others."""
    logarithm = -2.0 * math.log(net.rules.width)
    if net.rules.widths <= WIDTHS_PER_INPUT:
        for other in range(layer.n_units):
            logarithm += math.log(layer.sharpness[other])
        logarithm /= layer.n_units + 1
    layer.sharpness[unit] = math.exp(logarithm)
    layer.mass[unit], layer.utility[unit], layer.born[unit] = mass, 0.0, net.seen
    for i in range(net.n_inputs):
        layer.centers[i, unit] = net.now.z[i]
    for i in range(len(layer.shape)):
        layer.shape[i, unit] = 1.0
    layer.n_units = max(layer.n_units, unit + 1)


@kernel
def move_unit(layer: Layer, source: int, target: int) -> None:
    for i in range(len(layer.centers)):
        layer.centers[i, target] = layer.centers[i, source]
    for i in range(len(layer.shape)):
        layer.shape[i, target] = layer.shape[i, source]
    layer.sharpness[target], layer.mass[target] = layer.sharpness[source], layer.mass[source]
    layer.utility[target], layer.born[target] = layer.utility[source], layer.born[source]


@kernel
def propose_unit(net: Net, surprise: float) -> None:
    """RLS: keep the most surprising samples as candidates for the next refit.

    A unit added to a running RLS is mostly wasted, because the other weights are already pinned.
    """
    draft, first, priority = net.draft, net.model.layer.n_units, net.priority
    room = first + CANDIDATES if net.rules.growth else min(first + CANDIDATES, net.rules.max_units)
    slot = draft.n_units
    if slot >= room:
        slot = first
        for unit in range(first, draft.n_units):
            slot = unit if priority[unit] < priority[slot] else slot
        if slot >= room or priority[slot] >= surprise:
            return
    measure(net, draft, net.now.z, net.now.distance)
    unit, distance = nearest(net.now.distance, draft.n_units)
    if not is_apart(net, draft, distance):
        if unit < first or unit >= draft.n_units or priority[unit] >= surprise:
            return
        slot = unit
    place_unit(net, draft, slot, NEW_MASS)
    priority[slot] = surprise


@inlined
def credit_units(net: Net) -> None:
    """LMS: without a unit the error would be e + w φ, and its square larger by w φ (2 e + w φ)."""
    layer, first = net.model.layer, net.n_inputs + 1
    utility, units = layer.utility, net.now.terms[first:]
    rate = UTILITY_RATE
    for k in blocks(layer.n_units):
        utility[k] *= 1.0 - rate
    for output in range(net.n_outputs):
        weights, error = net.model.weights[output][first:], net.now.error[output]
        gain = rate / (net.n_outputs * net.monitor.level[output])
        for k in blocks(layer.n_units):
            part = weights[k] * units[k]
            utility[k] += gain * part * (2.0 * error + part)


@kernel
def grow_or_prune(net: Net) -> None:
    """LMS: add a unit at the sample, in place of a useless one if there is one."""
    layer, weights, first = net.model.layer, net.model.weights, net.n_inputs + 1
    weakest, lowest = -1, math.inf
    for unit in range(layer.n_units):
        if net.seen - layer.born[unit] > PROBATION and layer.utility[unit] < lowest:
            weakest, lowest = unit, layer.utility[unit]
    full = layer.n_units >= net.rules.max_units
    net.grown_at = net.seen
    if net.rules.growth and (lowest < USELESS or (full and lowest < 10 * USELESS)):
        layer.n_units -= 1
        move_unit(layer, layer.n_units, weakest)
        for output in range(net.n_outputs):
            weights[output, first + weakest] = weights[output, first + layer.n_units]
            weights[output, first + layer.n_units] = 0.0
        if lowest < USELESS:  # Growth is not paying, so try it less often.
            net.growth_pause = min(1.2 * net.growth_pause + 1.0, LONGEST_PAUSE)
            if not full:
                return
    elif full:
        return
    else:
        net.growth_pause = 0.95 * net.growth_pause
    place_unit(net, layer, layer.n_units, LMS_NEW_MASS)
    widths_from_centers(net, layer)
