"""What one sample does to the hidden layer, and LMS's rehearsal of remembered rows.

Rehearsal is experience replay: Lin (1992), Self-improving reactive agents based on reinforcement
learning, planning and teaching.
"""

import math

from streamrbf.jit.compiler import kernel
from streamrbf.jit.linalg import copy, fill, uniform
from streamrbf.jit.vector import blocks
from streamrbf.network.admission import read_targets
from streamrbf.network.basis import unit_pulls
from streamrbf.network.centers import move_by_gradient, move_by_kmeans, nearest
from streamrbf.network.forward import pass_forward
from streamrbf.network.growth import add_unit, credit_units, drop_weakest, has_room, propose_unit
from streamrbf.network.lms import update_lms
from streamrbf.network.memory import share_left, target_now
from streamrbf.network.reading import read_inputs
from streamrbf.network.regimes import CLEARLY
from streamrbf.network.runs import is_sorted
from streamrbf.network.spread import WARM_UP
from streamrbf.network.state import (
    CENTERS_GRADIENT,
    CENTERS_KMEANS,
    LMS,
    RLS,
    WIDTHS_PER_INPUT,
    Net,
)
from streamrbf.network.widths import descend_shapes, descend_widths
from streamrbf.signals.doubt import MEMORY

YOUTH = 3000  # Samples, for which LMS does all its work on each.


@kernel
def _descend(net: Net, weight: float) -> None:
    """Take one gradient step on the hidden layer, for the loss Σ e² / level."""
    now, rules, live = net.now, net.rules, net.model.layer
    layer = live if rules.solver == LMS else net.draft
    mixed, descent = now.direction, now.pull
    fill(mixed, 0.0)
    for output in range(net.n_outputs):
        share = weight * now.error[output] / (net.model.level[output] * net.n_outputs)
        for k in blocks(len(mixed)):
            mixed[k] += share * net.model.weights[output, k]
    unit_pulls(net, live, now.terms, mixed, descent)
    # As in normalized LMS: a step may not do more than cancel the error.
    energy = 0.0
    for unit in range(live.n_units):
        energy += (descent[unit] * now.distance[unit]) ** 2
    for k in blocks(live.n_units):
        descent[k] *= 1.0 / math.sqrt(1.0 + energy)
    if rules.widths == WIDTHS_PER_INPUT:
        descend_shapes(net, layer, live.n_units, descent)
    if rules.solver == LMS and rules.widths <= WIDTHS_PER_INPUT:
        descend_widths(net, layer, descent)
    if rules.centers == CENTERS_GRADIENT:
        move_by_gradient(net, layer, live.n_units, descent)


@kernel
def adapt_layer(net: Net, weight: float) -> None:
    rules, live, surprise = net.rules, net.model.layer, 0.0
    for output in range(net.n_outputs):
        surprise += net.now.error[output] ** 2 / (net.model.level[output] * net.n_outputs)
    surprise *= weight
    unit, distance = nearest(net.now.distance, live.n_units)
    moving = rules.solver == RLS or not is_sorted(net)  # Or the solved weights would not fit.
    if live.n_units and moving:
        if rules.solver == LMS:
            credit_units(net)
        by_gradient = rules.centers == CENTERS_GRADIENT or rules.widths == WIDTHS_PER_INPUT
        if rules.solver == LMS or by_gradient:
            _descend(net, weight)
        if rules.centers == CENTERS_KMEANS:
            move_by_kmeans(net, live if rules.solver == LMS else net.draft, unit, surprise)
    if (surprise > 1.0 or not rules.growth) and rules.max_units and net.seen > WARM_UP:
        if rules.solver == RLS:
            propose_unit(net, surprise)
        elif has_room(net, unit, distance):
            add_unit(net, weight)
    if rules.solver == LMS and rules.growth and moving and uniform(net.seen, 0) < 1 / WARM_UP:
        drop_weakest(net)


@kernel
def rehearse(net: Net, turn: int) -> None:
    """LMS: learn a remembered row again."""
    memory, now = net.memory, net.now
    row = int(uniform(net.seen, turn + 1) * memory.filled)
    weight = (
        min(share_left(net, row) * memory.weight[row] / net.mean_weight, 1e6) * memory.trust[row]
    )
    if weight > 0.0:
        copy(memory.inputs[row], net.inputs)
        for output in range(net.n_outputs):
            net.targets[output] = target_now(net, output, row)
        read_inputs(net, False)
        read_targets(net)
        pass_forward(net)
        for output in range(net.n_outputs):
            now.error[output] = now.known[output] * (now.target[output] - now.output[output])
        # Old rows count less if they are missed by more than new ones, or the step is set high.
        stale = min(now.error[0] ** 2 / net.model.level[0], CLEARLY)
        net.staleness += (stale - net.staleness) / MEMORY
        weight /= max(net.staleness, 10.0 * net.rules.learning_rate, 1.0) ** 2
        update_lms(net, weight)
        if net.model.layer.n_units and net.fitted < YOUTH:
            _descend(net, min(weight, 1.0))
