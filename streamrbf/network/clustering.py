"""A hidden layer that learns without targets: online k-means, with widths from the centers."""

from __future__ import annotations

from streamrbf.jit.compiler import entry, kernel
from streamrbf.network.admission import admit_inputs, note_inputs, row_status
from streamrbf.network.centers import move_by_kmeans, nearest
from streamrbf.network.forward import predict
from streamrbf.network.growth import LMS_NEAR, NEAR, NEW_MASS, place_unit
from streamrbf.network.memory import recollect, remember, spare_unusual
from streamrbf.network.monitor import WARM_UP
from streamrbf.network.state import PLAUSIBLE, Net
from streamrbf.network.step import LMS_REFIT_GROWTH, LONGEST_GAP
from streamrbf.network.survey import survey
from streamrbf.network.widths import widths_from_centers

PATIENCE = 20.0  # In samples for each unit.


@kernel
def _cluster(net: Net) -> None:
    """Give the sample a unit of its own, or move the nearest. `born` is when a unit last won."""
    layer, most = net.model.layer, net.rules.max_units
    unit, distance = nearest(net.now.distance, layer.n_units)
    patience, free = PATIENCE * most, layer.n_units
    # The spacing starts coarse, so that a slow series cannot spend all units where it began.
    spacing = min(max(LMS_NEAR * 0.25 * patience / net.seen, NEAR), LMS_NEAR)
    if free == most:  # A unit that has long been idle may move, but only somewhere new.
        spacing, earliest = LMS_NEAR, net.seen - patience
        for other in range(most):
            if layer.born[other] < earliest:
                free, earliest = other, layer.born[other]
    placed = free < most and distance > spacing
    if placed:
        place_unit(net, layer, free, NEW_MASS)
    else:
        move_by_kmeans(net, layer, unit, 1.0)
        layer.born[unit] = net.seen
    if placed or net.seen % most == 0:
        widths_from_centers(net, layer)


@entry
def cluster_sample(net: Net) -> None:
    ordinary, status = predict(net), PLAUSIBLE
    net.seen += 1
    if ordinary:
        note_inputs(net)
    else:
        status = admit_inputs(net)
    remember(net, 1.0, row_status(net, status), ordinary and net.now.n_unknown == 0)
    if net.seen > WARM_UP:
        _cluster(net)
    net.refit_in -= 1.0
    if net.refit_in <= 0.0:
        samples = recollect(net)
        survey(net, samples)
        spare_unusual(net, samples)
        widths_from_centers(net, net.model.layer)
        net.refit_in = min(LMS_REFIT_GROWTH * net.seen, LONGEST_GAP)
