"""Adding units where the error is high and no unit is near, and removing useless ones."""

from __future__ import annotations

import math

from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.linalg import sum_of
from streamrbf.jit.vector import blocks
from streamrbf.network.basis import measure
from streamrbf.network.centers import nearest
from streamrbf.network.state import (
    LMS,
    WIDTHS_ISOTROPIC,
    WIDTHS_NEIGHBORS,
    WIDTHS_PER_INPUT,
    Layer,
    Net,
)
from streamrbf.network.widths import widths_from_centers

CANDIDATES = 12  # RLS: new units that compete at each refit.
NEAR = 0.01  # A squared distance, in variances averaged over the inputs.
LMS_NEAR = 0.7  # In squared widths. LMS cannot tell overlapping units apart.
HIGH_ERROR = 1.0  # A squared error, over its running level.
NEW_MASS = 5.0
LMS_NEW_MASS = 30.0
# LMS judges a unit by its running utility, as a share of the error level.
UTILITY_RATE = 0.01
PROBATION = 600
USELESS = 0.002
WEAK = 0.01
PRUNING_SHARE = 0.1  # Of the samples that credit the units.
ON_CREDIT = 8.0  # Units that may be tried before any has proved useful.
PAUSE = 10  # Samples between new units.


@inlined
def _starting_sharpness(net: Net) -> float:
    """LMS: the sharpness that gives the starting width under the relevances as they are now."""
    by_rule = WIDTHS_NEIGHBORS <= net.rules.widths <= WIDTHS_ISOTROPIC  # `width` is then a factor.
    width = net.rules.width * (0.5 if by_rule else 1.0)
    return 1.0 / (width**2 * sum_of(net.model.layer.relevance) + 1e-100)


@inlined
def is_apart(net: Net, unit: int, distance: float) -> bool:
    """LMS: whether the sample is clear of its nearest unit, however wide that has become."""
    layer = net.model.layer
    sharpness = max(layer.sharpness[unit], _starting_sharpness(net))
    return layer.n_units == 0 or distance * sharpness > LMS_NEAR


@kernel
def place_unit(net: Net, layer: Layer, unit: int, mass: float) -> None:
    """Center a unit on the sample, with the typical width of the others."""
    logarithm = -2.0 * math.log(net.rules.width)
    if net.rules.widths <= WIDTHS_PER_INPUT:
        for other in range(layer.n_units):
            logarithm += math.log(layer.sharpness[other])
        logarithm /= layer.n_units + 1
    layer.sharpness[unit] = math.exp(logarithm)
    if net.rules.solver == LMS and net.rules.widths <= WIDTHS_PER_INPUT:
        layer.sharpness[unit] = min(max(layer.sharpness[unit], _starting_sharpness(net)), 1e12)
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
    if not distance > NEAR * sum_of(draft.relevance) > 0.0:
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
def drop_weakest(net: Net, worth: float) -> bool:
    """LMS: remove the least useful unit past its probation, if it is worth less than this."""
    layer, weights, first = net.model.layer, net.model.weights, net.n_inputs + 1
    weakest = -1
    for unit in range(layer.n_units):
        if net.seen - layer.born[unit] > PROBATION and layer.utility[unit] < worth:
            weakest, worth = unit, layer.utility[unit]
    if weakest < 0:
        return False
    layer.n_units -= 1
    move_unit(layer, layer.n_units, weakest)
    for output in range(net.n_outputs):
        weights[output, first + weakest] = weights[output, first + layer.n_units]
        weights[output, first + layer.n_units] = 0.0
    return True


@inlined
def allowance(net: Net) -> float:
    """LMS: how many units there may be. See `refresh_lms`."""
    return min(ON_CREDIT + net.earned if net.rules.growth else math.inf, net.rules.max_units)


@kernel
def add_unit(net: Net) -> None:
    """LMS: add a unit at the sample. At the budget, a weak one has to make way."""
    layer = net.model.layer
    net.grown_at = net.seen
    if layer.n_units < allowance(net) or (net.rules.growth and drop_weakest(net, WEAK)):
        place_unit(net, layer, layer.n_units, LMS_NEW_MASS)
        widths_from_centers(net, layer)
