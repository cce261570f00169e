"""Operating regions: a hidden layer without outputs, placed by online k-means.

A sample's squared score is a sum of terms like -2 log p: of the units' activations, each weighted
by its share of the samples, so that a rare cluster stays odd; of the distance from the nearest
center, which sees the gaps between regions; of the Mahalanobis distance, which sees inputs that
have stopped moving together; and of an input's being absent.
"""

import math

from streamrbf.jit.compiler import allocating, entry, inlined, kernel
from streamrbf.jit.lanes import exp
from streamrbf.jit.linalg import copy, sum_of
from streamrbf.jit.record import Record, array, count, real, setting
from streamrbf.jit.vector import Array, blocks, positions, splat, total, where
from streamrbf.network.basis import measure
from streamrbf.network.centers import move_by_kmeans, nearest
from streamrbf.network.clustering import take_in
from streamrbf.network.growth import place_unit
from streamrbf.network.reading import input_value, read_inputs, take_reading
from streamrbf.network.state import LARGEST, Net
from streamrbf.signals.doubt import FEWEST_TO_DOUBT

AWAKENED = 100.0  # The squared score of an input that had never changed, and does.
NEVER = 1e-6  # Counts as how often an input has been absent, if it has not.
JOINT = 4.0  # The weight of the Mahalanobis term.
SUPPORT = 0.1  # Degrees of freedom for each sample.
TYPICAL_RATE = 0.002
PLAUSIBLE_RATIO = 9.0
NARROWEST = 0.01  # No input's spread counts as less than this share of the typical.
WIDEST = 4.0  # No typical squared distance is larger, in variances an input.
FAR, FAR_WHEN_FULL = 2.0, 4.0  # Squared distances, over the typical, that call for a new unit.
SELDOM = 0.5
NEGLECTED = 0.1  # A unit with less than this of an even share makes way.


class Regions(Record):
    owned = {"visits": "visits"}  # noqa: RUF012

    fading: float = setting(float)
    visits: Array = array("slots")
    samples: float = real()  # Faded like the visits,
    absences: Array = array("most_inputs")  # as are these.
    typical_distance: float = real()  # Squared, from the nearest center,
    spreads: Array = array("most_inputs")  # and the same of each input.
    scatter: float = real()  # The variance of the gap.
    distance: float = real(saved=False)  # The sample's,
    gaps: Array = array("most_inputs", saved=False)  # its squared offsets over the spreads,
    gap: float = real(saved=False)  # and the mean of those.
    nearest: int = count(saved=False)
    excused: Array = array("slots", saved=False)  # What a monitor takes off a region's scores.


@inlined
def is_awakened(net: Net, i: int) -> bool:
    """Whether an input has no scale, and a value that would give it one."""
    scaling = net.model.inputs
    if scaling.scale[i] > 0.0:
        return False
    value = input_value(net, i)
    return max(scaling.low[i] - value, value - scaling.high[i]) > 1e-15 * abs(value) + 1e-290


@inlined
def absence(regions: Regions, net: Net, i: int) -> float:
    """Return -2 log of the chance that an input is absent, if it is."""
    seen = net.model.inputs.low[i] <= net.model.inputs.high[i]
    if not seen or input_value(net, i) == input_value(net, i):
        return 0.0
    return 2.0 * math.log((regions.samples + 1.0) / (regions.absences[i] + NEVER))


@inlined
def _beyond_chance(ratio: float, freedom: float) -> float:
    """Chernoff's bound on a chi-square that is r times its mean: -2 log p ≥ d (r - 1 - log r)."""
    return freedom * (ratio - 1.0 - math.log(ratio)) if ratio > 1.0 else 0.0


@kernel
def joint_term(net: Net) -> float:
    d, n = 0.0, float(min(net.seen, net.rules.memory))
    for i in range(net.n_inputs):
        d += 1.0 if net.model.inputs.scale[i] > 0.0 else 0.0
    # A covariance from n samples overstates a new one's distance by n / (n - d).
    return JOINT * _beyond_chance(net.now.mahalanobis / max(d, 1.0) * max(1.0 - d / n, 0.1), d)


@kernel
def gap_term(regions: Regions, net: Net) -> float:
    freedom = min(2.0 / (regions.scatter + 1e-12), float(net.n_inputs))
    return _beyond_chance(regions.gap, freedom)


@kernel
def _locate(regions: Regions, net: Net) -> int:
    """Measure the sample, once its inputs are read. Return its nearest unit."""
    now, layer = net.now, net.model.layer
    if now.n_suspects:  # A far value is to be scored, not doubted.
        take_reading(net, False)
    measure(net, layer, now.z, now.distance)
    regions.nearest, regions.distance = nearest(now.distance, layer.n_units)
    regions.gap, floor = 0.0, NARROWEST * regions.typical_distance + 1e-12
    for i in range(net.n_inputs):
        offset = now.z[i] - layer.centers[i, regions.nearest]
        regions.gaps[i] = offset * offset / (regions.spreads[i] + floor)
        regions.gap += layer.relevance[i] * regions.gaps[i]
    return regions.nearest


