"""A hidden layer that learns without targets: online k-means, with widths from the centers.

MacQueen (1967), as in `centers`:  c += (z - c) / n
"""

from streamrbf.jit.compiler import allocating, entry, kernel
from streamrbf.jit.linalg import copy
from streamrbf.network.admission import (
    SILENT,
    believe_inputs,
    believe_plain,
    has_moved,
    wake_inputs,
)
from streamrbf.network.centers import move_by_kmeans, nearest
from streamrbf.network.forward import pass_forward
from streamrbf.network.growth import LMS_NEAR, NEAR, NEW_MASS, place_unit
from streamrbf.network.hindsight import judge_rows
from streamrbf.network.memory import recollect, remember, spare_unusual
from streamrbf.network.reading import scale_inputs
from streamrbf.network.rescaling import rescale
from streamrbf.network.review import LMS_REFIT_GROWTH, LONGEST_GAP, spacing
from streamrbf.network.spread import WARM_UP
from streamrbf.network.state import Net
from streamrbf.network.widths import widths_from_centers

PATIENCE = 20.0  # In samples for each unit.


@kernel
def _cluster(net: Net) -> None:
    """Give the sample a unit of its own, or move the nearest. `born` is when a unit last won."""
    layer, most = net.model.layer, net.rules.max_units
    unit, distance = nearest(net.now.distance, layer.n_units)
    patience, free = PATIENCE * most, layer.n_units
    # The spacing starts coarse, so that a slow series cannot spend all units where it began.
    apart = min(max(LMS_NEAR * 0.25 * patience / net.seen, NEAR), LMS_NEAR)
    if free == most:  # A unit that has long been idle may move, but only somewhere new.
        apart, earliest = LMS_NEAR, net.seen - patience
        for other in range(most):
            if layer.born[other] < earliest:
                free, earliest = other, layer.born[other]
    placed = free < most and distance > apart
    if placed:
        place_unit(net, layer, free, NEW_MASS)
    else:
        move_by_kmeans(net, layer, unit, 1.0)
        layer.born[unit] = net.seen
    if placed or net.seen % most == 0:
        widths_from_centers(net, layer)


@allocating
def take_in(net: Net) -> bool:
    """Read and remember a sample that has no target. Return whether the scales were renewed."""
    net.seen, net.refit_in = net.seen + 1, net.refit_in - 1.0
    scale_inputs(net, False, False)
    if net.now.plain:
        believe_plain(net)
    else:
        wake_inputs(net)
        believe_inputs(net, SILENT, has_moved(net))
    net.weight = 1.0
    remember(net, 1.0)
    renewed, row = net.refit_in <= 0.0, net.memory.cursor - 1
    if renewed:
        samples = recollect(net)
        judge_rows(net, samples, False)
        rescale(net, samples)
        net.refit_in = min(spacing(net) * LMS_REFIT_GROWTH * net.seen, LONGEST_GAP)
        spare_unusual(net, samples)
        copy(net.memory.inputs[row], net.inputs)
    if renewed or not net.now.plain:
        scale_inputs(net, False, False)
    return renewed


@entry
def cluster_sample(net: Net) -> None:
    if take_in(net):
        widths_from_centers(net, net.model.layer)
    if net.seen > WARM_UP:
        pass_forward(net)
        _cluster(net)


@entry
def activate_sample(net: Net) -> int:
    """Return how many activations there are."""
    scale_inputs(net, False, False)
    pass_forward(net)
    return net.model.layer.n_units
