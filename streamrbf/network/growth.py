"""Adding units where the error is high and no unit is near, and removing useless ones.

Platt (1991), A resource-allocating network for function interpolation. Yingwei, Sundararajan and
Saratchandran (1997) add the pruning.
"""

import math

from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.linalg import clip, dot, sum_of, uniform
from streamrbf.jit.vector import blocks
from streamrbf.network.basis import measure
from streamrbf.network.centers import nearest
from streamrbf.network.state import (
    LMS,
    MULTIQUADRIC,
    THIN_PLATE,
    WIDTHS_ISOTROPIC,
    WIDTHS_NEIGHBORS,
    WIDTHS_PER_INPUT,
    Layer,
    Net,
)
from streamrbf.network.widths import widths_from_centers
from streamrbf.signals.doubt import FREEDOM, LASTING, MEMORY

CANDIDATES = 12  # RLS: new units that compete at each refit.
NEAR = 0.01  # A squared distance, in variances averaged over the inputs.
LMS_NEAR = 0.7  # In squared widths. LMS cannot tell overlapping units apart.
NEW_MASS = 5.0
JITTER = 2.0  # RLS: the range of the candidates' ln(sharpness), so that pruning picks widths too.
PROBATION = 1500  # LMS: samples before a unit is judged,
USELESS = 0.02  # the share of the error level that it then has to save,
PAUSE = 10  # and samples between new units, squared while they do not pay.


@inlined
def _starting_sharpness(net: Net) -> float:
    """LMS: the sharpness that gives the starting width under the relevances as they are now."""
    by_rule = WIDTHS_NEIGHBORS <= net.rules.widths <= WIDTHS_ISOTROPIC  # `width` is then a factor.
    width = net.rules.width * (0.5 if by_rule else 1.0)
    return 1.0 / (width**2 * sum_of(net.model.layer.relevance) + 1e-100)


@inlined
def has_room(net: Net, unit: int, distance: float) -> bool:
    """LMS: whether it is time for a unit, and the sample is clear of the nearest, however wide."""
    layer, eager = net.model.layer, units_pay(net) or not net.rules.growth
    pause = PAUSE if eager else PAUSE**2
    if net.seen - net.grown_at <= pause or net.fitted <= 3 * (net.n_inputs + 1):
        return False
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
    for i in range(len(layer.moves)):
        layer.moves[i, unit] = 0.0
    for i in range(len(layer.shape)):
        layer.shape[i, unit] = 1.0
    layer.n_units = max(layer.n_units, unit + 1)


@kernel
def move_unit(layer: Layer, source: int, target: int) -> None:
    for i in range(len(layer.centers)):
        layer.centers[i, target] = layer.centers[i, source]
    for i in range(len(layer.moves)):
        layer.moves[i, target] = layer.moves[i, source]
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
    if net.rules.widths <= WIDTHS_PER_INPUT:
        draft.sharpness[slot] *= math.exp(JITTER * (uniform(net.seen, 7) - 0.3))


@inlined
def credit_units(net: Net) -> None:
    """LMS: without a unit the error would be e + w φ, and its square larger by w φ (2 e + w φ)."""
    layer, first = net.model.layer, net.n_inputs + 1
    utility, units = layer.utility, net.now.terms[first:]
    rate = 1.0 / MEMORY
    for k in blocks(layer.n_units):
        utility[k] *= 1.0 - rate
    net.lead *= 1.0 - rate / LASTING
    for output in range(net.n_outputs):
        weights, error = net.model.weights[output][first:], net.now.error[output]
        gain = rate / (net.n_outputs * net.model.level[output])
        straight = net.now.target[output] - dot(net.spread.line[output], net.now.z, net.n_inputs)
        lead = net.now.known[output] * (straight**2 - error**2) / net.model.level[output]
        net.lead += rate / LASTING * clip(lead, FREEDOM) / net.n_outputs
        for k in blocks(layer.n_units):
            part = weights[k] * units[k]
            utility[k] += gain * part * (2.0 * error + part)


@inlined
def units_pay(net: Net) -> bool:
    """LMS: whether the units lower the error, or are too young to tell."""
    return net.lead > 0.0 or net.fitted < PROBATION // 3


@kernel
def drop_weakest(net: Net) -> bool:
    """LMS: remove the least useful unit past its probation, if it or all are useless."""
    layer, weights, first = net.model.layer, net.model.weights, net.n_inputs + 1
    weakest, worth = -1, USELESS if units_pay(net) else math.inf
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


@kernel
def add_unit(net: Net, weight: float) -> None:
    """LMS: add a unit at the sample. At the budget, a weak one has to make way."""
    layer = net.model.layer
    net.grown_at = net.seen
    if layer.n_units < net.rules.max_units or (net.rules.growth and drop_weakest(net)):
        term = net.n_inputs + 1 + layer.n_units
        # It starts with a part of the error, as far as the sample is trusted.
        is_bump = net.rules.basis not in (MULTIQUADRIC, THIN_PLATE)
        for output in range(net.n_outputs if net.rules.growth and is_bump else 0):
            net.model.weights[output, term] = 0.3 * weight * net.now.error[output]
        place_unit(net, layer, layer.n_units, 2 * NEW_MASS)
        widths_from_centers(net, layer)