@kernel
def squared_score(regions: Regions, net: Net) -> float:
    layer, scaling = net.model.layer, net.model.inputs
    if not layer.n_units:
        return 0.0
    read_inputs(net, False)
    unit = _locate(regions, net)
    sharpness, density = 1.0 / net.rules.width**2, splat(0.0)
    for k in blocks(layer.n_units):  # The nearest unit's factor is taken out, lest all underflow.
        beyond = where(positions(k) < float(layer.n_units), net.now.distance[k], math.inf)
        density += regions.visits[k] * exp(-0.5 * sharpness * (beyond - regions.distance))
    share = (total(density) + 1e-30) / (sum_of(regions.visits) + 1e-30)
    square = sharpness * regions.distance - 2.0 * math.log(share) + joint_term(net)
    square += gap_term(regions, net)
    # A center that was left between regions, or founded on an anomaly, vouches for little.
    even = sum_of(regions.visits) / layer.n_units
    square -= 2.0 * math.log(min(regions.visits[unit] / (SELDOM * even) + 1e-6, 1.0))
    rarest = 0.0  # Inputs tend to fail together, so absences do not add up.
    for i in range(net.n_inputs if net.seen >= FEWEST_TO_DOUBT else 0):
        rarest = max(rarest, absence(regions, net, i) if net.now.n_unknown else 0.0)
        if is_awakened(net, i) and scaling.low[i] <= scaling.high[i]:
            square += AWAKENED
    return max(square + rarest, 0.0)


@entry
def score(regions: Regions, net: Net) -> float:
    """The tails are Student's, so that a few samples support no high score."""
    freedom = 1.0 + SUPPORT * net.seen
    return math.sqrt(freedom * math.log1p(squared_score(regions, net) / freedom))


@inlined
def _averaged(typical: float, value: float, most: float, seen: int) -> float:
    if seen > FEWEST_TO_DOUBT and most > 0.0:
        value = min(value, PLAUSIBLE_RATIO * most)
    return typical + max(2.0 / (seen + 1), TYPICAL_RATE) * (min(value, WIDEST) - typical)


@kernel
def _note_distance(regions: Regions, net: Net, seen: int) -> None:
    typical = regions.typical_distance
    for i in range(net.n_inputs):
        square = (net.now.z[i] - net.model.layer.centers[i, regions.nearest]) ** 2
        spread = regions.spreads[i]
        regions.spreads[i] = _averaged(spread, square, spread + typical, seen)
    regions.typical_distance = _averaged(typical, regions.distance, typical, seen)
    regions.scatter = _averaged(regions.scatter, (regions.gap - 1.0) ** 2, 0.0, seen)


@kernel
def _note_absences(regions: Regions, net: Net) -> bool:
    """Return whether any input is known."""
    known = False
    regions.samples = regions.fading * regions.samples + 1.0
    for i in range(net.n_inputs):
        present = abs(net.inputs[i]) <= LARGEST
        regions.absences[i] = regions.fading * regions.absences[i] + (0.0 if present else 1.0)
        known |= present
    return known


@kernel
def _visit(regions: Regions, net: Net) -> None:
    """Move the nearest center toward the sample, or found a new region on it."""
    layer, visits = net.model.layer, regions.visits
    unit, new = 0, 0
    if layer.n_units:
        unit, new = _locate(regions, net), -1
        if layer.n_units < net.rules.max_units:
            if regions.distance > FAR * regions.typical_distance:
                new = layer.n_units
        elif regions.distance > FAR_WHEN_FULL * regions.typical_distance:
            weakest, fewest = nearest(visits, layer.n_units)
            if fewest < NEGLECTED * sum_of(visits) / layer.n_units:
                new = weakest
        _note_distance(regions, net, net.seen)
    for k in blocks(layer.n_units):
        visits[k] *= regions.fading
    if new >= 0:
        place_unit(net, layer, new, 1.0)
        visits[new] = 1.0
    else:
        move_by_kmeans(net, layer, unit, 1.0)
        visits[unit] += 1.0


@allocating
def learn_sample(regions: Regions, net: Net) -> None:
    if _note_absences(regions, net):
        for i in range(net.n_inputs):
            if is_awakened(net, i):
                net.refit_in = 0.0
        take_in(net)
        net.refit_in = min(net.refit_in, float(net.rules.memory))
        _visit(regions, net)


@entry
def learn(regions: Regions, net: Net) -> None:
    learn_sample(regions, net)


@entry
def measure_memory(regions: Regions, net: Net) -> None:
    """Take the typical distance and the absences from the remembered rows."""
    for row in range(net.memory.filled if net.model.layer.n_units else 0):
        copy(net.memory.inputs[row], net.inputs)
        _note_absences(regions, net)
        read_inputs(net, False)
        _locate(regions, net)
        _note_distance(regions, net, row + 1)
